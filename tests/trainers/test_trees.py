"""Gradient-boosted trees, from labels and from bags."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from fairtune import InputError
from fairtune.core.counts import UNKNOWN
from fairtune.data.classes import Classes
from fairtune.data.dataset import SPLITS
from fairtune.data.encoding import Encoding
from fairtune.data.population import Population
from fairtune.data.sources import AdultSettings
from fairtune.model.trees import GroupGuesser, TreesPredictor
from fairtune.rules.group_model import train_group_model
from fairtune.spec.runs import RunSpec
from fairtune.trainers.protocol import Job
from fairtune.trainers.trees.losses import ManyClasses, NoisyOr, TwoClasses
from fairtune.trainers.trees.settings import TreesSettings
from fairtune.trainers.trees.trainer import train
from fairtune.tuning.search.samplers import make_sampler
from tests.helpers import only_study, same_weights, with_split, write_sweep
from tests.tables import people, table_data


def made_up(label_of, rows=2000, classes=2, bags="none"):
    """The columns are `gappy`, `noise` and `size`, and then the category `kind`."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "gappy": np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows)),
            "noise": rng.normal(size=rows),
            "size": rng.normal(size=rows),
            "kind": rng.choice(list("abcdefgh"), rows),
        }
    )
    label = np.asarray(label_of(table, rng), np.int64)
    names, group = tuple(map(str, range(classes))), {"sex": rng.integers(0, 2, rows)}
    everyone = Population(table, label, group, Classes.named(names), {"sex": ("f", "m")})
    settings = AdultSettings(name="adult", bags=bags, bag_size=3)
    return everyone.as_dataset(everyone.draw_splits([0.55, 0.15, 0.05, 0.25], 0), settings)


def by_size(table, rng):
    return rng.random(len(table)) < expit(3 * table["size"] - 2)


def fit(data, threads=1, **settings):
    [trained] = train(Job(data, [TreesSettings(**settings)], seed=0, threads=threads))
    return trained


def accuracy(trained):
    test = trained.scores["test"]
    return np.mean(test.predicted == test.truth.label)


def predictor_of(trained, data):
    return TreesPredictor(trained.weights, {"preprocessing": data.preprocessing}, threads=1)


@pytest.mark.parametrize(
    "label_of",
    [lambda table, _: table["kind"].isin(list("adg")), lambda table, _: table["gappy"].isna()],
    ids=["categories", "missing values"],
)
def test_one_split_is_enough_for(label_of):
    trained = fit(made_up(label_of), leaves=2, rounds=1, lr=1, column_share=1)
    assert accuracy(trained) == 1


@pytest.mark.parametrize(("offset", "code"), [(0, 1e12), (0, -1e30), (1e9, 0)])
def test_a_code_in_a_column_leaves_its_other_values_apart(offset, code):
    def label_of(table, rng):
        is_coded, is_large = rng.random(len(table)) < 0.05, table["size"] > 0
        table["size"] = np.where(is_coded, code, table["size"] + offset)
        return is_large & ~is_coded

    data = made_up(label_of)
    assert accuracy(fit(data, rounds=20, column_share=1)) > 0.98
    for name in ("train", "val"):
        data = with_split(data, name, group={"sex": data[name].y})
    model = train_group_model(data)
    chances = GroupGuesser(model, model, data.preprocessing)(data.table_rows("test"))["sex"]
    assert np.mean(chances.argmax(axis=1) == data["test"].y) > 0.98


def test_a_gap_where_train_had_none_is_scored_as_its_mean():
    encoding = Encoding.fit(pd.DataFrame({"full": [10, 30], "gappy": [1, None]}))
    np.testing.assert_equal(
        encoding.raw(pd.DataFrame({"full": [None, 0.1], "gappy": [None, 2**24 + 1]})),
        [[20, np.nan], [0.1, 2**24 + 1]],
    )


def test_many_classes_are_learnt_though_train_lacks_one():
    data = made_up(lambda table, _: np.digitize(table["size"], [-0.5, 0.5]), classes=4)
    trained = fit(data, rounds=30)
    assert accuracy(trained) > 0.97
    assert trained.scores["test"].score[:, 3].max() < 0.01

    added = predictor_of(trained, data).contributions(data.table_rows("test"))
    assert added.shape == (len(data["test"].y), 4)
    assert np.mean(added.argmax(axis=1) == 2) > 0.95


def test_contributions_add_up_to_the_log_odds():
    data = made_up(by_size)
    trained = fit(data)
    added = predictor_of(trained, data).contributions(data.table_rows("test"))
    assert np.ptp(logit(trained.scores["test"].score) - added.sum(axis=1)) < 1e-6
    assert abs(added).mean(axis=0).argmax() == 2


def test_rare_labels_are_ranked_and_calibrated():
    data = made_up(lambda table, rng: by_size(table.assign(size=table["size"] - 1.5), rng), 6000)
    test = fit(data).scores["test"]
    assert test.truth.label.mean() < 0.05
    assert roc_auc_score(test.truth.label, test.score) > 0.9
    assert test.score.mean() == pytest.approx(test.truth.label.mean(), rel=0.3)


@pytest.mark.parametrize("learn_from", ["labels", "bags"])
def test_weights_count_whatever_their_unit(learn_from):
    data = made_up(lambda table, rng: rng.random(len(table)) < 0.2, bags="random")
    rows = data["train"]
    weight = 1 + 3.0 * (rows.y if learn_from == "labels" else rows.bag_label[rows.bag])
    plain, weighted, scaled = (
        fit(with_split(data, "train", weight=each), learn_from=learn_from, rounds=5).scores["test"]
        for each in (None, weight, 1024 * weight)
    )
    assert weighted.score.mean() > plain.score.mean() + 0.15
    np.testing.assert_allclose(weighted.score, scaled.score)


