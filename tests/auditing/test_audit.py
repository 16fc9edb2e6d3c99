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
from fairtune.data.table.load import load_frame
from fairtune.data.table.settings import FrameSettings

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
    return fairtune.audit(table, **ROLES | keys, notify=lambda finding: None)


def facts(found, code):
    [finding] = [each for each in found.findings if each.code == code]
    return finding.facts


def codes(found):
    return [each.code for each in found.findings]


def verdicts(table, *limits, **keys):
    return [each.verdict for each in audit(table, limits=limits, **keys).limits]


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_figures_are_fairlearns(weight):
    table = decisions()
    keys = {"data.weight": weight, "intersect": True}
    found = audit(table, sensitive=["sex", "race"], favourable=True, set=keys)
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
    limits = ["--limit", "demographic_parity_ratio>=0.5", "--limit", "rd_sex<=0.3"]
    held = cli(*COMMAND, "--favourable", "yes", *limits)
    assert (held.status, held.err) == (0, "")
    said = "demographic_parity_ratio>=0.5, rd_sex<=0.3 hold (the favourable outcome is 'True')."
    assert f"At 95% confidence, {said}" in " ".join(held.out.split())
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
        (["--data-dir", "."], "No such option"),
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
    assert facts(lacking, "limit-undecided")["reason"].code == "metric-undefined"
    assert "with sex 'f' has the label 'yes'" in lacking.reasons["tpr_gap<=1"]
    assert audit(table.assign(y=False)).metrics["fpr_gap"] == audit(table).metrics["rd"]


def test_rows_without_a_label_count_only_where_none_is_needed():
    table = decisions()
    found = audit(table.assign(y=table["y"].astype("boolean")[500:]))
    assert facts(found, "rows-without-labels") == {"rows": 500, "total": 2000}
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
    assert facts(audit(worded, positive="bad"), "worse-than-guessing")["metric"] == "auc"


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
    found = audit(table, limits="rd<=0.4")
    gap = facts(found, "gap-set-by-small-groups")
    assert (gap["groups"], gap["with_them"]) == ([[4, "sex", "x"]], found.metrics["rd"])
    assert gap["without"] == audit(table[table["sex"] != "x"]).metrics["rd"]
    assert facts(found, "small-group-in-the-way") == {"limit": "rd<=0.4", "group": [4, "sex", "x"]}
    without = audit(table, limits="rd<=0.4", set={"data.min_group_size": 10})
    assert (without.holds, without.groups["sex"]["x"].left_out) == (True, True)
    assert codes(without) == ["groups-under-min-size"]
    assert without.findings[0].facts["groups"] == [["x", 4]]


def test_people_who_repeat_count_once_or_prevent_a_verdict():
    people = decisions(200).assign(patient_id=np.arange(200))
    table, rd = pd.concat([people] * 10), audit(people).metrics["rd"]
    limits = f"rd<={rd + 0.06}", f"rd<={max(rd - 0.06, 0)}", "rd<=0.6", "accuracy>=0.95"
    assert verdicts(table, *limits, cluster="none") == ["holds", "broken", "holds", "broken"]
    by_person = verdicts(table, *limits, cluster="patient_id")
    assert by_person == ["undecided", "undecided", "holds", "broken"]
    assert verdicts(table, *limits) == ["undecided", "undecided", "undecided", "broken"]
    assert facts(audit(table), "repeated-people")["column"] == "patient_id"
    visits = table.assign(visit=np.arange(len(table)) // 2)
    assert verdicts(visits, "rd<=0.6", cluster="visit") == ["undecided"]


def copied(times=20):
    """200 people, each so many times, as after a bad join. Every row has a number of its own."""
    table = pd.concat([decisions(200)] * times)
    return table.assign(line=np.arange(len(table)))


def test_copied_rows_stop_a_limit_from_holding_as_they_stop_a_certificate(cli, tmp_path):
    limits = [f"rd<={audit(copied(1)).metrics['rd'] + 0.06}", "rd<=0.1", "accuracy>=0.95"]
    assert verdicts(copied(1), *limits) == ["undecided", "undecided", "broken"]
    assert verdicts(copied(), *limits, cluster="none") == ["holds", "broken", "broken"]
    assert verdicts(copied(), *limits) == verdicts(copied(1), *limits)
    swept = load_frame(copied(), FrameSettings(label="y", sensitive="sex")).split_fault
    found = audit(copied(), limits="rd<=0.6")
    assert (found.findings[0].code, found.findings[0].severity) == (swept.code, "stops")
    assert audit(copied()).findings[0].severity == "warns"

    copied().to_csv(tmp_path / "t.csv", index=False)
    done = cli(*COMMAND, "--limit", "rd<=0.6", "--json", "--to", "page")
    told = json.loads(done.out)
    assert (done.status, found.holds) == (1, False)
    assert [(each["code"], each["severity"]) for each in told["findings"]] == [
        (each.code, each.severity) for each in found.findings
    ]
    assert told["notices"] == [each["message"] for each in told["findings"]]
    assert "--cluster none" in told["notices"][0]
    assert "cluster=none" in found.notices[0]
    page = (tmp_path / "page/audit.html").read_text()
    assert all(f'data-finding="{code}"' in page for code in codes(found))


@pytest.mark.parametrize(
    "columns",
    [
        lambda t: {"y": t["y"], "guess": t["p"] >= 0.5},
        lambda t: {"y": t["sex"] == "m", "guess": t["sex"] == "m"},
        lambda t: {"y": t["y"], "p": t["p"].round(1), "race": t["race"]},
        lambda t: {"age": t.index % 41, "p": t.index % 41 / 50 + 0.013 * (t["sex"] == "m")},
    ],
)
def test_rows_that_are_equal_for_want_of_columns_are_no_copies(columns):
    table = pd.DataFrame({"sex": decisions()["sex"], **columns(decisions())})
    roles = {"label": "y", "score": "p", "prediction": "guess"}
    keys = {role: name if name in table else None for role, name in roles.items()}
    assert audit(table, limits="selection_rate<=0.9", **keys).holds


@pytest.mark.parametrize("keys", [{}, {"weight": "w"}, {"weight": "w", "cluster": "home"}])
def test_a_groups_rates_are_those_of_its_rows_alone(keys):
    table = decisions().assign(home=np.arange(2000) // 3)
    group = audit(table, set=keys).groups["sex"]["f"]
    alone = audit(table[table["sex"] == "f"], sensitive="race", set=keys)
    for name in ("selection_rate", "recall", "precision", "accuracy"):
        assert group.metrics[name] == pytest.approx(alone.metrics[name])
        assert group.intervals[name] == pytest.approx(alone.intervals[name])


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
    assert imported & {"pandas", "ray", "torch", "mlflow", "optuna", "matplotlib", "plotly"} == {
        "pandas"
    }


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
        assert page.locator("[data-name=rates] td").first.text_content() == markup
        assert page.locator("[data-outcome] td:nth-child(2)").all_text_contents() == [
            "broken",
            "holds",
        ]
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert heard == [found.page.as_uri()]
