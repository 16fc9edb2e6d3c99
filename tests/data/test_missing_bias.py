"""A table of images whose training rows lack bias labels."""

import shutil

import numpy as np
import pytest

from fairtune.core.errors import FairtuneError, InputError
from fairtune.data.dataset import HELD_OUT, draw_splits
from fairtune.data.images.digests import digests_of
from fairtune.data.images.settings import ImageTableSettings
from fairtune.explain.gradcam import grad_cam_grid
from fairtune.metrics import measure, shift_metrics
from fairtune.store.folder import SweepFolder
from tests.helpers import sweep_in_this_process, write_sweep
from tests.image_trees import PETS, codes_in, pets, write_csv
from tests.tables import codes, facts

MARKS = ("train", "train", "val", "test")


def settings(path, **keys):
    return ImageTableSettings(**PETS | {"path": path} | keys)


def sizes(data):
    return [len(split.y) for split in data.splits.values()]


def blanked(folder, is_blank, word=""):
    """The pets with a column `part`, and without `place` in some rows."""
    path, header, rows = pets(folder)
    for number, row in enumerate(rows):
        row.append(MARKS[number % 4])
        row[2] = word if is_blank(number) else row[2]
    return write_csv(path, [*header, "part"], rows)


def in_train(number):
    return number % 4 < 2


@pytest.mark.parametrize("word", ["", " ", "N/A", "?", "NaN"])
def test_train_rows_may_lack_their_bias_label(tmp_path, word):
    whole = settings(blanked(tmp_path, lambda number: False), split="part").load()
    data = settings(blanked(tmp_path, in_train, word), split="part").load()
    assert (whole.has_train_bias, data.has_train_bias) == (True, False)
    assert data.vocabulary == whole.vocabulary
    assert set(data["train"].group["place"]) == {-1}
    assert data["train"].group["flash"].tolist() == whole["train"].group["flash"].tolist()
    for name in HELD_OUT:
        assert data[name].rows.tolist() == whole[name].rows.tolist()
    assert data.scored_instances_hash() == whole.scored_instances_hash()
    assert "place: indoors 30, outdoors 30 (and 60 blank); flash: no 60, yes 60" in str(
        data.findings[0]
    )
    found = facts(data, "missing-bias-labels")
    assert (found["images"], found["total"], found["row"]) == (60, 60, 2)
    assert found["words"] == ([word] if word.strip() else [])


def test_a_held_out_row_needs_its_bias_label(tmp_path):
    with pytest.raises(InputError, match="'place', row 4: the empty cell is blank in a held-out"):
        settings(blanked(tmp_path, lambda number: number < 3), split="part").load()


@pytest.mark.parametrize(
    ("is_blank", "expected"),
    [(lambda number: number % 10 == 0, [66, 18, 18, 18]), (lambda n: n % 4, [90, 10, 10, 10])],
)
def test_fractions_hold_out_labelled_rows_alone(tmp_path, is_blank, expected):
    data = settings(blanked(tmp_path, is_blank)).load()
    assert sizes(data) == expected
    for split in map(data.__getitem__, HELD_OUT):
        assert np.array_equal(codes_in(split.x).T, [split.y, *split.group.values()])
    assert facts(data, "missing-bias-labels")["is_drawn"]


def test_a_table_with_every_label_keeps_its_splits(tmp_path):
    asked = settings(pets(tmp_path)[0])
    listing = asked.listing()
    unit = np.unique(digests_of(listing.files), return_inverse=True)[1]
    assert listing.split_of.tolist() == draw_splits(unit, asked.split, asked.seed).tolist()
    assert not listing.findings


def test_an_unlabelled_image_takes_its_copies_and_its_cluster_to_train(tmp_path):
    path, header, rows = pets(tmp_path)
    shutil.copytree(tmp_path / "Photos", tmp_path / "Copies")
    rows = [[*row, f"owner{number // 2}"] for number, row in enumerate(rows)]
    copies = [
        [file.replace("Photos", "Copies"), pet, "", "", file] for file, pet, *_ in rows[:60:2]
    ]
    asked = settings(write_csv(path, [*header, "owner"], rows + copies), cluster="owner")
    assert not asked.listing().split_of[np.r_[:60, 120:150]].any()
    data = asked.load()
    assert data.split_fault is None
    assert "duplicate-images-disagree" not in codes(data)


