"""The samplers, with and without early stopping, by test hypervolume against CPU time.

python benchmarks/samplers.py FOLDER [--acs ACS_FOLDER] [--space fmil-rd] [--only tpe ...]

Each search gets the CPU time that random search took for its trials, with the same seed. FOLDER
keeps the curves, so a second call measures only what is missing, and gets samplers.png.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from matplotlib.figure import Figure
from searches import Curve, search

from fairtune.trainers.fmil.settings import FMIL

SPACE = {
    "alpha": {"low": 0.1, "high": 1.0},
    "threshold": {"low": 0.3, "high": 0.9},
    "pooling": ["noisy_or", "max"],
    "warmup_epochs": {"low": 0, "high": 10},
    "lr": {"low": 1e-4, "high": 3e-2, "log": True},
}
SAMPLERS = ("random", "tpe", "nsga2", "gp")
_UNREACHED_TRIALS = 10_000


class Way(NamedTuple):
    sampler: str
    early_stopping: bool = False
    width: int = FMIL.max_pack

    def __str__(self) -> str:
        narrow = f", packs of {self.width}" * (self.width != FMIL.max_pack)
        return f"{self.sampler}{', early stopping' * self.early_stopping}{narrow}"


BASELINE = Way("random")
WAYS = [Way(*each) for each in product(SAMPLERS, (False, True))]
WIDTHS_ON_ADULT = [Way("tpe", width=width) for width in (4, 32)]


def curves_of_a_repeat(given: argparse.Namespace, data: dict, seed: int) -> dict[Way, Curve]:
    sweep = {"trainer": "fmil", "data": data, "params": {"epochs": 20}, "space": given.space}
    sweep |= {"seeds": [seed], "search_seed": seed}
    # So that no search pays for an import.
    search(sweep | {"params": {"epochs": 1}, "sampler": "gp", "trials": 16}, width=4)
    curves: dict[Way, Curve] = {}
    for way in WAYS + WIDTHS_ON_ADULT * (data["name"] == "adult"):
        if way != BASELINE and given.only and way.sampler not in given.only:
            continue
        kept = given.folder / f"{data['name']}, {seed}, {way}.json"
        if not kept.exists():
            keys = sweep | {"sampler": way.sampler, "early_stopping": way.early_stopping}
            if way == BASELINE:
                curve = search(keys | {"trials": given.trials}, way.width)
            else:
                budget = curves[BASELINE].cpu_seconds[-1]
                curve = search(keys | {"trials": _UNREACHED_TRIALS}, way.width, budget)
            kept.write_text(json.dumps(asdict(curve)))
        curves[way] = Curve(**json.loads(kept.read_text()))
    return curves


def show(name: str, repeats: list[dict[Way, Curve]], axes) -> None:
    budgets = [each[BASELINE].cpu_seconds[-1] for each in repeats]
    shares = np.linspace(0, 1, 101)
    target = np.mean([each[BASELINE].hypervolume[-1] for each in repeats])
    print(f"\n{name}: random search takes {np.mean(budgets):.1f} s of CPU time\n")
    print("| search | trials | at half time | at the end | reaches random's end at |")
    print("|---|---|---|---|---|")
    for way in repeats[0]:
        timed = [(each[way], budget) for each, budget in zip(repeats, budgets, strict=True)]
        volumes = np.array([curve.at(shares * budget) for curve, budget in timed])
        trials = np.mean([np.interp(end, curve.cpu_seconds, curve.trials) for curve, end in timed])
        mean, error = volumes.mean(axis=0), volumes.std(axis=0, ddof=1) / np.sqrt(len(volumes))
        reached = next((f"{share:.0%}" for share in shares[mean >= target]), "never")
        figures = " | ".join(f"{mean[at]:.4f} ± {error[at]:.4f}" for at in (50, 100))
        print(f"| {way} | {trials:.0f} | {figures} | {reached} |")
        style = "--" if way.early_stopping else {4: ":", 32: "-."}.get(way.width, "-")
        colour = f"C{SAMPLERS.index(way.sampler)}"
        axes.plot(shares * np.mean(budgets), mean, style, color=colour, label=str(way))
    axes.axhline(target, color="grey", linewidth=0.6)
    axes.set(title=name, xlabel="CPU time (s)", ylim=(target - 0.012, target + 0.005))


def main(given: argparse.Namespace) -> None:
    given.folder.mkdir(parents=True, exist_ok=True)
    sets = {"Adult": {"name": "adult"}}
    if given.acs:
        path = str(given.acs.absolute())
        sets["ACSIncome, Georgia"] = {"name": "acs-income", "states": ["ga"], "path": path}
    figure = Figure(figsize=(5.5 * len(sets), 4.2), layout="constrained")
    with ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:
        pending = {
            name: [pool.submit(curves_of_a_repeat, given, data, n) for n in range(given.repeats)]
            for name, data in sets.items()
        }
        for name, axes in zip(sets, figure.subplots(1, len(sets), squeeze=False)[0], strict=True):
            show(name, [each.result() for each in pending[name]], axes)
    figure.axes[0].set_ylabel("test hypervolume of the val front")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(given.folder / "samplers.png", dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--acs", type=Path, help="a folder of ACSIncome that holds Georgia")
    parser.add_argument("--space", default=SPACE, help="a built-in space, for the five settings")
    parser.add_argument("--only", nargs="+", choices=SAMPLERS)
    parser.add_argument("--trials", type=int, default=192, help="of random search")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=joblib.cpu_count())
    main(parser.parse_args())
