"""The keeper, with a shell's background job in the place of Ray's processes."""

import subprocess
import sys

import psutil
import pytest

from fairtune.tuning.ray_engine.keeper import kept
from tests.helpers import started

DAEMON = ["sh", "-c", "setsid sleep 900 & echo $!"]
DRIVER = f"""
import time
from fairtune.tuning.ray_engine.keeper import kept
with kept({DAEMON}, {{}}) as output:
    print(output(), flush=True)
    time.sleep(900)
"""


def test_what_a_command_leaves_behind_ends_with_the_block():
    with kept(DAEMON, {}) as output:
        daemon = psutil.Process(int(output()))
        assert daemon.status() != psutil.STATUS_ZOMBIE
    assert psutil.wait_procs([daemon], timeout=30)[1] == []


def test_it_ends_with_a_driver_that_is_killed():
    with started([sys.executable, "-c", DRIVER], stdout=subprocess.PIPE) as driver:
        daemon = psutil.Process(int(driver.stdout.readline()))
        driver.kill()
        assert psutil.wait_procs([daemon], timeout=30)[1] == []


def test_a_command_that_fails_gives_its_last_line():
    failing = ["sh", "-c", "echo starting; echo $REASON >&2; exit 3"]
    with (
        kept(failing, {"REASON": "no room"}) as output,
        pytest.raises(ChildProcessError, match=r"^no room$"),
    ):
        output()
