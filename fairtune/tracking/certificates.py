"""Tags for certificates. They follow the sweep's own log, so they outlast MLflow's database."""

from collections import defaultdict

from fairtune.analysis.certificate import certificate_text, logged_verdict
from fairtune.errors import InputError
from fairtune.store.certifications import read_certifications
from fairtune.store.folder import SweepFolder
from fairtune.store.snapshot import Snapshot
from fairtune.tracking.records import LONGEST_VALUE, Experiment, HeldRun, own_runs
from fairtune.tracking.ui import CERTIFICATE_TAG, CERTIFIED_TAG, OVERVIEW_TAG, REFERENCE_TAG


def tag_certificates(folder: SweepFolder, experiment: Experiment) -> list[HeldRun]:
    """Tag the runs whose certificates stand, and return them. A void one loses its tags."""
    sweep_id, certified = folder.manifest().id, []
    for run_id, text in _standing(folder).items():
        tags = {CERTIFIED_TAG: "true", CERTIFICATE_TAG: text, OVERVIEW_TAG: "true"}
        for run in own_runs(experiment, sweep_id, "fairtune.run_id", run_id):
            if run.status == "FINISHED" and REFERENCE_TAG not in run.tags:
                experiment.set_tags(run.id, dict(tags.items() - run.tags.items()))
                certified.append(run)
    for run in own_runs(experiment, sweep_id, CERTIFIED_TAG, "true"):
        if all(run.id != each.id for each in certified):
            for tag in run.tags.keys() & {CERTIFIED_TAG, CERTIFICATE_TAG}:
                experiment.move_tag(tag, [run.id], [])
    return certified


def _standing(folder: SweepFolder) -> dict[str, str]:
    """By run id, its certificates in words, the latest first."""
    try:
        records = [each for each in read_certifications(folder) if each.run_id]
        stored = Snapshot(folder) if records else None
    except InputError:
        # A log that can't be read vouches for nothing. The commands that choose name the fault.
        return {}
    texts = defaultdict(list)
    for record in reversed(records):
        if stored and (certificate := logged_verdict(stored, record).certificate):
            # The run's own figures in MLflow are those without a rule.
            whose = f", only as model {record.model_id} with its rule" if record.rule else ""
            text = f"{record.time:%Y-%m-%d}{whose}: {certificate_text(certificate)}"
            texts[certificate.run_id].append(text)
    return {run_id: ". ".join(each)[:LONGEST_VALUE] for run_id, each in texts.items()}
