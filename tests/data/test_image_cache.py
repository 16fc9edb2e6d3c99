"""`fairtune cache`."""

import json
import os
import time

import numpy as np
import pytest
from filelock import FileLock

from fairtune.data.images.settings import ImageTableSettings
from tests.image_trees import PETS, pets


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRTUNE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def data(folder, tmp_path):
    return ImageTableSettings(**PETS, path=pets(tmp_path, 8, 4)[0]).load()


def age(*paths, days=40):
    for path in paths:
        os.utime(path, (time.time() - days * 86400,) * 2)


def features_of(images):
    path = images.path.with_name(f"{images.contents}-16-vit_s.lvd142m.features")
    path.write_bytes(bytes(100))
    return path


def test_it_lists_what_each_entry_is(cli, data, tmp_path):
    train = data["train"].x
    features = features_of(train)
    entries = {each["name"]: each for each in json.loads(cli("cache", "--json").out)["entries"]}
    kinds = sorted(each["kind"] for each in entries.values())
    assert kinds == ["features", "hashes", *["images"] * 4]
    assert {each["source"] for each in entries.values()} == {str(tmp_path / "Photos")}
    listed = entries[train.path.name]
    assert (listed["images"], listed["side"], listed["bytes"]) == (22, 16, 22 * 16 * 16 * 3)
    assert entries[features.name]["backbone"] == "vit_s.lvd142m"
    assert "images (22) at 16 pixels" in cli("cache").out


def test_older_than_goes_by_the_last_use(cli, data, folder):
    age(*folder.iterdir())
    data["val"].x.ensure()
    assert len(json.loads(cli("cache", "--older-than", "30d", "--json").out)["entries"]) == 4
    assert json.loads(cli("cache", "--prune", "--older-than", "50d", "--json").out)["removed"] == []
    assert cli("cache", "--prune", "--older-than", "30d").status == 0
    assert list(folder.glob("*.rgb")) == [data["val"].x.path]
    refused = cli("cache", "--prune", "--older-than", "30")
    assert (refused.status, "--older-than" in refused.err) == (2, True)


def test_pruning_spares_what_is_in_use_and_the_rest_is_made_again(cli, data, folder):
    before = np.array(data["test"].x)
    training = np.asarray(data["train"].x)
    parts = features_of(data["val"].x).with_suffix(".parts")
    parts.mkdir()
    with FileLock(data["val"].x.path.with_suffix(".lock")):
        assert "kept 3 of 7 entries" in cli("cache", "--prune").err
    assert set(folder.glob("*.rgb")) == {data["train"].x.path, data["val"].x.path}
    assert np.array_equal(data["test"].x, before)
    del training
    age(parts)
    assert cli("cache", "--prune").err == ""
    assert {path.suffix for path in folder.iterdir()} <= {".lock"}


def test_pruning_leaves_other_files_alone(cli, data, folder, tmp_path):
    stem = data["train"].x.contents
    others = [
        folder / name for name in ("a.rgb", "b.features", "c.tmp", f"{stem}.png", "d.parts/e")
    ]
    others.append(folder / "inner" / data["train"].x.path.name)
    for path in others:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    (link := folder / f"{stem}-16-link.parts").symlink_to(tmp_path / "Photos")
    age(*others, folder / "d.parts")
    assert cli("cache", "--prune").status == 0
    assert [path.read_text() for path in others] == ["mine"] * 6
    assert len(list(link.iterdir())) == 40


def test_a_missing_folder_is_an_empty_cache_and_stays_missing(cli, folder):
    ended = cli("cache", "--prune")
    assert (ended.status, "nothing" in ended.out, folder.exists()) == (0, True, False)
