"""An error at a place carries its setting, and names it as the interface in use spells it."""

import pickle

import pytest

from fairtune.core.errors import SettingError
from fairtune.core.spelling import spelling
from fairtune.spec.places import Place

BARE = {"has_file": False, "options": {"data.label": "--label"}}


@pytest.mark.parametrize(
    ("place", "interface", "setting", "named"),
    [
        (Place("--max"), {}, "--max", "--max"),
        (Place("--max"), {"is_python": True}, "--max", "`max`"),
        (Place("my.yaml") / "data" / "label", {}, "data.label", "my.yaml: data.label"),
        (Place("t.csv") / "data" / "label", BARE, "data.label", "t.csv: --label"),
        (Place("t.csv") / "data" / "split", BARE, "data.split", "t.csv: --set data.split"),
        (Place("--set") / "data" / "split", BARE, "data.split", "--set: data.split"),
    ],
)
def test_an_error_names_its_setting(place, interface, setting, named):
    with spelling(**interface):
        error = place.error("is wrong")
    for each in (error, pickle.loads(pickle.dumps(error))):
        assert isinstance(each, SettingError)
        assert (each.setting, each.problem, str(each)) == (
            setting,
            "is wrong",
            f"{named}: is wrong",
        )
