"""A sweep of trivial runs, which shows what the driver itself costs as a sweep grows.

python benchmarks/long_sweep.py FOLDER [--runs 10000] [--sampler tpe]
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

TRAINER = """
import numpy as np
import fairtune

rng = np.random.default_rng(0)
group = rng.integers(2, size=400)
score = rng.normal(size=400) + group

def train(run):
    predicted = score - run.params["shift"] * group > run.params["threshold"]
    said = fairtune.Predictions(label=score > 0.5, predicted=predicted, group=group)
    return {"val": said, "test": said}
"""
SWEEP = """
trainer: trivial.py:train
space: {shift: {low: 0.0, high: 1.0}, threshold: {low: -1.0, high: 1.0}}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--sampler", help="by default, fairtune's")
    given = parser.parse_args()
    given.folder.mkdir(parents=True)
    (given.folder / "trivial.py").write_text(TRAINER)
    (given.folder / "long.yaml").write_text(SWEEP)
    command = [sys.executable, "-m", "fairtune", "sweep", "long.yaml", "--trials", str(given.runs)]
    command += ["--set", f"sampler={given.sampler}"] if given.sampler else []
    started, driver_peak, children_peak = time.monotonic(), 0, 0
    with (
        (given.folder / "output.log").open("w") as log,
        subprocess.Popen(command, cwd=given.folder, stdout=log, stderr=log) as process,
    ):
        while process.poll() is None:
            with suppress(psutil.Error):
                driver = psutil.Process(process.pid)
                driver_peak = max(driver_peak, driver.memory_info().rss)
                children_peak = max(
                    children_peak, sum(c.memory_info().rss for c in driver.children())
                )
            time.sleep(0.5)
    if process.returncode:
        sys.exit(f"the sweep ended with {process.returncode}; see {log.name}")
    seconds = time.monotonic() - started
    runs = pd.read_parquet(given.folder / "results/long/runs.parquet")
    ends = np.sort(runs.query("status == 'complete'")["finished"])
    tenths = np.diff(ends[np.linspace(0, len(ends) - 1, 11).astype(int)])
    print(f"{len(ends)} complete runs in {seconds:.0f} s")
    print(f"peak memory: driver {driver_peak / 1e9:.2f} GB", end="; ")
    print(f"its MLflow writer and Ray's keeper {children_peak / 1e9:.2f} GB")
    print("seconds for each tenth:", *(f"{each:.1f}" for each in tenths))
    print(f"last tenth over second: {tenths[-1] / tenths[1]:.2f}")


if __name__ == "__main__":
    main()
