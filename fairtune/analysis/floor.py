"""What answering the same class every time would score: any model must beat this."""

from dataclasses import dataclass

from fairtune.analysis.intervals import interval
from fairtune.data.dataset import SHOWN
from fairtune.metrics import GAPS, Metrics, compute_metrics, split_metric
from fairtune.store.snapshot import Snapshot


@dataclass(frozen=True)
class Floor:
    predicts: str
    val: Metrics
    test: Metrics


def floor_of(stored: Snapshot, run_id: str, against: str) -> Floor:
    """The best constant predictor on val, from any one run's counts."""
    counts, make_up = stored.counts([run_id])[run_id], stored.train_make_up(run_id)
    floors = [
        Floor(name, *(compute_metrics(counts[split].if_always(code), make_up) for split in SHOWN))
        for code, name in enumerate(counts["val"].vocabulary.classes)
    ]
    return max(floors, key=lambda floor: floor.val.get(against) or floor.val["accuracy"] or 0)


def floor_within_reach(stored: Snapshot, run_id: str, against: str) -> Floor | None:
    """The floor, if the run's accuracy on val isn't above it by more than sampling error."""
    floor = floor_of(stored, run_id, against)
    bounds = interval(stored.counts([run_id])[run_id]["val"], against)
    if bounds is None or split_metric(against)[0] in GAPS:
        return None
    return floor if bounds[0] <= (floor.val.get(against) or 0) else None
