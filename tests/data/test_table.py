"""What a table becomes: bags, splits, groups and features."""

import numpy as np
import pandas as pd
import pytest

from fairtune.core.counts import UNKNOWN
from fairtune.core.errors import InputError
from fairtune.data.encoding import Encoding
from fairtune.spec.load import load_sweep
from fairtune.spec.resume import resumed
from fairtune.spec.runs import RunSpec
from tests.helpers import only_study, write_sweep
from tests.tables import (
    all_rows,
    assert_same_data,
    facts,
    load_data,
    load_table,
    people,
    table_data,
)

PEOPLE = people()


def features_of(data):
    return {*data.preprocessing["means"], *data.preprocessing["categories"]}


def test_roles_are_not_features_unless_asked(tmp_path):
    assert features_of(load_table(tmp_path, PEOPLE)) == {"age", "savings", "job", "owns_home"}
    asked = load_table(tmp_path, PEOPLE, keep="sex", drop=["job", "savings"], categorical="age")
    assert set(asked.preprocessing["categories"]) == {"age", "sex"}
    assert set(asked.preprocessing["means"]) == {"owns_home"}


def test_a_named_bag_lies_whole_in_one_split_with_its_label(tmp_path):
    data = load_table(tmp_path, PEOPLE.sample(frac=1, random_state=0))
    assert [len(split.bag_label) for split in data.splits.values()] == [66, 18, 18, 18]
    for split in data.splits.values():
        assert set(np.bincount(split.bag)) == {3}
        assert np.array_equal(np.bincount(split.bag, split.y) > 0, split.bag_label)


def test_a_bags_label_may_come_from_its_members_or_stand_in_one_row(tmp_path):
    clean = load_table(tmp_path, PEOPLE)
    assert_same_data(load_table(tmp_path, PEOPLE.drop(columns="claimed"), bag_label=None), clean)
    once = PEOPLE.assign(claimed=PEOPLE["claimed"].where(PEOPLE.index % 3 == 1, ""))
    assert_same_data(load_table(tmp_path, once), clean)


@pytest.mark.parametrize("bags", ["similar", "random"])
def test_bags_are_built_where_no_column_names_them(tmp_path, bags):
    table = PEOPLE.drop(columns=["household", "claimed"])
    data = load_table(tmp_path, table, bag=None, bag_label=None, bag_size=4, bags=bags)
    assert [len(split.y) for split in data.splits.values()] == [198, 54, 54, 54]
    assert np.bincount(data["train"].bag).max() == 4


def test_rows_without_a_label_are_unknown(tmp_path):
    some = PEOPLE.assign(rich=PEOPLE["rich"].where(PEOPLE.index % 4 == 0, "?"))
    assert (all_rows(load_table(tmp_path, some), "y") == UNKNOWN).sum() == 270
    none = load_table(tmp_path, PEOPLE.drop(columns="rich"), label=None)
    assert set(all_rows(none, "y")) == {UNKNOWN}
    assert np.array_equal(none["val"].bag_label, load_table(tmp_path, PEOPLE)["val"].bag_label)


def test_several_values_may_be_positive_or_negative(tmp_path):
    grades = PEOPLE.assign(rich=list("ABCD") * 90)
    keys = {"bag": None, "bag_label": None, "bag_size": 2}
    data = load_table(tmp_path, grades, positive=["a", "B"], negative=["C", "D"], **keys)
    assert (data.vocabulary.classes, all_rows(data, "y").sum()) == (("c or d", "a or b"), 180)


def test_a_split_column_is_followed_and_encoding_is_fitted_on_train_alone(tmp_path):
    part = np.repeat(["Training", "validation", "TEST"], [180, 120, 60])
    data = load_table(tmp_path, PEOPLE.assign(part=part), split="part")
    assert [len(split.y) for split in data.splits.values()] == [180, 60, 60, 60]
    mean = PEOPLE["savings"][:180].astype(float).mean()
    assert data.preprocessing["means"]["savings"] == pytest.approx(mean)
    changed = PEOPLE.assign(part=part)
    changed.loc[180:, ["job", "savings"]] = ["pilot", "5"]
    assert load_table(tmp_path, changed, split="part").preprocessing == data.preprocessing


def test_missing_cells_and_unseen_categories():
    encoding = Encoding.fit(pd.DataFrame({"age": [20, 40, None], "job": ["b", "a", ""]}))
    new = pd.DataFrame({"age": [50, None, 30], "job": ["new", "b", ""]})
    assert encoding.numbers(new).tolist() == [[2, 0], [0, 1], [0, 0]]
    assert (encoding.codes(new).tolist(), encoding.one_hot_width) == ([[3], [2], [0]], 4)


@pytest.mark.parametrize(
    ("name", "cells", "code"),
    [
        ("n", range(360), "id-columns"),
        ("PersonID", range(7, 360 * 1013, 1013), "id-columns"),
        ("person_no", range(7, 360 * 1013, 1013), "id-columns"),
        ("account", range(10**8, 10**8 + 360 * 1013, 1013), "id-columns"),
        ("name", [f"person {n}" for n in range(360)], "id-columns"),
        ("born", ["2001-02-03", "1999-12-31"] * 180, "date-columns"),
        ("born", ["3.2.2001", "12/31/99", "3 Feb 2001", "May 3, 2001"] * 90, "date-columns"),
        ("spare", "", "empty-columns"),
    ],
)
def test_a_column_of_no_use_is_left_out_with_a_notice(tmp_path, name, cells, code):
    data = load_table(tmp_path, PEOPLE.assign(**{name: cells}))
    assert name.lower() not in features_of(data)
    assert name in facts(data, code)["columns"]


