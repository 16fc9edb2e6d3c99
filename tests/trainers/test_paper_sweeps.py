import pytest

from fairtune.spec.load import load_sweep
from fairtune.spec.model import Choice
from fairtune.spec.runs import RunSpec
from fairtune.spec.yaml_files import available
from fairtune.trainers.images.settings import BaddSettings
from fairtune.trainers.images.trainer import train
from fairtune.trainers.protocol import Job, Trained
from fairtune.tuning.datasets import Datasets
from tests.helpers import first_rows

PAPER_SWEEPS = [name for name in available("sweeps") if name.startswith("badd-paper-")]
SHORTER = {"epochs": 1, "head_epochs": 1, "bias_epochs": 1, "bias_steps": 0, "pretrained": False}


def test_there_is_one_for_each_benchmark_and_for_tables_11_to_18():
    assert len(PAPER_SWEEPS) == 7 + 8


@pytest.mark.usefixtures("mostly_blank_digits", "slim_backbones")
@pytest.mark.parametrize("name", PAPER_SWEEPS)
def test_every_paper_sweep_runs_a_shortened_trial(name, benchmarks, device):
    assignments = {f"params.{key}": value for key, value in SHORTER.items()}
    if next(iter(load_sweep(name, data_dir=benchmarks).studies.values())).settings.get("data.size"):
        assignments["data.size"] = 32
    studies = load_sweep(name, assignments=assignments, data_dir=benchmarks).studies
    assert {study.seeds for study in studies.values()} == {(0, 1, 2, 3, 4)}
    study = studies.get("badd") or list(studies.values())[-1]
    datasets = Datasets(notice=lambda text: None)
    first_choices = {key: Choice(values=each.values[:1]) for key, each in study.space.items()}
    datasets.check([study.model_copy(update={"space": first_choices})])
    points = list(study.grid())
    # What a table varies in the trainer is tried at both its ends.
    varies_the_trainer = any(not key.startswith("data.") for key in study.space)
    for point in [points[0], *points[-1:] * varies_the_trainer]:
        run = RunSpec.of(study, point, seed=0)
        data = datasets.of(run)
        [trained] = train(Job(first_rows(data, train=6, held_out=4), [run.params], 0, device))
        assert isinstance(trained, Trained)
        assert [epoch["train_loss"] > 0 for epoch in trained.curve] == [True, True]


@pytest.mark.parametrize("name", ["badd-rivals", "badd-rivals-utkface"])
def test_rivals_get_equal_tuning_within_their_search_ranges(name, benchmarks):
    studies = load_sweep(name, data_dir=benchmarks).studies.values()
    tuned = [study for study in studies if not study.best_of]
    assert {(study.trials, study.seeds) for study in tuned} == {(12, (0,))}
    assert [study.seeds for study in studies if study.best_of] == [(0, 1, 2)] * len(tuned)
    left_out = BaddSettings.methods.keys() - {study.settings["method"] for study in tuned}
    needing_images = {"rebias", "rubi", "learned_mixin"} if "utkface" in name else set()
    assert left_out == {"lle", "disc"} | needing_images
    for study in tuned:
        assert len({RunSpec.of(study, point, 0).id for point in study.grid()}) == 12
        ranges = BaddSettings.methods[study.settings["method"]].kind.search_space()
        for key in ranges.keys() & study.space.keys():
            ends = ranges[key]
            ends = ends if isinstance(ends, list) else [ends["low"], ends["high"]]
            assert all(min(ends) <= value <= max(ends) for value in study.space[key].values)
