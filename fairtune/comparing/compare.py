"""Comparing studies."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fairtune.comparing.differences import (
    Difference,
    Figures,
    difference,
    parts_of_rows,
    without_each_part,
)
from fairtune.comparing.entrants import Entrant, entrants_of
from fairtune.comparing.result import Comparison, Standing
from fairtune.core.counts import Array
from fairtune.core.errors import Caution, InputError, titled
from fairtune.core.scores import Truth
from fairtune.metrics import Direction
from fairtune.metrics.catalog import DEFAULT_AGAINST
from fairtune.selection.evaluations import own_numbers, scores_of
from fairtune.selection.options import Options, as_list
from fairtune.selection.trials import Means
from fairtune.store.folder import find_sweep, results_path
from fairtune.store.rows import CLUSTERED
from fairtune.store.rule_log import model_id_of
from fairtune.store.snapshot import MissingScoresError, Snapshot


class Stored(Protocol):
    """A sweep's results."""

    @property
    def path(self) -> Path: ...


def compare(
    sweeps: str | Sequence[str | Stored],
    metric: str | None = None,
    *,
    against: str | None = None,
    max: float | None = None,
    min: float | None = None,
    limits: str | Sequence[str] = (),
    studies: str | Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    adjust: bool | None = None,
    confidence: float = 0.95,
    results: str | Path | None = None,
) -> Comparison:
    """Set studies side by side, each by its choice on val, with their differences on test.

    The first study is the baseline. The other arguments choose as those of `Results.pareto` do.

    Args:
        sweeps: Stored sweeps, by name or as `sweep` and `load` return them.
        studies: The studies to compare, as `STUDY` or `SWEEP/STUDY`, in order. By default all.
        confidence: With which all intervals hold together.
        results: The folder of all sweeps' results.

    Raises:
        InputError: If the studies were scored on different data.

    Example::

        fairtune.compare("fmil-adult", max=0.05, studies=["rd", "eo"]).to_latex()
    """
    if not 0.5 <= confidence < 1:
        raise InputError(f"--confidence: expected a number from 0.5 to below 1, got {confidence}")
    if against is None and metric in [each.name for each in DEFAULT_AGAINST] and max is min is None:
        against, metric = metric, None
    places = (
        (results_path(results), each)
        if isinstance(each, str)
        else (each.path.parent, each.path.name)
        for each in ([sweeps] if isinstance(sweeps, str) else sweeps)
    )
    folders = dict.fromkeys(find_sweep(*place) for place in places)
    options = Options(
        metric or "",
        against,
        max,
        as_list(limits),
        None,
        as_list(studies),
        where or {},
        min,
        adjust,
    )
    entrants = entrants_of(list(map(Snapshot, folders)), options)
    question = entrants[0].question
    notices = [text for each in entrants for text in titled(each.name, _notices_of(each))]
    clustered = cache(partial(_clustered_truth, entrants))
    figures = [_figures_of(each, question.metrics, clustered, notices) for each in entrants]
    among = sum(len(each.keys() & figures[0].keys()) for each in figures[1:])
    standings = [
        _standing(
            entrant,
            {
                name: difference(own[name], figures[0][name], confidence, among)
                for name in own
                if name in figures[0] and entrant is not entrants[0]
            },
        )
        for entrant, own in zip(entrants, figures, strict=True)
    ]
    if single := [each.name for each in entrants if len(each.chosen) == 1]:
        notices.append(
            Caution(
                f"with one seed ({', '.join(single)}), a difference is between the trained models, "
                "and another seed may undo it; sweep with --seeds 3 to compare the methods"
            )
        )
    # A trainer's own number has no direction but that of its limit.
    directions: dict[str, Direction] = {
        limit.metric: question.catalog[limit.metric].direction
        or ("min" if limit.operator == "<=" else "max")
        for limit in question.limits
    }
    return Comparison(
        metrics={
            name: question.objectives.get(name) or directions[name] for name in question.metrics
        },
        limits=list(map(str, question.limits)),
        confidence=confidence,
        studies=standings,
        notices=notices,
    )


def _notices_of(entrant: Entrant) -> list[str]:
    if not entrant.chosen:
        lack = "it has no model that can be chosen on val, within the limits"
        by_seed = entrant.question.adjusts(entrant.study) and len(entrant.study.seeds) > 1
        return [*entrant.notices, f"{lack}, for one seed or more" if by_seed else lack]
    test = Means(entrant.chosen, "test")
    defined = (limit for limit in entrant.question.limits if test.get(limit.metric) is not None)
    broken = (limit for limit in defined if not limit.holds(test))
    return [
        *entrant.notices,
        *(Caution(f"its choice doesn't keep {each} on test") for each in broken),
    ]


def _figures_of(
    entrant: Entrant,
    metrics: Sequence[str],
    clustered: Callable[[], Truth | None],
    notices: list[str],
) -> dict[str, Figures]:
    """A study's defined figures on test. One that can have no interval adds to the notices."""
    found = {}
    for name in metrics if entrant.chosen else ():
        by_seed = np.array([row.get(f"test_{name}") for row in entrant.chosen], float)
        if np.isnan(by_seed).any():
            continue
        try:
            found[name] = Figures(by_seed, _resampled(entrant, name, clustered()))
        except MissingScoresError as error:
            found[name] = Figures(by_seed, None)
            notices.append(f"{entrant.name}: {name} has no interval, since {error}")
    return found


def _clustered_truth(entrants: Sequence[Entrant]) -> Truth | None:
    """The test rows with their clusters. Pairing needs the same parts for all who are compared."""
    knowing = [each for each in entrants if each.chosen and each.chosen[0].get(CLUSTERED)]
    for each in knowing[1:]:
        with suppress(MissingScoresError):
            return each.stored.scores(each.chosen[0], "test").truth
    # This one may raise: intervals that ignore known clusters would be too narrow.
    return knowing[0].stored.scores(knowing[0].chosen[0], "test").truth if knowing else None


def _resampled(entrant: Entrant, name: str, clustered: Truth | None) -> Array:
    metric, stored, first = entrant.question.catalog[name], entrant.stored, entrant.chosen[0]
    if not metric.is_computed or name in own_numbers(first):
        raise MissingScoresError("it is a trainer's own number, which can't be had row by row")
    seeds = [scores_of(stored, row, "test") for row in entrant.chosen]
    parts = parts_of_rows(clustered or seeds[0].truth, by_bag="bags" in metric.needs)
    found = without_each_part(metric, seeds, parts, stored.train_counts(first["run_id"]))
    if found is None:
        raise MissingScoresError("test has too few rows or clusters in some group")
    return found


def _standing(entrant: Entrant, differences: Mapping[str, Difference]) -> Standing:
    rows, names = entrant.chosen, entrant.question.metrics
    return Standing(
        name=entrant.name,
        sweep=entrant.stored.folder.name,
        study=entrant.study.name,
        reference=entrant.study.reference,
        model_ids=list(map(model_id_of, rows)),
        val={name: Means(rows, "val").get(name) if rows else None for name in names},
        test={name: Means(rows, "test").get(name) if rows else None for name in names},
        test_by_seed={name: [row.get(f"test_{name}") for row in rows] for name in names},
        differences=dict(differences),
    )
