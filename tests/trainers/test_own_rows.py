"""Which rows a user's trainer scored: their order, their ids, and whether audit's are its own."""

import numpy as np
import pandas as pd
import pytest

import fairtune
from fairtune import InputError, Predictions
from fairtune.trainers.own.returned import WrongReturn
from tests.helpers import stops_with, sweep_in_this_process, write_sweep
from tests.trainers.test_own import GROUP, LABEL, both, run_trainer  # noqa: F401

TRAINER = """
import numpy as np
import fairtune

def train(run):
    options, rows = run.params, np.arange(4800)
    label, group, person = rows % 2, rows // 2 % 2, rows // options.get("copies", 1)
    predicted = label ^ (np.random.default_rng(0).random(len(rows)) < 0.1)[person]
    # Every split has the same cell sizes and order, whatever the seed.
    rng = np.random.default_rng(run.seed if options.get("by_seed") else 0)
    blocks = rng.permutation(rows.reshape(-1, 8)).reshape(3, -1)
    splits = dict(zip(("val", "audit", "test"), blocks))
    splits["audit"] = splits[options.get("audit", "audit")][:: options.get("step", 1)]
    return {
        name: fairtune.Predictions(
            label=label[own],
            group=group[own],
            predicted=predicted[own],
            row=own if options.get("ids") else None,
            cluster=person[own] if options.get("ids") == "cluster" else None,
        )
        for name, own in splits.items()
    }
"""


@pytest.fixture
def sweep(tmp_path):
    (tmp_path / "mine.py").write_text(TRAINER)

    def run(seeds=(0,), **params):
        path = write_sweep(
            tmp_path, trainer="mine.py:train", data=None, params=params, seeds=[*seeds]
        )
        return sweep_in_this_process(path, mlflow=False, results=tmp_path / "results")

    return run


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"audit": "test"}, "predictions for audit are those for test"),
        ({"audit": "test", "step": -1}, "predictions for audit are those for test"),
        ({"audit": "test", "step": 3, "ids": "row"}, "534 of the trainer's audit rows are in test"),
        ({"copies": 16, "ids": "cluster"}, "audit clusters are in val too"),
        ({"by_seed": True, "seeds": [0, 1], "ids": "row"}, "the same way for every seed"),
    ],
)
def test_audit_rows_that_arent_its_own_certify_nothing(sweep, params, expected):
    results = sweep(**params)
    assert results.pareto(max=0.2).choice
    with pytest.raises(InputError, match=expected):
        results.pareto(max=0.2, confidence=0.95)


def test_a_certificate_needs_row_ids(sweep, tmp_path):
    with stops_with("row-ids-missing"):
        sweep(seeds=[0, 1]).pareto(max=0.2, confidence=0.95)
    (tmp_path / "results").rename(tmp_path / "earlier")
    assert sweep(seeds=[0, 1], ids="row").pareto(max=0.2, confidence=0.95).certificate


def test_its_own_clusters_widen_the_intervals(sweep, tmp_path):
    naive = sweep(copies=8).pareto(max=0.2).choice.test_interval["accuracy"]
    (tmp_path / "results").rename(tmp_path / "earlier")
    found = sweep(copies=8, ids="cluster").pareto(max=0.2, confidence=0.95)
    assert np.ptp(found.choice.test_interval["accuracy"]) > 2.5 * np.ptp(naive)
    assert fairtune.load(results=tmp_path / "results").runs["clustered"].all()


def test_series_in_another_order_are_never_paired_by_position(run_trainer):  # noqa: F811
    label = pd.Series(LABEL)
    shuffled = Predictions(label=label, predicted=label.sample(frac=1, random_state=1), group=GROUP)
    with pytest.raises(WrongReturn, match="label and predicted have different indexes"):
        run_trainer(both(shuffled))


def test_a_series_that_was_numbered_anew_is_paired_by_position_with_a_warning(run_trainer):  # noqa: F811
    label = pd.Series(LABEL, index=range(100, 108))
    trained = run_trainer(both(Predictions(label=label, predicted=pd.Series(LABEL), group=GROUP)))
    assert "paired by position" in trained.caution
    same = Predictions(label=label, predicted=label, group=GROUP)
    assert run_trainer(both(same)).caution is None


@pytest.mark.parametrize("is_shared", [True, False])
def test_pandas_indexes_show_that_audit_overlaps_test(run_trainer, is_shared):  # noqa: F811
    rng = np.random.default_rng(0)
    val, audit, test = (
        pd.DataFrame(
            rng.integers(2, size=(500, 3)), columns=["label", "group", "predicted"]
        ).sample(400, random_state=rng)
        for _ in range(3)
    )
    splits = {"val": val, "audit": test[5:] if is_shared else audit, "test": test}
    trained = run_trainer(lambda run: {name: Predictions(**own) for name, own in splits.items()})
    assert ("395 of the trainer's audit rows are in test" in str(trained.split_fault)) == is_shared
    assert (trained.split_fault is None) != is_shared
