"""Criteria and weights from a sweep file to the store, a certificate and the report."""

import shutil

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_ratio

from fairtune.core.errors import InputError
from fairtune.metrics import BUILT_IN
from fairtune.metrics.measuring import figure
from fairtune.selection.candidates import Candidate
from fairtune.selection.evaluation import evaluation_of
from fairtune.store.folder import SweepFolder
from fairtune.store.snapshot import Snapshot
from fairtune.tuning.datasets import Datasets
from fairtune.views.report.groups import group_blocks
from tests.helpers import only_study, report_of, sweep_in_this_process, write_sweep
from tests.made_up_sweeps import write_metric

TRAINER = """
import fairtune

def train(run):
    scores = {name: 0.2 + 0.5 * run.data[name].y for name in ("val", "audit", "test")}
    for score in scores.values():
        score[::5] = 0.9 - score[::5]
    return {name: fairtune.Predictions(score=score, extra=EXTRA) for name, score in scores.items()}

EXTRA = {}
"""
JUDGING = {
    "sensitive": ["sex", "region"],
    "weight": "w",
    "favourable": "no",
    "intersect": True,
    "min_group_size": 30,
}
COSTS = {"false_positive": 5, "false_negative": 1}


def table_data(folder, **keys):
    rng, rows = np.random.default_rng(0), 6000
    table = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "sex": rng.choice(["f", "m"], rows),
            "region": rng.choice(["north", "south", "isle"], rows, p=[0.5, 0.49, 0.01]),
            "w": rng.lognormal(0, 0.5, rows).round(3),
            "grade": rng.choice(["a", "b", "c"], rows),
            "late": rng.choice(["yes", "no"], rows),
        }
    )
    table["late"] = table["late"].mask(table["region"] == "isle", "no")
    table.to_csv(folder / "t.csv", index=False)
    return {"name": "table", "path": "t.csv", "label": "late", "sensitive": "sex", **keys}


def sweep(folder, data, trainer=TRAINER, **keys):
    (folder / "fixed.py").write_text(trainer)
    path = write_sweep(folder, trainer="fixed.py:train", data=table_data(folder, **data), **keys)
    return sweep_in_this_process(path, mlflow=False, results=folder / "results")


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("judged"), JUDGING, costs=COSTS)


def test_a_stored_figure_is_weighted_and_over_the_combinations_that_are_large_enough(judged):
    [run] = judged.runs.to_dict("records")
    rows = judged.scores(run["run_id"], "test").query("group_region != 'isle'")
    expected = demographic_parity_ratio(
        rows["label"] == "no",
        rows["predicted"] == "no",
        sensitive_features=rows[["group_sex", "group_region"]].astype(str),
        sample_weight=rows["weight"],
    )
    assert run["test_rate_ratio"] == pytest.approx(expected)
    assert run["test_rate_ratio"] < run["test_rate_ratio_sex"]


def test_counts_give_the_same_figures_once_the_scores_are_gone(judged, tmp_path):
    stored = Snapshot(SweepFolder(judged.path))
    [run] = stored.runs
    vocabulary = stored.scores(run, "val").truth.vocabulary
    ignored = shutil.ignore_patterns("scores", "truth")
    bare = Snapshot(SweepFolder(shutil.copytree(judged.path, tmp_path / "bare", ignore=ignored)))
    results = evaluation_of(bare, Candidate(bare.studies[run.study], run), "test")
    assert results.counts.vocabulary == vocabulary
    for name in ("accuracy", "eo", "rate_ratio", "precision_gap", "expected_cost"):
        assert figure(BUILT_IN[name], results) == pytest.approx(run.test[name])


def test_weighted_limits_are_certified_on_either_side(judged):
    limits = ["demographic_parity_ratio>=0.4", "selection_rate>=0.3", "expected_cost<=1"]
    found = judged.pareto("rate_ratio", limits=limits, confidence=0.95)
    assert found.certificate.limits[0] == "rate_ratio>=0.4"
    low, high = found.choice.test_interval["expected_cost"]
    assert low < found.choice.test["expected_cost"] < high


def test_the_report_shows_combinations_and_marks_the_groups_that_are_left_out(judged):
    found = report_of(judged, "rd", max=0.5)
    *_, table = group_blocks(found)
    assert [row[0] for row in table.rows if "left out" in row[0]] == [
        "f & isle (left out)",
        "m & isle (left out)",
    ]
    assert all(
        words in table.note for words in ("sample weights", "Favourable is no", "'f & isle'")
    )


def test_a_plain_sweep_stores_no_weights_and_keeps_a_trainers_own_f1(tmp_path):
    trainer = TRAINER.replace("EXTRA = {}", "EXTRA = {'f1': 70}")
    swept = sweep(tmp_path, {}, trainer, objectives={"f1": "min", "tpr_gap": "min"})
    columns = pd.read_parquet(swept.path / "counts.parquet").columns
    assert {"weight", "squared_weight", "criteria"}.isdisjoint(columns)
    choice = swept.pareto("tpr_gap", against="f1", limits=["f1<=80"]).choice
    assert (choice.test["f1"], list(choice.test_interval)) == (70, ["tpr_gap"])
    for adjust in (False, True):
        with pytest.raises(InputError, match=r"expected_cost is undefined .* `costs: \{false_pos"):
            swept.pareto(against="expected_cost", adjust=adjust)


@pytest.mark.parametrize(
    ("data", "limit", "cause"),
    [
        ({"label": "grade"}, "rate_ratio>=0.8", "needs two classes, and the labels make 3"),
        ({"sensitive": "region"}, "tpr_gap<=0.1", "with region 'isle' has the label 'yes'"),
        ({}, "expected_cost<=1", "doesn't say what errors cost"),
        ({"label": None, "bag": "grade", "bag_label": "late"}, "f1>=0.5", "needs instance labels"),
    ],
)
def test_a_limit_that_the_data_cannot_measure_is_refused_before_training(
    tmp_path, data, limit, cause
):
    data = {key: value for key, value in table_data(tmp_path, **data).items() if value}
    with pytest.raises(InputError, match=cause):
        Datasets(print).check([only_study(tmp_path, trainer="trees", data=data, limits=[limit])])


def test_limits_that_only_some_models_leave_undefined_are_accepted(tmp_path):
    data, notices = table_data(tmp_path, sensitive="region"), []
    limits = ["fpr_gap<=0.1", "precision_gap<=0.1", "rate_ratio>=0.8", "calibration_gap<=0.1"]
    Datasets(notices.append).check(
        [only_study(tmp_path, trainer="trees", data=data, limits=limits)]
    )
    assert not any("fpr_gap" in text or "precision" in text for text in map(str, notices))


def test_a_users_metric_by_row_gets_a_warning_on_weighted_data(tmp_path):
    metrics, notices = [write_metric(tmp_path, needs="('scores',)")], []
    study = only_study(
        tmp_path, trainer="trees", data=table_data(tmp_path, weight="w"), metrics=metrics
    )
    Datasets(notices.append).check([study])
    [warning] = [each for each in notices if each.severity == "warns"]
    assert warning.code == "metric-ignores-weights"
    assert "weighted only if it uses results.weight" in warning.message
