"""Decision rules beside OxonFair and Fairlearn's ExponentiatedGradient, all on LightGBM.

python benchmarks/against_peers.py FOLDER ACS_FOLDER    # after `pip install oxonfair`

Every method gets the same splits and features, the default settings of `trees`, and rd <= 0.05.
None is tuned, and none sees a protected column when it predicts.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import yaml
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from oxonfair import DataDict, FairPredictor, group_metrics
from threadpoolctl import threadpool_limits

import fairtune
from fairtune.core.counts import Array
from fairtune.core.tensors import Tensors
from fairtune.data.dataset import Dataset
from fairtune.data.sources import AdultSettings
from fairtune.model.rule import chances_in
from fairtune.model.trees import GroupGuesser, TreesPredictor, categorical_columns, tree_matrix
from fairtune.rules.group_model import train_group_model
from fairtune.selection.stored_data import table_of
from fairtune.store.folder import SweepFolder
from fairtune.trainers.trees.settings import TreesSettings

LIMIT = 0.05
STATES = ("ga", "al", "md", "sc", "tn")
"""With enough Black residents for a gap by race to be measured."""


def studies(acs: Path) -> dict[str, dict]:
    """Each table by race (White and Black), by sex, and by their four combinations."""
    adult = AdultSettings(name="adult").files()[0]
    tables = {"adult": (adult, "income", "race", ["White", "Black"], "sex", ["fnlwgt", "file"])}
    tables |= {
        each: (acs / f"{each}.csv.gz", "PINCP", "RAC1P", [1, 2], "SEX", []) for each in STATES
    }
    found = {}
    for name, (path, label, race, races, sex, dropped) in tables.items():
        for by, columns in {"race": [race], "sex": [sex], "both": [race, sex]}.items():
            data = {"name": "table", "path": str(path), "label": label, "sensitive": columns}
            data |= {"drop": dropped, "intersect": by == "both"}
            data |= {"groups": {race: races}} if race in columns else {}
            data |= {"positive": ">50K"} if name == "adult" else {}
            if name != "adult":
                data["categorical"] = ["COW", "MAR", "OCCP", "POBP", "RELP"]
            found[f"{name}-{by}"] = {"data": data}
    return found


def groups_of(data: Dataset, split: str) -> Array:
    [grouping] = data.vocabulary.plain_groupings
    return data.vocabulary.codes_in(grouping, data[split].group)


def on_test(data: Dataset, predicted: Array) -> tuple[float, float]:
    rates = pd.Series(predicted).groupby(groups_of(data, "test")).mean()
    return float(np.mean(predicted == data["test"].y)), float(rates.max() - rates.min())


def oxonfair(data: Dataset, scores: dict[str, Array], chances: dict[str, Array], fast: object):
    """On fairtune's own trees and group model: a row is its score, then its chances of groups."""
    # It fails on a group that no val row has with a chance of 2/3, and would not use it anyway.
    seen = chances["val"].max(axis=0) >= 2 / 3 if fast is True else slice(None)
    rows = {split: np.column_stack([scores[split], chances[split][:, seen]]) for split in scores}
    fair = FairPredictor(
        lambda x: np.column_stack([1 - x[:, 0], x[:, 0]]),
        DataDict(data["val"].y, rows["val"], groups_of(data, "val")),
        inferred_groups=lambda x: x[:, 1:],
        use_fast=fast,
    )
    fair.fit(group_metrics.accuracy, group_metrics.pos_pred_rate.max_diff, LIMIT)
    return fair.predict(DataDict(data["test"].y, rows["test"]))


