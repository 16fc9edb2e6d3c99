"""How often a broken limit is said to hold, where a table's rows are copies or come in schools.

python benchmarks/copies.py [REPEATS [CASE...]]

A fixed model selects 50% of group a and 39.9% of group b, so `rate_ratio>=0.8` is just broken.
Each table goes through `audit`, and through a sweep's loading and the test on its audit split.
"Unchecked" is the same test with no check of the rows. To save time, a table after the first 50 is
loaded only if that test's p-value is 0.1 or less, since allowing for copies makes a test stricter.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import NormalDist

import numpy as np
import pandas as pd

from fairtune.auditing.audit import audit
from fairtune.core.counts import Vocabulary
from fairtune.core.scores import Scores, Truth
from fairtune.data.dataset import SPLITS, draw_splits
from fairtune.data.table.load import load_frame
from fairtune.data.table.settings import FrameSettings
from fairtune.data.values import DEFAULT_FRACTIONS
from fairtune.metrics import BUILT_IN, Evaluation
from fairtune.metrics.inference import p_value

BOUND = 0.8
_SHIFT = NormalDist().inv_cdf(0.399)
_VOCABULARY = Vocabulary(("0", "1"), {"group": ("a", "b")})
_ALWAYS = 50

Generator = np.random.Generator


def people(rng: Generator, a: int, b: int, is_coarse: bool = False, effect=0.0) -> pd.DataFrame:
    """Independent people, unless some share an `effect` on their skill, of variance 0.2."""
    is_b = np.arange(a + b) >= a
    own = rng.normal(size=a + b) * (0.8**0.5 if np.any(effect) else 1)
    skill = own + effect + _SHIFT * is_b
    others = {"tenure": 4, "grade": 3} if is_coarse else {"tenure": 40, "grade": 12, "hours": 50}
    return pd.DataFrame(
        {
            "skill": np.floor(skill * (2 if is_coarse else 10)),
            **{name: rng.integers(values, size=a + b) for name, values in others.items()},
            "group": np.where(is_b, "b", "a"),
            "hired": (skill + rng.normal(size=a + b) > 0).astype(int),
        }
    )


def oversampled(rng: Generator, b: int, times: float, label: int | None = None) -> pd.DataFrame:
    """Group b, or its rows of one label, with more drawn from among them."""
    table = people(rng, 6000, b)
    own = table[(table["group"] == "b") & (label is None or table["hired"] == label)]
    return pd.concat(
        [table, own.sample(round((times - 1) * len(own)), replace=True, random_state=rng)]
    )


def joined(
    rng: Generator, times: int, share: float = 1, added: int = 0, is_coarse: bool = False
) -> pd.DataFrame:
    """A share of the people so many times each, with columns of the other table `added`."""
    size = 3000 // times if share == 1 else 3000
    table = people(rng, size, size, is_coarse)
    table = table.loc[table.index.repeat(np.where(rng.random(len(table)) < share, times, 1))]
    return table.assign(**{f"loan {n}": rng.integers(30, size=len(table)) for n in range(added)})


def in_schools(rng: Generator, schools: int, pupils: int) -> pd.DataFrame:
    """Each school teaches one group, and has its own effect on skill."""
    school, half = np.arange(schools).repeat(pupils), schools * pupils // 2
    effect = rng.normal(0, 0.2**0.5, schools)[school]
    return people(rng, half, half, effect=effect).assign(school=rng.permutation(schools)[school])


CASES: dict[str, Callable[[Generator], pd.DataFrame]] = {
    "no copies": partial(joined, times=1),
    "no copies, few columns": partial(joined, times=1, is_coarse=True),
    "a minority of 100, oversampled 28 times": partial(oversampled, b=100, times=28),
    "a minority of 1,500, oversampled twice": partial(oversampled, b=1500, times=2),
    "a minority of 2,500, oversampled by a fifth": partial(oversampled, b=2500, times=1.2),
    "a minority's hired, oversampled twice": partial(oversampled, b=2000, times=2, label=1),
    "each row 20 times": partial(joined, times=20),
    "each row twice": partial(joined, times=2),
    "each row twice, few columns": partial(joined, times=2, is_coarse=True),
    "4% of rows twice": partial(joined, times=2, share=0.04),
    "1% of rows 15 times": partial(joined, times=15, share=0.01),
    "each row 3 times, with two columns added": partial(joined, times=3, added=2),
    "100 schools of 60": partial(in_schools, schools=100, pupils=60),
}


def p_value_of(truth: Truth, table: pd.DataFrame) -> float:
    scores = Scores(truth, (table["skill"].to_numpy() >= 0).astype(int))
    return p_value(BUILT_IN["rate_ratio"], Evaluation(scores.counts, scores=scores), BOUND)


def unchecked(table: pd.DataFrame) -> float:
    """The limit's p-value, if the rows are taken to be independent."""
    group = {"group": (table["group"] == "b").to_numpy(int)}
    return p_value_of(Truth(_VOCABULARY, table["hired"].to_numpy(), group), table)


def in_an_audit(table: pd.DataFrame) -> tuple[bool, bool]:
    """Whether the limit is said to hold, and whether the rows are refused."""
    found = audit(
        table.assign(selected=table["skill"] >= 0),
        sensitive="group",
        label="hired",
        prediction="selected",
        limits=f"rate_ratio>={BOUND}",
        set={"data.favourable": 1},
        notify=lambda finding: None,
    )
    return found.holds, any(each.severity == "stops" for each in found.findings)


def in_a_sweep(table: pd.DataFrame) -> tuple[bool, bool]:
    """Whether the limit is certified on the audit split, and whether the rows are refused."""
    data = load_frame(table, FrameSettings(label="hired", sensitive="group", favourable="1"))
    passes = p_value_of(data.truth("audit"), table.iloc[data["audit"].lines - 1]) <= 0.05
    return passes and not data.split_fault, bool(data.split_fault)


def shares(case: str, repeats: int) -> dict[str, float]:
    """The share of repeats with each outcome. That of refusals is among the first `_ALWAYS`."""
    rng, outcomes = np.random.default_rng(0), defaultdict(list)
    for repeat in range(repeats):
        table = CASES[case](rng).reset_index(drop=True)
        in_audit = draw_splits(np.arange(len(table)), DEFAULT_FRACTIONS, 0) == SPLITS.index("audit")
        for name, judge, rows in (
            ("audit", in_an_audit, table),
            ("sweep", in_a_sweep, table[in_audit]),
        ):
            chance = unchecked(rows)
            holds, is_refused = judge(table) if repeat < _ALWAYS or chance <= 0.1 else (False, None)
            outcomes[f"{name}: unchecked"].append(chance <= 0.05)
            outcomes[f"{name}: holds"].append(holds)
            outcomes[f"{name}: refused"] += [is_refused] * (repeat < _ALWAYS)
    return {name: float(np.mean(each)) for name, each in outcomes.items()}


def main() -> None:
    repeats = int(sys.argv[1]) if sys.argv[1:] else 1000
    for number, case in enumerate(sys.argv[2:] or CASES):
        found = shares(case, repeats)
        if not number:
            print(f"| table | {' | '.join(found)} |\n|---|{'---:|' * len(found)}")
        print(f"| {case} | {' | '.join(f'{each:.1%}' for each in found.values())} |", flush=True)


if __name__ == "__main__":
    main()
