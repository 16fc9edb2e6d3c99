from benchmarks.faults import strike_and_resume


def test_a_driver_that_is_killed_or_hung_up_on_loses_and_doubles_nothing(tmp_path):
    damage = strike_and_resume(tmp_path, ["kill driver", "kill mirror", "SIGHUP"], "fmil")
    assert (+damage.faults, damage.struck.total()) == ({}, 3)
    assert damage.runs > 32
    assert damage.largest_difference == 0
