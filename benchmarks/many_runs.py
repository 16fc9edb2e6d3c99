"""Times `pareto` and `report` on a made-up sweep of 50,000 runs, with counts and curves.

python benchmarks/many_runs.py FOLDER    # made if it is new, and kept
"""

import statistics
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import yaml
from timing import measure

import fairtune
from fairtune.core.counts import Counts, Vocabulary
from fairtune.core.files import write_table
from fairtune.metrics import compute_metrics
from fairtune.spec.load import load_sweep
from fairtune.spec.runs import RunSpec
from fairtune.store.details import count_rows, details_table
from fairtune.store.folder import SweepFolder
from fairtune.store.runs import StoredRun, param_name, runs_table
from fairtune.store.writer import open_writer
from fairtune.tracking import Mirror

REPEATS = 3
EPOCHS = 20
VOCABULARY = Vocabulary(("<=50K", ">50K"), {"sex": ("Female", "Male")})
CELLS = np.array([[1950, 240], [3010, 1320]])
"""Adult's val, by group and class."""
SWEEP = {
    "trainer": "fmil",
    "data": {"name": "adult"},
    "space": "fmil-rd",
    "sampler": "random",
    "trials": 12_500,
    "studies": {
        # One seed a trial is the slow case: most of the work is by trial.
        "rd": {"params": {"constraint": "rd"}},
        "eo": {"params": {"constraint": "eo"}},
        "two-seeds": {"params": {"hidden": 32}, "seeds": [0, 1]},
    },
}
IN_COMMON = {
    "status": "complete",
    "trainer": "fmil",
    "seconds": 0.5,
    "steps": 660,
    "node": "node",
    "device": "cpu",
    "constant": False,
    "clustered": False,
    "scored_instances": "same",
    "scored_bags": "same",
}


def make_sweep(folder: Path) -> None:
    folder.mkdir()
    (folder / "many.yaml").write_text(yaml.safe_dump(SWEEP))
    sweep, rng = load_sweep(folder / "many.yaml"), np.random.default_rng(0)
    train_counts = np.pad(3 * CELLS, [(0, 0), (0, 1)])
    runs, counts = [], []
    for study in sweep.studies.values():
        fixed = RunSpec.of(study, {}, 0).settings
        for trial in range(study.trials):
            alpha, threshold = rng.uniform(0.1, 1), rng.uniform(0.3, 0.9)
            pooling = str(rng.choice(["max", "noisy_or"]))
            settings = fixed | {"alpha": alpha, "threshold": threshold, "pooling": pooling}
            for seed in study.seeds:
                run_id = rng.bytes(8).hex()
                splits = {name: _counts(alpha, threshold, rng) for name in ("val", "audit", "test")}
                counts += count_rows(run_id, splits, train_counts)
                runs.append(
                    StoredRun(
                        study=study.name,
                        trial=trial,
                        seed=seed,
                        run_id=run_id,
                        finished=1.8e9 + trial,
                        params={param_name(key): value for key, value in settings.items()},
                        val=compute_metrics(splits["val"], train_counts),
                        test=compute_metrics(splits["test"], train_counts),
                        **IN_COMMON,
                    )
                )
    stored = SweepFolder(folder / "results/many")
    with open_writer(stored) as writer:
        writer.declare(sweep)
    write_table(stored.table_path("runs"), runs_table(runs))
    write_table(stored.table_path("counts"), details_table("counts", counts))
    write_table(stored.table_path("curves"), _curves(runs, rng))
    # MLflow gets the one run that the report goes with, which keeps the set-up short.
    choice = fairtune.Results(stored).pareto("rd", max=0.05, confidence=0.95).choice
    Mirror(stored, None).write([run for run in runs if run.run_id == choice.run_id])


def _counts(alpha: float, threshold: float, rng: np.random.Generator) -> Counts:
    women, men = [0.06 - 0.04 * alpha, 0.7 - 0.2 * alpha], [0.02 + 0.06 * alpha, 0.25 + 0.4 * alpha]
    rates = np.array([women, men])
    positive = rng.binomial(CELLS, rates * (1.3 - threshold))
    instances = np.pad(np.stack([CELLS - positive, positive], axis=-1), [(0, 0), (0, 1), (0, 0)])
    bags = rng.multinomial(1500, [0.52, 0.02, 0.26, 0.2]).reshape(2, 2)
    return Counts(VOCABULARY, instances, bags)


def _curves(runs: list[StoredRun], rng: np.random.Generator) -> pa.Table:
    names = ["val_accuracy", "val_bag_accuracy", "val_rd", "val_eo"]
    last = runs_table(runs).select(["run_id", *names]).to_pandas()
    curves = last.merge(pd.Series(range(1, EPOCHS + 1), name="epoch"), how="cross")
    curves[names] = curves[names].mul(1 - 0.1 / curves["epoch"], axis=0)
    curves["train_loss"] = rng.uniform(0.9, 1.1, len(curves)) / curves["epoch"]
    return pa.Table.from_pandas(curves, preserve_index=False)


def main(folder: Path) -> None:
    if not folder.exists():
        make_sweep(folder)
    certified = "--max 0.05 --confidence 0.95"
    for line in ("pareto --max 0.05", f"pareto {certified}", f"report {certified}"):
        costs = [measure(*line.split(), cwd=folder) for _ in range(REPEATS)]
        wall = statistics.median(cost.seconds for cost in costs)
        cpu = statistics.median(cost.cpu_seconds for cost in costs)
        print(f"{line}: {wall:.1f} s, {cpu:.1f} s of CPU time (median of {REPEATS})", flush=True)
    print(f"report.html: {(folder / 'results/many/report.html').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
