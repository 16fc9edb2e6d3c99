"""The sweep `badd-ablations` by fairtune, tracked, and the same runs done the usual way.

python benchmarks/against_usual.py [--set params.epochs=2]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import pandas as pd
from timing import measure, measure_command

import fairtune

SWEEP = "badd-ablations"
THREE_BATCH_SIZES = "studies.batch-size.space.batch_size=[32, 128, 512]"
USUAL = Path(__file__).resolve().with_name("usual_badd.py")


def main(folder: Path, assignments: list[str]) -> None:
    options = [word for each in (THREE_BATCH_SIZES, *assignments) for word in ("--set", each)]
    own = measure("sweep", SWEEP, "--results", folder, *options, cwd=folder, memory=True)
    print(f"fairtune: {own.seconds:.0f} s, {own.peak_gigabytes:.2f} GB", flush=True)
    command = [sys.executable, USUAL, SWEEP, "usual.json", *options]
    usual = measure_command(command, cwd=folder, memory=True)
    print(f"the usual way: {usual.seconds:.0f} s, {usual.peak_gigabytes:.2f} GB", end="; ")
    print(f"{usual.seconds / own.seconds:.2f} times fairtune's time")
    listed = fairtune.load(SWEEP, results=folder).runs
    figures = pd.DataFrame(json.loads((folder / "usual.json").read_text())).T
    listed = listed.join(figures, on="run_id")
    runs = listed.drop_duplicates("run_id")
    shown = ["study", "trial", "seconds", "usual_seconds", "test_accuracy", "usual_accuracy"]
    print(runs[shown].to_string(index=False))
    means = runs[["test_accuracy", "usual_accuracy"]].mean()
    print("mean test accuracy: {:.4f} by fairtune, {:.4f} the usual way".format(*means))
    repeats = listed["usual_seconds"].sum() / runs["usual_seconds"].sum()
    print(f"training all {len(listed)} listed runs, not {len(runs)} distinct ones: ", end="")
    print(f"an estimated {usual.seconds * repeats / own.seconds:.2f} times fairtune's time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--set", dest="assignments", action="append", default=[])
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().assignments)
