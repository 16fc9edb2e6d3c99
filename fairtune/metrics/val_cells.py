"""Whether val's cells of class and bias can measure a metric, going by the labels' counts alone."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from fairtune.core.counts import Array, Counts, Vocabulary
from fairtune.core.errors import Caution, quoted
from fairtune.metrics import accuracy, parity, shift
from fairtune.metrics.catalog import BUILT_IN
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.measuring import lacks_train_groups, parts_of
from fairtune.metrics.record import Metric

FEW_IMAGES = 20
_NEXT_TO_NONE = 5
_MOST_ERROR_OF_A_MEAN = 0.025
_NOTABLE_SHIFT, _STANDARD_ERRORS = 0.1, 3


def val_cautions(
    metrics: Iterable[Metric], vocabulary: Vocabulary, train: Array, val: Array, test: Array
) -> list[str]:
    """Warn of the metrics that an image val can't measure. The arrays are counts by cell."""
    results = Evaluation(Counts(vocabulary, val[..., None]), train)
    names: dict[str, list[str]] = {}
    for metric in {each.name: each for each in metrics}.values():
        for reason in _reasons(metric, results, test):
            names.setdefault(reason, []).append(metric.name)
    return [
        Caution(f"val can't measure {' or '.join(each)} well: {reason}")
        for reason, each in names.items()
    ]


def bias_shift(vocabulary: Vocabulary, train: Array, val: Array, test: Array) -> str | None:
    """Say so if far fewer of val's images than of test's go against the bias."""
    # Pooled, since val's own chance lows would make it look the more biased.
    biased = train if train.any() else val + test
    error = 0.5 * np.sqrt(1 / max(val.sum(), 1) + 1 / max(test.sum(), 1))
    for attribute, is_against in zip(vocabulary.attributes, shift.conflicts(biased), strict=True):
        in_train, in_val, in_test = (
            (each * is_against).sum() / max(each.sum(), 1) for each in (train, val, test)
        )
        if in_test - in_val > max(_NOTABLE_SHIFT, _STANDARD_ERRORS * error):
            beside = f" and {in_train:.1%} of train's" if train.any() else ""
            return (
                f"{in_val:.1%} of val's images{beside} go against the bias in {attribute}, but "
                f"{in_test:.1%} of test's"
            )
    return None


def _reasons(metric: Metric, results: Evaluation, test: Array) -> Iterator[str]:
    if lacks_train_groups(metric, results):
        return
    if check := _BY_CELL.get(metric.plain_name):
        for part in parts_of(metric, results):
            if found := check(part):
                yield (
                    f"{found}, so chance may steer the search and the choice. Give val more such "
                    "images"
                )
    elif _pools_the_cells(metric):
        train, val = np.asarray(results.train_counts), results.counts.instances[..., 0]
        if shifted := bias_shift(results.counts.vocabulary, train, val, test):
            yield (
                f"{shifted}. A model that leans on the bias will look best on val, and fall on "
                "test. Use unbiased_accuracy, or a val that is like test"
            )


def _pools_the_cells(metric: Metric) -> bool:
    """Whether it is a figure over all rows, in which a cell weighs as much as it has rows."""
    is_grouped = metric.by_attribute or metric.from_trainer
    return metric in BUILT_IN.metrics and "labels" in metric.needs and not is_grouped


def _sizes(results: Evaluation) -> Array:
    return results.by_group[:, :-1, 0]


def _small_cells(results: Evaluation, is_used: Array | bool = True) -> str | None:
    """Name the smallest of the cells that are used, if it has few images."""
    sizes = np.where(is_used, _sizes(results), FEW_IMAGES)
    if not (small := np.count_nonzero(sizes < FEW_IMAGES)):
        return None
    group, label = np.unravel_index(sizes.argmin(), sizes.shape)
    name = quoted(results.counts.vocabulary.classes[label])
    others = f" ({small:,} such combinations have under {FEW_IMAGES})" if small > 1 else ""
    return (
        f"the label {name} with {results.attribute} {quoted(results.groups[group])} has "
        f"{sizes.min()} of val's images{others}"
    )


def _small_cells_of_a_mean(results: Evaluation, is_used: Array | bool = True) -> str | None:
    """As `_small_cells`, unless the cells are so many that their errors cancel."""
    sizes = _sizes(results)[np.broadcast_to(is_used, _sizes(results).shape)]
    if not sizes.size:
        return None
    if sizes.min() >= _NEXT_TO_NONE:
        error = 0.5 * np.sqrt(np.sum(1 / sizes)) / sizes.size
        if error <= _MOST_ERROR_OF_A_MEAN:
            return None
    return _small_cells(results, is_used)


def _small_conflicting_cells(results: Evaluation) -> str | None:
    return _small_cells_of_a_mean(results, shift.against_the_bias(results.train_by_group))


def _few_in_the_gap(results: Evaluation) -> str | None:
    if (size := shift.images_in_the_gap(results)) >= FEW_IMAGES:
        return None
    return f"the cells that go against the bias in that way have {size} of val's images"


_BY_CELL: dict[str, Callable[[Evaluation], str | None]] = {
    accuracy.UNBIASED_ACCURACY.name: _small_cells_of_a_mean,
    accuracy.CONFLICTING_ACCURACY.name: _small_conflicting_cells,
    accuracy.WORST_GROUP_ACCURACY.name: _small_cells,
    parity.EO.name: _small_cells,
    shift.ACCURACY_GAP.name: _few_in_the_gap,
}
