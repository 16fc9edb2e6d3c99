"""Whether a run's audit rows are apart from all its others, as far as its results can tell."""

from collections.abc import Mapping

import numpy as np

from fairtune.core.counts import Counts
from fairtune.core.scores import Scores

REMEDY = "give audit rows that nothing else uses, and sweep again with --name"

TOO_ALIKE_FOR_CHANCE = 20
"""So many distinct scores, or changes of class from row to row, don't match by chance."""
_HARDLY_EVER = 1e-4


def audit_fault(scores: Mapping[str, Scores]) -> str | None:
    """Why the audit split that a trainer returned can't certify. None if nothing shows."""
    if (audit := scores.get("audit")) is None:
        return None
    for name, other in scores.items():
        if name != "audit" and _look_the_same(audit, other):
            return (
                f"the trainer's predictions for audit are those for {name}, so they seem to be of "
                f"the same rows; {REMEDY}"
            )
    return None


def _match_beyond_chance(first: Counts, second: Counts) -> bool:
    """Whether two tables of counts are equal, as those of other rows of these sizes hardly are."""
    if not np.array_equal(first.instances, second.instances):
        return False
    sizes, usual = first.instances.sum(axis=-1), first.instances.max(axis=-1)
    variance = usual * (1 - usual / np.maximum(sizes, 1))
    return bool(np.prod(1 / np.sqrt(1 + 4 * np.pi * variance)) < _HARDLY_EVER)


def _look_the_same(first: Scores, second: Scores) -> bool:
    if len(first.truth) != len(second.truth):
        return False
    if first.score is not None and second.score is not None:
        own, others = (np.sort(each, axis=0) for each in (first.score, second.score))
        if np.array_equal(own, others) and len(np.unique(own, axis=0)) >= TOO_ALIKE_FOR_CHANCE:
            return True
    if not np.array_equal(first.predicted, second.predicted):
        return first.truth.row is None and _match_beyond_chance(first.counts, second.counts)
    if np.count_nonzero(np.diff(first.predicted)) >= TOO_ALIKE_FOR_CHANCE:
        return True
    own_truth, other_truth = (
        [each.truth.label, *each.truth.group.values()] for each in (first, second)
    )
    return not first.counts.is_constant and all(map(np.array_equal, own_truth, other_truth))
