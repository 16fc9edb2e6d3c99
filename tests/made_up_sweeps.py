"""Stored sweeps whose counts and figures agree, from each group's rate of positive predictions."""

import numpy as np

from fairtune.core.counts import Counts
from fairtune.metrics import compute_metrics
from fairtune.spec.load import load_sweep
from fairtune.store.details import count_rows
from fairtune.store.folder import SweepFolder
from fairtune.store.writer import open_writer
from tests.helpers import BINARY, made_up_row, with_columns, write_sweep


def counts_with(accuracy, gap, size=4000, vocabulary=BINARY):
    """`size` in each group and class. rd and eo are both `gap`, on the first attribute."""
    shape = vocabulary.cell_shape[:-1]
    shift = np.linspace(gap / 2, -gap / 2, shape[0]).reshape(-1, *[1] * len(shape))
    rates = np.broadcast_to(np.array([1 - accuracy, accuracy]) + shift, (*shape, 2))
    positive = np.round(size * rates).astype(int)
    labelled = np.stack([size - positive, positive], axis=-1)
    unknown = np.zeros((*shape, 1, 2), int)
    return Counts(vocabulary, np.concatenate([labelled, unknown], axis=-2))


def made_up_run(study, trial, seed=0, point=None, *, val, audit=..., test=None, **columns):
    """A row and its counts. Audit and test are like val unless given; `audit=None` has none."""
    splits = {"val": val, "audit": val if audit is ... else audit, "test": test or val}
    figures = {name: compute_metrics(splits[name]) for name in ("val", "test")}
    row = made_up_row(study, trial, seed, point, **figures, constant=val.is_constant, steps=None)
    return with_columns(row, **columns), {name: counts for name, counts in splits.items() if counts}


def store_runs(results, sweep, runs, curves=()):
    folder = SweepFolder(results / sweep.name)
    counts = [
        each
        for row, splits in runs
        if row.status == "complete"
        for each in count_rows(row.run_id, splits, np.zeros(splits["val"].vocabulary.cell_shape))
    ]
    with open_writer(folder) as writer:
        writer.declare(sweep)
        writer.append([row for row, _ in runs], curves, counts)
    return folder


def store_trials(folder, trials, first=0, **keys):
    """One study with one seed; each trial is the keywords of `made_up_run`."""
    size = {} if "sampler" in keys else {"trials": first + len(trials)}
    sweep = load_sweep(write_sweep(folder, **{"space": "fmil-rd"} | size | keys))
    [study] = sweep.studies.values()
    runs = [made_up_run(study, number, **trial) for number, trial in enumerate(trials, first)]
    return store_runs(folder / "results", sweep, runs)


def own_trainer(folder):
    """The keys of a sweep with a user's trainer, a metric of its own and no data."""
    (folder / "mine.py").write_text("def train(run):\n    raise NotImplementedError\n")
    return {"trainer": "mine.py:train", "data": None, "objectives": {"cost": "min", "rd": "min"}}


def write_metric(folder, file="metric.py", **fields):
    """A user's metric, whose fields are given as source text. Returns how a sweep names it."""
    fields = {"name": "'mine'", "direction": "'min'", "compute": "lambda results: 0.5"} | fields
    arguments = ", ".join(f"{field}={text}" for field, text in fields.items())
    (folder / file).write_text(f"from fairtune import Metric\nMETRIC = Metric({arguments})\n")
    return f"{file}:METRIC"
