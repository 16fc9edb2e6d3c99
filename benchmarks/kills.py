"""Kill the driver with -9 at seeded random moments, resume each time, and check what is left.

python benchmarks/kills.py FOLDER [--kills 20]
"""

import argparse
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import psutil
import yaml

from fairtune.store.folder import SweepFolder
from fairtune.store.rows import RowKey, figures_of, key_of
from fairtune.tracking import import_mlflow, local_uri

_SECONDS_TO_VANISH = 10
_MOST_SECONDS_AFTER_A_RESULT = 1.5


@dataclass
class Findings:
    runs: int = 0
    stored_at_kills: list[int] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)
    largest_difference: float = 0.0
    """From the undisturbed sweep, over every val and test figure and every curve."""


def kill_and_resume(folder: Path, kills: int, packs: int, epochs: int, seed: int = 0) -> Findings:
    grid = {"hidden": {"low": 8, "high": 7 + packs}, "alpha": [0.4, 0.7, 1.0]}
    keys = {"trainer": "fmil", "data": {"name": "adult", "bags": "random"}, "sampler": "grid"}
    folder.mkdir(parents=True, exist_ok=True)
    sweep = keys | {"params": {"epochs": epochs}, "space": grid}
    (folder / "grid.yaml").write_text(yaml.safe_dump(sweep, sort_keys=False))
    calm, killed = (SweepFolder(folder / "results" / name) for name in ("calm", "killed"))
    with _launched(folder, calm.name) as driver:
        start_up = _seconds_until_a_result(driver, calm)

    findings, rng = Findings(), random.Random(seed)
    seen: dict[RowKey, float] = {}
    for _ in range(kills):
        with _launched(folder, killed.name) as driver:
            # A quarter of the kills fall in start-up, and the rest among results being stored.
            if rng.random() < 0.25:
                time.sleep(rng.uniform(0, start_up))
            else:
                _seconds_until_a_result(driver, killed)
                time.sleep(rng.uniform(0, _MOST_SECONDS_AFTER_A_RESULT))
            _note_rows(killed, seen, findings)
            findings.faults["kills that came too late"] += driver.poll() is not None
            findings.faults["orphans"] += _kill(driver)
        _note_rows(killed, seen, findings)
        findings.stored_at_kills.append(len(seen))
    with _launched(folder, killed.name) as driver:
        findings.faults["failed resumes"] += driver.wait() != 0
    _note_rows(killed, seen, findings)
    _compare(calm, killed, findings)
    _compare_with_mlflow(killed, findings)
    return findings


def seconds_to_stop(folder: Path, ending: signal.Signals) -> float:
    """Of the same grid, while it trains."""
    with _launched(folder, ending.name) as driver:
        _seconds_until_a_result(driver, SweepFolder(folder / "results" / ending.name))
        started = time.monotonic()
        driver.send_signal(ending)
    if driver.returncode != 130:
        raise subprocess.SubprocessError(f"{ending.name} gave the status {driver.returncode}")
    return time.monotonic() - started


def _launched(folder: Path, name: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "fairtune", "sweep", "grid.yaml", "--name", name]
    # A shell's background job would hand down its deafness to Ctrl-C.
    command = ["env", "--default-signal=INT", *command]
    with (folder / "output.log").open("a") as log:
        return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)


def _seconds_until_a_result(driver: subprocess.Popen[bytes], sweep: SweepFolder) -> float:
    started, before = time.monotonic(), len(sweep.runs())
    while driver.poll() is None and len(sweep.runs()) == before:
        time.sleep(0.1)
    return time.monotonic() - started


def _kill(driver: subprocess.Popen[bytes]) -> int:
    """Returns how many of its processes outlive it."""
    below = []
    with suppress(psutil.NoSuchProcess):
        below = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    _, alive = psutil.wait_procs(below, timeout=_SECONDS_TO_VANISH)
    return sum(process.status() != psutil.STATUS_ZOMBIE for process in alive)


def _note_rows(sweep: SweepFolder, seen: dict[RowKey, float], findings: Findings) -> None:
    now = {key_of(row): row["finished"] for row in sweep.runs()}
    findings.faults["runs lost"] += len(seen.keys() - now.keys())
    findings.faults["runs trained again"] += sum(now.get(key, at) != at for key, at in seen.items())
    seen |= now


def _compare(calm: SweepFolder, killed: SweepFolder, findings: Findings) -> None:
    expected, found = (pd.read_parquet(each.table_path("runs")) for each in (calm, killed))
    findings.runs = len(expected)
    findings.faults["runs doubled"] += int(found["run_id"].duplicated().sum())
    complete = found.query("status == 'complete'")["run_id"]
    findings.faults["runs missing"] += len({*expected["run_id"]} - {*complete})
    figures = [each.set_index("run_id").filter(regex="^(val|test)_") for each in (expected, found)]
    # Losses show a difference in rounding, which seldom changes a prediction.
    curves = [
        pd.read_parquet(each.table_path("curves")).set_index(["run_id", "epoch"])
        for each in (calm, killed)
    ]
    findings.largest_difference = max(
        float((first - second).abs().max(axis=None)) for first, second in (figures, curves)
    )
    for table in ("curves", "counts"):
        sizes = {len(pd.read_parquet(each.table_path(table))) for each in (calm, killed)}
        findings.faults[f"{table} of another length"] += len(sizes) - 1


def _compare_with_mlflow(sweep: SweepFolder, findings: Findings) -> None:
    import_mlflow()
    from mlflow import MlflowClient

    client = MlflowClient(local_uri(sweep.path.parent))
    experiment = client.get_experiment_by_name(sweep.name).experiment_id
    runs = client.search_runs([experiment], max_results=50_000)
    by_id = {run.data.tags["fairtune.run_id"]: run.data.metrics for run in runs}
    rows = sweep.runs()
    findings.faults["MLflow runs unfinished"] += sum(run.info.status != "FINISHED" for run in runs)
    findings.faults["MLflow runs too many or too few"] += abs(len(runs) - len(rows))
    findings.faults["MLflow runs that differ"] += sum(
        not figures_of(row).items() <= by_id.get(row["run_id"], {}).items() for row in rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kills", type=int, default=20)
    given = parser.parse_args()
    findings = kill_and_resume(given.folder, given.kills, packs=8 * given.kills, epochs=10)
    print(f"{findings.runs} runs; stored at each kill: {findings.stored_at_kills}")
    for fault, count in findings.faults.items():
        print(f"{fault}: {count}")
    print(f"largest difference from the undisturbed sweep: {findings.largest_difference:g}")
    for ending in (signal.SIGINT, signal.SIGTERM):
        print(f"{ending.name} stops it in {seconds_to_stop(given.folder, ending):.1f} s")
    sys.exit(bool(findings.faults.total() or findings.largest_difference))


if __name__ == "__main__":
    main()
