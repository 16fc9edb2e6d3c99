"""`fairtune audit` on a column of predictions or scores."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from playwright.sync_api import sync_playwright
from sklearn import metrics as sklearn

import fairtune
from fairtune import InputError

ROLES = {"label": "y", "sensitive": "sex", "score": "p"}
COMMAND = ["audit", "t.csv", "--label", "y", "--sensitive", "sex", "--score", "p"]


def decisions(rows=2000):
    """Men score higher: the true gap in prediction rates is about 0.16."""
    rng = np.random.default_rng(0)
    sex = rng.choice(["f", "m"], rows)
    p = (1 / (1 + np.exp(0.2 - 0.4 * (sex == "m") - rng.normal(size=rows)))).round(2)
    race, weight = rng.choice(list("abc"), rows), rng.lognormal(0, 0.4, rows)
    return pd.DataFrame({"sex": sex, "race": race, "p": p, "y": rng.random(rows) < p, "w": weight})


def audit(table, **keys):
    return fairtune.audit(table, **ROLES | keys, notify=lambda text: None)


def verdicts(table, *limits, **keys):
    return [each.verdict for each in audit(table, limits=limits, **keys).limits]


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_figures_are_fairlearns(weight):
    table = decisions()
    found = audit(table, sensitive=["sex", "race"], set={"data.weight": weight, "intersect": True})
    pair, weights = (table["y"], table["p"] >= 0.5), {"sample_weight": weight and table[weight]}
    names = {
        "rd": fairlearn.demographic_parity_difference,
        "rate_ratio": fairlearn.demographic_parity_ratio,
        "eo": fairlearn.equalized_odds_difference,
        "tpr_gap": fairlearn.equal_opportunity_difference,
    }
    for suffix, columns in (("", ["sex", "race"]), ("_race", ["race"])):
        for name, function in names.items():
            expected = function(*pair, sensitive_features=table[columns], **weights)
            assert found.metrics[name + suffix] == pytest.approx(expected)
    rates = {
        "selection_rate": fairlearn.selection_rate,
        "recall": fairlearn.true_positive_rate,
        "false_positive_rate": fairlearn.false_positive_rate,
        "accuracy": sklearn.accuracy_score,
    }
    expected = fairlearn.MetricFrame(
        metrics=rates,
        y_true=pair[0],
        y_pred=pair[1],
        sensitive_features=table["sex"],
        sample_params=dict.fromkeys(rates, weights),
    ).by_group
    for sex, rows in table.groupby("sex"):
        group = found.groups["sex"][sex]
        assert {name: group.metrics[name] for name in rates} == pytest.approx({**expected.loc[sex]})
        area = sklearn.roc_auc_score(rows["y"], rows["p"], sample_weight=weight and rows[weight])
        assert (group.rows, group.metrics["auc"]) == (len(rows), pytest.approx(area))
        assert group.intervals["auc"][0] < area < group.intervals["auc"][1]


def test_the_exit_status_and_the_json_follow_the_verdicts(cli, tmp_path):
    decisions().to_csv(tmp_path / "t.csv", index=False)
    rd = audit(decisions()).metrics["rd"]
    expected = {"rd<=0.3": "holds", "rd<=0.05": "broken", "auc>=0.6": "holds"}
    expected |= {f"rd<={rd + step:.3f}".rstrip("0"): "undecided" for step in (-0.01, 0.01)}
    done = cli(*COMMAND, "--json", *(word for each in expected for word in ("--limit", each)))
    found = json.loads(done.out)
    assert (done.status, found["rows"], found["metrics"]["rd"]) == (1, 2000, rd)
    assert found["limits"] == [{"limit": each, "verdict": expected[each]} for each in expected]
    assert found["intervals"].keys() == found["metrics"].keys()
    assert sum(each["rows"] for each in found["groups"]["sex"].values()) == 2000
    held = cli(*COMMAND, "--limit", "demographic_parity_ratio>=0.5", "--limit", "rd_sex<=0.3")
    assert (held.status, held.err) == (0, "")
    assert "At 95% confidence, demographic_parity_ratio>=0.5, rd_sex<=0.3 hold." in held.out
    assert cli(*COMMAND, "--limit", f"rd<={rd + 0.01}", "--confidence", 0.6).status == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--prediction", "w"], "one of --prediction, --score and --model"),
        (["--limit", "rd<=5"], "five points is 0.05"),
        (["--limit", "rate_ratio<=0.8"], "write rate_ratio>=0.8"),
        (["--limit", "acuracy>=0.8"], "did you mean 'accuracy'"),
        (["--confidence", "95"], "like 0.95"),
        (["--set", "data.bag_size=5"], "unknown key 'bag_size'"),
        (["--cluster", "y"], "'y' is --label already"),
        (["--cluster", "home"], "--cluster: unknown column 'home'"),
        (["--score", "w"], "--threshold"),
        (["--label", "race"], "one score decides between two classes"),
        (["--to", "t.csv"], "can't be written"),
    ],
)
def test_bad_input_is_status_2(cli, tmp_path, words, message):
    decisions(200).to_csv(tmp_path / "t.csv", index=False)
    done = cli(*COMMAND, *words)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_a_score_at_the_threshold_is_positive():
    table = pd.DataFrame({"sex": list("ffmm"), "p": np.float32([0.7, 0.69, 0.7, 0.9])})
    groups = audit(table, label=None, threshold=0.7).groups["sex"]
    assert [each.metrics["selection_rate"] for each in groups.values()] == [0.5, 1]


@pytest.mark.parametrize(("errors", "verdict"), [(1, "undecided"), (3, "broken")])
def test_one_error_in_twenty_does_not_refute_an_accuracy_of_99_percent(errors, verdict):
    rows = np.arange(20)
    table = pd.DataFrame(
        {"sex": rows % 2, "y": rows < 10, "p": (errors <= rows) * (rows < 10) * 1.0}
    )
    assert verdicts(table, "accuracy>=0.99", "worst_group_accuracy>=0.99") == [verdict] * 2


def test_what_is_undefined_is_null_and_undecided():
    table = decisions()
    for unlabelled in (audit(table, label=None, limits="eo<=1"), audit(table.assign(y=None))):
        assert (unlabelled.metrics["eo"], unlabelled.intervals["eo"]) == (None, None)
        assert unlabelled.metrics["rd"] == audit(table).metrics["rd"]
    assert verdicts(table, "eo<=1", "expected_cost<=9", label=None) == ["undecided"] * 2
    lacking = audit(table[(table["sex"] == "m") | ~table["y"]], limits="tpr_gap<=1")
    assert "no row with sex 'f' has the label 'yes'" in lacking.reasons["tpr_gap<=1"]
    assert audit(table.assign(y=False)).metrics["fpr_gap"] == audit(table).metrics["rd"]


def test_rows_without_a_label_count_only_where_none_is_needed():
    table = decisions()
    with pytest.warns(UserWarning, match="500 of 2,000 rows have no label"):
        found = fairtune.audit(table.assign(y=table["y"].astype("boolean")[500:]), **ROLES)
    assert found.metrics["eo"] == audit(table[500:]).metrics["eo"]
    assert found.metrics["rd"] == audit(table).metrics["rd"]


def test_predictions_must_be_spelt_as_the_labels_or_be_listed():
    table = decisions(300).assign(guess=lambda t: (t["p"] >= 0.5).astype(int))
    keys = {"score": None, "prediction": "guess"}
    expected = audit(table, **keys).metrics
    assert expected.items() <= audit(table).metrics.items()
    worded = table.assign(y=np.where(table["y"], "good", "bad"))
    for guess in (table["guess"], np.where(table["guess"], "Good", "denied")):
        with pytest.raises(InputError, match="is none of the classes 'bad', 'good'"):
            audit(worded.assign(guess=guess), positive="good", **keys)
    both = {"data.positive": ["good", 1], "data.negative": ["bad", 0]}
    assert audit(worded, set=both, **keys).metrics == expected
    with pytest.raises(InputError, match="looks like a score"):
        audit(table, score=None, prediction="p")
    with pytest.raises(InputError, match="row 1: the empty cell gives no prediction"):
        audit(table.assign(guess=table["guess"][1:]), **keys)
    assert "auc is below guessing" in audit(worded, positive="bad").notices[0]


def test_predictions_may_have_many_classes():
    table = decisions(300).assign(guess=lambda t: t["race"].where(t["sex"] == "f", "A"))
    found = audit(table, label="race", score=None, prediction="guess")
    assert found.metrics["accuracy"] == (table["race"] == table["guess"].str.lower()).mean()
    assert "rate_ratio" not in found.metrics


def test_the_keys_of_a_table_apply():
    table = decisions()
    keys = {"favourable": "no", "groups": {"x": ["a"], "z": ["b"]}}
    keys |= {"costs.false_positive": 5, "data.costs.false_negative": 1}
    found = audit(table, sensitive="race", set=keys)
    kept = table[table["race"] != "c"].assign(no=lambda t: t["p"] < 0.5)
    rates = kept.groupby("race")["no"].mean()
    assert found.metrics["rate_ratio"] == pytest.approx(rates.min() / rates.max())
    assert found.groups["race"]["z"].metrics["favourable_rate"] == pytest.approx(rates["b"])
    cost = (5 * (~kept["no"] & ~kept["y"]) + (kept["no"] & kept["y"])).mean()
    assert (found.rows, found.metrics["expected_cost"]) == (len(kept), pytest.approx(cost))


def test_a_tiny_group_is_named_where_it_sets_a_gap_and_can_be_left_out():
    table = decisions()
    table.loc[table.index[table["p"] < 0.5][:4], "sex"] = "x"
    [caution] = audit(table, limits="rd<=0.4").notices
    assert "set rd: sex 'x' (4 rows). Small groups may keep rd<=0.4 undecided: sex 'x'" in caution
    assert "data.groups" in caution
    assert "data.min_group_size" in caution
    without = audit(table, limits="rd<=0.4", set={"data.min_group_size": 10})
    assert (without.holds, without.groups["sex"]["x"].left_out) == (True, True)
    assert "sex 'x' (4 rows)" in without.notices[0]


def test_people_who_repeat_count_once_or_prevent_a_verdict():
    people = decisions(200).assign(patient_id=np.arange(200))
    table, rd = pd.concat([people] * 10), audit(people).metrics["rd"]
    limits = f"rd<={rd + 0.06}", f"rd<={max(rd - 0.06, 0)}", "rd<=0.6", "accuracy>=0.95"
    assert verdicts(table, *limits, cluster="none") == ["holds", "broken", "holds", "broken"]
    by_person = verdicts(table, *limits, cluster="patient_id")
    assert by_person == ["undecided", "undecided", "holds", "broken"]
    assert verdicts(table, *limits) == ["undecided", "undecided", "undecided", "broken"]
    assert "'patient_id' looks like the id of a person" in audit(table).notices[0]


def test_a_limit_may_name_a_metric_of_the_users(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import fairtune\n"
        "M = fairtune.Metric(name='mine', direction='min', compute=lambda results: 0.25,\n"
        "    test=lambda results, bound: 0.01)\n"
    )
    found = audit(decisions(100), limits=[f"{tmp_path}/mine.py:M<={each}" for each in (0.3, 0.2)])
    assert [each.verdict for each in found.limits] == ["holds", "undecided"]
    assert found.metrics["mine"] == 0.25


def test_it_imports_no_heavy_library(tmp_path):
    decisions(100).to_csv(tmp_path / "t.csv", index=False)
    command = [sys.executable, "-X", "importtime", "-m", "fairtune", *COMMAND, "--to", "page"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert imported & {"pandas", "ray", "torch", "mlflow", "optuna", "matplotlib"} == {"pandas"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_opens_alone_fits_a_phone_and_keeps_text_as_text(tmp_path):
    markup = '</td></style><img src=x><script>alert("x")</script>'
    table = decisions(400).replace({"sex": {"f": markup}}).rename(columns={"p": f"p{markup}"})
    found = audit(table, score=f"p{markup}", limits=["rd<=0.01", "eo<=0.9"], to=tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == [found.page]
    heard = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True, viewport={"width": 390, "height": 800})
        page.on("console", lambda message: heard.append(message.text))
        page.on("request", lambda request: heard.append(request.url))
        page.goto(found.page.as_uri())
        assert page.locator("img, script").count() == 0
        assert page.locator("figure .groups td").first.text_content() == markup
        assert page.locator(".limits td:nth-child(2)").all_text_contents() == ["broken", "holds"]
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert heard == [found.page.as_uri()]
