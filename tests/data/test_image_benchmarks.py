import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

from fairtune.core.errors import InputError
from fairtune.data.images.listing import TRAIN, UNUSED
from fairtune.data.sources import SOURCES
from tests import image_trees
from tests.helpers import write_sweep
from tests.image_trees import codes_in
from tests.tables import facts

REAL_NAMES = Path(__file__).parents[3] / "shared/data/layouts/utkface-file-names.txt.gz"


def settings(name, path, **keys):
    return SOURCES[name](name=name, path=path, size=8, **keys)


def assert_labels_are_the_pixels(data):
    for split in data.splits.values():
        stored = np.column_stack([split.y, *split.group.values()])
        assert np.array_equal(codes_in(split.x)[:, : stored.shape[1]], stored)


def sizes(data):
    return [len(split.y) for split in data.splits.values()]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("celeba", [18, 8, 8, 8]),
        ("waterbirds", [14, 4, 4, 4]),
        ("urbancars", [18, 8, 8, 8]),
        ("corrupted-cifar10", [30, 100, 100, 100]),
    ],
)
def test_a_published_layout_gives_each_image_its_labels_and_split(benchmarks, name, expected):
    data = settings(name, benchmarks / name).load()
    assert sizes(data) == expected
    assert_labels_are_the_pixels(data)
    for split in ("val", "audit"):
        assert (data.vocabulary.cell_counts(data[split].y, data[split].group)[..., :-1] == 1).all()


def test_kaggles_celeba_is_read_alike_and_any_attribute_can_be_the_bias(tmp_path, benchmarks):
    kaggle = settings("celeba", image_trees.celeba(tmp_path, kaggle=True)).load()
    assert sizes(kaggle) == [18, 8, 8, 8]
    assert list(kaggle.vocabulary.attributes) == ["wearing_lipstick", "heavy_makeup"]
    assert_labels_are_the_pixels(kaggle)
    smiling = settings("celeba", benchmarks / "celeba", bias="SMILING").load()
    assert smiling["train"].group["smiling"].all()
    with pytest.raises(InputError, match="did you mean 'Smiling'"):
        settings("celeba", benchmarks / "celeba", bias="smile").load()


def test_q_picks_the_cifar_folder_and_leaves_the_contents_hash(benchmarks):
    usual, rare = (settings("corrupted-cifar10", benchmarks, q=q) for q in (0.95, 0.995))
    assert codes_in(rare.load()["train"].x)[:, 2].all()
    assert not codes_in(usual.load()["train"].x)[:, 2].any()
    assert usual.contents_hash() == rare.contents_hash()
    with pytest.raises(InputError, match="2pct/align: holds no image; get it from"):
        settings("corrupted-cifar10", benchmarks, q=0.98).load()


def test_urbancars_is_whole_and_its_runs_are_apart_from_stored_ones_on_cropped_images(benchmarks):
    whole = settings("urbancars", benchmarks)
    assert whole.load().preprocessing == {"size": 8, "stored_size": 8}
    assert whole.identity()["whole images"]


def test_cifars_valid_folder_is_judged_by_its_counts_and_test_can_stand_in(tmp_path, benchmarks):
    assert settings("corrupted-cifar10", benchmarks).listing().split_fault is None
    root = shutil.copytree(benchmarks / "corrupted-cifar10", tmp_path / "copy")
    for path in root.glob("*/5pct/valid/*/*"):
        label = path.parent.name
        path.rename(path.with_stem(f"{path.stem}_{label}_{label}"))
    biased = settings("corrupted-cifar10", root).load()
    assert facts(biased, "biased-valid-folder")["val"] == 0
    assert biased.split_fault in [each for each in biased.findings if each.severity == "warns"]
    asked = settings("corrupted-cifar10", root, val_from="test")
    mended = asked.load()
    assert (sizes(mended), asked.listing().split_fault) == ([30, 25, 25, 50], None)
    held_out = np.concatenate([mended[name].rows for name in ("val", "audit", "test")])
    assert sorted(held_out) == sorted(biased["test"].rows)


