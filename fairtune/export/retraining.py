"""Training a stored run again, where its weights weren't kept."""

from pathlib import Path

from pydantic import ValidationError

from fairtune.core.errors import InputError
from fairtune.data.dataset import SHOWN
from fairtune.metrics import Metrics
from fairtune.spec.places import first_fault
from fairtune.spec.runs import RunSpec
from fairtune.store.artifacts import Artifacts
from fairtune.store.runs import StoredRun
from fairtune.store.snapshot import Snapshot
from fairtune.trainers.protocol import Trained
from fairtune.tuning.single import train_here


def train_again(
    stored: Snapshot, run: StoredRun, weights: Path
) -> tuple[Trained, dict[str, Metrics]]:
    """Train a run again and save its weights. Returns the run, with its metrics by split."""
    studies = stored.studies
    refusal = f"--retrain: run {run.run_id} can't be trained again"
    moved = stored.folder.remedy_for_moved_file()
    # Rounding depends on the pack, so that is trained whole.
    mates = [each for each in stored.runs if each.pack_id == run.pack_id]
    try:
        pack = {
            each.run_id: RunSpec.of(study, each.point_in(study), each.seed)
            for each in sorted(mates, key=lambda each: each.finished)
            for study in [studies[each.study]]
        }
    except ValidationError as error:
        raise InputError(f"{refusal}: {first_fault(error)[1]}. {moved}") from None
    spec = pack[run.run_id]
    if spec.id != run.run_id:
        raise InputError(f"{refusal}: its trainer, or a file that it names, has changed since")
    try:
        spec.data.contents_hash()
        spec.params.files_for_nodes()
    except InputError as error:
        raise InputError(f"{refusal}: {error}. {moved}") from None
    trained, data = train_here(studies[run.study], spec, list(pack.values()), run.device)
    model = Artifacts.of(spec, trained, data).model
    if model is None:
        raise InputError(f"{refusal}: its trainer returns no weights")
    model.write(weights)
    train_counts, plugins = data.train_counts(), studies[run.study].metric_code
    return trained, {split: trained.metrics(split, train_counts, plugins) for split in SHOWN}
