"""Joining a cluster of another release of Ray."""

import os
import secrets
import subprocess
import sys

import pytest

from tests.end_to_end.test_processes import HEAD, own_sweep
from tests.helpers import run_command, started


@pytest.mark.parametrize("has_token", [False, True])
def test_it_is_refused_with_the_command_that_installs_that_release(tmp_path, oldest, has_token):
    env = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    env |= {"RAY_AUTH_TOKEN": secrets.token_hex(32)} if has_token else {}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with started([oldest / "python", "-c", HEAD], env=env, **pipes) as head:
        address = head.stdout.readline().strip()
        path = own_sweep(tmp_path)
        refused = run_command("sweep", path, "--address", address, cwd=tmp_path, env=env)
    assert refused.returncode == 2, refused.stderr
    assert f"{sys.executable} -m pip install 'ray[tune]==2.49.0'" in refused.stderr
