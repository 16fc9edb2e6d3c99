"""A metric from a user's file: importing it, and checking what its functions return."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from fairtune.core.errors import InputError, cause, quoted
from fairtune.core.plugins.code import Code
from fairtune.core.plugins.importing import importable, line_of, load
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.record import FRACTION, Interval, Metric

_ROUNDING = 1e-9


class MetricError(InputError):
    """A function of a user's metric raised, or returned what it may not."""


@cache
def load_metric(code: Code) -> Metric:
    """Import the metric that `code` names, with its functions checked. Raises `InputError`."""
    metric = load(code, "metric")
    if not isinstance(metric, Metric):
        raise InputError(
            f"{code.name}: expected a fairtune.Metric, got a {type(metric).__name__}; write "
            'fairtune.Metric(name="my_metric", direction="min", compute=my_function)'
        )
    if metric.compute is None:
        raise InputError(f"{code.name}: compute must be a function")
    checks: dict[str, Callable[[Any], object]] = {
        "compute": lambda value: _number(value, metric.range),
        "interval": _interval,
        "test": lambda value: _number(value, FRACTION),
        "margin": lambda value: None if value is None else float(value),
        "terms": lambda value: np.array(value, float),
    }
    checks |= {f"opposite_{field}": checks[field] for field in ("test", "margin")}
    guarded: dict[str, Any] = {
        field: _guarded(metric, field, check, code)
        for field, check in checks.items()
        if getattr(metric, field)
    }
    return replace(metric, **guarded)


def _guarded(
    metric: Metric, field: str, check: Callable[[Any], object], code: Code
) -> Callable[..., object]:
    def call(results: Evaluation, *bound: float) -> object:
        where = f"the metric {metric.name} ({code.name}): its {field}"
        try:
            with importable(code):
                returned = getattr(metric, field)(_as_declared(results, metric), *bound)
        except (Exception, SystemExit) as error:
            message = f"{where} raised {cause(error)} {line_of(error, code)}"
            raise MetricError(message.strip()) from None
        try:
            return check(returned)
        except (TypeError, ValueError) as error:
            raise MetricError(f"{where} returned {quoted(returned)}: {error}") from None

    return call


def _as_declared(results: Evaluation, metric: Metric) -> Evaluation:
    """A copy of what the metric says it needs, so that it acts the same in a sweep and after one.

    Whatever it does to the arrays, such as sorting them, then changes nothing that is stored.
    """
    scores = results.scores if metric.needs_rows else None
    if scores and "scores" not in metric.needs:
        scores = replace(scores, score=None)
    train_counts = results.train_counts if "train" in metric.needs else None
    return deepcopy(replace(results, scores=scores, train_counts=train_counts))


def _number(value: object, within: Interval) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError("expected one number, or None where it is undefined")
    number, (low, high) = float(value), within
    if math.isinf(number):
        raise ValueError("expected a finite number, or None where it is undefined")
    if number < low - _ROUNDING or number > high + _ROUNDING:
        raise ValueError(f"that is outside the range from {low:g} to {high:g}")
    return number


def _interval(value: Any) -> Interval | None:
    if value is None:
        return None
    low, high = map(float, value)
    if low > high or math.isinf(low) or math.isinf(high):
        raise ValueError("expected two finite numbers, the lower first")
    return low, high
