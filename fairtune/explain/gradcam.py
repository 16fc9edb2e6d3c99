"""Choosing the runs and the test images of a Grad-CAM grid, and computing its maps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from fairtune.core.counts import Array
from fairtune.core.errors import FairtuneError, InputError, cause, quoted
from fairtune.core.text import settings_text
from fairtune.data.dataset import Dataset, Split
from fairtune.data.settings import DataSettings
from fairtune.selection.selection import data_labels, matching, named_studies
from fairtune.selection.trials import Trial, trials_of
from fairtune.spec.places import first_fault
from fairtune.spec.runs import RunSpec
from fairtune.store.artifacts import read_model_of
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import COMPLETE, Row
from fairtune.trainers.protocol import Job, Weights
from fairtune.views.console import notice
from fairtune.views.gradcam import Grid, Maps

MAX_RUNS = 8
_SPLIT = "test"

Run = tuple[Trial, Row]


def grad_cam_grid(
    folder: SweepFolder,
    *,
    run_ids: Sequence[str],
    studies: Sequence[str],
    where: Mapping[str, Any],
    images: int,
    layer: int | None,
) -> Grid:
    """Compute Grad-CAM maps of the named runs, or else of each study's best on val.

    A study that can't be drawn is skipped with a note. A named run that can't be is an error.
    """
    named = named_studies(folder.manifest().studies, studies)
    trials = trials_of(folder.runs(), named)
    runs = _complete_runs(matching(trials, where))
    chosen = [_named(runs, each) for each in run_ids] or _best_of_each_study(runs, folder)
    if not chosen:
        raise FairtuneError(f"no run of {folder.name} is complete; see `fairtune status`")
    started = {row["study"] for _, row in _complete_runs(trials)}
    for name in (name for name in named if name not in started and not run_ids):
        notice(f"skipped study {name}: none of its runs is complete")

    explainer, faults = _Explainer(folder, images, layer), []
    drawn: list[tuple[Trial, Row, Any]] = []
    for trial, row in chosen:
        if len(drawn) == MAX_RUNS:
            notice(f"the grid shows the first {MAX_RUNS} runs; pick others with --study or --run")
            break
        try:
            drawn.append((trial, row, explainer.explain(trial, row)))
        except Exception as error:
            # A user's method may raise anything.
            why = str(error) if isinstance(error, FairtuneError) else cause(error)
            if run_ids:
                raise InputError(f"--run: run {row['run_id']} can't be drawn: {why}") from error
            faults.append(f"study {trial.study.name}: {why}")
    if not drawn:
        raise InputError("\n".join([f"no study of {folder.name} can be drawn", *faults]))
    for text in faults:
        notice(f"skipped {text}")
    apart = data_labels([[trial] for trial, _, _ in drawn])
    maps = [
        Maps(_title(trial, row, of_data), *explained)
        for (trial, row, explained), of_data in zip(drawn, apart, strict=True)
    ]
    return explainer.grid(maps)


class _Explainer:
    """Computes runs' maps of the same test images: those chosen for the first that it draws."""

    def __init__(self, folder: SweepFolder, images: int, layer: int | None) -> None:
        self._folder, self._images, self._layer = folder, images, layer
        self._loaded: dict[DataSettings, Dataset] = {}
        self._first: Dataset | None = None

    def explain(self, trial: Trial, row: Row) -> Any:
        """A run's images, maps and predictions. Raises `InputError` if it can't be drawn."""
        explain = trial.study.record.explain if trial.study.exportable else None
        if explain is None:
            raise InputError("it trains no image network of fairtune's")
        if self._first and self._first.scored_instances_hash() != row["scored_instances"]:
            raise InputError(
                "its test images aren't those of the first run drawn; draw it apart, with --study, "
                "--where or --run"
            )
        spec, weights = _run_spec(trial, row), _weights(self._folder, trial, row)
        data = self._loaded[spec.data] = self._loaded.get(spec.data) or spec.data.load()
        if data.scored_instances_hash() != row["scored_instances"]:
            raise InputError(f"{spec.data.title}: the data has changed since the run")
        first = self._first or data
        job = Job(_only(data, _shown_rows(first, self._images)), [spec.params], spec.seed)
        explained = explain(job, weights, _SPLIT, self._layer)
        self._first = first
        return explained

    def grid(self, maps: Sequence[Maps]) -> Grid:
        """The grid of these maps, under the images that they are of."""
        data = self._first
        assert data
        rows, split = _shown_rows(data, self._images), data[_SPLIT]
        named = data.vocabulary.attributes.items()
        groups = [", ".join(names[split.group[key][at]] for key, names in named) for at in rows]
        is_conflicting = data.is_conflicting(_SPLIT)[rows] if data.has_train_bias else None
        return Grid(data.vocabulary.classes, split.y[rows], is_conflicting, groups, maps)


