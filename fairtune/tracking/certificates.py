"""Tags for certificates. They follow the sweep's own log, so they outlast MLflow's database."""

from collections import defaultdict

from fairtune.core.errors import InputError
from fairtune.selection.certificate import certificate_text, logged_verdict
from fairtune.store.certifications import read_certifications
from fairtune.store.folder import SweepFolder
from fairtune.store.snapshot import Snapshot
from fairtune.tracking.records import LONGEST_VALUE, Experiment, HeldRun, own_runs
from fairtune.tracking.ui import (
    CERTIFICATE_TAG,
    CERTIFIED_TAG,
    MODEL_TAG,
    OVERVIEW_TAG,
    REFERENCE_TAG,
)

# A run's own figures in MLflow are those without a rule, and may be far over the limit.
_AS_IT_IS, _WITH_A_RULE = "true", "only with its rule"


def tag_certificates(folder: SweepFolder, experiment: Experiment) -> list[HeldRun]:
    """Tag the runs whose certificates stand, and return them. A void one loses its tags."""
    sweep_id, certified = folder.manifest().id, []
    for run_id, tags in _standing(folder).items():
        for run in own_runs(experiment, sweep_id, "fairtune.run_id", run_id):
            if run.status == "FINISHED" and REFERENCE_TAG not in run.tags:
                experiment.set_tags(run.id, dict(tags.items() - run.tags.items()))
                certified.append(run)
    for value in (_AS_IT_IS, _WITH_A_RULE):
        for run in own_runs(experiment, sweep_id, CERTIFIED_TAG, value):
            if all(run.id != each.id for each in certified):
                for tag in run.tags.keys() & {CERTIFIED_TAG, CERTIFICATE_TAG, MODEL_TAG}:
                    experiment.move_tag(tag, [run.id], [])
    return certified


def _standing(folder: SweepFolder) -> dict[str, dict[str, str]]:
    """Each certified run's tags, which list its certificates and go by the latest."""
    try:
        records = [each for each in read_certifications(folder) if each.run_id]
        stored = Snapshot(folder) if records else None
    except InputError:
        # A log that can't be read vouches for nothing. The commands that choose name the fault.
        return {}
    texts, tags = defaultdict(list), {}
    for record in records:
        if stored and (certificate := logged_verdict(stored, record).certificate):
            run_id, model_id = certificate.run_id, str(certificate.model_id)
            whose = f", as model {model_id}" if record.rule else ""
            texts[run_id].append(f"{record.time:%Y-%m-%d}{whose}: {certificate_text(certificate)}")
            tags[run_id] = {
                CERTIFIED_TAG: _WITH_A_RULE if record.rule else _AS_IT_IS,
                CERTIFICATE_TAG: ". ".join(reversed(texts[run_id]))[:LONGEST_VALUE],
                MODEL_TAG: model_id,
                OVERVIEW_TAG: "true",
            }
    return tags
