"""A user's trainer in this process: what it is given, and how what it returns is counted."""

import os
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference

from fairtune import InputError, Predictions
from fairtune.data.none import NoData
from fairtune.metrics import compute_metrics
from fairtune.spec.runs import RunSpec
from fairtune.trainers.own.trainer import train
from fairtune.trainers.protocol import Job
from tests.helpers import only_study
from tests.tables import load_table, people

LABEL = np.array([0, 0, 1, 1, 0, 0, 1, 1])
PREDICTED = np.array([0, 1, 1, 1, 0, 0, 0, 1])
GROUP = np.repeat(["f", "m"], 4)
RIGHT = Predictions(label=LABEL, predicted=PREDICTED, group=GROUP)


@pytest.fixture
def run_trainer(tmp_path, monkeypatch):
    """Trains a file that hands its run to the given function."""
    (tmp_path / "relay.py").write_text("import sys\ndef train(run):\n    return sys.relayed(run)\n")
    study = only_study(tmp_path, trainer="relay.py:train", data=None, params={"depth": [3, 4]})

    def run(function, data=None, **job):
        monkeypatch.setattr(sys, "relayed", function, raising=False)
        settings = RunSpec.of(study, {}, 0).params
        [trained] = train(Job(data or NoData().load(), [settings], **{"seed": 7} | job))
        return trained

    return run


def both(predictions):
    return lambda run: {"val": predictions, "test": predictions}


@pytest.mark.parametrize(
    "spelt",
    [
        list,
        pd.Series,
        lambda codes: codes.astype(bool),
        lambda codes: codes[:, None],
        lambda codes: 2 * codes - 1,
        lambda codes: np.array(["no", "yes"])[codes],
        lambda codes: pd.Series(codes, dtype="category", index=range(8, 0, -1)),
        lambda codes: torch.tensor(codes * 1.0, requires_grad=True),
    ],
)
def test_classes_of_any_type_give_fairlearns_figures(run_trainer, spelt):
    given = replace(RIGHT, label=spelt(LABEL), predicted=spelt(PREDICTED))
    counts = run_trainer(both(given)).counts
    metrics = compute_metrics(counts["val"])
    assert set(counts) == {"val", "test"}
    assert (metrics["accuracy"], metrics["rd"], metrics["eo"]) == (
        0.75,
        demographic_parity_difference(LABEL, PREDICTED, sensitive_features=GROUP),
        equalized_odds_difference(LABEL, PREDICTED, sensitive_features=GROUP),
    )


def test_true_is_the_class_1_and_an_unknown_label_counts_only_for_rd(run_trainer):
    label = [0.0, np.nan, 1.0, 1.0, 0.0, 0.0, None, 1.0]
    given = replace(RIGHT, label=label, predicted=PREDICTED == 1)
    metrics = compute_metrics(run_trainer(both(given)).counts["val"])
    assert (metrics["accuracy"], metrics["rd"]) == (1, 0.5)


@pytest.mark.parametrize("bag_label", [[1, 0, 1, 1], [1, 1, 1, 1, 0, 0, 1, 1]])
def test_bags_have_a_label_each_or_one_a_row(run_trainer, bag_label):
    bag = ["d", "d", "c", "c", "b", "b", "a", "a"]
    predicted = [0, 0, 1, 0, 0, 0, 0, 1]
    given = replace(RIGHT, label=None, predicted=predicted, bag=bag, bag_label=bag_label)
    counts = run_trainer(both(given)).counts["val"]
    assert counts.bags.tolist() == [[1, 0], [1, 2]]
    assert compute_metrics(counts)["accuracy"] is None


def test_several_attributes_and_own_numbers_become_metrics(run_trainer):
    group = pd.DataFrame({"Sex": GROUP, "age band": [1, 2] * 4})
    extra = {"cost": np.float32(2.5), "loss": float("nan")}
    trained = run_trainer(both(replace(RIGHT, group=group, extra=extra)))
    metrics = trained.metrics("val", trained.scored_on.train_counts)
    found = [metrics[name] for name in ("rd_sex", "rd_age_band", "cost", "loss")]
    assert found == [0.5, 0.5, 2.5, None]


def test_runs_are_comparable_in_any_order_of_rows_but_not_on_other_rows(run_trainer):
    def scored_on(rows):
        given = Predictions(label=LABEL[rows], predicted=LABEL[rows], group=GROUP[rows])
        return run_trainer(both(given)).scored_on.instances

    assert scored_on(slice(None)) == scored_on(slice(None, None, -1)) != scored_on(slice(1, None))


