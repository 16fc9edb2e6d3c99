"""Splits in a column's order, and splits in files of their own."""

import numpy as np
import pandas as pd
import pytest

from fairtune.core.errors import InputError
from fairtune.data.table.columns.cells import Column
from fairtune.data.table.columns.numbers import DecimalMarks
from fairtune.data.table.split.dates import read_order
from fairtune.spec.load import load_sweep
from fairtune.spec.resume import resumed
from fairtune.spec.runs import RunSpec
from tests.helpers import only_study, write_sweep
from tests.tables import codes, facts, people, warnings_of

PEOPLE = people(40)[["household", "savings", "sex", "rich"]]
PLAIN = {"name": "table", "path": "t.csv", "sensitive": "sex", "label": "rich", "bags": "none"}
# Twenty moments, with six rows each, in no order.
STEP = np.random.default_rng(0).permutation(120) // 6
DAYS = pd.Series(pd.Timestamp("2019-01-07") + pd.to_timedelta(STEP * 41, "D"))
HOURS = pd.Series(pd.Timestamp("2019-01-13") + pd.to_timedelta(STEP * 5, "h"))
EARLY_DAYS = pd.Series(pd.to_datetime([f"2020-{n // 4 + 1}-{n % 4 + 1}" for n in STEP]))


@pytest.fixture
def load(tmp_path):
    def run(table, others=None, **keys):
        for name, each in {"t.csv": table.drop(columns="household"), **(others or {})}.items():
            (each.to_parquet if "parquet" in name else each.to_csv)(tmp_path / name, index=False)
        return RunSpec.of(
            only_study(tmp_path, data=PLAIN | keys, trainer="trees"), {}, 0
        ).data.load()

    return run


def steps(data):
    return [sorted(set(STEP[split.rows])) for split in data.splits.values()]


IN_ORDER = [list(range(11)), [11, 12, 13], [14, 15, 16], [17, 18, 19]]
SPELT = {
    "numbers": STEP * 7.5,
    "Q": (pd.Period("2018Q3") + STEP).astype(str),
    "Q first": [each.strftime("Q%q %Y") for each in pd.Period("2018Q3") + STEP],
    "time zones": HOURS.dt.strftime("%Y-%m-%dT%H:%M+02:00"),
    "clock": HOURS.dt.strftime("%m/%d/%Y %I:%M:%S %p"),
    "two spellings": DAYS.dt.strftime("%Y-%m-%d").where(
        DAYS.index % 2 == 0, DAYS.dt.strftime("%d.%m.%Y")
    ),
    **{
        each: DAYS.dt.strftime(each)
        for each in [
            *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%y", "%m.%Y"),
            *("%A, %B %d, %Y", "%d%b%Y", "%b-%Y", "%Y-%m"),
            *("%a %d/%m/%Y", "%d. %B %Y", "%b %d %y"),
        ]
    },
}


def order_of(cells, date_format=None):
    column = Column.of("t.csv", "day", np.arange(120) + 2, pd.Series(cells))
    return list(read_order(column, date_format, DecimalMarks(",")))


@pytest.mark.parametrize("form", SPELT)
def test_dates_are_in_order_however_they_are_spelt(form):
    assert order_of(SPELT[form]) == list(STEP)


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d%m%Y"])
def test_dates_that_could_be_either_need_a_format(spelling):
    cells = EARLY_DAYS.dt.strftime(spelling).str.lstrip("0")
    with pytest.raises(InputError, match=r'data.split: \{by: day, format: "%d/%m/%Y"\}'):
        order_of(cells)
    assert order_of(cells, spelling) == list(STEP)


@pytest.mark.parametrize("cell", ["Jan 5", "Jan-20", "10:30", "today", "31/02/2019", "Monday"])
def test_a_cell_that_gives_no_whole_date_is_refused(cell):
    with pytest.raises(InputError, match=f"'{cell}' is no date"):
        order_of(DAYS.dt.strftime("%d/%m/%Y").where(STEP > 0, cell))


def test_the_earliest_rows_train(load):
    table = PEOPLE.assign(day=EARLY_DAYS.dt.strftime("%d/%m/%Y"))
    data = load(table, split={"by": "Day", "format": "%d/%m/%Y"})
    assert steps(data) == IN_ORDER
    assert not {"extra-columns", "id-columns", "date-columns", "empty-columns"} & {*codes(data)}


def test_fractions_are_met_as_nearly_as_ties_allow(load):
    data = load(PEOPLE.assign(day=STEP), split={"by": "day", "fractions": [0.72, 0.1, 0.1, 0.08]})
    assert [len(split.y) for split in data.splits.values()] == [84, 12, 12, 12]
    assert facts(data, "splits-in-order")["splits"][:2] == [["train", 84, "0"], ["val", 12, "14"]]
    data = load(PEOPLE.assign(day=np.maximum(STEP, 16)), split={"by": "day"})
    assert steps(data) == [list(range(17)), [17], [18], [19]]


def test_a_cluster_goes_where_its_first_row_does(load):
    table = PEOPLE.assign(day=STEP, person=np.where(np.isin(STEP, [0, 19]), -1, PEOPLE.index))
    data = load(table, split={"by": "day"}, cluster="person")
    assert steps(data) == [[*range(10), 19], [10, 11, 12], [13, 14, 15], [16, 17, 18]]
    assert warnings_of(data) == ["splits-overlap-in-time"]
    assert facts(data, "splits-overlap-in-time") == {"column": "day", "rows": 6}


