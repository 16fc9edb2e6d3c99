"""Why a comparison of studies withholds a verdict."""

from fairtune.core.spelling import spelled
from fairtune.findings.record import informs, warns

_BAND = 0.025
"""The half width of a band of matched selection rates, as a share of the rarer decision's rate."""


@informs
def selection_rates_differ(metrics: list[str], rate: float, baseline: float, on_val: float) -> str:
    half = _BAND * min(on_val, 1 - on_val)
    ends = (f"'selection_rate>={on_val - half:.3g}'", f"'selection_rate<={on_val + half:.3g}'")
    return (
        f"it predicts positive for {rate:.1%} of test and the baseline for {baseline:.1%}. A "
        f"threshold alone moves {' and '.join(metrics)}, so there is no verdict on that. Limits "
        f"on the rate match models that have decision rules: give {spelled('--limit')} both "
        f"{' and '.join(ends)}"
    )


@warns
def one_seed(studies: list[str]) -> str:
    return (
        f"with one seed ({', '.join(studies)}), a difference is between the trained models, and "
        f"another seed may undo it; sweep with {spelled('--seeds', '3')} to compare the methods"
    )


@informs
def nothing_to_compare(is_by_seed: bool) -> str:
    lack = "it has no model that can be chosen on val, within the limits"
    return f"{lack}, for one seed or more" if is_by_seed else lack


@warns
def limit_missed_on_test(limit: str) -> str:
    return f"its choice doesn't keep {limit} on test"


@informs
def no_interval(metric: str, reason: str) -> str:
    return f"{metric} has no interval, since {reason}"
