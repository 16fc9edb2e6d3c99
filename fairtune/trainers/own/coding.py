"""A trainer's classes, scores, groups and bags, checked and turned into the codes that count."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fairtune.core.counts import UNKNOWN, Array, Vocabulary
from fairtune.core.errors import quoted
from fairtune.core.scores import Scores, Truth
from fairtune.data.dataset import Dataset
from fairtune.data.table.columns.groups import MAX_COMBINATIONS, MAX_GROUPS
from fairtune.findings.data import listed
from fairtune.trainers.own.identities import as_in_the_data, row_ids, with_identities
from fairtune.trainers.own.interface import RunSplit
from fairtune.trainers.own.returned import LONE_ATTRIBUTE, Returned, WrongReturn

MAX_CLASSES = 1000

_MAX_COUNTS = 10**7
_NO_DATA = "; for other rows, labels or bags, leave `data` out of the sweep file"
# Half-precision probabilities add up to 1 no better than this.
_ROUNDING = 0.01


def encode(returned: Mapping[str, Returned], data: Dataset) -> dict[str, Scores]:
    """Check each split that a function returned against the sweep's data, and code its values."""
    known = {name: RunSplit(data, name) for name in returned if data.splits}
    for name, split in known.items():
        if (rows := returned[name].rows) != len(split):
            raise WrongReturn(
                f"{name}: {returned[name].output} has {rows:,} entries, and run.data[{name!r}] has "
                f"{len(split):,} rows{_NO_DATA}"
            )
    classes = data.vocabulary.classes if known else _classes(returned)
    # The sweep's data gives a trainer its classes as numbers.
    spelt = [str(code) for code in range(len(classes))] if known else classes
    attributes, groups = _groups(returned, known)
    vocabulary = Vocabulary(classes, attributes, data.vocabulary.criteria)
    if math.prod(vocabulary.cell_shape) * len(classes) > _MAX_COUNTS:
        raise WrongReturn(f"the groups and classes make more than {_MAX_COUNTS:,} counts")
    coded, ids = {}, row_ids(returned)
    for name, each in returned.items():
        predicted = None
        if each.predicted is not None:
            predicted = _class_codes(f"{name}: predicted", each.predicted, spelt)
        label = _label(name, each, spelt, known.get(name))
        bags = _bags(name, each, label, spelt, known.get(name))
        truth = Truth(
            vocabulary, label, groups[name], *bags, weight=_weight(name, each, known.get(name))
        )
        if known:
            truth = as_in_the_data(name, truth, each, data.truth(name))
        else:
            truth = with_identities(truth, each, ids.get(name))
        coded[name] = _with_scores(name, truth, predicted, each.score)
    return coded


def _name(value: Any) -> str:
    """A class or group as text. True, 1 and 1.0 are one class."""
    is_whole = isinstance(value, Real | np.bool_) and float(value).is_integer()
    return str(int(value) if is_whole else value)


def _names(columns: Iterable[Array | None]) -> tuple[str, ...]:
    """The distinct values: numbers in their order, then words in theirs."""
    values = [each for column in columns if column is not None for each in pd.factorize(column)[1]]
    numbers = sorted((each for each in values if isinstance(each, Real | np.bool_)), key=float)
    return tuple(dict.fromkeys([*map(_name, numbers), *sorted(map(_name, values))]))


def _codes(column: Array, names: Sequence[str]) -> Array:
    """Each value's place among the names; `UNKNOWN` if it is missing, or not among them."""
    places, values = pd.factorize(column)
    code_of = {name: code for code, name in enumerate(names)}
    codes = [code_of.get(_name(value), UNKNOWN) for value in values]
    return np.asarray(np.array([*codes, UNKNOWN])[places])


