"""A sweep of a dict, a DataFrame and code from cells."""

import linecache
import pickle
import sys
from pathlib import Path
from types import ModuleType

import pandas as pd
import pytest

import fairtune
from fairtune.notebook.cells import module_source
from tests.helpers import sweep_in_this_process
from tests.tables import people

KEYS = {
    "trainer": "trees",
    "data": {"name": "table", "label": "rich", "sensitive": "sex"},
    "params": {"rounds": 5},
}


@pytest.fixture
def frame(cli):
    return people(300).drop(columns=["household", "claimed"]).astype({"savings": float})


def swept(keys=KEYS, **options):
    return sweep_in_this_process(keys, mlflow=False, **options)


def test_a_dataframe_gives_what_its_file_does_and_resumes(frame, capsys):
    frame.to_csv("people.csv", index=False)
    from_file = swept(set={"data.path": "people.csv"}, name="file").runs
    mixed = frame.assign(age=[int(age) if age else None for age in frame["age"]]).astype(
        {"age": object}
    )
    mixed.loc[mixed["age"].notna() & (mixed.index % 2 == 0), "age"] = frame["age"]
    for table in (mixed.set_index("sex"), mixed.set_index("sex").copy()):
        found = swept(data=table, name="loans")
    assert "loans: 0 of 1 runs to do" in capsys.readouterr().err
    figures = (each.filter(regex="^(val|test)_") for each in (found.runs, from_file))
    pd.testing.assert_frame_equal(*figures)
    with pytest.raises(fairtune.InputError, match="with `name`"):
        swept(data=frame[1:], name="loans")
    assert found.export("model", max=0.9).run_id


@pytest.mark.parametrize(
    ("changed", "keys", "expected"),
    [
        (lambda frame: frame.to_numpy(), {}, "expected a pandas DataFrame"),
        (lambda frame: frame.rename(columns={"age": "job"}), {}, "two columns named 'job'"),
        (lambda frame: frame, {"trails": 3}, "did you mean 'trials'"),
        (lambda frame: frame.drop(columns="sex"), {}, "unknown column 'sex'"),
    ],
)
def test_bad_input_is_named_and_leaves_no_copy_of_the_data(frame, changed, keys, expected):
    with pytest.raises(fairtune.InputError, match=expected):
        swept(KEYS | keys, data=changed(frame))
    assert list(Path().rglob("*.parquet")) == []


def test_a_front_is_short_to_print_and_users_text_stays_text(frame):
    studies = {"<script>$x$": {}}
    found = swept(KEYS | {"studies": studies}, data=frame)
    front = found.pareto(max=0.9)
    assert max(len(repr(front)), len(repr(front.front))) < 1000
    assert front.front == list(front.front) != []
    for shown in (found, front, front.front):
        assert "<td>&lt;script&gt;$x$</td>" in shown._repr_html_()
    assert front.plot().axes


@pytest.fixture
def cells(monkeypatch):
    """Runs texts as a kernel does: in a main module that has no file."""
    monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))

    def run(*texts):
        for text in texts:
            name = f"<cell {hash(text)}>"
            monkeypatch.setitem(linecache.cache, name, (0, None, text.splitlines(True), name))
            exec(compile(text, name, "exec"), vars(main))
        return main

    return run


def test_a_function_takes_along_what_it_uses_and_no_more(cells):
    notebook = cells(
        "import xml.dom.minidom\nimport numpy as np\nfrom math import floor as down",
        "SIZES, frame = {3, 1}, np.zeros(3)\ndef twice(x):\n    return x",
        "def twice(x):\n    return 2 * x if x < 9 else twice(x - 9)",
        "class Box:\n    def of(self, x, scale=twice(1)):\n        return down(x * scale)",
        "def train(run):\n    frame = xml.dom.minidom.Node.TEXT_NODE\n"
        "    return [Box().of(each) + frame + np.int64(twice(run)) for each in sorted(SIZES)]",
    )
    source, elsewhere = module_source(notebook.train), {}
    exec(source, elsewhere)
    assert elsewhere["train"](10) == notebook.train(10) == [7, 11]
    assert "zeros" not in source
    assert "xml.dom.minidom" in source.partition("def train")[0]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("import numpy\nX = numpy.ones(3)\ndef train(run): return X", "train uses X, a ndarray"),
        ("train = lambda run: 0", "by `def` or `class` at the top level"),
    ],
)
def test_what_cannot_travel_is_named(cells, cell, expected):
    with pytest.raises(fairtune.InputError, match=expected):
        module_source(cells(cell).train)


def test_a_category_of_numbers_stays_one_and_a_front_can_be_pickled(frame, capsys):
    zoned = frame.assign(zone=pd.Categorical(frame.index % 7 * 10))
    front = swept(data=zoned).pareto().front
    assert "'zone'" in capsys.readouterr().err.partition("categories:")[2].splitlines()[0]
    assert (zoned.attrs, pickle.loads(pickle.dumps(front))) == ({}, list(front))
