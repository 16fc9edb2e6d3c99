"""How a model treats each group, in words: for the terminal, the report and the card."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairtune.counts import Counts
from fairtune.spec.model import StudySpec

_MOST_GROUPS_NAMED = 4
_FEW_ROWS = 30


class _Rate(NamedTuple):
    share: float
    group: str
    hits: int
    rows: int

    def __str__(self) -> str:
        few = f" (only {self.hits} of {self.rows} rows)" if self.rows < _FEW_ROWS else ""
        return f"{self.share:.1%} of {self.group}{few}"


def label_of(study: StudySpec) -> str | None:
    """The column that a study predicts, if its data names one."""
    return study.settings.get("data.label")


def rates_in_words(counts: Counts, label: str | None = None, subject: str = "it") -> Iterator[str]:
    """For each grouping that is judged, how often its groups get the second class.

    Of many classes, it is how often they get the right one. Of many groups, the extremes are named.
    """
    vocabulary, is_binary = counts.vocabulary, len(counts.vocabulary.classes) == 2
    what = f"{label} {vocabulary.classes[1]}" if label else vocabulary.classes[1]
    says = f"predicts {what}" if is_binary else f"gets {label or 'the class'} right"
    for grouping in vocabulary.plain_groupings:
        (hits, rows), (weight_hit, weight) = (
            _hits_and_rows(vocabulary.by_group(grouping, table), is_binary)
            for table in (counts.instances, counts.weighted)
        )
        rates = sorted(
            _Rate(weight_hit[at] / weight[at], name, int(hits[at]), int(rows[at]))
            for at, name in enumerate(vocabulary.groupings[grouping])
            if vocabulary.compared(grouping)[at] and weight[at]
        )
        if len(rates) > _MOST_GROUPS_NAMED:
            yield f"By {grouping}, {subject} {says} for {rates[0]} up to {rates[-1]}."
        elif rates:
            listed = " and ".join(filter(None, [", ".join(map(str, rates[:-1])), str(rates[-1])]))
            yield f"By {grouping}, {subject} {says} for {listed}."


def _hits_and_rows(by_group: np.ndarray, is_binary: bool) -> tuple[np.ndarray, np.ndarray]:
    if is_binary:
        return by_group[..., 1].sum(axis=1), by_group.sum(axis=(1, 2))
    labelled = by_group[:, :-1]
    return labelled.trace(axis1=1, axis2=2), labelled.sum(axis=(1, 2))
