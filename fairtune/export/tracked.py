"""An export and MLflow's tracking: the run behind an id of MLflow's, and the logged model."""

import hashlib
from pathlib import Path

from fairtune.core.errors import FairtuneError
from fairtune.core.tensors import Tensors
from fairtune.core.text import figure
from fairtune.model.model_file import WEIGHTS_FILE
from fairtune.selection.certificate import certificate_text
from fairtune.store.folder import SweepFolder
from fairtune.tracking import (
    ModelEntry,
    describe_failure,
    is_mlflow_id,
    log_model,
    model_behind,
    note_unused_variable,
)
from fairtune.tracking.connection import accepted_name
from fairtune.tuning.tracked_choice import LACKS_THE_RUN, announce_choice, failure_noted
from fairtune.views.card import CARD_FILE, Facts
from fairtune.views.console import notice, say
from fairtune.views.rule_words import rule_text


def own_id(folder: SweepFolder, uri: str | None, written: str, adjust: bool | None) -> str:
    """What `--run` names: the model behind an id of MLflow's, or else the text itself."""
    if not is_mlflow_id(mlflow_id := written.strip().lower()):
        return written
    try:
        model_id = model_behind(folder, uri, mlflow_id)
    except FairtuneError:
        raise
    except Exception as error:
        problem = describe_failure(error, uri)
        raise FairtuneError(f"--run: MLflow can't be asked for that run ({problem})") from None
    return model_id.partition("-")[0] if adjust is False else model_id


def log_export(folder: SweepFolder, uri: str | None, facts: Facts, model: Path) -> None:
    """Log an exported model with its run, from where it can be registered."""
    note_unused_variable(uri, notice)
    with failure_noted("the model", uri):
        if run := announce_choice(folder, uri, facts.row):
            say(f"Logged to MLflow as {log_model(folder, uri, run, _entry(facts, model))}")
        else:
            notice(f"the model isn't logged, {LACKS_THE_RUN}")


def _entry(facts: Facts, model: Path) -> ModelEntry:
    """Its figures go among its params: as metrics, MLflow would add them to the run's own."""
    certificate, test = facts.certificate, facts.metrics["test"]
    params = {
        "certificate at export": certificate_text(certificate) if certificate else "none",
        "decision rule": rule_text(facts.rule) if facts.rule else "none",
        **{accepted_name(f"test_{name}"): figure(test.get(name)) for name in facts.goals},
    }
    weights = Tensors.read(model / "data" / WEIGHTS_FILE).checksum
    card = hashlib.sha256((model / CARD_FILE).read_bytes()).hexdigest()[:16]
    return ModelEntry(model, facts.model_id, params, weights + card)