def exponentiated_gradient(data: Dataset, rounds: int) -> Array:
    def frame(split: str) -> pd.DataFrame:
        return pd.DataFrame(tree_matrix(data.table_rows(split), data.preprocessing))

    class Trees(lightgbm.LGBMClassifier):
        def fit(self, x, y, sample_weight=None):
            categorical = categorical_columns(data.preprocessing)
            return super().fit(x, y, sample_weight, categorical_feature=categorical)

    own = TreesSettings()
    trees = Trees(
        num_leaves=own.leaves,
        learning_rate=own.lr,
        n_estimators=rounds,
        min_child_samples=own.min_leaf,
        min_data_per_group=own.min_leaf,
        reg_lambda=own.l2,
        cat_l2=own.category_l2,
        feature_fraction_bynode=own.column_share,
        n_jobs=1,
        verbose=-1,
    )
    # Its bound is on each group's distance from the overall rate, and not on the gap.
    shares = np.bincount(groups := groups_of(data, "train")) / len(groups)
    bound = LIMIT * ((1 - shares.min()) if len(shares) == 2 else 0.5)
    model = ExponentiatedGradient(trees, DemographicParity(difference_bound=bound))
    model.fit(frame("train"), data["train"].y, sensitive_features=groups)
    return model.predict(frame("test"), random_state=0)


def timed(work: Callable) -> tuple:
    started = time.process_time()
    return work(), time.process_time() - started


def compare(results_folder: Path, name: str) -> list[dict]:
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    results = fairtune.load("peers", results=results_folder)
    folder = SweepFolder(results.path)
    [run] = [each for each in folder.runs() if each.study == name]
    data = table_of(folder.manifest().studies[name], run)
    model, group_seconds = timed(partial(train_group_model, data))
    guess, [grouping] = (
        GroupGuesser(model, model, data.preprocessing),
        data.vocabulary.plain_groupings,
    )
    file = Tensors.read(folder.model_path(run.run_id))
    trees = TreesPredictor(file.arrays, file.about)
    rows = {split: data.table_rows(split) for split in ("val", "test")}
    scores = {split: trees.scores(each) for split, each in rows.items()}
    chances = {split: chances_in(grouping, guess(each)) for split, each in rows.items()}

    shared = run.seconds + group_seconds
    found, seconds = timed(partial(results.pareto, "rd", max=LIMIT, studies=name))
    ours = found.choice.test
    lines = [("fairtune", ours["accuracy"], ours["rd"], shared + seconds)]
    peers = {
        "OxonFair": (partial(oxonfair, data, scores, chances, True), shared),
        "OxonFair, hybrid": (partial(oxonfair, data, scores, chances, "hybrid"), shared),
        "ExponentiatedGradient": (partial(exponentiated_gradient, data, run.steps), 0),
    }
    # The hybrid search's cost is exponential in the number of groups.
    if chances["val"].shape[1] > 2:
        del peers["OxonFair, hybrid"]
    for peer, (work, before) in peers.items():
        predicted, seconds = timed(work)
        lines.append((peer, *on_test(data, predicted), before + seconds))
    gaps, accuracies = zip(
        *sorted((m.test["rd"], m.test["accuracy"]) for m in found.front), strict=True
    )
    return [
        {
            "case": name,
            "method": method,
            "accuracy": accuracy,
            "gap": gap,
            "breaks the limit": gap > LIMIT,
            "CPU-seconds": seconds,
            "fairtune's lead at that gap": np.interp(gap, gaps, accuracies) - accuracy,
        }
        for method, accuracy, gap, seconds in lines
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("acs", type=Path)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    sweep = {"trainer": "trees", "space": {}, "studies": studies(given.acs.resolve())}
    (given.folder / "peers.yaml").write_text(yaml.safe_dump(sweep, sort_keys=False))
    fairtune.sweep(given.folder / "peers.yaml", results=given.folder)
    lines = []
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        for own in pool.map(partial(compare, given.folder), sweep["studies"]):
            print(pd.DataFrame(own).round(4).to_string(index=False, header=not lines), flush=True)
            lines += own
    table = pd.DataFrame(lines)
    print(table.drop(columns="case").groupby("method", sort=False).mean().round(4).to_string())
    peers = table[table["method"] != "fairtune"].groupby("case")["fairtune's lead at that gap"]
    print(f"Mean lead over each case's best peer: {peers.min().mean():.4f}")
