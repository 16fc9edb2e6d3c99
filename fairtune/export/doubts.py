"""The certificate and the warnings of a model that is exported by its id."""

from fairtune.core.errors import Caution, FairtuneError
from fairtune.selection.certificate import Certificate, logged_verdict
from fairtune.selection.doubts import about_the_data, about_the_model, about_val
from fairtune.selection.findings import as_certified
from fairtune.selection.options import Options
from fairtune.selection.question import ask
from fairtune.selection.trials import Trial
from fairtune.store.certifications import Certification, read_certifications
from fairtune.store.rows import Row
from fairtune.store.rule_log import model_id_of
from fairtune.store.snapshot import Snapshot


def logged_certificate(stored: Snapshot, row: Row) -> Certificate | None:
    """The model's latest certificate, unless it has none or that is void."""
    record = _last_certification(stored, row)
    return logged_verdict(stored, record).certificate if record else None


def warnings_about(stored: Snapshot, row: Row, metric: str | None) -> list[str]:
    """What `pareto` said of the model when it certified it, or would say if it chose it."""
    trials = [Trial(stored.manifest.studies[row["study"]], [row])]
    warnings = [*about_the_data(trials), *about_val(stored, trials)]
    if record := _last_certification(stored, row):
        if found := as_certified(stored, record):
            return found.warnings
        warnings += [
            each for each in logged_verdict(stored, record).notices if type(each) is Caution
        ]
    try:
        question = ask(stored, Options(metric or "", studies=[row["study"]]), may_import=False)
    except FairtuneError:
        # The usual metrics may be undefined on this data.
        return warnings
    return [*warnings, *about_the_model(stored, row, question, "exported")]


def _last_certification(stored: Snapshot, row: Row) -> Certification | None:
    own = [each for each in read_certifications(stored.folder) if each.model_id == model_id_of(row)]
    return own[-1] if own else None
