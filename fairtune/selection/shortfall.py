"""Why a certification stopped, and how many audit rows would take it further.

Every figure here comes from val, so that a failure tells no more of audit than that it failed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from fairtune.metrics import Evaluation
from fairtune.metrics.inference import why_untested
from fairtune.metrics.small_groups import group_in_the_way
from fairtune.selection.pareto_testing import POWER, lowest_margin, size_needed
from fairtune.selection.question import Question, tested_by


@dataclass(frozen=True)
class Shortfall:
    """Why testing stopped at a run that meets the limits on val."""

    reason: str
    audit_size: int
    audit_size_needed: int | None


def shortfall_of(val: Evaluation, audit: Evaluation, question: Question) -> Shortfall:
    """Explain a run's failure. Of `audit` it takes the size, and whether a test could be made."""
    limits, catalog, size = question.limits, question.catalog, int(audit.counts.instances.sum())
    small = group_in_the_way((catalog[limit.metric] for limit in limits), val.counts)
    for limit in limits:
        if why := why_untested(tested_by(limit, catalog), audit, limit.bound):
            return Shortfall(why + small, size, None)
    if lowest_margin(audit, limits, catalog) == float("-inf"):
        empty = f"the {size:,} audit rows leave a group or class empty that the limits need"
        return Shortfall(f"{empty}; add audit rows of every group and class{small}", size, None)
    needed, outlook = rows_needed([val], size, question)
    reason = f"the safest candidate left failed the test on {size:,} audit rows; {outlook}"
    return Shortfall(reason + small, size, needed)


def rows_needed(val: Sequence[Evaluation], size: int, question: Question) -> tuple[int | None, str]:
    """The fewest audit rows that should certify one of these runs, if over `size`; and in words."""
    assert question.confidence is not None
    sizes = (
        size_needed(each, question.limits, question.confidence, question.catalog) for each in val
    )
    needed = min(filter(None, sizes), default=None)
    if needed is None:
        return None, "more audit rows are unlikely to help, so search for fairer models"
    if needed <= size:
        return None, (
            "going by val that many should do, so either val flatters it or audit was unlucky, "
            "and only fresh audit rows can tell"
        )
    return needed, f"it would take about {needed:,} audit rows for a chance of {POWER:.0%} to pass"
