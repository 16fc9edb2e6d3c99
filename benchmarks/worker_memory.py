"""One worker's memory over 30 runs of BAdd on a ResNet-18, in a real sweep.

python benchmarks/worker_memory.py [--runs 30]
"""

import argparse
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import psutil
import yaml
from PIL import Image
from timing import FAIRTUNE

from fairtune.store.folder import SweepFolder

_IMAGES, _SIDE = 160, 32


def write_sweep(folder: Path, runs: int) -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"file": [f"{n}.png" for n in range(_IMAGES)]})
    table["label"], table["bias"] = table.index % 2, table.index // 2 % 2
    for file in table["file"]:
        Image.fromarray(rng.integers(256, size=(_SIDE, _SIDE, 3), dtype=np.uint8)).save(
            folder / file
        )
    table.to_csv(folder / "images.csv", index=False)
    columns = {"file": "file", "label": "label", "bias": "bias"}
    sweep = {
        "trainer": "images",
        "data": {"name": "images", "path": "images.csv", "size": _SIDE, **columns},
        "params": {"backbone": "resnet18", "bias_source": "projection", "epochs": 1},
        "space": {"lr": {"low": 1e-4, "high": 1e-3}},
        "sampler": "random",
        "trials": runs,
        "objectives": ["accuracy"],
        "keep_models": "none",
        # So that one worker trains them all.
        "resources": {"cpus": joblib.cpu_count(), "gpus": 0},
    }
    (folder / "memory.yaml").write_text(yaml.safe_dump(sweep))


def peaks(folder: Path) -> dict[int, float]:
    """The worker's largest resident memory in GB, by how many runs were stored at the time."""
    stored, found = SweepFolder(folder / "results/memory"), defaultdict(float)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*FAIRTUNE, "sweep", "memory.yaml"], cwd=folder, **quiet) as driver:
        while driver.poll() is None:
            done = len(stored.runs())
            with suppress(psutil.Error):
                for each in psutil.Process(driver.pid).children(recursive=True):
                    if "ray::PackTrainable" in " ".join(each.cmdline()):
                        found[done] = max(found[done], each.memory_info().rss / 10**9)
            time.sleep(0.1)
    if driver.returncode:
        raise subprocess.CalledProcessError(driver.returncode, driver.args)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=30)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as scratch:
        write_sweep(Path(scratch), runs)
        by_runs = peaks(Path(scratch))
    for first in range(0, runs, 5):
        peak = max(by_runs[done] for done in range(first, first + 5))
        print(f"runs {first + 1} to {first + 5}: {peak:.2f} GB")