WRONG = [
    (None, "the trainer returned None"),
    (RIGHT, "returned a value of type Predictions"),
    ({"accuracy": 0.9}, "a value of type float under 'accuracy'"),
    ({"valid": RIGHT, "test": RIGHT}, "unknown split 'valid'; did you mean 'val'?"),
    ({"val": RIGHT}, "returned no 'test'"),
    ({"predicted": PREDICTED * 0.9}, "val: predicted holds 0.9, which is no class"),
    ({"predicted": np.eye(2)[PREDICTED]}, "has the shape (8, 2); for a class from scores"),
    ({"predicted": PREDICTED[:5]}, "has 8 entries and predicted has 5"),
    ({"predicted": 2 * PREDICTED - 1}, "predicted holds '-1', but the labels are '0', '1'"),
    (
        {"label": np.arange(8) % 3 + 1, "predicted": np.arange(8) % 3},
        "predicted holds '0', '1', '2', but the labels are '1', '2', '3'",
    ),
    ({"predicted": [np.nan] * 8}, "predicted is missing (None or NaN) at index 0"),
    ({"group": None}, "val: group is missing"),
    ({"group": ["f"] * 7 + [np.nan]}, "group is missing (None or NaN) at index 7"),
    ({"bag": [0] * 8, "bag_label": LABEL}, "bag 0 has two labels"),
    ({"bag": [0] * 8, "label": None}, "bag needs bag_label"),
]


@pytest.mark.parametrize(("returned", "expected"), WRONG, ids=[text for _, text in WRONG])
def test_a_wrong_return_value_is_shown_the_right_one(run_trainer, returned, expected):
    if isinstance(returned, dict) and returned.keys() <= vars(RIGHT).keys():
        returned = dict.fromkeys(["val", "test"], replace(RIGHT, **returned))
    with pytest.raises(InputError) as raised:
        run_trainer(lambda run: returned)
    assert expected in str(raised.value)
    assert 'Return {"val": fairtune.Predictions(label=y, predicted=p, group=z)' in str(raised.value)


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({"accuracy": 1}, "extra has 'accuracy', which is a metric of fairtune's own"),
        ({"eo_fairlearn": 1}, "extra has 'eo_fairlearn'"),
        ({"tpr[f]": 1}, "isn't letters, digits and underscores"),
        ({"cost": "high"}, "'high' under 'cost', which isn't a number"),
        ({"costs": 1}, "needs cost on val.*did you mean 'costs'"),
    ],
)
def test_faults_in_a_trainers_own_numbers(run_trainer, extra, expected):
    with pytest.raises(InputError, match=expected):
        run_trainer(both(replace(RIGHT, extra=extra)), needed_metrics=["cost"])


def test_val_cant_stand_in_for_audit(run_trainer):
    with pytest.raises(InputError, match="audit is the same as val"):
        run_trainer(lambda run: dict.fromkeys(["val", "audit", "test"], RIGHT))


def test_a_run_has_its_settings_and_seeded_generators(run_trainer):
    seen = []

    def trainer(run):
        seen.append((run.params, run.seed, run.device, np.random.rand(), torch.rand(1).item()))  # noqa: NPY002
        with pytest.raises(LookupError, match="the sweep file has no `data`"):
            run.data["train"]
        return both(RIGHT)(run)

    for seed in (7, 7, 8):
        run_trainer(trainer, seed=seed)
    assert seen[0] == seen[1]
    assert seen[0][:3] == ({"depth": [3, 4]}, 7, "cpu")
    assert all(first != other for first, other in zip(seen[0][3:], seen[2][3:], strict=True))


def test_a_trainer_that_hangs_or_exits_ends_with_its_line(run_trainer):
    read_end, _ = os.pipe()
    with pytest.raises(TimeoutError, match=r"run_timeout of 0\.05 s\n\(relay\.py, line 3\)"):
        run_trainer(lambda run: os.read(read_end, 1), time_limit=0.05)
    with pytest.raises(RuntimeError, match=r"called exit\(3\) \(relay\.py, line 3\)"):
        run_trainer(lambda run: sys.exit(3))


@pytest.fixture
def table(tmp_path):
    return load_table(tmp_path, people(), sensitive=["sex", "owns home"])


def on_each_split(predictions):
    return lambda run: {name: predictions(run.data[name]) for name in ("val", "audit", "test")}


def test_x_holds_the_numbers_and_the_one_hot_categories(run_trainer, table):
    def nurses(split):
        return Predictions(predicted=split.x[:, split.columns.index("job=nurse")])

    counts = run_trainer(on_each_split(nurses), table).counts["test"]
    expected = people()["job"].iloc[table["test"].rows] == "nurse"
    np.testing.assert_equal(vars(counts), vars(table.tally("test")(expected.to_numpy(int))))


