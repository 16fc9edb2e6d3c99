"""Scores, truth and models on disk, and their checksums."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import fairtune
from fairtune.core.counts import UNKNOWN, Vocabulary
from fairtune.core.scores import Truth
from fairtune.store import scores as files
from fairtune.store.folder import SweepFolder
from fairtune.store.snapshot import MissingScoresError, Snapshot
from tests.helpers import sweep_in_this_process, write_sweep

KEYS = {
    "params": {"epochs": 2, "hidden": 4, "lr": 0.02, "threshold": 0.4},
    "space": {"alpha": [0.4, 0.7, 0.99, 1.0]},
    "sampler": "grid",
}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    return sweep_in_this_process(write_sweep(folder, **KEYS), results=folder / "results")


@pytest.fixture
def found(swept, tmp_path):
    shutil.copytree(swept.path, tmp_path / "results/sweep")
    return fairtune.load(results=tmp_path / "results")


def test_scores_give_the_stored_counts_and_the_truth_stands_once(swept, adult):
    stored = Snapshot(SweepFolder(swept.path))
    for run in stored.runs:
        recorded = stored.counts(run)
        kept = {split: stored.scores(run, split) for split in ("val", "test")}
        for split, scores in (kept | {"audit": stored.audit_scores(run)}).items():
            np.testing.assert_equal(vars(scores.counts), vars(recorded[split]))
            np.testing.assert_equal(scores.truth.row, adult[split].rows)
            assert np.mean((scores.score >= 0.4) == scores.predicted) > 0.9999
    assert len(list((swept.path / "truth").iterdir())) == 1


def test_users_get_val_and_test_but_not_audit(swept):
    row = swept.runs.iloc[-1]
    test = swept.scores(row["run_id"][:8], "test")
    assert list(test) == ["row", "group_sex", "label", "predicted", "score"]
    assert (test["label"] == test["predicted"]).mean() == pytest.approx(row["test_accuracy"])
    with pytest.raises(fairtune.InputError, match="audit scores are read only to certify"):
        swept.scores(row["run_id"], "audit")


@pytest.mark.parametrize("keep", ["front", "none"])
def test_keep_models_bounds_scores_too(tmp_path, keep):
    keys = KEYS | {"objectives": ["accuracy"], "keep_models": keep}
    found = sweep_in_this_process(write_sweep(tmp_path, **keys), results=tmp_path / "results")
    kept = [{path.stem for path in found.path.glob(f"{part}/*")} for part in ("models", "scores")]
    by_accuracy = found.runs.sort_values("val_accuracy")["run_id"].tolist()
    assert kept[0] == kept[1] == set(by_accuracy[-1:] if keep == "front" else [])
    with pytest.raises(MissingScoresError, match=rf"weren't kept \(keep_models: {keep}\)"):
        found.scores(by_accuracy[0], "val")


def zero_a_stretch(path, other):
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    path.write_bytes(content[:start] + bytes(len(content) - start))


def cut_short(path, other):
    path.write_bytes(path.read_bytes()[:-10])


def swap(path, other):
    shutil.copyfile(other, path)


@pytest.mark.parametrize("damage", [zero_a_stretch, cut_short, swap])
def test_damaged_or_swapped_files_are_refused(found, damage, tmp_path):
    first, second = found.runs["run_id"][:2]
    for part in ("models", "scores"):
        damage(*(found.path / part / f"{each}.safetensors" for each in (first, second)))
    with pytest.raises(fairtune.InputError, match=f"scores/{first}.safetensors: the file is dam"):
        found.scores(first, "val")
    with pytest.raises(fairtune.InputError, match=f"models/{first}.*damaged.*--retrain"):
        found.export(tmp_path / "model", run=first)
    assert not (tmp_path / "model").exists()


def test_damaged_weights_can_be_trained_again(found, tmp_path):
    first = found.runs["run_id"][0]
    zero_a_stretch(found.path / f"models/{first}.safetensors", None)
    exported = found.export(tmp_path / "model", run=first, retrain=True)
    assert "retrained-differs" not in [each.code for each in exported.findings]
    assert exported.metrics["test"]["accuracy"] == found.runs["test_accuracy"][0]


def test_damaged_truth_is_refused(found):
    zero_a_stretch(next(found.path.glob("truth/*")), None)
    with pytest.raises(fairtune.InputError, match=r"truth/\w+\.safetensors: the file is damaged"):
        found.scores(found.runs["run_id"][0], "val")


def round_trip(folder: Path, scores):
    truth, own = files.truth_file({"val": scores.truth}), files.scores_file({"val": scores}, {})
    truth.write(folder / "truth")
    own.write(folder / "scores")
    rows = files.read_truth(folder / "truth", files.index_checksum(truth), "val")
    return files.read_scores(folder / "scores", files.index_checksum(own), "val", rows)


def made_up_scores(classes, rows=301):
    rng = np.random.default_rng(0)
    truth = Truth(
        Vocabulary(tuple(map(str, range(classes))), {"z": ("a", "b"), "a/b": ("c", "d")}),
        rng.integers(UNKNOWN, classes, rows),
        {"z": rng.integers(0, 2, rows), "a/b": rng.integers(0, 2, rows)},
        cluster=np.arange(rows) // 2,
        weight=rng.random(rows),
        row=np.arange(rows) * 2**25
        if classes == 2
        else rng.integers(2**64, size=rows, dtype=np.uint64),
    )
    return truth.scored(rng.dirichlet(np.ones(classes), rows))


@pytest.mark.parametrize("classes", [2, 3, 128, 129])
def test_every_array_comes_back_as_it_was(tmp_path, classes):
    scores = made_up_scores(classes)
    back = round_trip(tmp_path, scores)
    np.testing.assert_equal(vars(back.truth), vars(scores.truth))
    assert list(back.truth.vocabulary.attributes) == ["z", "a/b"]
    np.testing.assert_equal([back.predicted, back.score], [scores.predicted, scores.score])


def test_over_the_cap_many_classes_keep_their_predictions_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_SCORES", 200)
    many, two = made_up_scores(3), made_up_scores(2)
    back = round_trip(tmp_path, many)
    assert back.score is None
    np.testing.assert_equal(back.predicted, many.predicted)
    np.testing.assert_equal(round_trip(tmp_path, two).score, two.score)


@pytest.mark.parametrize(
    ("score", "predicted"),
    [(np.zeros(300), None), (np.zeros((301, 3)), None), (np.zeros(301), np.full(301, 2))],
)
def test_scores_of_other_rows_or_classes_are_refused(score, predicted):
    with pytest.raises(ValueError, match="expected"):
        made_up_scores(2).truth.scored(score, predicted)
