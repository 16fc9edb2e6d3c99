"""Finding a metric by its name, and what becomes of a faulty one from a user's file."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from fairtune.core.counts import Vocabulary
from fairtune.core.errors import InputError, unknown
from fairtune.core.plugins.code import read_code
from fairtune.core.scores import Truth
from fairtune.metrics import BUILT_IN, is_reserved, measure
from fairtune.tuning.datasets import Datasets
from tests.helpers import BINARY, only_study
from tests.made_up_sweeps import own_trainer, write_metric

SCORES = Truth(BINARY, np.array([0, 1, 0, 1]), {"sex": np.array([0, 0, 1, 1])}).scored(
    np.array([0.1, 0.9, 0.6, 0.7])
)


def measured(folder, **fields):
    return measure(SCORES, plugins=[read_code(write_metric(folder, **fields), folder)])


def test_every_built_in_metric_has_a_range_and_says_what_its_best_value_means():
    for metric in BUILT_IN.metrics:
        best = metric.range[metric.direction == "max"] if metric.is_fraction else 0
        assert f" {best:g}" in metric.definition.partition(";")[2]


def test_a_suffix_names_an_attribute_only_if_the_data_has_it():
    catalog = BUILT_IN.on(["sex", "Age"])
    assert catalog.find("Demographic-Parity-Difference_age").name == "rd_Age"
    assert catalog.find("accuracy_gap_sex_and_Age").direction == "max"
    strange = ["rd_ratio", "rd_sex_and_Age", "accuracy_sex", "accuracy_gap_", "accuracy_gap_by_x"]
    assert [catalog.find(name) for name in strange] == [None] * 5


def test_the_gap_in_accuracy_between_groups_leaves_the_images_gaps_their_names():
    vocabulary = Vocabulary(("no", "yes"), {"sex": ("f", "m"), "age": ("young", "old")})
    groups = {"sex": np.arange(8) // 4, "age": np.arange(8) % 2}
    truth = Truth(vocabulary, np.array([0, 0, 0, 0, 0, 1, 1, 1]), groups)
    found = measure(truth.scored(np.array([0, 0, 0, 0, 1, 0, 1, 0.0])))
    assert {name: found[name] for name in found if name.startswith(("accuracy_", "false_"))} == {
        "accuracy_gap": 3 / 4,
        "accuracy_gap_by_sex": 3 / 4,
        "accuracy_gap_by_age": 1 / 4,
        "false_positive_rate": 1 / 5,
        "false_negative_rate": 2 / 3,
    }
    for catalog in (BUILT_IN, BUILT_IN.on(groups)):
        assert catalog["accuracy_gap_sex"].from_trainer
        assert catalog["accuracy_gap_by_sex"].is_gap
        assert catalog["accuracy_gap_by_sex"].attribute == "sex"


def test_the_gap_in_false_negative_rates_is_that_in_true_positive_rates():
    assert BUILT_IN["fnr_gap"].name == "tpr_gap"
    assert BUILT_IN["FNR_gap_sex"].name == "tpr_gap_sex"


@pytest.mark.parametrize(
    ("written", "hint"),
    [
        *(("acuracy", "accuracy"), ("rdd", "rd"), ("logloss", "log_loss"), ("tpr_gpa", "tpr_gap")),
        *product(["equalized_odds_ratio", "fdr_gap", "true_negative_rate", "f2", "eod"], [None]),
        *product(["accuracy_ratio", "pr_auc", "rr", "biased_accuracy", "precision_ratio"], [None]),
    ],
)
def test_a_hint_mends_a_slip_and_never_names_a_metric_that_only_looks_alike(written, hint):
    message = unknown("metric", written, BUILT_IN.names)
    assert re.findall("did you mean '(.*?)'", message) == ([hint] if hint else [])
    assert "Choose from: accuracy, " in message


def test_fairlearns_names_serve_in_a_sweep_file(tmp_path):
    study = only_study(
        tmp_path,
        objectives=["auc", "demographic_parity_difference"],
        limits=["equalized_odds_difference<=0.1"],
    )
    assert (study.objectives, str(*study.limits)) == ({"auc": "max", "rd": "min"}, "eo<=0.1")
    found = measure(SCORES, named=["equalized_odds_difference", "AUC", "cost"])
    assert (found["equalized_odds_difference"], found["AUC"], "cost" in found) == (1, 1, False)


def test_a_trainer_may_still_name_its_own_numbers_as_later_metrics_are_named(tmp_path):
    goals = {"AUC": "min", "demographic_parity_difference": "max"}
    keys = own_trainer(tmp_path) | {"objectives": goals, "limits": ["equalized_odds_difference<=9"]}
    study = only_study(tmp_path, **keys)
    assert (study.objectives, str(*study.limits)) == (goals, "equalized_odds_difference<=9")
    assert all(map(is_reserved, ["bag_accuracy", "eo", "rd_ratio", "accuracy_gap_x"]))
    assert not any(map(is_reserved, ["auc", "accuracy_gap", "feature_similarity", "RD", "rd_"]))
    assert not any(map(is_reserved, ["fnr_gap", "false_positive_rate", "false_negative_rate"]))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"objectives": ["rd_ratio"]}, "attributes are sex, so it is an unknown metric 'rd_ratio'"),
        ({"objectives": ["rd_sex"]}, "use the metric's plain name"),
        ({"metrics": {"name": "'rd_sex'"}}, "another metric is named rd_sex too"),
        ({"metrics": {"compute": "lambda results: 1 / 0"}}, "raised ZeroDivisionError"),
        ({"metrics": {"needs": "('images',)"}, "objectives": ["mine"]}, "mine needs images"),
        ({"metrics": {"range": "(0, 3)"}, "limits": ["mine<=4"]}, "it runs from 0 to 3"),
    ],
)
def test_a_goal_that_cannot_be_measured_is_refused_before_training(tmp_path, keys, expected):
    if "metrics" in keys:
        keys = keys | {"metrics": [write_metric(tmp_path, **keys["metrics"])]}
    with pytest.raises(InputError, match=expected):
        Datasets(print).check([only_study(tmp_path, **keys)])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"name": "'AUC'"}, "another metric is named auc too"),
        ({"other_names": "('equalized_odds_difference',)"}, "another metric is named equalized"),
        ({"name": "'a b'"}, "isn't letters, digits and underscores"),
        ({"direction": "'up'"}, "unknown direction 'up'"),
        ({"needs": "'scores'"}, "needs must be a tuple"),
        ({"needs": "('score',)"}, "did you mean 'scores'"),
        ({"compute": "0.5"}, "compute must be a function"),
        ({"compute": "lambda results: [][0]"}, r"raised IndexError.*\(metric.py, line 2\)"),
        ({"compute": "lambda results: results.score[0]"}, "a metric that needs 'scores'"),
        ({"compute": "lambda results: results.by_group.sum()"}, "by_attribute=True"),
        ({"compute": "lambda results: '0.5'"}, "returned '0.5': expected one number"),
        ({"compute": "lambda results: 1e999"}, "expected a finite number"),
        ({"compute": "lambda results: 50", "range": "(0, 1)"}, "outside the range from 0 to 1"),
    ],
)
def test_a_faulty_metric_is_named_with_its_fault(tmp_path, fields, expected):
    with pytest.raises(InputError, match=f"metric.py:METRIC.*{expected}"):
        measured(tmp_path, **fields)


def test_a_metric_that_needs_labels_sees_no_row_without_one(tmp_path):
    partly = replace(SCORES.truth, label=np.array([0, 1, -1, -1])).scored(SCORES.score)
    for needs, rows in (("('rows',)", 4), ("('rows', 'labels')", 2)):
        name = write_metric(tmp_path, needs=needs, compute="lambda results: len(results.predicted)")
        assert measure(partly, plugins=[read_code(name, tmp_path)])["mine"] == rows


def test_what_is_no_metric_is_refused(tmp_path):
    (tmp_path / "plain.py").write_text("def cost(results): ...")
    with pytest.raises(InputError, match=r"expected a fairtune\.Metric, got a function"):
        measure(SCORES, plugins=[read_code("plain.py:cost", tmp_path)])


def test_nan_is_null_and_two_files_of_one_name_stay_apart(tmp_path):
    assert measured(tmp_path, compute="lambda results: float('nan')")["mine"] is None
    highest = {"needs": "('scores',)", "compute": "lambda results: results.score.max()"}
    assert measured(tmp_path, **highest)["mine"] == 0.9
    assert "mine" not in measure(SCORES)


def test_a_metric_that_writes_to_its_arrays_changes_no_stored_score(tmp_path):
    sorting = "lambda results: results.score.sort() or results.predicted.fill(0) or 0.5"
    code = read_code(write_metric(tmp_path, needs="('scores',)", compute=sorting), tmp_path)
    truth = Truth(BINARY, np.array([1, 0]), {"sex": np.array([0, 1])})
    scores = truth.scored(np.array([0.9, 0.2]))
    assert measure(scores, plugins=[code])["mine"] == 0.5
    assert (scores.score.tolist(), scores.predicted.tolist()) == ([0.9, 0.2], [1, 0])


def test_a_verdict_is_not_taken_for_a_number(tmp_path):
    with pytest.raises(InputError, match="returned False: expected one number"):
        measured(tmp_path, compute="lambda results: False")


def test_a_metric_that_gives_nothing_is_named_before_training(tmp_path):
    notices, metrics = [], [write_metric(tmp_path, compute="lambda results: None")]
    Datasets(notices.append).check([only_study(tmp_path, metrics=metrics)])
    [null] = [each for each in notices if each.code == "user-metric-is-null"]
    assert "metric.py:METRIC" in null.facts.values()
    with pytest.raises(InputError, match="under `metrics`, and give the metric's name here"):
        only_study(tmp_path, objectives=metrics)
