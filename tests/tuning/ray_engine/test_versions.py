import platform
import shlex
import sys
from pathlib import Path

import pytest

from fairtune.tuning.ray_engine.keeper import folder_for_sockets
from fairtune.tuning.ray_engine.versions import mismatch_in


def report(ray, python):
    return f"The cluster was started with:\n    Ray: {ray}\n    Python: {python}\n"


def test_another_ray_is_one_pip_command():
    advice = mismatch_in(report("2.50.1", platform.python_version()))
    command = shlex.split(advice.partition("To match it: ")[2])
    assert command == [sys.executable, "-m", "pip", "install", "ray[tune]==2.50.1"]


def test_another_python_is_a_new_environment_with_this_fairtune():
    advice = mismatch_in(report("2.50.1", "3.13.1"))
    assert "uv venv --python 3.13.1 cluster-env" in advice
    source = shlex.split(advice.partition(";")[2].partition(";")[0])[-1]
    assert (Path(source) / "fairtune/tuning/ray_engine/versions.py").is_file()


@pytest.mark.parametrize(("ray", "python"), [("2.9.3", "3.11.7"), ("2.50.1", "3.9.2")])
def test_a_cluster_that_is_too_old_is_the_one_to_change(ray, python):
    assert "On every node" in mismatch_in(report(ray, python))


def test_another_failure_is_not_taken_for_one_of_versions():
    assert mismatch_in("ConnectionError: the cluster was started with no token") is None


@pytest.mark.parametrize(("given", "used"), [("/job/1", "/job/1"), ("/" + "x" * 57, "/tmp")])
def test_sockets_leave_a_folder_that_is_too_long(monkeypatch, given, used):
    monkeypatch.setenv("RAY_TMPDIR", given)
    assert folder_for_sockets() == used
