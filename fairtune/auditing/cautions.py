"""What may make an audit's figures mislead."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from fairtune.auditing.figures import Group, Intervals
from fairtune.auditing.sample import Sample
from fairtune.core.counts import UNKNOWN, Counts
from fairtune.core.errors import Caution, quoted
from fairtune.core.text import counted
from fairtune.metrics import Evaluation, Metric
from fairtune.metrics.measuring import figure

Groups = Mapping[str, Mapping[str, Group]]

_TINY, _SMALL, _SMALL_SHARE = 30, 300, 0.05
"""A group is tiny under the first size, or under the second if it also has under this share."""
_GROUPS_NAMED = 12
_GUESSING = 0.5


def sample_notices(sample: Sample, intervals: Intervals, groups: Groups) -> Iterator[str]:
    """Say what is odd about the rows, their labels or their predictions."""
    scores, rows = sample.scores, len(sample.scores.truth)
    if sample.unknown_clusters:
        yield Caution(
            "rows may not be independent, so intervals may be too narrow and no limit is found "
            f"to hold: {sample.unknown_clusters}"
        )
    labelled = int(np.sum(scores.truth.label != UNKNOWN))
    if labelled < rows and sample.settings.label:
        yield (Caution if labelled else str)(
            f"{rows - labelled:,} of {rows:,} rows have no label, so the metrics that need one "
            + ("speak only for the others" if labelled else "are null")
        )
    if scores.counts.is_constant:
        at = "" if sample.threshold is None else f" at the threshold {sample.threshold:g}"
        yield Caution(
            f"every row is predicted {quoted(sample.spellings[scores.predicted[0]])}{at}, so "
            "there is no gap in predictions whatever the groups"
        )
    name = "balanced_accuracy" if scores.score is None else "auc"
    if len(sample.spellings) == 2 and (ends := intervals.get(name)) and ends[1] < _GUESSING:
        yield Caution(
            f"{name} is below guessing, as if the model meant the other class; here a positive "
            f"prediction, or a high score, means {quoted(sample.spellings[1])} (data.positive)"
        )
    left_out = [(by, name) for by in groups for name, each in groups[by].items() if each.left_out]
    if left_out:
        yield f"gaps leave out the groups under data.min_group_size: {_named(left_out, groups)}"


def tiny_group_cautions(
    counts: Counts, groups: Groups, gaps: Collection[Metric], undecided: Mapping[str, Metric]
) -> Iterator[Caution]:
    """Name the tiny groups that set one of these gaps, or may keep a limit from a verdict."""
    found = {
        "set {}": {each.name: _setting_the_gap(each, counts, groups) for each in gaps},
        "may keep {} undecided": {
            limit: _tiny(metric, counts, groups) for limit, metric in undecided.items()
        },
    }
    effects = [
        f"{effect.format(', '.join(name for name in by_name if by_name[name]))}: "
        + _named(culprits, groups)
        for effect, by_name in found.items()
        if (culprits := dict.fromkeys(each for own in by_name.values() for each in own))
    ]
    if effects:
        yield Caution(
            f"small groups {'. Small groups '.join(effects)}. Merge them with --set "
            "data.groups=..., or leave them out with --set data.min_group_size=N"
        )


def _tiny(metric: Metric, counts: Counts, groups: Groups) -> list[tuple[str, str]]:
    """The groups that the metric compares and has few rows of."""
    found = []
    for by in [metric.attribute] if metric.attribute else counts.vocabulary.plain_groupings:
        sizes = {
            name: each.labelled_rows if "labels" in metric.needs else each.rows
            for name, each in groups[by].items()
            if not each.left_out
        }
        least = max(_TINY, min(_SMALL, _SMALL_SHARE * sum(sizes.values())))
        found += [
            (by, name) for name, size in sizes.items() if size < least and any(sizes.values())
        ]
    return found


def _setting_the_gap(metric: Metric, counts: Counts, groups: Groups) -> list[tuple[str, str]]:
    """The tiny groups that each make the figure worse, or null, when added to the large ones."""

    def without(left_out: list[tuple[str, str]]) -> float | None:
        criteria = counts.vocabulary.criteria
        criteria = replace(criteria, left_out=(*criteria.left_out, *left_out))
        vocabulary = replace(counts.vocabulary, criteria=criteria)
        return figure(metric, Evaluation(replace(counts, vocabulary=vocabulary)))

    if metric.needs_rows or not (tiny := _tiny(metric, counts, groups)):
        return []
    if (among_large := without(tiny)) is None:
        return [] if without([]) is None else tiny
    if without([]) == among_large:
        return []
    return [one for one in tiny if without([each for each in tiny if each != one]) != among_large]


def _named(chosen: Collection[tuple[str, str]], groups: Groups) -> str:
    def size(group: Group) -> str:
        is_partial = 0 < group.labelled_rows < group.rows
        return counted(group.rows, "row") + (f", {group.labelled_rows:,} labelled" * is_partial)

    named = [f"{by} {quoted(name)} ({size(groups[by][name])})" for by, name in chosen]
    more = f" and {len(named) - _GROUPS_NAMED} more" if len(named) > _GROUPS_NAMED else ""
    return ", ".join(named[:_GROUPS_NAMED]) + more
