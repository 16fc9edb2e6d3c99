"""The columns of `runs.parquet`, `curves.parquet` and `counts.parquet`."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fairtune.core.counts import Array, Counts, Criteria, Vocabulary, WeightSums
from fairtune.metrics import Metrics
from fairtune.spec.model import StudySpec

Row = dict[str, Any]

COMPLETE = "complete"
FAILED = "failed"
STOPPED = "stopped"

RUNGS = "rungs"
"""The column in which early stopping keeps how a run stood, to judge later runs by."""

OWN_NUMBERS = "own_numbers"
"""The column that names the figures which the trainer gave itself, with spaces between."""
MODEL_CHECKSUM = "model_checksum"
SCORES_CHECKSUM = "scores_checksum"
TRUTH = "truth"
"""The column that names a run's file of held-out labels and groups. It is null in format 1."""
SPLIT_FAULT = "split_fault"
"""The column that says why a run can't be certified, where its splits aren't apart."""
CLUSTERED = "clustered"
"""The column that says whether held-out rows were sampled in clusters. Null in earlier results."""
ROW_IDS = "row_ids"
"""The column with a hash of which rows a trainer held out of its own data, if it gave ids."""
CAUTION = "caution"
"""The column that holds a trainer's warning about a run's figures."""

TRAIN_AGAIN = "train_again"
"""The key that marks a row in memory whose run has lost something that only training gives."""

_GROUP = "group_"
_WEIGHTS = ("weight", "squared_weight")
"""The columns of `counts.parquet` that hold `WeightSums`, where rows have sample weights."""
_CRITERIA = "criteria"
"""The column of `counts.parquet` in which a run's first row has those that aren't the defaults."""
_METRIC_PREFIXES = ("train_", "val_", "test_")
_TEXT, _INTEGER = pa.string(), pa.int64()

# Stated, so that a column keeps its type even while it holds nothing but nulls.
COLUMNS: dict[str, dict[str, pa.DataType]] = {
    "runs": {
        "study": _TEXT,
        "trial": _INTEGER,
        "seed": _INTEGER,
        "run_id": _TEXT,
        "status": _TEXT,
        "error": _TEXT,
        "seconds": pa.float64(),
        "node": _TEXT,
        "device": _TEXT,
        "trainer": _TEXT,
        "finished": pa.float64(),
        "steps": _INTEGER,
        "constant": pa.bool_(),
        "deployable": pa.bool_(),
        "scored_instances": _TEXT,
        "scored_bags": _TEXT,
        "pack_id": _TEXT,
        MODEL_CHECKSUM: _TEXT,
        SCORES_CHECKSUM: _TEXT,
        TRUTH: _TEXT,
        OWN_NUMBERS: _TEXT,
        SPLIT_FAULT: _TEXT,
        CLUSTERED: pa.bool_(),
        ROW_IDS: _TEXT,
        CAUTION: _TEXT,
    },
    "curves": {"run_id": _TEXT, "epoch": _INTEGER},
    "counts": {
        "run_id": _TEXT,
        "split": _TEXT,
        "unit": _TEXT,
        "label": _TEXT,
        "predicted": _TEXT,
        "count": _INTEGER,
    },
}


class RowKey(NamedTuple):
    """What tells one row of `runs.parquet` from another."""

    study: str
    trial: int
    seed: int


def key_of(row: Row) -> RowKey:
    """A row's study, trial and seed."""
    return RowKey(row["study"], row["trial"], row["seed"])


def stands(row: Row, study: StudySpec | None, retry_failed: bool) -> bool:
    """Whether a stored row stays as it is. `study` is None if this launch leaves it out."""
    if row.get(TRAIN_AGAIN):
        return False
    if row["status"] == STOPPED:
        return study is None or study.early_stopping
    return row["status"] != FAILED or not retry_failed


def param_column(setting: str) -> str:
    """The column that holds a setting: `data.q` is `param_data_q`."""
    return "param_" + setting.replace(".", "_")


def metrics_of(row: Row, split: str) -> Metrics:
    """A row's figures on one split, by the metrics' names."""
    prefix = f"{split}_"
    return {name.removeprefix(prefix): row[name] for name in row if name.startswith(prefix)}


