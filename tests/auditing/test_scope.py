"""Whom an audit's verdict covers, and which outcome its ratio is of."""

import json

import pandas as pd
import pytest

import fairtune
from fairtune import InputError
from fairtune.core.counts import UNGROUPED

FOUR_FIFTHS = "rate_ratio>=0.8"


def selections(columns, *cells):
    """Each cell is its values, then its number of rows and how many of those are selected."""
    rows = [
        (*values, int(row < selected)) for *values, size, selected in cells for row in range(size)
    ]
    return pd.DataFrame(rows, columns=[*columns, "selected"])


def audit(table, sensitive, limits=FOUR_FIFTHS, **keys):
    keys = {"prediction": "selected", "favourable": 1, "notify": lambda finding: None} | keys
    return fairtune.audit(table, sensitive=sensitive, limits=limits, **keys)


def outcome(found):
    return found.limits[0].verdict, round(found.metrics["rate_ratio"], 3)


def left_out(found):
    return [(each.attribute, each.group, each.rows) for each in found.left_out]


REJECTIONS = selections(["sex"], ("f", 2000, 1900), ("m", 2000, 1760))


def test_the_favourable_outcome_is_asked_for(cli):
    REJECTIONS.replace({"selected": {0: "N", 1: "Y"}}).to_csv("t.csv", index=False)
    command = ["audit", "t.csv", "--prediction", "selected", "--sensitive", "sex"]
    for limit in (FOUR_FIFTHS, "rate_ratio_sex>=0.8", "demographic_parity_ratio>=0.8"):
        asked = cli(*command, "--limit", limit)
        assert (asked.status, "--favourable" in asked.err) == (2, True)
        assert "'N' or 'Y'" in asked.err
    told = cli(*command, "--limit", FOUR_FIFTHS, "--favourable", "no", "--json")
    found = json.loads(told.out)
    assert (told.status, found["favourable"], found["limits"][0]["verdict"]) == (1, "N", "broken")
    assert found["metrics"]["rate_ratio"] == pytest.approx(5 / 12)
    assert "'N'" in found["summary"]


def test_no_ratio_is_shown_on_a_guess():
    table = REJECTIONS.assign(race=["a", "b"] * 2000)
    found = audit(table, ["sex", "race"], "rd<=0.2", favourable=None)
    assert (found.holds, found.favourable) == (True, None)
    for name in ("rate_ratio", "rate_ratio_sex", "rate_ratio_race"):
        assert (found.metrics[name], found.intervals[name]) == (None, None)


def test_scores_that_may_be_reversed_decide_no_ratio():
    table = REJECTIONS.assign(y=1 - REJECTIONS["selected"])
    keys = {"prediction": None, "score": "selected", "label": "y", "cluster": "none"}
    found = audit(table, "sex", [FOUR_FIFTHS, "rd<=0.2"], **keys)
    assert [each.verdict for each in found.limits] == ["undecided", "holds"]


def test_under_intersect_a_limit_covers_each_attribute_too():
    large = [(race, sex, 2000, 1000) for race in "ab" for sex in "fm"]
    table = selections(["race", "sex"], *large, ("c", "f", 40, 6), ("c", "m", 40, 6))
    found = audit(table, ["race", "sex"], set={"intersect": True, "min_group_size": 42})
    assert outcome(found) == ("broken", 0.3)
    assert left_out(found) == [("race & sex", "c & f", 40), ("race & sex", "c & m", 40)]
    assert "combinations" not in found.summary


@pytest.mark.parametrize(
    ("unknown", "keys"),
    [("", {}), ("", {"intersect": True}), ("declined", {"groups": {"race": ["a", "b"]}})],
)
def test_an_unknown_race_counts_by_sex(unknown, keys):
    known = [(race, sex, 1000, 500) for race in "ab" for sex in "fm"]
    table = selections(["race", "sex"], *known, (unknown, "f", 2000, 0), (unknown, "m", 2000, 1000))
    found = audit(table, ["race", "sex"], set=keys)
    assert (outcome(found), found.metrics["rate_ratio_race"]) == (("broken", 0.5), 1)
    assert (found.rows, left_out(found)) == (8000, [("race", UNGROUPED, 4000)])
    assert list(found.groups["race"]) == ["a", "b"]
    assert "unknown race (4,000 rows)" in found.summary


@pytest.mark.parametrize("name", ["NA", "n/a", "null"])
def test_an_empty_cell_joins_no_group_that_is_spelt_like_a_blank(name):
    table = selections(["race"], ("W", 900, 450), ("B", 900, 450), (name, 100, 20), ("", 500, 280))
    found = audit(table, "race", set={"groups": ["W", "B", name]})
    assert (outcome(found), found.groups["race"][name].rows) == (("broken", 0.4), 100)
    both = audit(table, "race", set={"groups": ["W", "B", name, "?"]}).groups["race"]
    assert (both[name].rows, both["?"].rows) == (100, 500)


def test_a_protected_value_na_is_not_taken_for_a_blank_on_a_guess():
    cells = [(race, sex, 100, 50) for race in ("W", "B", "NA") for sex in "fm"]
    table = selections(["race", "sex"], *cells)
    with pytest.raises(InputError, match="or else a group's name"):
        audit(table, ["race", "sex"])
    found = audit(table, ["race", "sex"], set={"missing": {"race": "NA"}})
    assert left_out(found) == [("race", UNGROUPED, 200)]


@pytest.mark.parametrize(("label", "ignore"), [("", None), ("", "?"), ("rejected", "rejected")])
def test_rows_without_a_label_count_in_a_ratio(label, ignore):
    labelled = [(sex, y, 500, 500 * (y == "yes")) for sex in "fm" for y in ("yes", "no")]
    table = selections(["sex", "y"], *labelled, ("f", label, 1000, 0))
    found = audit(table, "sex", [FOUR_FIFTHS, "accuracy>=0.9"], label="y", set={"ignore": ignore})
    assert (outcome(found), found.metrics["accuracy"]) == (("broken", 0.5), 1)
    assert (found.rows, found.labelled_rows) == (3000, 2000)
    assert "1,000 rows without a label" in found.summary


def test_the_verdicts_sentence_says_whom_it_leaves_out():
    large = [(race, sex, 1000, 500) for race in "ab" for sex in "fm"]
    table = selections(["race", "sex"], *large, ("c", "f", 30, 1))
    found = audit(table, ["race", "sex"], set={"min_group_size": 100})
    assert found.holds
    assert "race 'c' (30 rows), nor the combinations of race and sex" in found.summary
    assert "cover" not in audit(table, ["race", "sex"], "rd_sex<=0.1").summary
    assert "30 rows outside" in audit(table, "race", set={"groups": ["a", "b"]}).summary


def test_a_reversed_limit_is_refused_unless_it_makes_a_band():
    for limit in ("rate_ratio<=0.8", "rd>=0.05"):
        with pytest.raises(InputError, match="asks for a bad figure"):
            audit(REJECTIONS, "sex", limit)
    assert audit(REJECTIONS, "sex", ["rd>=0.01", "rd<=0.2", "selection_rate<=0.95"]).holds
