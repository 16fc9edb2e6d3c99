"""Choosing the runs and the test images of a Grad-CAM grid, and computing its maps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from fairtune import findings
from fairtune.core.counts import Array
from fairtune.core.errors import FairtuneError, InputError, cause, quoted
from fairtune.core.tensors import Weights
from fairtune.core.text import settings_text
from fairtune.data.dataset import Dataset, Split
from fairtune.data.settings import DataSettings
from fairtune.findings import Finding
from fairtune.selection.candidates import Candidate, Trial, trials_of
from fairtune.selection.question import data_labels, matching, named_studies
from fairtune.spec.places import first_fault
from fairtune.spec.runs import RunSpec
from fairtune.store.artifacts import read_model_of
from fairtune.store.folder import SweepFolder
from fairtune.trainers.protocol import Job

MAX_RUNS = 8
_SPLIT = "test"


@dataclass(frozen=True)
class Maps:
    """One run's Grad-CAM maps: a row of the grid."""

    title: str
    images: Array
    heat: Array
    predicted: Array


@dataclass(frozen=True)
class Grid:
    """Images, and each run's maps of them."""

    classes: Sequence[str]
    label: Array
    is_conflicting: Array | None
    """None where train's bias isn't known. The images are then titled by their `groups`."""
    groups: Sequence[str]
    runs: Sequence[Maps]
    findings: Sequence[Finding] = ()
    """Why other runs aren't drawn."""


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

    A study that can't be drawn is skipped with a finding. A named run that can't be is an error.
    """
    named = named_studies(folder.manifest().studies, studies)
    trials = trials_of(folder.runs(), named)
    runs = _complete_runs(matching(trials, where))
    chosen = [_named(runs, each) for each in run_ids] or _best_of_each_study(runs, folder)
    if not chosen:
        raise FairtuneError(f"no run of {folder.name} is complete; see `fairtune status`")
    found: list[Finding] = []
    started = {each.study.name for each in _complete_runs(trials)}
    for name in (name for name in named if name not in started and not run_ids):
        found.append(findings.selection.study_not_drawn(name, "none of its runs is complete"))

    explainer, faults = _Explainer(folder, images, layer), []
    drawn: list[tuple[Candidate, Any]] = []
    for model in chosen:
        if len(drawn) == MAX_RUNS:
            found.append(findings.selection.grid_cut_short(MAX_RUNS))
            break
        try:
            drawn.append((model, explainer.explain(model)))
        except Exception as error:
            # A user's method may raise anything.
            why = str(error) if isinstance(error, FairtuneError) else cause(error)
            if run_ids:
                raise InputError(f"--run: run {model.model_id} can't be drawn: {why}") from error
            faults.append((model.study.name, why))
    if not drawn:
        lines = (f"study {name}: {why}" for name, why in faults)
        raise InputError("\n".join([f"no study of {folder.name} can be drawn", *lines]))
    for name, why in faults:
        found.append(findings.selection.study_not_drawn(name, why))
    apart = data_labels([[model] for model, _ in drawn])
    maps = [
        Maps(_title(model, of_data), *explained)
        for (model, explained), of_data in zip(drawn, apart, strict=True)
    ]
    return replace(explainer.grid(maps), findings=found)


class _Explainer:
    """Computes runs' maps of the same test images: those chosen for the first that it draws."""

    def __init__(self, folder: SweepFolder, images: int, layer: int | None) -> None:
        self._folder, self._images, self._layer = folder, images, layer
        self._loaded: dict[DataSettings, Dataset] = {}
        self._first: Dataset | None = None

    def explain(self, model: Candidate) -> Any:
        """A run's images, maps and predictions. Raises `InputError` if it can't be drawn."""
        explain = model.study.record.explain if model.study.exportable else None
        if explain is None:
            raise InputError("it trains no image network of fairtune's")
        if self._first and self._first.scored_instances_hash() != model.run.scored_instances:
            raise InputError(
                "its test images aren't those of the first run drawn; draw it apart, with --study, "
                "--where or --run"
            )
        spec, weights = _run_spec(model), _weights(self._folder, model)
        data = self._loaded[spec.data] = self._loaded.get(spec.data) or spec.data.load()
        if data.scored_instances_hash() != model.run.scored_instances:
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


def _complete_runs(trials: Sequence[Trial]) -> list[Candidate]:
    return [each for trial in trials for each in trial.candidates if each.run.is_complete]


def _named(runs: Sequence[Candidate], start: str) -> Candidate:
    found = {each.model_id: each for each in reversed(runs)}
    fitting = [run_id for run_id in found if run_id.startswith(start.strip().lower())]
    if len(fitting) != 1:
        raise InputError(f"--run: {len(fitting)} complete runs' ids start with {quoted(start)}")
    return found[fitting[0]]


def _best_of_each_study(runs: Sequence[Candidate], folder: SweepFolder) -> list[Candidate]:
    """Each study's best kept run by its first objective. One that studies share is listed once."""

    def merit(run: Candidate) -> tuple[bool, float]:
        metric, direction = next(iter(run.study.objectives.items()))
        value: float | None = run.val.get(metric)
        signed = -math.inf if value is None else value if direction == "max" else -value
        return folder.model_path(run.model_id).exists(), signed

    best: dict[str, Candidate] = {}
    for name in dict.fromkeys(each.study.name for each in runs):
        run = max((each for each in runs if each.study.name == name), key=merit)
        best.setdefault(run.model_id, run)
    return list(best.values())


def _title(model: Candidate, of_data: Mapping[str, Any]) -> str:
    shown = {key: model.settings[key] for key in model.study.space} | dict(of_data)
    swept = [settings_text({key: value}) for key, value in shown.items()]
    return "\n".join([model.study.name, *swept, f"seed {model.run.seed}"])


def _weights(folder: SweepFolder, model: Candidate) -> Weights:
    if not folder.model_path(model.run.run_id).exists():
        raise InputError(f"its weights weren't kept (keep_models: {model.study.keep_models})")
    return dict(read_model_of(folder, model.run).arrays)


def _run_spec(model: Candidate) -> RunSpec:
    point = {key: model.settings[key] for key in model.study.space}
    try:
        return RunSpec.of(model.study, point, model.run.seed)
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
