"""A plug-in's mistakes fail its runs with a clear message, and the sweep goes on."""

from dataclasses import replace

import numpy as np
import pytest

from fairtune.trainers.protocol import Stopped
from fairtune.tuning.scheduling import worker
from tests.fake_engine import FakeEngine


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (lambda outcomes: None, "a value of type NoneType. Return a list with one outcome"),
        (lambda outcomes: outcomes[0], "a value of type Trained. Return a list"),
        (lambda outcomes: outcomes[:1], "a list of 1. Return a list with one outcome"),
        (lambda outcomes: outcomes * 2, "a list of 4"),
    ],
)
def test_a_wrong_list_of_outcomes_fails_the_pack(sweep, trainer, returned, message):
    trainer(lambda job, outcomes: outcomes if job.settings[0].shape else returned(outcomes))
    runs = sweep(keys={"space": {"shape": [0, 1], "quality": [0.6, 0.7]}})
    assert [run.status for run in runs] == ["failed", "failed", "complete", "complete"]
    assert runs[0].error.startswith(f"the trainer returned {message}")


def with_scores(outcome, **splits):
    scores = {**outcome.scores, **splits}
    return replace(outcome, scores={k: each for k, each in scores.items() if each is not None})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: 0.9, "a value of type float for a run"),
        (lambda good: with_scores(good, val=None), "no val scores. Give job.data.truth('val')"),
        (lambda good: with_scores(good, test=None), "no test scores"),
        (lambda good: with_scores(good, audit=np.ones(3)), "ndarray as audit scores"),
        (
            lambda good: replace(good, weights={"tree": object()}),
            "'tree', which are no array of numbers",
        ),
        (lambda good: replace(good, weights=[1.0]), "list as weights"),
        (lambda good: replace(good, curve=[0.3, 0.2]), "float in curve"),
        (lambda good: replace(good, extra={"val": {"cost": "high"}}), "str for 'cost' in extra"),
        (lambda good: replace(good, steps="many"), "str as steps"),
        (lambda good: Stopped([], 1), "Stopped for a run that early stopping didn't end"),
        (
            lambda good: with_scores(good, val=replace(good.scores["val"], predicted=np.ones(2))),
            "its scores can't be measured",
        ),
    ],
)
def test_a_wrong_outcome_fails_its_run_alone(sweep, trainer, spoil, message):
    trainer(lambda job, outcomes: [spoil(outcomes[0]), outcomes[1]])
    failed, complete = sweep(engine := FakeEngine(), runs=2)
    assert message in failed.error
    assert (complete.status, engine.widths) == ("complete", [2])


METRIC = """
from fairtune.metrics import Metric

def picky(results):
    if results.confusion.trace() == results.confusion.sum():
        raise ArithmeticError("no errors to weigh")
    return 0.5

PICKY = Metric(name="picky", direction="min", compute=picky)
"""


@pytest.mark.parametrize("stops_early", [False, True])
def test_a_users_metric_that_raises_fails_only_the_run_that_it_raises_on(sweep, stops_early):
    (sweep.folder.path.parent / "mine.py").write_text(METRIC)
    keys = {"space": {"quality": [1.0, 0.7]}, "metrics": ["mine.py:PICKY"]}
    failed, complete = sweep(keys=keys | {"early_stopping": stops_early})
    assert "mine.py:PICKY" in failed.error
    assert "no errors to weigh" in failed.error
    assert complete.val["picky"] == 0.5


def test_audit_scores_may_be_left_out(sweep, trainer):
    trainer(lambda job, outcomes: (with_scores(each, audit=None) for each in outcomes))
    assert [run.status for run in sweep(runs=2)] == ["complete"] * 2


def test_runs_are_measured_in_the_worker_and_send_their_labels_once(sweep):
    results = []

    def train(*arguments):
        results.append(worker.run_pack(*arguments))
        return results[-1]

    runs = sweep(FakeEngine(train=train), runs=4)
    [records] = [result.records for result in results]
    assert [each.result.val["accuracy"] for each in records] == [r.val["accuracy"] for r in runs]
    assert len({id(each.artifacts.truth) for each in records}) == 1
