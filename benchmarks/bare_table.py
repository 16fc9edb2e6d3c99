"""From a CSV file to a certified, exported model: the time and memory of the two commands.

python benchmarks/bare_table.py FOLDER [--acs ACS_FOLDER]

With ACSIncome's files it also takes a million rows.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from timing import measure

from fairtune.data.sources import AdultSettings

ROWS = 1_000_000


def adult_table() -> pd.DataFrame:
    return pd.read_parquet(AdultSettings(name="adult").files()[0]).drop(columns=["fnlwgt", "file"])


def commands(path: str, options: list[str], limit: str) -> list[list[str]]:
    return [
        ["sweep", path, *options, "--limit", limit],
        ["export", "--confidence", "0.95", "--to", "model"],
    ]


def run(table: pd.DataFrame, options: list[str], folder: Path, memory: bool) -> None:
    scratch = Path(tempfile.mkdtemp(dir=folder))
    table.to_csv(scratch / "people.csv", index=False)
    both = commands("people.csv", options, "rate_ratio>=0.8")
    costs = [measure(*command, cwd=scratch, memory=memory) for command in both]
    seconds = " + ".join(f"{cost.seconds:.1f}" for cost in costs)
    peak = f", {max(cost.peak_gigabytes for cost in costs):.2f} GB" if memory else ""
    print(f"{len(table):,} rows: {seconds} s{peak}\n{(scratch / 'output.log').read_text()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--acs", type=Path)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    adult = adult_table()
    for _ in range(3):
        roles = ["--label", "income", "--favourable", ">50K", "--positive", ">50K"]
        roles += ["--sensitive", "sex"]
        run(adult, roles, given.folder, memory=False)
    if given.acs:
        states = pd.concat(map(pd.read_csv, sorted(given.acs.glob("*.csv.gz"))))
        roles = ["--label", "PINCP", "--favourable", "1", "--sensitive", "SEX"]
        run(states[:ROWS], roles, given.folder, memory=True)
