"""Whether a run's audit rows are apart from all its others, as far as its results can tell."""

from collections.abc import Mapping

import numpy as np

from fairtune.scores import Scores

REMEDY = "give audit rows that nothing else uses, and sweep again with --name"

_TOO_ALIKE_FOR_CHANCE = 20
"""So many distinct scores, or changes of class from row to row, don't match by chance."""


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


def _look_the_same(first: Scores, second: Scores) -> bool:
    if len(first.truth) != len(second.truth):
        return False
    if first.score is not None and second.score is not None:
        own, others = (np.sort(each, axis=0) for each in (first.score, second.score))
        if np.array_equal(own, others) and len(np.unique(own, axis=0)) >= _TOO_ALIKE_FOR_CHANCE:
            return True
    if not np.array_equal(first.predicted, second.predicted):
        return False
    if np.count_nonzero(np.diff(first.predicted)) >= _TOO_ALIKE_FOR_CHANCE:
        return True
    own_truth, other_truth = (
        [each.truth.label, *each.truth.group.values()] for each in (first, second)
    )
    return not first.counts.is_constant and all(map(np.array_equal, own_truth, other_truth))
