from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairtune.store.runs import StoredRun
from fairtune.tuning.scheduling.halving import (
    RungResult,
    SuccessiveHalving,
    rung_epochs,
    rungs_text,
    stored_rung_results,
)
from fairtune.tuning.search.ranks import costs_of

OBJECTIVES = {"accuracy": "max", "rd": "min"}


def results(*points, bracket="study", rung=0, constant=()):
    return [
        RungResult(
            bracket,
            rung,
            f"{accuracy}/{rd}",
            costs_of({"accuracy": accuracy, "rd": rd}, OBJECTIVES, (accuracy, rd) in constant),
        )
        for accuracy, rd in points
    ]


@pytest.mark.parametrize(
    ("warm_up", "epochs", "expected"),
    [(0, 27, {3: 0, 9: 1}), (12, 30, {14: 0, 18: 1}), (0, 2, {1: 1}), (0, 1, {}), (30, 30, {})],
)
def test_rungs_follow_a_ninth_and_a_third_of_the_epochs_after_the_warm_up(
    warm_up, epochs, expected
):
    assert rung_epochs(range(warm_up + 1, epochs + 1)) == expected


def test_the_whole_front_goes_on_however_inaccurate_its_fair_end_is():
    front = [(0.9, 0.2), (0.85, 0.1), (0.7, 0.01)]
    assert SuccessiveHalving().runs_to_stop(results(*front, (0.89, 0.21), (0.8, 0.15))) == [
        "0.89/0.21",
        "0.8/0.15",
    ]


def test_a_constant_predictor_ranks_last_though_nothing_dominates_it():
    points = [(0.76, 0.0), (0.8, 0.1), (0.82, 0.2)]
    assert SuccessiveHalving().runs_to_stop(results(*points)) == []
    assert SuccessiveHalving().runs_to_stop(results(*points, constant=points[:1])) == ["0.76/0.0"]
    assert SuccessiveHalving().runs_to_stop(results(*points, constant=points)) == []


def test_a_run_is_judged_against_earlier_ones_of_its_own_bracket_and_rung():
    halving = SuccessiveHalving(results((0.9, 0.1), (0.91, 0.2)))
    assert halving.runs_to_stop(results((0.5, 0.5), bracket="other data")) == []
    assert halving.runs_to_stop(results((0.5, 0.5), rung=1)) == []
    assert halving.runs_to_stop(results((0.5, 0.5), (0.6, None))) == ["0.5/0.5", "0.6/None"]


@given(st.lists(st.tuples(*[st.integers(0, 9)] * 2), min_size=1, max_size=30, unique=True))
def test_at_least_a_third_goes_on_and_no_stopped_run_dominates_one_that_does(points):
    stopped = SuccessiveHalving().runs_to_stop(results(*points))
    lost = [each for each in points if f"{each[0]}/{each[1]}" in stopped]
    kept = [each for each in points if each not in lost]
    assert 3 * len(kept) >= len(points)
    assert not any(a >= b and gap <= other for a, gap in lost for b, other in kept)


def test_a_run_keeps_its_rung_results_in_a_fixed_form():
    text = '[["study/abc", 0, [-0.9, 0.1]], ["study/abc", 1, null]]'
    run = StoredRun(status="complete", study="study", trial=0, seed=0, run_id="b")
    found = stored_rung_results([replace(run, run_id="a", rungs=text), run])
    assert found == [("study/abc", 0, "a", [-0.9, 0.1]), ("study/abc", 1, "a", None)]
    assert rungs_text(found) == text
