"""An export and MLflow's tracking: the run behind an id of MLflow's, and the logged model."""

from pathlib import Path

from fairtune.analysis.certificate import certificate_text
from fairtune.driver.tracked_choice import LACKS_THE_RUN, announce_choice, failure_noted
from fairtune.errors import FairtuneError
from fairtune.export.card import Facts
from fairtune.report.console import notice, say
from fairtune.store.folder import SweepFolder
from fairtune.tracking import (
    describe_failure,
    is_mlflow_id,
    log_model,
    note_unused_variable,
    run_id_behind,
)
from fairtune.tracking.ui import CERTIFICATE_TAG, CERTIFIED_TAG


def own_id(folder: SweepFolder, uri: str | None, written: str) -> str:
    """What `--run` names: the run_id behind an id of MLflow's, or else the text itself."""
    if not is_mlflow_id(mlflow_id := written.strip().lower()):
        return written
    try:
        return run_id_behind(folder, uri, mlflow_id)
    except FairtuneError:
        raise
    except Exception as error:
        problem = describe_failure(error, uri)
        raise FairtuneError(f"--run: MLflow can't be asked for that run ({problem})") from None


def log_export(folder: SweepFolder, uri: str | None, facts: Facts, model: Path) -> None:
    """Log an exported model with its run, from where it can be registered."""
    tags = {"fairtune.sweep": facts.sweep, "fairtune.model_id": facts.model_id}
    if facts.certificate:
        tags |= {CERTIFIED_TAG: "true", CERTIFICATE_TAG: certificate_text(facts.certificate)}
    note_unused_variable(uri, notice)
    with failure_noted("the model", uri):
        if run := announce_choice(folder, uri, facts.row):
            say(f"Logged to MLflow as {log_model(folder, uri, run, model, tags)}")
        else:
            notice(f"the model isn't logged, {LACKS_THE_RUN}")
