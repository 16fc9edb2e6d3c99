import os

import pytest

from benchmarks.faults import strike_and_resume


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small file system needs root")
def test_a_killed_worker_a_closed_pipe_and_a_full_disk_lose_and_double_nothing(tmp_path):
    damage = strike_and_resume(tmp_path, ["kill worker", "closed pipe", "full disk"], "trees")
    assert (+damage.faults, damage.struck.total()) == ({}, 3)
    assert damage.largest_difference == 0
