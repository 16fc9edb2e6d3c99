"""How time and memory grow with the rows, and what one huge bag costs.

python benchmarks/scale.py ACS_FOLDER    # one file a state, as `data.path` takes it
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from timing import measure

from fairtune.data.bags import label_bags
from fairtune.data.sources import AdultSettings
from fairtune.trainers.fmil.settings import FmilSettings
from fairtune.trainers.fmil.trainer import train
from fairtune.trainers.protocol import Job
from fairtune.trainers.runtime import prepare_device

SWEEP = {
    "trainer": "fmil",
    "params": {"epochs": 5},
    "space": "fmil-rd",
    "sampler": "random",
    "trials": 32,
}
HUGE_BAG = 5000
REPEATS = 9


def census(source: Path) -> None:
    for every in (10, 3, 1):
        with tempfile.TemporaryDirectory() as scratch:
            folder, rows = Path(scratch), 0
            (folder / "acs").mkdir()
            for path in source.iterdir():
                part = pd.read_csv(path, dtype=str)[::every]
                part.to_csv(folder / "acs" / path.name, index=False)
                rows += len(part)
            data = {"name": "acs-income", "path": "acs"}
            (folder / "scale.yaml").write_text(yaml.safe_dump(SWEEP | {"data": data}))
            cost = measure("sweep", "scale.yaml", cwd=folder, memory=True)
        print(f"{rows:,} rows: {cost.seconds:.0f} s, {cost.peak_gigabytes:.2f} GB", flush=True)


def one_huge_bag() -> None:
    prepare_device(use_gpu=False, threads=1)
    adult = AdultSettings(name="adult", bags="random").load()
    rows = np.arange(len(adult["train"].y))
    layouts = {
        "bags of 2": rows // 2,
        f"one bag of {HUGE_BAG:,} among bags of 2": np.maximum(0, (rows - HUGE_BAG) // 2 + 1),
    }
    for method in ("fmil", "fattmil"):
        jobs = {}
        for name, bag in layouts.items():
            split = replace(adult["train"], bag=bag, bag_label=label_bags(bag, adult["train"].y))
            data = replace(adult, splits={**adult.splits, "train": split})
            jobs[name] = Job(data, [FmilSettings(method=method, epochs=5)] * 16, seed=0)
        # The layouts take turns, so that a slow spell on the host falls on both.
        rounds = [{name: _seconds(job) for name, job in jobs.items()} for _ in range(REPEATS)]
        for name in jobs:
            print(f"{method}, {name}: {min(each[name] for each in rounds):.2f} s")


def _seconds(job: Job[FmilSettings]) -> float:
    started = time.perf_counter()
    train(job)
    return time.perf_counter() - started


if __name__ == "__main__":
    census(Path(sys.argv[1]))
    one_huge_bag()
