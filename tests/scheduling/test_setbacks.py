"""What a sweep does about packs that give no result. The trainer's faults are made up."""

from contextlib import nullcontext
from unittest.mock import patch

import pytest
import torch

import fairtune
from fairtune.scheduling.packs import Pack
from fairtune.scheduling.retries import Setback, retries
from fairtune.scheduling.worker import PackResult, run_pack
from fairtune.spec.runs import RunSpec
from fairtune.trainers.fmil.trainer import train
from fairtune.trainers.protocol import Failed
from tests.helpers import only_study, sweep_in_this_process, write_sweep

ALPHAS = [n / 20 for n in range(1, 21)]


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    monkeypatch.setattr("fairtune.driver.training.mirroring", lambda *_: nullcontext(len))

    def run(alphas=ALPHAS, train=run_pack, keys=(), **options):
        grid = {"params": {"epochs": 1, "hidden": 4}, "space": {"alpha": alphas}, "sampler": "grid"}
        path = write_sweep(tmp_path, **grid | dict(keys))
        return sweep_in_this_process(path, train, results=tmp_path / "results", **options).runs

    return run


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"), MemoryError()]
)
def test_a_pack_out_of_memory_is_halved_and_so_are_those_after_it(sweep, error, capsys):
    widths = []

    def small_card(job):
        widths.append(len(job.settings))
        if len(job.settings) > 3:
            raise error
        return train(job)

    with patch("fairtune.trainers.fmil.trainer.train", small_card):
        runs = sweep(ALPHAS[:16])
    assert runs["status"].tolist() == ["complete"] * 16
    assert widths == [16, 8, 4, *[2] * 8]
    assert "a pack of 16 ran out of memory, and is halved" in capsys.readouterr().err


@pytest.mark.parametrize("setback", [Setback.WORKER_DIED, Setback.HUNG, Setback.RAISED])
def test_a_culprit_fails_without_its_pack_mates(sweep, setback):
    def poisoned(pack, *rest):
        if any(run.params.alpha == 0.15 for run in pack.runs):
            return PackResult([Failed("poison")], setback=setback)
        return run_pack(pack, *rest)

    runs = sweep(ALPHAS[:6], poisoned)
    assert runs.query("status != 'complete'")[["param_alpha", "error"]].to_numpy().tolist() == [
        [0.15, "poison"]
    ]


@pytest.mark.parametrize("setback", Setback)
def test_retries_are_bounded(tmp_path, setback):
    study = only_study(tmp_path, space={"alpha": ALPHAS})
    waiting = [Pack(study, tuple(RunSpec.of(study, {"alpha": each}, 0) for each in ALPHAS[:4]))]
    failed = []
    for _ in range(15):
        if waiting and not (pack := waiting.pop()).needs_whole_gpu:
            waiting += (again := retries(pack, setback))
            failed += [] if again else pack.runs
    assert not waiting
    assert len(failed) == (0 if setback is Setback.OUT_OF_SHARED_GPU_MEMORY else 4)


def failing_with(message, but_hidden=None):
    def fail(pack, *rest):
        if pack.first.params.hidden == but_hidden:
            return run_pack(pack, *rest)
        return PackResult([Failed(message(run)) for run in pack.runs])

    return fail


ONE_A_PACK = {"space": {"hidden": list(range(1, 11))}, "params": {"epochs": 1}}


def test_first_runs_that_fail_alike_stop_the_sweep_once(sweep, tmp_path):
    alike = failing_with(lambda run: f"KeyError: 'shfit' in unit {run.params.hidden}")
    with pytest.raises(fairtune.FairtuneError, match=r"first 6 runs all failed alike.*'shfit'"):
        sweep(train=alike, keys=ONE_A_PACK)
    assert fairtune.load(results=tmp_path / "results").runs["status"].tolist() == ["failed"] * 6
    assert sweep(train=alike, keys=ONE_A_PACK)["status"].tolist() == ["failed"] * 10
    assert sweep(keys=ONE_A_PACK, retry_failed=True)["status"].tolist() == ["complete"] * 10


def test_unlike_failures_or_one_success_let_the_sweep_go_on(sweep):
    unlike = failing_with(lambda run: "ab"[run.params.hidden % 2])
    assert len(sweep(train=unlike, keys=ONE_A_PACK)) == 10
    keys = ONE_A_PACK | {"space": {"hidden": [1, 2]}, "seeds": list(range(8))}
    runs = sweep(train=failing_with(lambda run: "alike", but_hidden=1), keys=keys, name="mixed")
    assert runs["status"].value_counts().to_dict() == {"complete": 8, "failed": 8}


def test_an_interrupted_search_returns_to_the_trials_that_it_had_begun(sweep):
    keys = {"sampler": "tpe", "trials": 8, "space": {"alpha": {"low": 0.1, "high": 1.0}}}
    packs = []

    def interrupted(pack, *rest):
        packs.append([run.id for run in pack.runs])
        if len(packs) == 2:
            raise KeyboardInterrupt
        return run_pack(pack, *rest)

    with pytest.raises(KeyboardInterrupt):
        sweep(train=interrupted, keys=keys)
    assert len(sweep(train=interrupted, keys=keys)) == 8
    assert packs[2] == packs[1]


@pytest.mark.parametrize("order", [["short", "long"], ["long", "short"]])
def test_one_studys_timeout_fails_no_other(sweep, order):
    own = {"short": {"run_timeout": "0.000001s"}, "long": {}}
    runs = sweep(ALPHAS[:2], keys={"studies": {name: own[name] for name in order}})
    assert runs.query("study == 'long'")["status"].tolist() == ["complete"] * 2
    assert ("failed" in set(runs["status"])) == (order[0] == "short")
