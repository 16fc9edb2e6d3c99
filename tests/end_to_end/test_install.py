"""An installed fairtune carries its sweeps, spaces and data, and runs from any folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import run_command

ROOT = Path(__file__).parents[2]
PROJECT = ["fairtune", "sweeps", "search_spaces", "pyproject.toml", "README.md", ".gitignore"]


def call(*arguments, cwd):
    subprocess.run(list(map(str, arguments)), cwd=cwd, check=True, capture_output=True)


def built_wheel(source):
    call(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    call("git", "init", cwd=source)
    call("git", "add", ".", cwd=source)
    call(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@invalid",
        "commit",
        "-m",
        ".",
        cwd=source,
    )
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [built_wheel, git_url])
def test_it_runs_from_any_folder(tmp_path, package):
    source, site, elsewhere = (tmp_path / name for name in ("source", "site", "elsewhere"))
    for folder in (source, elsewhere):
        folder.mkdir()
    for name in PROJECT:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        *offline,
        "--target",
        site,
        package(source),
        cwd=tmp_path,
    )
    shutil.rmtree(source)

    assert (site / "fairtune/data/bundled/CREDITS.md").is_file()
    env = os.environ | {"PYTHONPATH": str(site)}
    planned = run_command("sweep", "badd-ablations", "--dry-run", cwd=elsewhere, env=env)
    assert f"from {site}/fairtune/sweeps/badd-ablations.yaml" in planned.stdout
    quick = ["--set", "params.epochs=1", "--set", "data.bags=random"]
    trained = run_command("train", "fmil-adult", *quick, cwd=elsewhere, env=env)
    assert trained.returncode == 0, trained.stderr
