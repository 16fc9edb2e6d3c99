"""The same sweeps by this checkout and by another, such as a release: time, disk and results.

python benchmarks/against_checkout.py OTHER_CHECKOUT [--only stock ablations table] [--repeats 3]

The sides take turns on an otherwise idle machine, with the same Python and libraries. `stock`
is the benchmark of 256 runs, and `table` takes 5,000 rows of Adult from a CSV file to an export.
"""

import argparse
import compileall
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import pandas as pd
import yaml
from against_stock import SWEEP
from bare_table import adult_table, commands
from timing import FAIRTUNE, measure_command

HERE = Path(__file__).resolve().parents[1]
METHODS = {
    "sampler": "grid",
    "studies": {
        "fmil": {
            "trainer": "fmil",
            "data": "adult",
            "params": {"epochs": 5},
            "space": {
                "method": ["fmil", "fattmil", "freg", "faab", "faar"],
                "constraint": ["rd", "eo"],
                "alpha": [0.4, 0.9],
            },
            "seeds": [0, 1],
        },
        "images": {
            "trainer": "badd",
            "data": "biased-mnist",
            "params": {"epochs": 1, "dfr_epochs": 1},
            "space": {"method": ["badd", "groupdro", "dfr"]},
        },
    },
}
SWEEPS = {
    "methods": METHODS,
    "stock": SWEEP | {"trials": 256},
    "adult": "fmil-adult",
    "ablations": "badd-ablations",
}
TABLE, TABLE_ROWS = "table", 5_000
# The audit rows of so small a table can't certify 0.8, and the export would write nothing.
TABLE_LIMIT = "rate_ratio>=0.6"
CASES = [*SWEEPS, TABLE]
REPEATED = {"stock", TABLE}
# An adaptive search tries other points each time, so only a grid's runs must all recur.
GRIDS = {"methods", "ablations"}


def prepared_commands(name: str, folder: Path) -> list[list[str]]:
    """Write a case's files into the folder, and return its commands."""
    if name == TABLE:
        table = adult_table().sample(TABLE_ROWS, random_state=0)
        table["y"] = (table.pop("income") == ">50K").astype(int)
        table.to_csv(folder / "sweep.csv", index=False)
        roles = ["--label", "y", "--sensitive", "sex", "--set", "data.favourable=1"]
        return commands("sweep.csv", roles, TABLE_LIMIT)
    sweep = SWEEPS[name]
    if isinstance(sweep, dict):
        (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep, sort_keys=False))
        sweep = "sweep.yaml"
    return [["sweep", sweep, "--name", "sweep"]]


def run(checkout: Path, name: str, scratch: Path) -> tuple[float, Path]:
    """The seconds that a case takes in a fresh folder, and its results."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    fairtune = ["env", f"PYTHONPATH={checkout}", *FAIRTUNE]
    costs = [
        measure_command([*fairtune, *each], cwd=folder) for each in prepared_commands(name, folder)
    ]
    return sum(cost.seconds for cost in costs), folder / "results/sweep"


def megabytes(results: Path) -> float:
    return sum(path.stat().st_size for path in results.rglob("*") if path.is_file()) / 1e6


def counts_by_run(results: Path) -> dict[str, set[tuple]]:
    counts = pd.read_parquet(results / "counts.parquet")
    return {
        str(run_id): set(map(tuple, own.dropna(axis=1, how="all").fillna("").to_numpy()))
        for run_id, own in counts[sorted(counts)].groupby("run_id")
    }


def compare(name: str, other: Path, repeats: int, scratch: Path) -> None:
    seconds, results = defaultdict(list), {}
    for turn in range(repeats if name in REPEATED else 1):
        for checkout in (other, HERE)[:: -1 if turn % 2 else 1]:
            taken, results[checkout] = run(checkout, name, scratch)
            seconds[checkout].append(round(taken, 2))
    ratio = statistics.median(seconds[HERE]) / statistics.median(seconds[other])
    print(f"{name}: {seconds[HERE]} s against {seconds[other]} s, or {ratio:.3f} times")
    print(f"  {megabytes(results[HERE]):.1f} MB against {megabytes(results[other]):.1f} MB")
    own, theirs = (counts_by_run(results[each]) for each in (HERE, other))
    compared = own.keys() | theirs.keys() if name in GRIDS else own.keys() & theirs.keys()
    equal = sum(own.get(run_id) == theirs.get(run_id) for run_id in compared)
    which = "runs" if name in GRIDS else "runs that both searches tried"
    print(f"  {equal} of {len(compared)} {which} have the same id and counts")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    for checkout in (HERE, given.other):
        compileall.compile_dir(checkout / "fairtune", quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.only:
            compare(name, given.other.resolve(), given.repeats, Path(scratch))