@pytest.mark.parametrize(
    ("cells", "split", "expected"),
    [
        (STEP % 3, {"by": "day"}, "needs 4 different values"),
        (DAYS.where(STEP > 0), {"by": "day"}, "the empty cell has no place in the order"),
        (DAYS.astype(str).where(STEP > 0, "soon"), {"by": "day"}, "'soon' is no date or number"),
        (DAYS, {"by": "day", "format": "%d/%m/%Y"}, "doesn't fit the format '%d/%m/%Y'"),
        (DAYS, {"by": "day", "format": "%Y%Q"}, "the format in data.split can't be used"),
        (DAYS, {"by": "day", "format": "dd/mm/yyyy"}, "expected a format with a year"),
        (DAYS, {"bye": "day"}, "unknown key 'bye'; did you mean 'by'"),
        (DAYS, "day", r"to split in its order, give data.split: \{by: day\}"),
        ([f"1-Jan-{n + 60}" for n in STEP], {"by": "day"}, "don't show their century"),
    ],
)
def test_an_order_that_cannot_be_used(load, cells, split, expected):
    with pytest.raises(InputError, match=expected):
        load(PEOPLE.assign(day=cells), split=split)


def parts(table=PEOPLE):
    others = table.drop(columns="household")
    return table[:80], {"a.csv": others[80:100].iloc[:, ::-1], "b.parquet": others[100:]}


def files_of(data):
    return [set(np.searchsorted([80, 100], each.rows, "right")) for each in data.splits.values()]


def test_each_file_is_its_split_and_train_alone_fits_the_encoding(load):
    data = load(
        *parts(PEOPLE.assign(n=[*range(80), *range(20), *range(20)])),
        val_path="a.csv",
        test_path="b.parquet",
    )
    assert files_of(data) == [{0}, {1}, {1}, {2}]
    assert list(data["test"].y) == list(PEOPLE["rich"][100:] == "yes")
    assert list(data["test"].lines) == list(range(1, 21))
    means = data.preprocessing["means"]
    assert means["savings"] == pytest.approx(PEOPLE["savings"][:80].astype(float).mean())
    assert "n" not in means
    splits = facts(data, "splits-by-file")["splits"]
    assert splits[:3] == [["train", 80, "t.csv"], ["val", 10, "a.csv"], ["audit", 10, "a.csv"]]


@pytest.mark.parametrize("split", [[0.55, 0.15, 0.15, 0.15], {"by": "day"}])
def test_splits_without_a_file_come_from_path(load, split):
    table = PEOPLE.assign(day=range(120))
    data = load(*parts(table), audit_path="a.csv", test_path="b.parquet", split=split)
    assert files_of(data) == [{0}, {0}, {1}, {2}]
    assert len(data["train"].y) == round(80 * 0.55 / 0.7)
    assert (data["train"].rows.max() < data["val"].rows.min()) == isinstance(split, dict)


@pytest.mark.parametrize(
    ("change", "keys", "expected"),
    [
        (lambda a: a.drop(columns="savings"), {}, "a.csv: it lacks 'savings', which t.csv has"),
        (lambda a: a.drop(columns="rich"), {}, "a.csv: data.label: unknown column 'rich'"),
        (
            lambda a: a.assign(savings="old"),
            {},
            "a.csv: column 'savings', row 2 .*'old' isn't a number",
        ),
        (lambda a: a, {"cluster": "home"}, "cluster 'H26' is in both row 80 and row 2 of .*a.csv"),
        (lambda a: a, {"bag": "home"}, "bag 'H26' is in both row 80 and row 2 of .*a.csv"),
        (
            lambda a: a,
            {"test_path": "t.csv"},
            "data.test_path: .* has the same contents as the file",
        ),
        (lambda a: a, {"test_path": "no.csv"}, "data.test_path: no such file"),
        (lambda a: a, {"split": "savings"}, "can't mark the splits when they have files too"),
    ],
)
def test_files_that_do_not_go_together(load, change, keys, expected):
    first, others = parts(PEOPLE.assign(home=PEOPLE["household"]))
    with pytest.raises(InputError, match=expected):
        load(first, {"a.csv": change(others["a.csv"])}, **{"test_path": "a.csv", **keys})


def test_a_files_contents_and_split_count_and_its_name_does_not(tmp_path):
    for name, text in {"t.csv": "t", "a.csv": "a", "moved.csv": "a", "b.csv": "b"}.items():
        (tmp_path / name).write_text(text)
    keys = [{"test_path": name} for name in ("a.csv", "moved.csv", "b.csv")] + [
        {"val_path": "a.csv"}
    ]
    studies = [only_study(tmp_path, data=PLAIN | each, trainer="trees") for each in keys]
    first, moved, *others = (RunSpec.of(each, {}, 0).id for each in studies)
    assert first == moved
    assert len({first, *others}) == 3

    def resume(keys):
        sweep = load_sweep(write_sweep(tmp_path, data=PLAIN | keys, trainer="trees"))
        return resumed(sweep, {studies[0].name: studies[0]})

    resume(keys[1])
    with pytest.raises(InputError, match="the data's contents was"):
        resume(keys[2])