def _classes(returned: Mapping[str, Returned]) -> tuple[str, ...]:
    for name, each in returned.items():
        _refuse_scores(f"{name}: predicted", each.predicted)
        _refuse_scores(f"{name}: label", each.label)
    truths = [column for each in returned.values() for column in (each.label, each.bag_label)]
    true = _names(truths)
    every = _names([*truths, *(each.predicted for each in returned.values())])
    if set(every) <= {"0", "1"}:
        return ("0", "1")
    if len(every) > MAX_CLASSES:
        raise WrongReturn(f"{len(every):,} classes are over the limit of {MAX_CLASSES:,}")
    # Among many classes a rare one may be predicted and never be true. Beside two, it is a slip.
    if true and len(every) > max(len(true), 2) and len(true) <= 2:
        raise WrongReturn(
            f"predicted holds {listed(name for name in every if name not in true)}, "
            f"but the labels are {listed(true)}"
        )
    predicted = _names(each.predicted for each in returned.values())
    if true and predicted and (set(true).isdisjoint(predicted) or _is_off_by_one(true, predicted)):
        raise WrongReturn(f"predicted holds {listed(predicted)}, but the labels are {listed(true)}")
    return every


def _is_off_by_one(true: Sequence[str], predicted: Sequence[str]) -> bool:
    """Whether predictions count from 0, as `argmax` does, and the labels from 1."""
    return "0" in predicted and true == tuple(map(str, range(1, len(true) + 1))) != predicted[1:]


def _refuse_scores(what: str, column: Array | None) -> None:
    for value in [] if column is None else pd.factorize(column)[1]:
        if isinstance(value, Real) and not float(value).is_integer():
            raise WrongReturn(
                f"{what} holds {float(value):.4g}, which is no class; "
                "turn a score into one, like score >= 0.5, or pass it as score"
            )


def _class_codes(what: str, column: Array, spelt: Sequence[str]) -> Array:
    _refuse_scores(what, column)
    codes = _codes(column, spelt)
    if (strange := codes == UNKNOWN).any():
        raise WrongReturn(
            f"{what} holds {quoted(_name(column[strange.argmax()]))}, "
            f"but the classes are {listed(spelt)}"
        )
    return codes


def _label(name: str, given: Returned, spelt: Sequence[str], known: RunSplit | None) -> Array:
    if given.label is None:
        return np.full(given.rows, UNKNOWN) if known is None else known.y
    label = _codes(given.label, spelt)
    if known is not None and not np.array_equal(label, known.y):
        raise WrongReturn(f"{name}: label isn't run.data[{name!r}].y, in that order{_NO_DATA}")
    return label


def _weight(name: str, given: Returned, known: RunSplit | None) -> Array | None:
    if known is None:
        return given.weight
    if given.weight is not None and (
        known.weight is None or not np.allclose(given.weight, known.weight, atol=0)
    ):
        raise WrongReturn(
            f"{name}: weight isn't run.data[{name!r}].weight; name the column of weights in "
            "data.weight, and leave weight out",
            show_the_right_one=False,
        )
    return known.weight


def _groups(
    returned: Mapping[str, Returned], known: Mapping[str, RunSplit]
) -> tuple[dict[str, tuple[str, ...]], dict[str, dict[str, Array]]]:
    """Each attribute's groups, and by split each attribute's codes."""
    attributes = list(returned["val"].groups)
    for name, each in returned.items():
        if not (each.groups or known):
            raise WrongReturn(f"{name}: group is missing")
        if each.groups.keys() != set(attributes):
            raise WrongReturn(f"{name}: group has other attributes than val's")
    if known and (chosen := _as_in_the_data(returned, known)):
        names = known["val"].group_names
        return (
            {attribute: names[attribute] for attribute in chosen},
            {name: {each: split.groups[each] for each in chosen} for name, split in known.items()},
        )
    found = {
        attribute: _names(each.groups[attribute] for each in returned.values())
        for attribute in attributes
    }
    sizes = [len(groups) for groups in found.values()]
    if max(sizes) > MAX_GROUPS or math.prod(sizes) > MAX_COMBINATIONS:
        raise WrongReturn(
            f"group has {' × '.join(map(str, sizes))} values; the limit is {MAX_GROUPS} for an "
            f"attribute and {MAX_COMBINATIONS:,} combinations, so merge them into bands"
        )
    codes = {
        name: {attribute: _codes(each.groups[attribute], found[attribute]) for attribute in found}
        for name, each in returned.items()
    }
    for attribute in (each for each in found if known and _is_combined(each, returned, known)):
        combined = list(map(" & ".join, product(*known["val"].group_names.values())))
        found[attribute] = tuple(
            combined[int(code)] if code.isdigit() else code for code in found[attribute]
        )
    return found, codes


