"""Training a stored run again, where its weights weren't kept."""

from pathlib import Path

from pydantic import ValidationError

from fairtune.data.dataset import SHOWN
from fairtune.driver.records import DataFacts, about_model
from fairtune.driver.single import train_here
from fairtune.errors import InputError
from fairtune.metrics import Metrics
from fairtune.search.study import point_of
from fairtune.spec.model import StudySpec
from fairtune.spec.places import first_fault
from fairtune.spec.runs import RunSpec
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import Row
from fairtune.store.writer import SweepWriter
from fairtune.trainers.protocol import Trained


def train_again(study: StudySpec, row: Row, weights: Path) -> tuple[Trained, dict[str, Metrics]]:
    """Saves the weights, and returns the run with its metrics by split."""
    refusal = f"--retrain: run {row['run_id']} can't be trained again"
    try:
        run = RunSpec.of(study, point_of(study, row), row["seed"])
    except ValidationError as error:
        raise InputError(f"{refusal}: {first_fault(error)[1]}") from None
    if run.id != row["run_id"]:
        raise InputError(f"{refusal}: its trainer, or a file that it names, has changed since")
    trained, data = train_here(study, run)
    scratch = SweepFolder(weights.parent)
    SweepWriter(scratch).save_model(run.id, trained.weights, about_model(run, DataFacts.of(data)))
    scratch.model_path(run.id).replace(weights)
    return trained, {split: trained.metrics(split, data.train_make_up()) for split in SHOWN}
