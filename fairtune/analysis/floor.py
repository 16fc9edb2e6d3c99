"""What answering the same class every time would score: any model must beat this."""

from dataclasses import dataclass

from fairtune.data.dataset import SHOWN
from fairtune.metrics import Metrics, compute_metrics
from fairtune.store.rows import Row, counts_from_rows


@dataclass(frozen=True)
class Floor:
    predicts: str
    val: Metrics
    test: Metrics


def floor_of(count_rows: list[Row], against: str) -> Floor:
    """The best constant predictor on val, from any one run's counts."""
    counts, make_up = counts_from_rows(count_rows)
    floors = [
        Floor(name, *(compute_metrics(counts[split].if_always(code), make_up) for split in SHOWN))
        for code, name in enumerate(counts["val"].vocabulary.classes)
    ]
    return max(floors, key=lambda floor: floor.val.get(against) or 0)
