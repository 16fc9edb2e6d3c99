"""An installed fairtune carries its sweeps, spaces and data, and runs from any folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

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


def installed(package, folder):
    source, site = folder / "source", folder / "site"
    source.mkdir(parents=True)
    for name in PROJECT:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
    pip = [sys.executable, "-m", "pip", "install", *offline]
    call(*pip, "--target", site, package(source), cwd=folder)
    shutil.rmtree(source)
    return site


def contents(site):
    files = [path for path in (site / "fairtune").rglob("*") if path.is_file()]
    return {path.relative_to(site): hash(path.read_bytes()) for path in files}


def test_a_wheel_and_a_git_url_install_the_same_and_it_runs_from_any_folder(tmp_path):
    site, from_git = (installed(each, tmp_path / each.__name__) for each in (built_wheel, git_url))
    assert contents(site) == contents(from_git)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    assert (site / "fairtune/data/bundled/CREDITS.md").is_file()
    env = os.environ | {"PYTHONPATH": str(site)}
    planned = run_command("sweep", "badd-ablations", "--dry-run", cwd=elsewhere, env=env)
    assert f"from {site}/fairtune/sweeps/badd-ablations.yaml" in planned.stdout
    quick = ["--set", "params.epochs=1", "--set", "data.bags=random"]
    trained = run_command("train", "fmil-adult", *quick, cwd=elsewhere, env=env)
    assert trained.returncode == 0, trained.stderr
