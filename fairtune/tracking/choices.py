"""The chosen run in MLflow: marking it, its page, and the run behind one of MLflow's own ids."""

import re
from typing import NamedTuple

from fairtune.core.errors import InputError
from fairtune.store.folder import SweepFolder, sweep_folders
from fairtune.store.rows import Row, key_of
from fairtune.tracking.certificates import tag_certificates
from fairtune.tracking.connection import scheme_of
from fairtune.tracking.credentials import bare_address
from fairtune.tracking.experiments import existing_experiment
from fairtune.tracking.records import SWEEP_TAG, key_in_tags, own_runs
from fairtune.tracking.ui import (
    CERTIFIED_TAG,
    CHOSEN_TAG,
    LOOPBACK,
    MODEL_TAG,
    OVERVIEW_TAG,
    USUAL_PORT,
    run_page,
)

_MLFLOW_ID = re.compile("[0-9a-f]{32}")


class ChosenRun(NamedTuple):
    """The chosen run, as MLflow knows it."""

    experiment: str
    id: str
    name: str
    link: str | None
    """None where MLflow is a database or a service whose UI's address isn't known."""


def mark_choice(folder: SweepFolder, uri: str | None, row: Row, model_id: str) -> ChosenRun | None:
    """Tag this run as the choice, and all certified runs as such. None if MLflow lacks it."""
    if (experiment := existing_experiment(folder, uri)) is None:
        return None
    tag_certificates(folder, experiment)
    sweep_id = folder.manifest().id
    alike = own_runs(experiment, sweep_id, "fairtune.run_id", row["run_id"])
    if (run := next((r for r in alike if key_in_tags(r.tags) == key_of(row)), None)) is None:
        return None
    earlier = own_runs(experiment, sweep_id, CHOSEN_TAG, "true")
    experiment.move_tag(CHOSEN_TAG, [each.id for each in earlier], [run.id])
    model = {} if CERTIFIED_TAG in run.tags else {MODEL_TAG: model_id}
    experiment.set_tags(run.id, {OVERVIEW_TAG: "true", **model})
    site, number = _site(uri), experiment.id.number
    return ChosenRun(number, run.id, run.name, site and site + run_page(number, run.id))


def is_mlflow_id(written: str) -> bool:
    """Whether an id is as long as MLflow's. fairtune's own are shorter."""
    return _MLFLOW_ID.fullmatch(written) is not None


def model_behind(folder: SweepFolder, uri: str | None, mlflow_id: str) -> str:
    """The id of the certified or chosen model of MLflow's run, or else its run_id.

    Raises `InputError` if the sweep has no such run.
    """
    for sweep in [folder, *sweep_folders(folder.path.parent)]:
        experiment = existing_experiment(sweep, uri)
        tags = experiment.tags_of(mlflow_id) if experiment else {}
        if tags.get(SWEEP_TAG) == sweep.manifest().id and "fairtune.run_id" in tags:
            if sweep.name == folder.name:
                return tags.get(MODEL_TAG, tags["fairtune.run_id"])
            raise InputError(
                f"--run: MLflow's run {mlflow_id} is of sweep {sweep.name}, not of {folder.name}; "
                "name that sweep"
            )
    elsewhere = "" if uri else "; if it is on a server, add --tracking-uri"
    raise InputError(f"--run: MLflow has no run {mlflow_id} of sweep {folder.name}{elsewhere}")


def _site(uri: str | None) -> str | None:
    if uri is None:
        return f"http://{LOOPBACK}:{USUAL_PORT}"
    if scheme_of(uri) not in ("http", "https"):
        return None
    return bare_address(uri)
