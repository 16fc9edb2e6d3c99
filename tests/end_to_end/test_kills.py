from benchmarks.faults import strike_and_resume


def test_a_driver_that_is_killed_or_hung_up_on_loses_and_doubles_nothing(tmp_path):
    findings = strike_and_resume(tmp_path, ["kill driver", "kill mirror", "SIGHUP"], "fmil")
    assert (+findings.faults, findings.struck.total()) == ({}, 3)
    assert findings.runs > 32
    assert findings.largest_difference == 0
