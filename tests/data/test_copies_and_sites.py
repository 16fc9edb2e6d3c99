"""Copies within a group, rows that come in schools, and amounts and dates that are no ids."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import copies
from fairtune.auditing.audit import audit
from fairtune.data.table.checks.copies import check_copies
from fairtune.data.table.load import load_frame
from fairtune.data.table.settings import FrameSettings


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def load(table, **keys):
    return load_frame(table, FrameSettings(label="hired", sensitive="group", **keys))


def fault(table, **keys):
    found = load(table, **keys).split_fault
    return found and found.code


def features(data):
    return {*data.preprocessing["means"], *data.preprocessing["categories"]}


@pytest.mark.parametrize(
    "case", ["a minority of 100, oversampled 28 times", "each row twice, few columns"]
)
def test_a_broken_limit_never_holds_on_copies(case):
    found = copies.shares(case, 12)
    assert (found["audit: refused"], found["sweep: refused"]) == (1, 1)
    assert (found["audit: holds"], found["sweep: holds"]) == (0, 0)


def test_strangers_who_are_equal_for_want_of_columns_are_not_refused():
    found = copies.shares("no copies, few columns", 6)
    assert (found["audit: refused"], found["sweep: refused"]) == (0, 0)


@pytest.mark.parametrize(("labels", "where"), [([0, 1], "group"), ([1], "with one label")])
def test_copies_are_judged_within_each_group_and_label(rng, labels, where):
    table = copies.people(rng, 6000, 150 if len(labels) > 1 else 6000)
    table.loc[(table["group"] == "b") & (table.index >= 6300), "hired"] = 0
    table = pd.concat([table, table[(table["group"] == "b") & table["hired"].isin(labels)]])
    found = load(table).split_fault
    assert (found.code, found.subject.endswith(where)) == ("duplicate-rows", True)
    assert found.facts["rows"] == found.facts["total"] < 100


def test_a_few_copies_count_once_and_stop_nothing(rng):
    table = copies.people(rng, 1000, 1000)
    table = pd.concat([table, *[table[-5:]] * 9])
    group, label = {"group": (table["group"] == "b").to_numpy(int)}, table["hired"].to_numpy()
    rows = np.arange(len(table))
    found = check_copies([each for _, each in table.items()], rows, rows >= 0, group, label)
    assert (found.fault, found.findings[0].code) == (None, "copies-counted-once")
    assert sorted(np.bincount(found.cluster))[-5:] == [10] * 5


def test_a_small_group_at_the_end_of_a_file_makes_no_column_an_id(rng):
    assert fault(copies.people(rng, 10_000, 150)) is None


def test_oversampling_train_alone_is_no_fault(rng):
    table = copies.people(rng, 2000, 400)
    table["part"] = rng.choice(["train", "val", "audit", "test"], len(table))
    more = table[(table["part"] == "train") & (table["group"] == "b")]
    assert fault(pd.concat([table, *[more] * 4]), split="part") is None


def test_a_join_is_found_though_it_added_columns(rng):
    one = copies.joined(rng, 3, added=1).sample(frac=1, random_state=0)
    for table, differing in [(one, 1), (copies.joined(rng, 3, added=3), 3)]:
        found = load(table).split_fault
        assert (found.code, found.facts["differing"]) == ("near-duplicate-rows", differing)


def test_a_sorted_table_of_strangers_is_no_join(rng):
    table = copies.people(rng, 3000, 2000)
    assert fault(table.sort_values(["group", "grade", "tenure"])) is None


def units(rng, header, effect=1.0, mix=0.0, spelt=lambda n: 1000 + 37 * n):
    """80 units of 45 rows, which differ by `effect` in the label and by `mix` in their groups."""
    unit = rng.permutation(np.arange(80).repeat(45))
    hired, group = (
        rng.normal(size=len(unit)) + size * rng.normal(size=80)[unit] > 0 for size in (effect, mix)
    )
    values = {header: list(map(spelt, unit)), "skill": rng.normal(size=len(unit))}
    return pd.DataFrame(values | {"group": np.where(group, "a", "b"), "hired": hired})


@pytest.mark.parametrize(
    ("header", "keys"),
    [
        ("school", {}),
        ("Hospital Name", {"spelt": lambda n: f"St {chr(65 + n % 26)}{chr(97 + n // 26)}"}),
        ("home_branch", {"effect": 0.3}),
        ("unit_id", {}),
        ("x7", {"mix": 1}),
    ],
)
def test_sites_whose_rows_are_alike_must_be_named(rng, header, keys):
    table = units(rng, header, **keys)
    data = load(table)
    assert (data.split_fault.code, features(data)) == ("clustered-rows", {"skill"})
    assert data.split_fault.facts == {"column": header, "clusters": 80, "has_cluster": False}
    assert (fault(table, cluster=header), fault(table, cluster="none")) == (None, None)
    assert fault(table, drop=[header]) == "clustered-rows"


def test_an_audit_of_schools_gives_no_verdict_that_their_clusters_would_not(rng):
    table = units(rng, "school", 2, 2)

    def verdicts(**keys):
        limits = ["rd<=0.01", "rd<=0.5"]
        found = audit(table, sensitive="group", prediction="hired", limits=limits, **keys)
        return [each.verdict for each in found.limits]

    assert verdicts(cluster="none", notify=print) == ["broken", "holds"]
    assert verdicts(cluster="school", notify=print) == ["undecided", "holds"]
    assert verdicts(notify=print) == ["undecided", "undecided"]


def test_sites_that_differ_only_in_their_gap_are_found(rng):
    table = units(rng, "branch", 1)
    table["hired"] ^= table["group"] == "a"
    assert fault(table) == "clustered-rows"


def test_naming_the_person_does_not_hide_their_site(rng):
    table = pd.concat([units(rng, "hospital").assign(patient=range(3600))] * 2)
    assert fault(table, cluster="patient") == "clustered-rows"
    assert fault(table, cluster="patient", categorical=["hospital"]) is None
    assert fault(table, cluster="hospital") is None


@pytest.mark.parametrize("header", ["occupation", "OCCP", "state", "diag_1", "job_id"])
def test_an_ordinary_category_is_no_site_however_alike_its_rows(rng, header):
    assert fault(units(rng, header, 1, 1)) is None


def test_a_site_that_makes_no_difference_and_a_smooth_measurement_are_no_fault(rng):
    assert fault(units(rng, "school", 0)) is None
    table = units(rng, "x7", 0).sort_values("x7")
    table["hired"] = rng.normal(2500, 800, len(table)) < table["x7"]
    assert fault(table) is None


@pytest.mark.parametrize(("header", "scale"), [("balance", 0.01), ("x7", 0.01), ("x7", 1)])
def test_an_amount_that_strangers_share_is_no_id(rng, header, scale):
    table = copies.people(rng, 1500, 1500)
    table["loan"], rate = rng.integers(1, 30, 3000) * 1000, rng.integers(25, size=3000)
    table[header] = (table["loan"] * (90 + rate / 7.13)).round() * scale
    table["hired"] = (rng.random(25) < 0.5)[rate]
    data = load(table)
    assert (data.split_fault, header in features(data)) == (None, True)


def test_a_premium_that_follows_from_several_columns_is_no_id(rng):
    table = copies.people(rng, 1500, 1500)
    by_group = np.where(table["group"] == "a", 1, 1.37)
    table["x7"] = (71.3 * (18 + table["tenure"]) * 1.043 ** table["grade"] * by_group).round(3)
    assert fault(table) is None


def test_an_amount_that_gives_people_away_is_not_called_their_id(rng):
    table = copies.people(rng, 400, 400).assign(income=rng.lognormal(10, 1, 800).round(2))
    table = pd.concat([table] * 3)
    assert fault(table) == "duplicate-rows"
    data = load(table.assign(pulse=rng.integers(90, size=2400), wait=rng.integers(90, size=2400)))
    assert (data.split_fault.code, "income" in features(data)) == ("repeated-measurements", True)


@pytest.mark.parametrize(
    "written",
    [
        *("%d%b%Y", "%d%b%y", "%d%b%Y:%H:%M:%S", "%b-%Y", "%b-%y", "%B %Y", "%b%Y", "%Y-%b"),
        *("%b-%d-%Y", "%Y-%b-%d", "%d/%b/%Y", "%Ym%m", "%Y-W%W", "%Yq1", "Q3 %Y", "%d. %B %Y"),
    ],
)
def test_dates_are_left_out_however_they_are_written(rng, written):
    days = pd.Timestamp("1980-01-01") + pd.to_timedelta(rng.integers(2000, size=600), "D")
    data = load(copies.people(rng, 300, 300).assign(x7=days.strftime(written).str.upper()))
    [left_out] = [each for each in data.findings if each.code == "date-columns"]
    assert (data.split_fault, left_out.facts["columns"]) == (None, ["x7"])


def test_words_that_begin_like_a_month_are_no_dates(rng):
    table = copies.people(rng, 300, 300)
    assert "x7" in features(load(table.assign(x7=rng.choice(["market 21", "junior-10"], 600))))


def test_a_few_copies_are_clusters_in_a_sweep_and_in_an_audit(rng):
    table = copies.people(rng, 3000, 3000)
    table = pd.concat([table, *[table[-5:]] * 29])
    cluster = load(table)["audit"].cluster
    assert 0 < len(cluster) - len(set(cluster)) < 40
    assert audit(table, sensitive="group", prediction="hired", notify=print).clusters < 6001