@pytest.mark.parametrize(
    ("group", "attributes", "as_the_data"),
    [
        (lambda split: split.group, ["sex", "owns_home"], True),
        (lambda split: split.groups, ["sex", "owns_home"], True),
        (lambda split: {"both": split.group}, ["both"], False),
        (lambda split: split.groups["sex"], ["sex"], False),
        (lambda split: {"old": split.x[:, 0] > 0}, ["old"], False),
    ],
)
def test_groups_keep_the_datas_names_unless_they_are_the_trainers_own(
    run_trainer, table, group, attributes, as_the_data
):
    def perfect(split):
        return Predictions(label=split.y, predicted=split.y, group=group(split))

    trained = run_trainer(on_each_split(perfect), table)
    vocabulary = trained.counts["val"].vocabulary
    assert (list(vocabulary.attributes), trained.scored_on is None) == (attributes, as_the_data)
    assert vocabulary.attributes.get("sex", ("female", "male")) == ("female", "male")
    if "both" in attributes:
        both = zip(vocabulary.attributes["both"], trained.counts["val"].instances, strict=True)
        sizes = table.tally("val")(table["val"].y).instances.sum(axis=(2, 3))
        sexes, owners = table.vocabulary.attributes.values()
        assert {name: counts.sum() for name, counts in both} == {
            f"{sexes[sex]} & {owners[owner]}": size for (sex, owner), size in np.ndenumerate(sizes)
        }
    assert compute_metrics(trained.counts["audit"])["bag_accuracy"] == 1


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [
        (lambda split: Predictions(predicted=split.y[1:]), r"run.data\['val'\] has \d+ rows"),
        (lambda split: Predictions(predicted=split.y, label=split.y[::-1]), "in that order"),
        (lambda split: Predictions(predicted=split.y + 1), "holds '2', but the classes are"),
    ],
)
def test_predictions_must_be_of_the_datas_rows(run_trainer, table, predictions, expected):
    with pytest.raises(InputError, match=expected):
        run_trainer(on_each_split(predictions), table)


CHANCE = np.array([0.1, 0.5, 0.9, 0.7, 0.2, 0.3, 0.4, 1 - 1e-12])


@pytest.mark.parametrize(
    "score",
    [CHANCE, CHANCE[:, None], pd.Series(CHANCE), torch.tensor(CHANCE), np.c_[1 - CHANCE, CHANCE]],
)
def test_a_score_is_kept_and_gives_the_class(run_trainer, score):
    label = np.array(["no", "yes"])[LABEL]
    val = run_trainer(both(Predictions(label=label, score=score, group=GROUP))).scores["val"]
    np.testing.assert_equal(val.score, CHANCE)
    # At 0.5, two columns go by the first that is highest, as scikit-learn's `predict` does.
    assert np.delete(val.predicted, 1).tolist() == np.delete(PREDICTED, 1).tolist()
    assert val.predicted[1] == (np.shape(score) != (8, 2))


def test_beside_its_classes_a_score_may_be_any_number(run_trainer):
    val = run_trainer(both(replace(RIGHT, score=10 * CHANCE - 4.5))).scores["val"]
    np.testing.assert_equal([val.score, val.predicted], [10 * CHANCE - 4.5, PREDICTED])


def test_scores_of_many_classes_follow_their_sorted_order(run_trainer):
    label = np.array([10, 2, 1] * 2)
    score = np.eye(3)[[2, 1, 0] * 2]
    given = Predictions(label=label, score=score, group=list("ffffmm"))
    assert compute_metrics(run_trainer(both(given)).counts["val"])["accuracy"] == 1


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"predicted": None}, "has neither predicted nor score"),
        ({"predicted": None, "score": 4 * CHANCE - 2}, "runs from -1.6 to 2, so it is no prob"),
        ({"score": CHANCE[1:]}, "score has 7 entries and predicted has 8"),
        ({"score": np.c_[CHANCE, CHANCE]}, "aren't probabilities adding up to 1"),
        ({"score": np.full((8, 4), 0.25)}, "and there are 2 classes"),
        ({"score": 1 - CHANCE}, "must rise with the chance of that class"),
        ({"score": [*CHANCE[1:], None]}, "missing or infinite at index 7"),
        ({"score": ["high"] * 8}, "must hold numbers"),
        ({"score": 0.5}, r"has the shape \(\)"),
    ],
)
def test_a_score_that_would_mislead_is_refused(run_trainer, change, expected):
    with pytest.raises(InputError, match=expected):
        run_trainer(both(replace(RIGHT, **change)))


def test_every_held_out_split_has_a_score_or_none_does(run_trainer):
    with pytest.raises(InputError, match="some have none"):
        run_trainer(lambda run: {"val": replace(RIGHT, score=CHANCE), "test": RIGHT})


def test_real_bags_are_the_clusters_of_the_scores(run_trainer, table):
    truth = run_trainer(on_each_split(lambda split: Predictions(score=split.y)), table)
    val = truth.scores["val"].truth
    households = people()["household"].iloc[val.row - 2]
    np.testing.assert_equal(val.cluster, pd.factorize(households)[0])


def test_bags_of_its_own_are_refused_for_a_table_that_has_none(run_trainer, tmp_path):
    data = {"name": "adult", "bags": "none"}
    adult = RunSpec.of(only_study(tmp_path, trainer="relay.py:train", data=data), {}, 0).data.load()
    in_pairs = on_each_split(
        lambda split: Predictions(score=split.y, bag=np.arange(len(split)) // 2)
    )
    with pytest.raises(InputError, match=r"name their column in data\.bag"):
        run_trainer(in_pairs, adult)