@pytest.mark.parametrize(
    ("labelled", "expected"),
    [((), "every cell is blank"), ((0, 119), "need bias labels, and only 2 images have them")],
)
def test_too_few_bias_labels_are_refused(tmp_path, labelled, expected):
    with pytest.raises(InputError, match=expected):
        settings(blanked(tmp_path, lambda number: number not in labelled)).load()


@pytest.mark.parametrize("word", ["Unknown", "-1"])
def test_a_word_that_may_mean_no_label_stops(tmp_path, word):
    data = settings(blanked(tmp_path, in_train, word)).load()
    assert [each.code for each in data.findings if each.severity == "stops"] == [
        "unknown-as-a-group"
    ]
    assert facts(data, "unknown-as-a-group")["words"] == [word.lower()]


def test_one_missing_label_makes_null_what_needs_trains_bias(tmp_path):
    data = settings(blanked(tmp_path, lambda number: number == 0), split="part").load()
    scores = data.truth("val").scored(data["val"].y.astype(float))
    found = measure(scores, data.train_counts())
    assert (found["conflicting_accuracy"], found["unbiased_accuracy"]) == (None, 1)
    assert set(shift_metrics(scores.counts, data.train_counts()).values()) == {None}
    with pytest.raises(FairtuneError, match="train lacks bias labels"):
        data.is_conflicting("test")
    combination = data.vocabulary.combination_of(data["train"].group)
    assert np.array_equal(combination == -1, data["train"].group["place"] == -1)


OWN_METRIC = """import fairtune
MINE = fairtune.Metric(
    name="mine", direction="max", needs=("train",), compute=lambda it: it.train_counts.max()
)
"""


@pytest.mark.parametrize(
    ("goals", "status"),
    [
        ({}, 0),
        ({"objectives": ["unbiased_accuracy", "conflicting_accuracy"]}, 2),
        ({"limits": ["accuracy_gap_place>=-0.1"]}, 2),
        ({"objectives": ["mine", "rd"], "metrics": ["mine.py:MINE"]}, 2),
    ],
)
def test_a_goal_that_needs_trains_bias_is_refused(tmp_path, cli, goals, status):
    (tmp_path / "mine.py").write_text(OWN_METRIC)
    data = PETS | {"path": str(blanked(tmp_path, in_train)), "split": "part"}
    keys = {"params": {"method": "vanilla"}, "objectives": ["unbiased_accuracy", "rd"]} | goals
    ended = cli("sweep", write_sweep(tmp_path, trainer="images", data=data, **keys), "--dry-run")
    assert ended.status == status, ended.err
    assert "null on val: conflicting_accuracy," in ended.err
    if status:
        assert "worst_group_accuracy, rd and eo need none" in ended.err.splitlines()[-1]


OWN_TRAINER = """import fairtune
def train(run):
    assert set(run.data["train"].group) == {-1}
    return {
        name: fairtune.Predictions(predicted=split.y, group=split.group)
        for name, split in run.data.items()
    }
"""


def test_a_sweep_runs_and_counts_no_training_row_in_a_group(tmp_path):
    (tmp_path / "own.py").write_text(OWN_TRAINER)
    data = PETS | {"path": str(blanked(tmp_path, in_train)), "split": "part"}
    studies = {
        "own": {"trainer": "own.py:train"},
        "vanilla": {"params": {"method": "vanilla", "epochs": 1}},
    }
    keys = {"trainer": "images", "data": data, "objectives": ["unbiased_accuracy", "rd"]}
    path = write_sweep(tmp_path, **keys, studies=studies)
    found = sweep_in_this_process(path, mlflow=False, results=tmp_path / "results")
    assert found.runs["error"].isna().all(), found.runs["error"].tolist()
    assert found.runs["val_unbiased_accuracy"].notna().all()
    assert found.runs["val_conflicting_accuracy"].isna().all()
    assert found.curves["train_conflicting_loss"].isna().all()
    with pytest.raises(InputError, match="unless every training row has its bias label"):
        found.pareto(against="conflicting_accuracy")
    folder = SweepFolder(found.path)
    grid = grad_cam_grid(folder, run_ids=[], studies=[], where={}, images=8, layer=None)
    assert grid.is_conflicting is None
    assert len(set(zip(grid.label, grid.groups, strict=True))) == 8