def figures_of(row: Row) -> dict[str, float]:
    """A run's or an epoch's defined figures, under their column names."""
    return {
        name: value
        for name, value in row.items()
        if name.startswith(_METRIC_PREFIXES) and value is not None
    }


def as_table(name: str, rows: Sequence[Row]) -> pa.Table:
    """Rows as the Arrow table `runs`, `curves` or `counts`."""
    known = COLUMNS[name]
    columns = dict.fromkeys([*known, *(column for row in rows for column in row)])
    return pa.table(
        {
            column: pa.array(
                [row.get(column) for row in rows],
                pa.float64() if column.startswith(_METRIC_PREFIXES) else known.get(column),
            )
            for column in columns
        }
    )


def count_rows(run_id: str, counts: Mapping[str, Counts], train_counts: Array) -> Iterator[Row]:
    """A run's rows of `counts.parquet`. Of empty cells only train's stay, to list every name."""
    vocabulary = next(iter(counts.values())).vocabulary
    classes = [*vocabulary.classes, None]

    def row(split: str, groups: Sequence[int], label: int, predicted: int, count: int) -> Row:
        named = zip(vocabulary.attributes.items(), groups, strict=False)
        return {
            "run_id": run_id,
            "split": split,
            "unit": "instance" if groups else "bag",
            "label": classes[label],
            "predicted": classes[predicted],
            "count": int(count),
            **{_GROUP + attribute: values[code] for (attribute, values), code in named},
        }

    train = [row("train", cell[:-1], cell[-1], -1, n) for cell, n in np.ndenumerate(train_counts)]
    if criteria := vocabulary.criteria.to_json():
        train[0][_CRITERIA] = json.dumps(criteria)
    yield from train
    for split, found in counts.items():
        for table, weights in ((found.instances, found.weights), (found.bags, found.bag_weights)):
            if table is not None:
                for *groups, label, predicted in np.argwhere(table).tolist():
                    cell, sums = (
                        (*groups, label, predicted),
                        zip(_WEIGHTS, weights or (), strict=False),
                    )
                    own = row(split, groups, label, predicted, table[cell])
                    yield own | {column: float(each[cell]) for column, each in sums}


def counts_from_rows(rows: Sequence[Row]) -> tuple[dict[str, Counts], Array]:
    """The inverse of `count_rows`, for one run: its counts by split, and train's cell counts."""
    by_table = defaultdict(list)
    for row in rows:
        by_table[row["split"], row["unit"]].append(row)
    train = by_table["train", "instance"]

    def names(column: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(row[column] for row in train if row[column] is not None))

    groups = {column: names(column) for column in train[0] if column.startswith(_GROUP)}
    groups = {column: values for column, values in groups.items() if values}
    vocabulary = Vocabulary(
        names("label"),
        {column.removeprefix(_GROUP): values for column, values in groups.items()},
        Criteria.from_json(json.loads(train[0].get(_CRITERIA) or "{}")),
    )
    classes = {name: code for code, name in enumerate([*vocabulary.classes, None])}

    def table(split: str, unit: str, summed: str = "count") -> Array:
        axes = groups if unit == "instance" else {}
        shape = (*map(len, axes.values()), len(classes), len(classes))
        dense = np.zeros(shape, np.int64 if summed == "count" else np.float64)
        for row in by_table[split, unit]:
            cell = [values.index(row[column]) for column, values in axes.items()]
            labels = classes[row["label"]], classes[row["predicted"]]
            dense[(*cell, *labels)] = row[summed]
        # The last class is null, which is every train row's prediction, and no bag's label.
        if split == "train":
            return dense[..., -1]
        return dense[..., :-1] if unit == "instance" else dense[:-1, :-1]

    def weights(split: str, unit: str) -> WeightSums | None:
        if all(row.get(_WEIGHTS[0]) is None for row in by_table[split, unit][:1]):
            return None
        return WeightSums(*(table(split, unit, column) for column in _WEIGHTS))

    counts = {
        split: Counts(
            vocabulary,
            table(split, "instance"),
            table(split, "bag") if by_table[split, "bag"] else None,
            weights(split, "instance"),
            weights(split, "bag"),
        )
        for split in dict.fromkeys(row["split"] for row in rows if row["split"] != "train")
    }
    return counts, table("train", "instance")
