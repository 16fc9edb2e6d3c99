"""Choosing the runs and the test images of a Grad-CAM grid, and computing its maps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from fairtune.analysis.selection import data_labels, matching, named_studies
from fairtune.analysis.trials import Trial, trials_of
from fairtune.counts import Array
from fairtune.data.dataset import Dataset, Split
from fairtune.errors import FairtuneError, InputError, quoted
from fairtune.report.console import notice
from fairtune.report.formats import settings_text
from fairtune.report.gradcam import Grid, Maps
from fairtune.spec.places import first_fault
from fairtune.spec.runs import RunSpec
from fairtune.store.artifacts import read_model_of
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import COMPLETE, Row
from fairtune.trainers.protocol import Job, Weights

MAX_RUNS = 8
_SPLIT = "test"


def grad_cam_grid(
    folder: SweepFolder,
    *,
    run_ids: Sequence[str],
    studies: Sequence[str],
    where: Mapping[str, Any],
    images: int,
    layer: int | None,
) -> Grid:
    """Compute Grad-CAM maps of the named runs, or else of each study's best on val."""
    trials = trials_of(folder.runs(), named_studies(folder.manifest().studies, studies))
    runs = [
        (trial, row)
        for trial in matching(trials, where)
        for row in trial.rows
        if row["status"] == COMPLETE
    ]
    chosen = [_named(runs, each) for each in run_ids] or _best_of_each_study(runs)
    if not chosen:
        raise FairtuneError(f"no run of {folder.name} is complete; see `fairtune status`")
    if len(chosen) > MAX_RUNS:
        notice(f"the grid shows the first {MAX_RUNS} runs; pick others with --study or --run")
        del chosen[MAX_RUNS:]
    if len({row["scored_instances"] for _, row in chosen}) > 1:
        raise InputError("these runs have different test images; pick some with --where or --run")

    explainers = [_explainer(trial) for trial, _ in chosen]
    specs = [_run_spec(trial, row) for trial, row in chosen]
    loaded = {data: data.load() for data in dict.fromkeys(spec.data for spec in specs)}
    first = loaded[specs[0].data]
    if first.scored_instances_hash() != chosen[0][1]["scored_instances"]:
        raise InputError(f"{specs[0].data.title}: the data has changed since these runs")
    is_conflicting = first.is_conflicting(_SPLIT)
    rows = _varied_rows(first[_SPLIT].y, is_conflicting, images)

    maps = []
    apart = data_labels([[trial] for trial, _ in chosen])
    for (trial, row), spec, explain, of_data in zip(chosen, specs, explainers, apart, strict=True):
        job = Job(_only(loaded[spec.data], rows), [spec.params], spec.seed)
        weights = _weights(folder, row)
        shown = {key: trial.settings[key] for key in trial.study.space} | of_data
        swept = [settings_text({key: value}) for key, value in shown.items()]
        title = "\n".join([trial.study.name, *swept, f"seed {spec.seed}"])
        maps.append(Maps(title, *explain(job, weights, _SPLIT, layer)))
    return Grid(first.vocabulary.classes, first[_SPLIT].y[rows], is_conflicting[rows], maps)


def _named(runs: Sequence[tuple[Trial, Row]], start: str) -> tuple[Trial, Row]:
    found = {row["run_id"]: (trial, row) for trial, row in reversed(runs)}
    fitting = [run_id for run_id in found if run_id.startswith(start.strip().lower())]
    if len(fitting) != 1:
        raise InputError(f"--run: {len(fitting)} complete runs' ids start with {quoted(start)}")
    return found[fitting[0]]


def _best_of_each_study(runs: Sequence[tuple[Trial, Row]]) -> list[tuple[Trial, Row]]:
    """Each study's best run by its first objective. One that studies share is listed once."""

    def merit(run: tuple[Trial, Row]) -> float:
        metric, direction = next(iter(run[0].study.objectives.items()))
        value: float | None = run[1].get(f"val_{metric}")
        return -math.inf if value is None else value if direction == "max" else -value

    best: dict[str, tuple[Trial, Row]] = {}
    for name in dict.fromkeys(row["study"] for _, row in runs):
        run = max((each for each in runs if each[1]["study"] == name), key=merit)
        best.setdefault(run[1]["run_id"], run)
    return list(best.values())


def _weights(folder: SweepFolder, row: Row) -> Weights:
    if not folder.model_path(row["run_id"]).exists():
        raise InputError(f"keep_models didn't keep the weights of run {row['run_id']}")
    return dict(read_model_of(folder, row).arrays)


def _explainer(trial: Trial) -> Any:
    explain = trial.study.record.explain if trial.study.exportable else None
    if explain is None:
        raise InputError(f"study {trial.study.name} trains no image network of fairtune's")
    return explain


def _run_spec(trial: Trial, row: Row) -> RunSpec:
    point = {key: trial.settings[key] for key in trial.study.space}
    try:
        return RunSpec.of(trial.study, point, row["seed"])
    except ValidationError as error:
        raise InputError(f"study {trial.study.name}: {first_fault(error)[1]}") from None


def _varied_rows(label: Array, is_conflicting: Array, count: int) -> Array:
    """Bias-aligned images, then as many conflicting ones, each taking the classes in turn."""
    shuffled = np.random.default_rng(0).permutation(len(label))
    chosen = []
    for side, share in ((False, count // 2), (True, count - count // 2)):
        rows = shuffled[is_conflicting[shuffled] == side]
        turn = np.empty(len(rows))
        for each in np.unique(label):
            turn[label[rows] == each] = np.arange(np.sum(label[rows] == each))
        chosen.append(rows[np.argsort(turn, kind="stable")][:share])
    return np.concatenate(chosen)


def _only(data: Dataset, rows: Array) -> Dataset:
    split = data[_SPLIT]
    group = {attribute: codes[rows] for attribute, codes in split.group.items()}
    return replace(data, splits={_SPLIT: Split(np.asarray(split.x)[rows], split.y[rows], group)})
