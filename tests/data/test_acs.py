"""ACSIncome, on generated files in the published layouts and a stand-in for the Census server."""

import functools
import http.server
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest

from fairtune.core.errors import InputError
from tests.helpers import free_port, write_sweep
from tests.tables import all_rows, assert_same_data, load_data

FEATURES = ["AGEP", "COW", "SCHL", "MAR", "OCCP", "POBP", "RELP", "WKHP", "SEX"]


def census_rows(state=13, rows=900):
    """Households of three, with children and others whom ACSIncome leaves out."""
    rng = np.random.default_rng(state)
    table = pd.DataFrame({name: rng.integers(1, 6, rows) for name in FEATURES})
    return table.assign(
        RT="P",
        SERIALNO=[f"2018HU{row // 3:07}" for row in range(rows)],
        ST=state,
        PWGTP=rng.integers(1, 200, rows),
        AGEP=rng.integers(10, 70, rows),
        WKHP=pd.array(rng.choice([None, 20, 40, 40, 50], rows), "Int64"),
        RAC1P=rng.choice([1, 1, 2, 6], rows),
        PINCP=rng.choice([-500, 100, 101, 20_000, 30_000, 50_000, 50_001], rows),
    )


def working_adults(table):
    return table[(table.AGEP > 16) & (table.PINCP > 100) & table.WKHP.notna()]


def census_text(table):
    return table.assign(OCCP=table.OCCP.map("{:04}".format)).to_csv(index=False)


def save_export(table, path):
    adults = working_adults(table)
    export = adults[[*FEATURES, "RAC1P"]].astype(float).assign(PINCP=adults.PINCP > 50_000)
    export.to_csv(path, index=False)


def load(folder, **keys):
    return load_data(folder, {"name": "acs-income", **keys})


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "acs").mkdir()
    (tmp_path / "acs/psam_p13.csv").write_text(census_text(census_rows()))
    (tmp_path / "acs/psam_h13.csv").write_text("RT,SERIALNO\nH,1\n")
    save_export(census_rows(1), tmp_path / "acs/al.csv.gz")
    return tmp_path


def test_it_keeps_white_and_black_working_adults(folder):
    data = load(folder, path="acs", states="GA")
    expected = working_adults(census_rows()).query("RAC1P < 3")
    assert len(all_rows(data, "y")) == len(expected)
    assert all_rows(data, "y").sum() == (expected.PINCP == 50_001).sum()
    assert sum(each.group["race"].sum() for each in data.splits.values()) == sum(
        expected.RAC1P == 2
    )
    assert {*data.preprocessing["means"], *data.preprocessing["categories"]} == set(FEATURES)


def test_every_form_gives_the_same_data(folder):
    save_export(census_rows(), folder / "export.csv")
    pd.concat([census_rows(1), census_rows()]).to_parquet(folder / "whole.parquet")
    expected = load(folder, path="acs", states="ga")
    by_person = load(folder, path="acs", states="ga", cluster="none")
    assert_same_data(load(folder, path="export.csv"), by_person)
    assert_same_data(load(folder, path="whole.parquet", states=["ga"]), expected)
    both = load(folder, path="acs", states="ga, al", cluster="none")
    assert_same_data(load(folder, path="whole.parquet", cluster="none"), both)


@pytest.mark.parametrize("bags", ["similar", "random"])
def test_households_are_clusters_however_bags_are_made(folder, bags):
    data = load(folder, path="acs", states="ga", bags=bags)
    households = working_adults(census_rows()).query("RAC1P < 3").SERIALNO
    sizes = [np.unique(each.cluster, return_counts=True)[1] for each in data.splits.values()]
    assert sorted(np.concatenate(sizes)) == sorted(households.value_counts())
    assert data.split_fault is None
    assert load(folder, path="acs", states="al")["audit"].cluster is None


def test_households_are_bags_that_no_split_cuts(folder):
    (folder / "acs/al.csv.gz").unlink()
    (folder / "acs/psam_p01.csv").write_text(census_text(census_rows(1)))
    data = load(folder, path="acs", bags="household")
    adults = working_adults(pd.concat([census_rows(1), census_rows()])).query("RAC1P < 3")
    incomes = adults.groupby(["ST", "SERIALNO"]).PINCP.max()
    assert sorted(all_rows(data, "bag_label")) == sorted(incomes > 50_000)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"states": "gaa"}, "did you mean 'ga'"),
        ({"states": "tx"}, "nothing here holds tx"),
        ({"states": "al", "bags": "household"}, "need the Census Bureau's person files"),
        ({"path": "acs/al.csv.gz", "states": "ga"}, "nothing here holds ga"),
    ],
)
def test_faults(folder, keys, expected):
    with pytest.raises(InputError, match=expected):
        load(folder, **{"path": "acs"} | keys)


def test_a_state_held_twice_is_refused(folder):
    census_rows().to_csv(folder / "acs/more.csv", index=False)
    with pytest.raises(InputError, match="two files hold ga"):
        load(folder, path="acs")


def test_a_copy_of_a_file_is_refused(folder):
    save_export(census_rows(1), folder / "acs/al (1).csv")
    with pytest.raises(InputError, match="holds the same people"):
        load(folder, path="acs")


def test_a_state_is_downloaded_once_and_then_read_from_the_cache(folder, monkeypatch):
    with zipfile.ZipFile(folder / "csv_pga.zip", "w") as archive:
        archive.write(folder / "acs/psam_p13.csv", "psam_p13.csv")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    monkeypatch.setenv("FAIRTUNE_DATA", str(folder / "cache"))
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("FAIRTUNE_ACS_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.handle_request, daemon=True).start()
        downloaded = load(folder, states="ga", bags="household")
    assert [path.name for path in (folder / "cache/acs-income").iterdir()] == ["ga.parquet"]
    assert_same_data(downloaded, load(folder, path="acs", states="ga", bags="household"))
    assert_same_data(downloaded, load(folder, states="ga", bags="household"))


def test_without_a_network_the_message_says_what_to_put_where(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRTUNE_ACS_URL", f"http://127.0.0.1:{free_port()}")
    path = write_sweep(tmp_path, data={"name": "acs-income", "states": ["ga"]})
    shown = cli("sweep", path, "--data-dir", "here")
    assert shown.status == 2
    assert "csv_pga.zip" in shown.err
    assert f"put psam_p13.csv in {tmp_path}/here/acs-income" in shown.err
    (tmp_path / "here/acs-income/psam_p13.csv").write_text(census_text(census_rows()))
    assert cli("sweep", path, "--data-dir", "here", "--dry-run").status == 0
