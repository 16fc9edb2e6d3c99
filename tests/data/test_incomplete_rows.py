"""Rows that lack a label or a group, in a sweep's data."""

import numpy as np
import pandas as pd
import pytest

from fairtune.core.counts import UNGROUPED, UNKNOWN
from fairtune.data.dataset import HELD_OUT
from fairtune.data.table.columns.cells import Column
from fairtune.data.table.columns.members import members
from fairtune.data.table.columns.numbers import DecimalMarks, Selection
from fairtune.data.table.load import load_frame
from fairtune.data.table.settings import FrameSettings
from fairtune.metrics import measure
from fairtune.metrics.small_groups import groups_left_out
from tests.tables import facts


def applicants(rows=2000):
    rng = np.random.default_rng(0)
    table = {"x": rng.normal(size=rows), "sex": rng.choice(["f", "m"], rows)}
    table |= {"race": rng.choice(["a", "b", "c"], rows), "y": rng.choice(["yes", "no"], rows)}
    return pd.DataFrame(table)


def settings(**keys):
    return FrameSettings(**{"label": "y", "sensitive": ["race", "sex"]} | keys)


def on_test(table, data):
    """The test rows with a prediction that is positive for `x` over 0, and its figures."""
    rows = table.iloc[data["test"].lines - 1].assign(chosen=lambda own: own["x"] > 0)
    return rows, measure(data.truth("test").scored(rows["chosen"].to_numpy(float)))


def gap(rows, by):
    return np.ptp(rows.groupby(by)["chosen"].mean())


@pytest.mark.parametrize(("label", "ignore"), [("", ()), ("", "?"), ("rejected", "Rejected")])
def test_unlabelled_rows_count_where_no_label_is_needed_and_never_train(label, ignore):
    table = applicants()
    table.loc[(table["sex"] == "f") & (table["x"] < 0), "y"] = label
    data = load_frame(table, settings(ignore=ignore))
    rows, found = on_test(table, data)
    labelled = rows[rows["y"] != label]
    assert [len(data[name].y) for name in HELD_OUT] == [300] * 3
    assert found["rd_sex"] == pytest.approx(gap(rows, "sex"))
    assert found["accuracy"] == pytest.approx(
        np.mean(labelled["chosen"] == (labelled["y"] == "yes"))
    )
    assert (UNKNOWN in data["train"].y, data.split_fault) == (False, None)
    assert facts(data, "rows-without-labels")["in_train"] == 1100 - len(data["train"].y)


def test_rows_that_bags_leave_out_rule_out_a_certificate():
    table = applicants().assign(y=lambda own: own["y"].mask(own["x"] < -1, "rejected"))
    data = load_frame(table, settings(ignore="rejected", bags="random"))
    assert data.split_fault.code == "ignored-rows"


@pytest.mark.parametrize("intersect", [False, True])
def test_an_unknown_race_leaves_the_figures_by_race_alone(intersect):
    table = applicants().replace({"race": {"c": ""}})
    data = load_frame(table, settings(intersect=intersect))
    rows, found = on_test(table, data)
    known = rows[rows["race"] != ""]
    gaps = [gap(known, "race"), gap(rows, "sex"), gap(known, ["race", "sex"]) * intersect]
    assert [found["rd_race"], found["rd_sex"], found["rd"]] == pytest.approx([*gaps[:2], max(gaps)])
    assert len(data["train"].y) == 1100
    assert groups_left_out(data.vocabulary) == [("race", UNGROUPED)]


def test_a_rule_by_group_finds_new_rows_groups_as_training_did():
    column = Column.of("t", "race", np.arange(5), pd.Series(["a", "na", "", "null", "b"]))
    groups = {"a": ["a"], "NA": ["NA"], UNGROUPED: [UNGROUPED]}
    found = members(column, groups, Selection(column, ["a", "NA", UNGROUPED], DecimalMarks()))
    assert (found.argmax(axis=0).tolist(), found.sum()) == ([0, 1, 2, 2, 2], 5)


def test_the_rows_of_an_earlier_run_can_be_had_again():
    table = applicants().assign(y=lambda own: own["y"].mask(own["x"] < -1, "rejected"))
    stated = settings(ignore="rejected", groups={"race": ["a", "b"]})
    then = load_frame(table[(table["y"] != "rejected") & (table["race"] != "c")], stated)
    again = load_frame(table, stated.as_in_format_2())
    assert again.scored_instances_hash() == then.scored_instances_hash()
    by_groups = load_frame(applicants(), settings(groups={"race": ["a", "b"]}).as_in_format_2())
    assert (again.split_fault.code, by_groups.split_fault.code) == (
        "ignored-rows",
        "partly-grouped-rows-left-out",
    )