def _complete_runs(trials: Sequence[Trial]) -> list[Run]:
    return [(trial, row) for trial in trials for row in trial.rows if row["status"] == COMPLETE]


def _named(runs: Sequence[Run], start: str) -> Run:
    found = {row["run_id"]: (trial, row) for trial, row in reversed(runs)}
    fitting = [run_id for run_id in found if run_id.startswith(start.strip().lower())]
    if len(fitting) != 1:
        raise InputError(f"--run: {len(fitting)} complete runs' ids start with {quoted(start)}")
    return found[fitting[0]]


def _best_of_each_study(runs: Sequence[Run], folder: SweepFolder) -> list[Run]:
    """Each study's best kept run by its first objective. One that studies share is listed once."""

    def merit(run: Run) -> tuple[bool, float]:
        metric, direction = next(iter(run[0].study.objectives.items()))
        value: float | None = run[1].get(f"val_{metric}")
        signed = -math.inf if value is None else value if direction == "max" else -value
        return folder.model_path(run[1]["run_id"]).exists(), signed

    best: dict[str, Run] = {}
    for name in dict.fromkeys(row["study"] for _, row in runs):
        run = max((each for each in runs if each[1]["study"] == name), key=merit)
        best.setdefault(run[1]["run_id"], run)
    return list(best.values())


def _title(trial: Trial, row: Row, of_data: Mapping[str, Any]) -> str:
    shown = {key: trial.settings[key] for key in trial.study.space} | dict(of_data)
    swept = [settings_text({key: value}) for key, value in shown.items()]
    return "\n".join([trial.study.name, *swept, f"seed {row['seed']}"])


def _weights(folder: SweepFolder, trial: Trial, row: Row) -> Weights:
    if not folder.model_path(row["run_id"]).exists():
        raise InputError(f"its weights weren't kept (keep_models: {trial.study.keep_models})")
    return dict(read_model_of(folder, row).arrays)


def _run_spec(trial: Trial, row: Row) -> RunSpec:
    point = {key: trial.settings[key] for key in trial.study.space}
    try:
        return RunSpec.of(trial.study, point, row["seed"])
    except ValidationError as error:
        raise InputError(first_fault(error)[1]) from None


def _shown_rows(data: Dataset, count: int) -> Array:
    """Aligned test images, then as many conflicting ones, each taking the classes in turn.

    Where train's bias isn't known, they take the cells of class and bias in turn.
    """
    split = data[_SPLIT]
    shuffled = np.random.default_rng(0).permutation(len(split.y))
    if not data.has_train_bias:
        return _in_turn(shuffled, data.vocabulary.cells_of(split.y, split.group))[:count]
    is_conflicting = data.is_conflicting(_SPLIT)[shuffled]
    aligned = _in_turn(shuffled[~is_conflicting], split.y)[: count // 2]
    return np.append(aligned, _in_turn(shuffled[is_conflicting], split.y)[: count - count // 2])


def _in_turn(rows: Array, kind: Array) -> Array:
    """The rows, ordered so that every kind has its first before any has its second."""
    turn = np.empty(len(rows))
    for each in np.unique(kind[rows]):
        turn[kind[rows] == each] = np.arange(np.sum(kind[rows] == each))
    return rows[np.argsort(turn, kind="stable")]


def _only(data: Dataset, rows: Array) -> Dataset:
    split = data[_SPLIT]
    group = {attribute: codes[rows] for attribute, codes in split.group.items()}
    return replace(data, splits={_SPLIT: Split(np.asarray(split.x)[rows], split.y[rows], group)})
