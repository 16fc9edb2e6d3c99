"""The commands as a new user runs them: real processes, Ray, MLflow and a browser."""

import ipaddress
import json
import re
import shutil
import subprocess
import time
from types import SimpleNamespace

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from safetensors import safe_open

from fairtune.tracking import local_uri
from tests.helpers import (
    assert_mirrored,
    command,
    listening_addresses,
    mlflow_runs,
    run_command,
    serving_ui,
    started,
)

SWEEP = ["sweep", "fmil-adult", "--trials", 4, "--seeds", 2, "--set", "params.epochs=5"]
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def on_loopback(addresses):
    hosts = [ipaddress.ip_address(address.ip) for address in addresses]
    return bool(hosts) and all((getattr(h, "ipv4_mapped", None) or h).is_loopback for h in hosts)


@pytest.fixture(scope="module")
def swept(tmp_path_factory, stock_environment):
    folder, listening = tmp_path_factory.mktemp("user"), set()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with started(command(*SWEEP), cwd=folder, env=stock_environment, **pipes) as process:
        while process.poll() is None:
            listening |= listening_addresses(process)
            time.sleep(0.5)
        out, err = process.communicate()
    assert process.returncode == 0, err
    results = folder / "results"
    runs = pd.read_parquet(results / "fmil-adult/runs.parquet")
    return SimpleNamespace(
        folder=folder, results=results, runs=runs, out=out, err=err, listening=listening
    )


def test_a_local_sweep_listens_on_loopback_and_asks_for_nothing_outside(swept, proxy):
    assert len(swept.listening) > 2
    assert on_loopback(swept.listening), swept.listening
    assert proxy.heard == []


def test_progress_is_plain_lines_without_rays_chatter(swept):
    first, second, *progress = swept.err.splitlines()
    assert first.startswith("fmil-adult: 24 of 24 runs to do")
    assert second.startswith("Running on the embedded Ray")
    assert all(re.match(r"\d+/24 runs, \d\d:\d\d elapsed", line) for line in progress), progress
    assert " left" in progress[0]
    assert swept.out.startswith("\nSweep fmil-adult")
    assert "\x1b" not in swept.out + swept.err


def test_it_writes_only_the_results_folder(swept):
    assert [path.name for path in swept.folder.iterdir()] == ["results"]


def test_there_is_one_row_for_each_study_trial_and_seed(swept):
    runs = swept.runs
    assert len(runs.groupby(["study", "trial", "seed"])) == len(runs) == 3 * 4 * 2
    assert set(runs["status"]) == {"complete"}
    assert runs["error"].isna().all()
    assert runs.drop(columns="error").notna().all().all()
    assert {"seconds", "node", "device", "param_lambda", "param_data_bag_size", "test_eo"} <= set(
        runs
    )


def test_audit_is_kept_as_counts_and_nowhere_else(swept):
    counts = pd.read_parquet(swept.results / "fmil-adult/counts.parquet")
    audit = counts.query("split == 'audit' and unit == 'instance'").groupby("run_id")["count"].sum()
    assert audit.to_dict() == dict.fromkeys(swept.runs["run_id"], 6513)
    curves = pd.read_parquet(swept.results / "fmil-adult/curves.parquet")
    assert len(curves) == 24 * 5
    assert not any("audit" in column for column in [*swept.runs, *curves])


def test_parquet_and_mlflow_hold_the_same_runs_params_and_curves(swept):
    uri = local_uri(swept.results)
    assert_mirrored(swept.runs, uri, "fmil-adult")
    client, [run, *_] = mlflow_runs(uri, "fmil-adult")
    run_id = run.data.tags["fairtune.run_id"]
    row = swept.runs.set_index("run_id").loc[run_id]
    assert (float(run.data.params["alpha"]), run.data.params["data.bag_size"]) == (
        row["param_alpha"],
        "5",
    )
    curve = pd.read_parquet(swept.results / "fmil-adult/curves.parquet").query("run_id == @run_id")
    history = client.get_metric_history(run.info.run_id, "val_rd")
    assert sorted((m.step, m.value) for m in history) == list(
        zip(curve["epoch"], curve["val_rd"], strict=True)
    )


def test_the_choice_has_its_weights_as_safetensors(swept):
    shown = run_command("pareto", "--metric", "rd", "--max", 0.1, "--json", cwd=swept.folder)
    choice = json.loads(shown.stdout)["choice"]
    assert choice["study"] != "supervised"
    with safe_open(
        swept.results / f"fmil-adult/models/{choice['run_id']}.safetensors", "np"
    ) as model:
        assert model.get_tensor("output.weight").shape == (1, 64)
        assert json.loads(model.metadata()["fairtune.settings"]) == choice["params"]
        assert model.metadata()["fairtune.format"] == "1"


def test_running_it_again_trains_nothing(swept, stock_environment):
    again = run_command(*SWEEP, cwd=swept.folder, env=stock_environment)
    assert again.returncode == 0
    assert "0 of 24 runs to do" in again.stderr
    pd.testing.assert_frame_equal(
        pd.read_parquet(swept.results / "fmil-adult/runs.parquet"), swept.runs
    )
    assert_mirrored(swept.runs, local_uri(swept.results), "fmil-adult")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_ui_shows_the_runs_in_a_browser_on_loopback(swept, stock_environment, proxy):
    with (
        serving_ui(swept.results, stock_environment) as (server, url),
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        page = browser.new_page(viewport={"width": 1500, "height": 1400})
        page.set_default_timeout(60_000)
        page.route(lambda asked: not asked.startswith(url), lambda route: route.abort())
        server.stdout.readline()
        page.goto(server.stdout.readline().strip().removeprefix("fmil-adult: "))
        names = page.get_by_text(re.compile(r"^(rd|eo|supervised)-\d-seed\d$"))
        names.first.click()
        page.get_by_text("val_worst_group_accuracy").first.wait_for()
        assert page.get_by_text("warmup_epochs").count() > 0
        assert on_loopback(listening_addresses(server))
    assert proxy.heard == []