def test_amounts_that_never_repeat_are_no_id_and_an_id_can_be_kept(tmp_path):
    table = PEOPLE.assign(paid=range(7, 360 * 1013, 1013), n=range(360), region_id=[1, 2, 3] * 120)
    found = load_table(tmp_path, table, keep="n").preprocessing
    assert {"paid", "n"} < set(found["means"])
    assert found["categories"]["region_id"] == ["1", "2", "3"]


def test_groups_pick_and_merge_values_in_several_columns(tmp_path):
    table = PEOPLE.assign(**{"Age (band)": list("1234") * 90})
    groups = {"age (band)": {"young": [1, 2], "old": 3}}
    data = load_table(tmp_path, table, sensitive=["sex", "Age (band)"], groups=groups)
    assert data.vocabulary.attributes == {
        "sex": ("female", "male"),
        "age_band": ("young", "old", "(other or unknown)"),
    }
    codes = np.concatenate([split.group["age_band"] for split in data.splits.values()])
    assert np.bincount(codes).tolist() == [180, 90, 90]
    assert facts(data, "ungrouped-rows") == {"attribute": "age_band", "rows": 90, "total": 360}
    alone = load_table(tmp_path, table, sensitive="Age (band)", groups=groups)
    assert facts(alone, "rows-outside-groups") == {"rows": 90, "total": 360}


def test_runs_follow_a_files_contents_and_not_its_place(tmp_path):
    def sweep_on(name, table):
        table.to_csv(tmp_path / name, index=False)
        return load_sweep(write_sweep(tmp_path, data=table_data(tmp_path / name)))

    first, moved = sweep_on("a.csv", PEOPLE), sweep_on("b.csv", PEOPLE)
    edited = sweep_on("a.csv", PEOPLE[3:])
    ids = [RunSpec.of(each.studies["sweep"], {}, 0).id for each in (first, moved, edited)]
    assert ids[0] == ids[1] != ids[2]
    assert resumed(moved, first.studies).studies["sweep"].settings["data.path"].endswith("b.csv")
    with pytest.raises(InputError, match="the data's contents"):
        resumed(edited, first.studies)


def test_lists_of_columns_can_be_swept(tmp_path):
    PEOPLE.to_csv(tmp_path / "a.csv", index=False)
    data = table_data(tmp_path / "a.csv", sensitive=None)
    space = {"data.sensitive": ["sex", ["sex", "owns home"]]}
    study = only_study(tmp_path, data=data, space=space, sampler="grid")
    found = [RunSpec.of(study, point, 0).data.sensitive for point in study.grid()]
    assert found == [("sex",), ("sex", "owns home")]


def test_bags_are_labelled_before_groups_take_members_away(tmp_path):
    once = PEOPLE["claimed"].where(PEOPLE.index % 3 == 0, "")
    table = PEOPLE.assign(race=list("abc") * 120, claimed=once)
    data = load_table(tmp_path, table, sensitive="race", groups=["b", "c"])
    positive = (once == "yes").sum()
    assert (len(all_rows(data, "y")), all_rows(data, "bag_label").sum()) == (240, positive)
    assert facts(data, "bags-lost-members") == {"bags": positive}


def test_groups_know_the_words_for_yes_and_no(tmp_path):
    table = PEOPLE.assign(sex=["yes", "N", "True", "no"] * 90)
    found = facts(load_table(tmp_path, table, groups=[0, 1]), "table-summary")
    assert found["groups"] == [["sex", [["0", 180], ["1", 180]]]]


def test_the_two_label_columns_may_use_different_words(tmp_path):
    table = PEOPLE.assign(rich=PEOPLE["rich"].map({"yes": ">50K", "no": "<=50K"}))
    found = load_table(tmp_path, table, positive=["yes", ">50K"])
    assert np.array_equal(all_rows(found, "y"), all_rows(load_table(tmp_path, PEOPLE), "y"))


def test_f_means_false_only_beside_true(tmp_path):
    table = PEOPLE.replace({"yes": "F", "no": "P"})
    assert load_table(tmp_path, table, positive="F").vocabulary.classes == ("p", "f")


def test_the_same_people_with_other_features_can_be_compared(tmp_path):
    keys = [{}, {"drop": "job"}, {"seed": 1}]
    base, fewer, other = (
        load_table(tmp_path, PEOPLE, **each).scored_instances_hash() for each in keys
    )
    assert base == fewer != other


def test_findings_say_how_the_table_was_read(tmp_path):
    path = tmp_path / "people.csv"
    path.write_text(PEOPLE.assign(note="x").to_csv(index=False) + "Source: a survey\n")
    first, second = map(str, load_data(tmp_path, table_data(path)).findings)
    assert first.startswith("people.csv: 360 rows in 120 bags of 3 to 3; ")
    assert first.endswith("numbers: 'age', 'owns_home', 'savings'; categories: 'job', 'note'")
    assert "from row 362 on, as footnotes" in second
