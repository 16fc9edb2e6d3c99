from fairtune.spec.runs import RunSpec
from fairtune.tuning.scheduling.packs import PackQueue
from tests.helpers import only_study

BADD = {"trainer": "badd", "data": {"name": "biased-mnist"}}


def queued(folder, is_trained=lambda shared: False, **keys):
    study = only_study(folder, sampler="grid", **keys)
    queue = PackQueue(is_trained)
    queue.add(
        study,
        [RunSpec.of(study, point, seed) for point in study.grid() for seed in study.seeds],
        study.pack_width(on_gpu=False),
    )
    return queue


def drain(queue):
    return list(iter(queue.pop, None))


def test_a_pack_shares_its_seed_data_and_shapes_and_has_a_size_limit(tmp_path):
    space = {"alpha": {"low": 0.1, "high": 1, "step": 0.1}, "pooling": ["max", "noisy_or"]}
    space |= {"hidden": [8, 16], "data.bag_size": [3, 5]}
    packs = drain(queued(tmp_path, space=space, seeds=[0, 1]))
    assert [len(pack.runs) for pack in packs] == [16, 4] * 8
    for pack in packs:
        assert len({(run.seed, run.data, run.params.hidden) for run in pack.runs}) == 1


def test_runs_wait_for_the_one_bias_model_of_their_seed(tmp_path):
    queue = queued(tmp_path, **BADD, space={"layer": [1, 2, 3]}, seeds=[0, 1])
    first, second = drain(queue)
    assert first.trains_shared_model
    assert second.trains_shared_model
    queue.release(first)
    assert [(pack.first.seed, pack.first.params.layer) for pack in drain(queue)] == [
        (0, 1),
        (0, 2),
        (0, 3),
    ]
    assert len(queue.abandon(second)) == 3
    assert not queue


def test_a_stored_bias_model_is_not_trained_again(tmp_path):
    packs = drain(queued(tmp_path, lambda shared: True, **BADD, space={"layer": [1, 2]}))
    assert [pack.trains_shared_model for pack in packs] == [False, False]
