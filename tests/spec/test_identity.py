"""Run ids, and which changes a stored sweep accepts."""

import pytest

from fairtune.core.errors import InputError
from fairtune.spec.load import load_sweep
from fairtune.spec.resume import resumed
from fairtune.spec.runs import RunSpec
from fairtune.trainers.fmil.settings import FmilSettings
from tests.helpers import only_study, write_sweep

GRID = {"sampler": "grid", "space": {"alpha": [0.1, 0.2]}, "seeds": [0, 1]}


def run_id(folder, seed=0, **keys):
    return RunSpec.of(only_study(folder, **keys), {}, seed).id


def test_an_id_follows_settings_data_and_seed(tmp_path):
    ids = [
        run_id(tmp_path),
        run_id(tmp_path, seed=1),
        run_id(tmp_path, params={"alpha": 1}),
        run_id(tmp_path, data={"name": "adult", "bags": "random", "seed": 1}),
    ]
    assert len(set(ids)) == len(ids)
    assert run_id(tmp_path, params={"alpha": 1.0, "epochs": 30}) == ids[2]


def test_ids_never_change_between_releases(tmp_path):
    assert run_id(tmp_path) == "64a2b153a9a4419d"


def test_a_setting_without_effect_is_not_part_of_the_id(tmp_path):
    def differs(constraint):
        low, high = ({"constraint": constraint, "lambda": value} for value in (0.6, 0.9))
        return run_id(tmp_path, params=low) != run_id(tmp_path, params=high)

    assert (differs("rd"), differs("eo")) == (False, True)


def test_a_setting_added_later_leaves_old_ids_as_they_are():
    class Later(FmilSettings):
        added_later = {"dropout": 0.0}  # noqa: RUF012
        dropout: float = 0.0

    assert Later().identity() == FmilSettings().identity() != Later(dropout=0.1).identity()


def resume(folder, before, after, **stored_changes):
    stored = only_study(folder, **before).model_copy(update=stored_changes)
    return resumed(load_sweep(write_sweep(folder, **after)), {"sweep": stored}).studies["sweep"]


def test_more_values_seeds_or_resources_extend_a_study(tmp_path):
    more = {"space": {"alpha": [0.3, 0.2, 0.1]}, "seeds": [2], "resources": {"cpus": 2}}
    study = resume(tmp_path, GRID, GRID | more)
    assert (study.trials, study.seeds, study.resources.cpus) == (3, (0, 1, 2), 2)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"params": {"epochs": 3}}, "epochs was 30 and is now 3"),
        ({"space": {"alpha": [0.1]}}, "alpha was [0.1, 0.2] and is now [0.1]"),
        ({"space": GRID["space"] | {"hidden": [64, 8]}}, "hidden was 64 and is now [64, 8]"),
        ({"objectives": ["accuracy", "eo"]}, "objectives was"),
        ({"limits": ["rd<=0.1"]}, "limits was [] and is now [rd<=0.1]"),
        ({"sampler": "tpe"}, "sampler was grid and is now tpe"),
        ({"data": {"name": "adult"}}, "data.bags was random and is now similar"),
    ],
)
def test_other_changes_are_refused_by_name(tmp_path, change, expected):
    with pytest.raises(InputError, match="--name") as refusal:
        resume(tmp_path, GRID, GRID | change)
    assert expected in str(refusal.value)


def test_changed_data_is_refused(tmp_path):
    with pytest.raises(InputError, match="the data's contents"):
        resume(tmp_path, GRID, GRID, data_contents="other")


def test_a_sweep_keeps_the_defaults_it_was_started_with(tmp_path):
    keys = {"space": "fmil-rd"}
    old_defaults = only_study(tmp_path, **keys).settings | {"hidden": 7}
    del old_defaults["schedule"]
    study = resume(tmp_path, keys, keys, settings=old_defaults, sampler="nsga2")
    assert (study.settings["hidden"], study.sampler) == (7, "nsga2")
