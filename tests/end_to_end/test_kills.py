from benchmarks.kills import kill_and_resume


def test_a_driver_killed_at_random_moments_loses_and_doubles_nothing(tmp_path):
    findings = kill_and_resume(tmp_path, kills=2, packs=24, epochs=10)
    assert +findings.faults == {}
    assert 0 < findings.stored_at_kills[-1] < findings.runs
    assert findings.largest_difference == 0
