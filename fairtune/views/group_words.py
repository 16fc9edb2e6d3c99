"""How a model treats each group, in words: for the terminal, the report and the card."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairtune.core.counts import Counts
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
        who = f"group {self.group}" if self.group.isdigit() else self.group
        return f"{self.share:.1%} of {who}{few}"


def label_of(study: StudySpec) -> str | None:
    """The column that a study predicts, if its data names one."""
    return study.settings.get("data.label")


def rates_in_words(counts: Counts, label: str | None = None, subject: str = "it") -> Iterator[str]:
    """For each grouping that is judged, how often its groups get the favourable class.

    Of many classes, it is how often they get the right one. Of many groups, the extremes are named.
    """
    vocabulary, is_binary = counts.vocabulary, len(counts.vocabulary.classes) == 2
    wanted = vocabulary.criteria.favourable
    what = " ".join(filter(None, [label, vocabulary.classes[wanted]]))
    what += "" if wanted == 1 else " (the favourable outcome)"
    says = f"predicts {what}" if is_binary else f"gets {label or 'the class'} right"
    for grouping in vocabulary.plain_groupings:
        (hits, rows), (weight_hit, weight) = (
            _hits_and_rows(vocabulary.by_group(grouping, table), wanted if is_binary else None)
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
        compared = zip(
            vocabulary.groupings[grouping], vocabulary.compared(grouping), rows, strict=True
        )
        if absent := [name for name, counts, size in compared if counts and not size]:
            more = ", and others" if len(absent) > _MOST_GROUPS_NAMED else ""
            yield f"There is no row of {', '.join(absent[:_MOST_GROUPS_NAMED])}{more}."


def _hits_and_rows(by_group: np.ndarray, wanted: int | None) -> tuple[np.ndarray, np.ndarray]:
    if wanted is not None:
        return by_group[..., wanted].sum(axis=1), by_group.sum(axis=(1, 2))
    labelled = by_group[:, :-1]
    return labelled.trace(axis1=1, axis2=2), labelled.sum(axis=(1, 2))