def _is_combined(
    given: str, returned: Mapping[str, Returned], known: Mapping[str, RunSplit]
) -> bool:
    """Whether a trainer's attribute is `split.group`, the combinations of the data's attributes."""
    return all(
        np.array_equal(returned[name].groups[given], split.group) for name, split in known.items()
    )


def _as_in_the_data(returned: Mapping[str, Returned], known: Mapping[str, RunSplit]) -> list[str]:
    """The data's attributes that the trainer's groups are, or none if it has groups of its own."""
    every = list(known["val"].group_names)

    def matches(given: str, attribute: str) -> bool:
        return all(
            np.array_equal(returned[name].groups[given], split.groups[attribute])
            for name, split in known.items()
        )

    given = list(returned["val"].groups)
    if not given or (given == [LONE_ATTRIBUTE] and _is_combined(given[0], returned, known)):
        return every
    chosen = [each for each in every if any(matches(name, each) for name in given)]
    return chosen if len(chosen) >= len(given) else []


def _bags(
    name: str, given: Returned, label: Array, spelt: Sequence[str], known: RunSplit | None
) -> tuple[Array | None, Array | None]:
    if known is not None and known.bag is not None:
        if given.bag is not None and not np.array_equal(given.bag, known.bag):
            raise WrongReturn(f"{name}: bag isn't run.data[{name!r}].bag{_NO_DATA}")
        return known.bag, known.bag_label
    if given.bag is None:
        return None, None
    if known is not None and known.is_of_a_table:
        raise WrongReturn(f"{name}: the sweep's table has no bags; name their column in data.bag")
    if len(spelt) != 2:
        raise WrongReturn(f"{name}: bags need two classes, and there are {listed(spelt)}")
    bag, ids = pd.factorize(given.bag, sort=True)
    if given.bag_label is None:
        if (label == UNKNOWN).any():
            raise WrongReturn(f"{name}: bag needs bag_label, or a label in every row")
        return bag, (np.bincount(bag, label) > 0).astype(np.int64)
    stated = _class_codes(f"{name}: bag_label", given.bag_label, spelt)
    if len(stated) == len(bag):
        of_bag = (np.bincount(bag, stated) > 0).astype(np.int64)
        if (differs := of_bag[bag] != stated).any():
            raise WrongReturn(f"{name}: bag {_name(given.bag[differs.argmax()])} has two labels")
        return bag, of_bag
    if len(stated) != len(ids):
        raise WrongReturn(
            f"{name}: bag_label has {len(stated):,} entries, for {len(bag):,} rows in "
            f"{len(ids):,} bags"
        )
    return bag, stated


def _with_scores(split: str, truth: Truth, predicted: Array | None, score: Array | None) -> Scores:
    """Pair a split's rows with a function's classes, its scores, or both."""
    if score is None:
        assert predicted is not None
        return Scores(truth, predicted)
    if fault := _score_fault(score, predicted, truth.vocabulary.classes):
        raise WrongReturn(f"{split}: score {fault}", show_the_right_one=False)
    return truth.scored(score, predicted)


def _score_fault(score: Array, predicted: Array | None, classes: tuple[str, ...]) -> str | None:
    if (score.shape[1] if score.ndim == 2 else 2) != len(classes):
        return (
            f"has the shape {score.shape}, and there are {len(classes):,} classes; give a column "
            f"for each, in the order {listed(classes)}"
        )
    are_fractions = 0 <= score.min() <= score.max() <= 1
    if score.ndim == 2 and not (
        are_fractions and np.allclose(score.sum(axis=1), 1, atol=_ROUNDING)
    ):
        return "has rows that aren't probabilities adding up to 1; for logits, take the softmax"
    if predicted is None and not are_fractions:
        return (
            f"runs from {score.min():.4g} to {score.max():.4g}, so it is no probability; give "
            "probabilities, or give predicted too"
        )
    if predicted is not None and len(classes) == 2 and 0 < predicted.sum() < len(predicted):
        second = score if score.ndim == 1 else score[:, 1]
        if second[predicted == 1].max() < second[predicted == 0].min():
            return (
                f"is lowest where predicted is {quoted(classes[1])}; it must rise with the chance "
                "of that class"
            )
    return None