def test_it_stops_when_val_stops_gaining_and_keeps_the_best_round():
    data = made_up(by_size)
    stopped = fit(data, rounds=10**6)
    assert 5 < stopped.steps < 500
    same = fit(data, rounds=stopped.steps, patience=0)
    np.testing.assert_equal(stopped.scores["test"].score, same.scores["test"].score)


def test_threads_change_no_score():
    data = made_up(by_size)
    one, two = (fit(data, threads, rounds=4).scores["test"].score for threads in (1, 2))
    np.testing.assert_equal(one, two)


def test_no_audit_or_test_label_reaches_the_trees():
    data = scrambled = made_up(by_size)
    for split in ("audit", "test"):
        scrambled = with_split(scrambled, split, y=np.roll(data[split].y, 1))
    assert same_weights(fit(data).weights, fit(scrambled).weights)


def test_bags_teach_the_rows_labels_without_showing_any():
    data = unlabelled = made_up(by_size, 4000, bags="random")
    for split in SPLITS:
        unlabelled = with_split(unlabelled, split, y=np.full_like(data[split].y, UNKNOWN))
    trained = fit(data, learn_from="bags")
    assert same_weights(trained.weights, fit(unlabelled, learn_from="bags").weights)
    assert accuracy(trained) > accuracy(fit(data)) - 0.03


def test_rows_without_a_label_are_left_out():
    data = made_up(by_size)
    rows, known = data["train"], np.arange(len(data["train"].y)) % 3 > 0
    gappy = with_split(data, "train", y=np.where(known, rows.y, UNKNOWN))
    kept = {name: getattr(rows, name)[known] for name in ("x", "raw", "codes", "y")}
    fewer = with_split(data, "train", **kept)
    assert same_weights(fit(gappy, rounds=5).weights, fit(fewer, rounds=5).weights)


@pytest.mark.parametrize(
    ("loss_of", "shape"),
    [
        (NoisyOr, ()),
        (lambda split: TwoClasses(split, 2), ()),
        (lambda split: ManyClasses(split, 3), (3,)),
    ],
)
def test_a_gradient_is_its_losss_slope(loss_of, shape):
    rng, split = np.random.default_rng(0), made_up(by_size, 100, bags="random")["train"]
    loss = loss_of(replace(split, weight=rng.uniform(1, 3, len(split.y))))
    logits, direction = rng.normal(size=(2, len(split.y), *shape))
    slope = (loss.value(logits + 1e-6 * direction) - loss.value(logits - 1e-6 * direction)) / 2e-6
    total = loss._bag_weight.sum() if isinstance(loss, NoisyOr) else len(split.y)
    assert np.sum(loss.derivatives(logits)[0] * direction) / total == pytest.approx(slope, 1e-5)


@pytest.fixture
def table(tmp_path):
    people().to_csv(tmp_path / "people.csv", index=False)
    return tmp_path / "people.csv"


def test_it_learns_from_labels_where_the_data_has_them(tmp_path, table):
    def run(data, **params):
        return RunSpec.of(only_study(tmp_path, trainer="trees", data=data, params=params), {}, 0)

    assert run(table_data(table)).params.learn_from == "labels"
    assert run(table_data(table, label=None, drop=["rich"])).params.learn_from == "bags"
    assert not run("adult").data.builds_bags
    assert run("adult", learn_from="bags").data.builds_bags


@pytest.mark.parametrize(
    ("data", "params", "expected"),
    [
        ({"label": None}, {"learn_from": "labels"}, "data.label names no column of labels"),
        ({"bag": None, "bag_label": None, "bags": "none"}, {"learn_from": "bags"}, "bags is none"),
        ({}, {"leaves": 1}, "params.leaves: must be greater than or equal to 2"),
    ],
)
def test_settings_that_cant_train_are_refused(tmp_path, table, data, params, expected):
    with pytest.raises(InputError, match=expected):
        only_study(tmp_path, trainer="trees", data=table_data(table, **data), params=params)


def test_the_default_search_starts_at_the_defaults(tmp_path):
    study = only_study(tmp_path, trainer="trees", data="adult", space="trees")
    sampler, defaults = make_sampler(study, 0), TreesSettings()
    assert RunSpec.of(study, sampler.ask(0), 0).params.model_dump() == defaults.model_dump()
    assert RunSpec.of(study, sampler.ask(1), 0).params.model_dump() != defaults.model_dump()

    narrow = {"leaves": {"low": 100, "high": 200}}
    point = make_sampler(only_study(tmp_path, trainer="trees", space=narrow), 0).ask(0)
    assert 100 <= point["leaves"] <= 200


def test_training_and_predicting_import_no_torch(tmp_path, table):
    path = write_sweep(tmp_path, trainer="trees", data=table_data(table), params={"rounds": 3})
    script = """
import sys, fairtune
from fairtune.tuning.scheduling.capacity import Amount
from fairtune.tuning.scheduling.packs import Pack
from fairtune.tuning.scheduling.worker import run_pack
from fairtune.spec.load import load_sweep
from fairtune.spec.runs import RunSpec
from pathlib import Path

[study] = load_sweep(sys.argv[1]).studies.values()
run = RunSpec.of(study, {}, 0)
[record] = run_pack(Pack(study, (run,)), run.data.load(), None, Amount(1, 0)).records
Path("model/data").mkdir(parents=True)
record.artifacts.model.write(Path("model/data/model.safetensors"))
print(len(fairtune.predict("model", "people.csv")), "torch" in sys.modules)
"""
    shown = subprocess.run([sys.executable, "-c", script, path], cwd=tmp_path, capture_output=True)
    assert shown.stdout.split() == [b"360", b"False"], shown.stderr
