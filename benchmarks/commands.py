"""Times the two first sweeps and the commands that should answer at once.

python benchmarks/commands.py FOLDER    # a new folder; the sweeps' results stay in it
"""

import statistics
import sys
from pathlib import Path

from timing import measure

import fairtune

REPEATS = 7


def main(folder: Path) -> None:
    folder.mkdir()
    for sweep in ("fmil-adult", "badd-ablations"):
        cost = measure("sweep", sweep, cwd=folder)
        print(f"sweep {sweep}: {cost.seconds:.0f} s", flush=True)
    adult = fairtune.load("fmil-adult", results=folder / "results")
    print(f"certified choice, on test: {adult.pareto(max=0.05, confidence=0.95).choice.test}")

    (folder / "large.yaml").write_text("# padding\n" * 200_000)
    quick = {
        "--help": 0,
        "pareto fmil-adult --metric rd --max 0.05": 0,
        "pareto fmil-adult --metric rd --max 0.05 --confidence 0.95": 0,
        "pareto badd-ablations --metric rd": 0,
        "sweep fmil-adult --set params.alpha=2": 2,
        "sweep large.yaml": 2,
        "sweep fmil-adult --trials 100000": 2,
    }
    for line, status in quick.items():
        costs = [measure(*line.split(), cwd=folder, status=status) for _ in range(REPEATS)]
        median = statistics.median(cost.seconds for cost in costs)
        print(f"{line}: {median:.2f} s (median of {REPEATS})", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
