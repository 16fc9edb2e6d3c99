"""Training a stored run again, where its weights weren't kept."""

from collections.abc import Hashable
from pathlib import Path

from pydantic import ValidationError

from fairtune.core.errors import InputError
from fairtune.data.dataset import SHOWN
from fairtune.metrics import Metrics
from fairtune.spec.places import first_fault
from fairtune.spec.runs import RunSpec
from fairtune.store.artifacts import Artifacts
from fairtune.store.mending import remedy_for_moved_file
from fairtune.store.rows import Row
from fairtune.store.snapshot import Snapshot
from fairtune.trainers.protocol import Trained
from fairtune.tuning.search.study import point_of
from fairtune.tuning.single import train_here


def train_again(stored: Snapshot, row: Row, weights: Path) -> tuple[Trained, dict[str, Metrics]]:
    """Train a run again and save its weights. Returns the run, with its metrics by split."""
    studies = stored.manifest.studies
    refusal = f"--retrain: run {row['run_id']} can't be trained again"
    moved = remedy_for_moved_file(stored.folder)
    # Rounding depends on the pack, so that is trained whole.
    mates = [each for each in stored.rows if _pack_of(each) == _pack_of(row)]
    try:
        pack = {
            each["run_id"]: RunSpec.of(study, point_of(study, each), each["seed"])
            for each in sorted(mates, key=lambda each: each["finished"])
            for study in [studies[each["study"]]]
        }
    except ValidationError as error:
        raise InputError(f"{refusal}: {first_fault(error)[1]}. {moved}") from None
    run = pack[row["run_id"]]
    if run.id != row["run_id"]:
        raise InputError(f"{refusal}: its trainer, or a file that it names, has changed since")
    try:
        run.data.contents_hash()
        run.params.files_for_nodes()
    except InputError as error:
        raise InputError(f"{refusal}: {error}. {moved}") from None
    trained, data = train_here(studies[row["study"]], run, list(pack.values()), row.get("device"))
    model = Artifacts.of(run, trained, data).model
    if model is None:
        raise InputError(f"{refusal}: its trainer returns no weights")
    model.write(weights)
    train_counts, plugins = data.train_counts(), studies[row["study"]].metric_code
    return trained, {split: trained.metrics(split, train_counts, plugins) for split in SHOWN}


def _pack_of(row: Row) -> Hashable:
    # Format 1 has no pack ids, but there too a pack's runs share its time equally.
    return row.get("pack_id") or (row["trainer"], row["seed"], row["seconds"])
