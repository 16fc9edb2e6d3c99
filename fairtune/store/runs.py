"""A stored run, and `runs.parquet`, which holds one row for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa

from fairtune.core.migrate import upgraded_runs
from fairtune.metrics import Metrics
from fairtune.spec.model import Point, StudySpec

COMPLETE = "complete"
FAILED = "failed"
STOPPED = "stopped"


@dataclass(frozen=True, slots=True, kw_only=True)
class RunResult:
    """What training one run gave. Equal runs are trained once, and share this."""

    status: str
    """`complete`, `failed` or `stopped`."""
    error: str | None = None
    val: Metrics = field(default_factory=dict)
    """Its figures on val, by metric. One that is undefined, or was never measured, is None."""
    test: Metrics = field(default_factory=dict)
    own_numbers: frozenset[str] = frozenset()
    """The names of the figures that its trainer gave itself."""
    constant: bool | None = None
    """Whether it predicts one class for all of val."""

    seconds: float | None = None
    """Its share of its pack's time."""
    finished: float = 0.0
    """In Unix time."""
    steps: int | None = None
    node: str | None = None
    device: str | None = None
    pack_id: str | None = None
    rungs: str | None = None
    """How it stood at each rung of early stopping, as JSON, to judge later runs by."""

    scored_instances: str = ""
    """A hash that is equal for runs with the same val and test rows."""
    scored_bags: str = ""
    """A hash that is equal for runs that also put those rows in the same bags."""
    row_ids: str | None = None
    """A hash of which rows a trainer held out of its own data, if it gave their ids."""
    clustered: bool | None = None
    """Whether its held-out rows were sampled in clusters. None if its splits weren't checked."""
    split_fault: str | None = None
    """Why it can't be certified, where its splits aren't apart."""
    caution: str | None = None
    """Its trainer's warning about its figures."""

    model_checksum: str | None = None
    scores_checksum: str | None = None
    truth: str | None = None
    """The name of its file of held-out labels and groups. None if it has no scores."""


class RunKey(NamedTuple):
    """What tells one stored run from another."""

    study: str
    trial: int
    seed: int


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredRun(RunResult):
    """One seed of one trial, with its result."""

    study: str
    trial: int
    seed: int
    run_id: str
    """A hash of the trainer, data, effective settings and seed. Equal runs have the same."""
    trainer: str | None = None
    deployable: bool = True
    """False if it needs the bias as an input."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """Its settings, by their `param_name`."""
    train_again: bool = False
    """Whether it has lost something that only training gives. This is never stored."""

    @classmethod
    def of(cls, result: RunResult, **own: Any) -> "StoredRun":
        """A run with this result, which may be that of an equal run."""
        return cls(**{name: getattr(result, name) for name in _RESULT_FIELDS} | own)

    @property
    def key(self) -> RunKey:
        return RunKey(self.study, self.trial, self.seed)

    @property
    def is_complete(self) -> bool:
        return self.status == COMPLETE

    @property
    def figures(self) -> dict[str, float]:
        """Its defined figures, under the names of their columns."""
        return {
            f"{split}_{name}": value
            for split, figures in (("val", self.val), ("test", self.test))
            for name, value in figures.items()
            if value is not None
        }

    def setting(self, key: str) -> Any:
        """The value of a setting such as `data.q`, as it is stored. None if it has none."""
        return self.params.get(param_name(key))

    def point_in(self, study: StudySpec) -> Point:
        """The values of the study's swept settings, as its sweep file wrote them."""
        return {key: each.as_written(self.setting(key)) for key, each in study.space.items()}

    def stands(self, study: StudySpec | None, retry_failed: bool) -> bool:
        """Whether it stays as it is in a launch. `study` is None if the launch leaves that out."""
        if self.train_again:
            return False
        if self.status == STOPPED:
            return study is None or study.early_stopping
        return self.status != FAILED or not retry_failed


_RESULT_FIELDS = [each.name for each in fields(RunResult)]
_TEXT, _INTEGER, _NUMBER = pa.string(), pa.int64(), pa.float64()
# Stated, so that a column keeps its type even while it holds nothing but nulls.
_COLUMNS = {
    "study": _TEXT,
    "trial": _INTEGER,
    "seed": _INTEGER,
    "run_id": _TEXT,
    "status": _TEXT,
    "error": _TEXT,
    "seconds": _NUMBER,
    "node": _TEXT,
    "device": _TEXT,
    "trainer": _TEXT,
    "finished": _NUMBER,
    "steps": _INTEGER,
    "constant": pa.bool_(),
    "deployable": pa.bool_(),
    "scored_instances": _TEXT,
    "scored_bags": _TEXT,
    "pack_id": _TEXT,
    "model_checksum": _TEXT,
    "scores_checksum": _TEXT,
    "truth": _TEXT,
    "own_numbers": _TEXT,
    "split_fault": _TEXT,
    "clustered": pa.bool_(),
    "row_ids": _TEXT,
    "caution": _TEXT,
}
_PREFIXES = {"params": "param_", "val": "val_", "test": "test_"}
"""The fields that are spread over many columns."""


def param_name(setting: str) -> str:
    """A setting's name in a column: `data.q` is in `param_data_q`."""
    return setting.replace(".", "_")


def runs_table(runs: Sequence[StoredRun]) -> pa.Table:
    """The runs as the table `runs.parquet`."""
    plain = {name: list(map(attrgetter(name), runs)) for name in _COLUMNS}
    plain["own_numbers"] = [" ".join(sorted(each)) or None for each in plain["own_numbers"]]
    columns = {name: pa.array(values, _COLUMNS[name]) for name, values in plain.items()}
    for name, prefix in _PREFIXES.items():
        mappings = [getattr(run, name) for run in runs]
        for key in dict.fromkeys(chain.from_iterable(mappings)):
            values = [each.get(key) for each in mappings]
            columns[prefix + key] = pa.array(values, None if name == "params" else _NUMBER)
    if any(run.rungs for run in runs):
        columns["rungs"] = pa.array([run.rungs for run in runs], _TEXT)
    return pa.table(columns)


def runs_in(table: pa.Table) -> list[StoredRun]:
    """The inverse of `runs_table`, for a table of any format."""
    columns = upgraded_runs(table.to_pydict())
    values = {name: columns[name] for name in (*_COLUMNS, "rungs") if name in columns}
    sets = {text: frozenset((text or "").split()) for text in set(values["own_numbers"])}
    values["own_numbers"] = list(map(sets.get, values["own_numbers"]))
    for name, prefix in _PREFIXES.items():
        own = {
            each.removeprefix(prefix): columns[each] for each in columns if each.startswith(prefix)
        }
        rows = zip(*own.values(), strict=True) if own else repeat((), len(table))
        values[name] = list(map(dict, map(zip, repeat(tuple(own)), rows)))
    # Filled a column at a time, since calling a frozen class for each row takes thrice as long.
    runs = [object.__new__(StoredRun) for _ in range(len(table))]
    for each in fields(StoredRun):
        fill = getattr(StoredRun, each.name).__set__
        for run, value in zip(runs, values.get(each.name, repeat(each.default)), strict=False):
            fill(run, value)
    return runs