def assert_cut_to_a_tenth(listing):
    [bias] = listing.group.values()
    for value in (0, 1):
        genders = listing.label[(listing.split_of == TRAIN) & (bias == value)]
        assert np.sum(genders != value) == np.sum(genders == value) // 10 > 0


@pytest.mark.parametrize(("bias", "channel"), [("race", 1), ("age", 2)])
def test_utkface_cuts_train_alone_to_a_tenth(benchmarks, bias, channel):
    asked = settings("biased-utkface", benchmarks / "biased-utkface", bias=bias)
    listing, data = asked.listing(), asked.load()
    assert_cut_to_a_tenth(listing)
    assert len(listing.files) == 482
    assert facts(data, "misnamed-images")["files"] == 1
    for split in data.splits.values():
        assert np.array_equal(codes_in(split.x)[:, [0, channel]].T, [split.y, split.group[bias]])
    is_teen = np.array([Path(file).name.startswith("15_") for file in listing.files])
    assert (listing.split_of[is_teen] == UNUSED).all() == (bias == "age")
    assert np.mean(data["test"].y != data["test"].group[bias]) > 0.3


@pytest.mark.skipif(not REAL_NAMES.exists(), reason="needs the list of UTKFace's file names")
def test_utkface_with_its_real_file_names_and_identical_files(tmp_path):
    names = gzip.decompress(REAL_NAMES.read_bytes()).decode().splitlines()
    for number, name in enumerate(names):
        # Listing decodes nothing. Files that are 20,000 apart are identical.
        (tmp_path / name).write_text(str(number % 20_000))
    listing = settings("biased-utkface", tmp_path).listing()
    assert (len(names), len(listing.files)) == (23_708, 23_705)
    assert_cut_to_a_tenth(listing)
    assert np.bincount(listing.split_of + 1)[2:] / 23_705 == pytest.approx(
        [0.05, 0.05, 0.1], abs=0.005
    )
    splits_of = {}
    for file, split in zip(listing.files, listing.split_of, strict=True):
        splits_of.setdefault(Path(file).read_text(), set()).add(max(split, TRAIN))
    assert max(map(len, splits_of.values())) == 1


@pytest.mark.parametrize("name", image_trees.BENCHMARKS)
def test_a_missing_benchmark_says_where_to_get_it_and_where_to_put_it(cli, tmp_path, name):
    sweep = write_sweep(tmp_path, trainer="badd", data=name)
    ended = cli("sweep", sweep, "--data-dir", "store")
    assert ended.status == 2
    assert "Get it from https://" in ended.err
    assert f"unpack it into {tmp_path / 'store' / name}" in ended.err
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("name", "pattern", "change", "expected"),
    [
        ("celeba", "000003.jpg", None, "000003.jpg: no such image file"),
        ("celeba", "list_eval_partition.txt", None, "list_eval_partition.txt is missing"),
        ("celeba", "list_eval_partition.txt", ("000002.jpg 0\n", ""), "000002.jpg has 'nan'"),
        ("celeba", "list_attr_celeba.txt", ("jpg -1 -1 -1", "jpg -1 -1  0"), "'0' for Male"),
        ("waterbirds", "metadata.csv", (".jpg,0,0,0", ".jpg,0,3,0"), "'3' is none of 0, 1, 2"),
        ("waterbirds", "*0002.jpg", None, "row 3: .* is no file under"),
        ("urbancars", "006.jpg", None, "co_occur_obj-country: holds no .jpg"),
    ],
)
def test_a_damaged_benchmark_is_named(tmp_path, benchmarks, name, pattern, change, expected):
    [path] = shutil.copytree(benchmarks / name, tmp_path / name).rglob(pattern)
    if change:
        path.write_text(path.read_text().replace(*change, 1))
    else:
        path.unlink()
    with pytest.raises(InputError, match=expected):
        settings(name, tmp_path / name).load()
