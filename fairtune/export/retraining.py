"""Training a stored run again, where its weights weren't kept."""

from pathlib import Path

from pydantic import ValidationError

from fairtune.data.dataset import SHOWN
from fairtune.driver.single import train_here
from fairtune.errors import InputError
from fairtune.metrics import Metrics
from fairtune.search.study import point_of
from fairtune.spec.places import first_fault
from fairtune.spec.runs import RunSpec
from fairtune.store.artifacts import Artifacts
from fairtune.store.rows import Row
from fairtune.store.snapshot import Snapshot
from fairtune.trainers.protocol import Trained

_SHARED = ("trainer", "seed", "seconds")


def train_again(stored: Snapshot, row: Row, weights: Path) -> tuple[Trained, dict[str, Metrics]]:
    """Saves the weights, and returns the run with its metrics by split."""
    studies = stored.manifest.studies
    refusal = f"--retrain: run {row['run_id']} can't be trained again"
    # Rounding depends on the pack, so that is trained whole. Its runs share its time equally.
    mates = [each for each in stored.rows if all(each[key] == row[key] for key in _SHARED)]
    try:
        pack = {
            each["run_id"]: RunSpec.of(study, point_of(study, each), each["seed"])
            for each in sorted(mates, key=lambda each: each["finished"])
            for study in [studies[each["study"]]]
        }
    except ValidationError as error:
        raise InputError(f"{refusal}: {first_fault(error)[1]}") from None
    run = pack[row["run_id"]]
    if run.id != row["run_id"]:
        raise InputError(f"{refusal}: its trainer, or a file that it names, has changed since")
    trained, data = train_here(studies[row["study"]], run, list(pack.values()))
    model = Artifacts.of(run, trained, data).model
    assert model is not None
    model.write(weights)
    return trained, {split: trained.metrics(split, data.train_make_up()) for split in SHOWN}
