import io
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

from fairtune.core.errors import InputError
from fairtune.data.images.decode import decoded
from fairtune.data.images.files import listed_images
from fairtune.data.images.settings import ImageTableSettings
from tests.helpers import write_sweep
from tests.image_trees import PETS, codes_in, pets, save_image, write_csv
from tests.tables import facts


def settings(path, **keys):
    return ImageTableSettings(**PETS | {"path": path} | keys)


def contents(data):
    return data.vocabulary, [
        (
            np.asarray(split.x).tobytes(),
            split.y.tolist(),
            [each.tolist() for each in split.group.values()],
        )
        for split in data.splits.values()
    ]


def test_each_image_gets_its_own_rows_labels(tmp_path):
    data = settings(pets(tmp_path)[0]).load()
    assert data.vocabulary.classes == ("cat", "dog")
    assert data.vocabulary.attributes == {"place": ("indoors", "outdoors"), "flash": ("no", "yes")}
    assert [len(split.y) for split in data.splits.values()] == [66, 18, 18, 18]
    for split in data.splits.values():
        assert np.array_equal(codes_in(split.x).T, [split.y, *split.group.values()])
    assert facts(data, "image-summary")["columns"][0] == ["classes", [["cat", 60], ["dog", 60]]]


def test_a_table_as_people_save_it_gives_the_same_data(tmp_path):
    path, header, rows = pets(tmp_path)
    typed = [
        [
            file.replace("/", "\\").upper(),
            f" {pet.title()}",
            place,
            "TRUE" if n % 2 and flash == "yes" else flash,
        ]
        for n, (file, pet, place, flash) in enumerate(rows)
    ]
    lines = [[], [name.upper() for name in header], *typed[:50:-1], [], *typed[:51]]
    other = write_csv(tmp_path / "typed.csv", ["Our pets"], lines, delimiter=";")
    assert contents(settings(other).load()) == contents(settings(path).load())


def test_identical_files_share_a_split_and_a_stated_leak_gets_a_notice(tmp_path):
    path, header, rows = pets(tmp_path)
    shutil.copytree(tmp_path / "Photos", tmp_path / "Copies")
    copies = [[file.replace("Photos", "Copies"), *rest] for file, *rest in rows]
    data = settings(write_csv(path, header, rows + copies)).load()
    assert sum(len(set(split.rows)) for split in data.splits.values()) == len(rows)
    marked = [[*row, "train"] for row in rows]
    marked += [[*row, ("val", "test")[n % 2]] for n, row in enumerate(copies)]
    data = settings(write_csv(path, [*header, "set"], marked), split="set").load()
    assert ["test", "train", 60] in facts(data, "duplicate-images")["overlaps"]
    assert data.split_fault in data.findings


def test_a_copy_in_another_format_voids_a_certificate_and_one_in_the_same_split_counts_once(
    tmp_path,
):
    path, header, rows = pets(tmp_path)
    marked = [[*row, ("train", "val", "audit", "test")[n % 7 % 4]] for n, row in enumerate(rows)]
    assert (
        settings(write_csv(path, [*header, "set"], marked), split="set").load().split_fault is None
    )
    Image.open(tmp_path / rows[2][0]).save(tmp_path / "copy.bmp")
    for split in ("train", "audit"):
        write_csv(path, [*header, "set"], [*marked, ["copy.bmp", *rows[2][1:], split]])
        data = settings(path, split="set").load()
        assert ("copy.bmp" in str(data.split_fault)) == (split == "train")
    assert len(set(data["audit"].cluster)) == len(data["audit"].y) - 1


def test_photos_of_one_subject_need_a_cluster(tmp_path):
    path, header, rows = pets(tmp_path)
    write_csv(path, [*header, "subject"], [[*row, n // 4] for n, row in enumerate(rows)])
    assert settings(path).load().split_fault.facts["column"] == "subject"
    data = settings(path, cluster="subject").load()
    assert data.split_fault is None
    for split in data.splits.values():
        assert set(np.unique(split.cluster, return_counts=True)[1]) == {4}


def test_an_image_with_two_labels_gets_a_notice(tmp_path):
    path, header, rows = pets(tmp_path)
    data = settings(write_csv(path, header, [*rows, [rows[0][0], "dog", *rows[0][2:]]])).load()
    assert facts(data, "duplicate-images-disagree")["images"] == 1


def test_a_marked_val_is_halved_by_content_and_by_cell(tmp_path):
    path, header, rows = pets(tmp_path, aligned=6, conflicting=6)
    marked = [[*row, ("train", "val", "test")[n % 3]] for n, row in enumerate(rows)]
    marked += [row for row in marked if row[-1] == "val"]
    data, backwards = (
        settings(write_csv(path, [*header, "set"], each), split="set").load()
        for each in (marked, marked[::-1])
    )
    assert contents(data) == contents(backwards)
    assert not set(data["val"].rows) & set(data["audit"].rows)
    assert (data.vocabulary.cell_counts(data["val"].y, data["val"].group)[..., :-1] == 2).all()


def test_an_objective_that_val_cant_give_is_refused(cli, tmp_path):
    path, header, rows = pets(tmp_path)
    marked = [[*row, {0: "val", 1: "val", 2: "test"}.get(n, "train")] for n, row in enumerate(rows)]
    write_csv(path, [*header, "set"], marked)
    keys = {"data": PETS | {"path": "pets.csv", "split": "set"}}
    sweep = write_sweep(tmp_path, trainer="badd", objectives=["in_distribution_accuracy"], **keys)
    ended = cli("sweep", sweep, "--dry-run")
    assert (ended.status, "needs in_distribution_accuracy on val" in ended.err) == (2, True)


def test_pixels_are_decoded_once_on_each_node_and_mapped(tmp_path, monkeypatch):
    images = settings(pets(tmp_path)[0], size=64).load()["train"].x
    sent = pickle.dumps(images)
    assert len(sent) < np.asarray(images).nbytes / 20
    monkeypatch.setenv("FAIRTUNE_CACHE", str(tmp_path / "another node"))
    there = np.asarray(pickle.loads(sent))
    assert isinstance(there.base, np.memmap)
    shutil.rmtree(tmp_path / "Photos")
    assert np.array_equal(np.asarray(images), there)


def test_a_node_with_another_file_of_that_name_refuses_it(tmp_path, monkeypatch):
    asked = settings(pets(tmp_path)[0])
    before, images = asked.contents_hash(), asked.load()["val"].x
    save_image(tmp_path / images.files[0], 5)
    assert asked.contents_hash() != before
    monkeypatch.setenv("FAIRTUNE_CACHE", str(tmp_path / "another node"))
    with pytest.raises(InputError, match="is not the file that the sweep started with"):
        np.asarray(images)


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def palette_image():
    image = Image.new("P", (8, 8), 1)
    image.putpalette([0, 0, 0, 200, 100, 50])
    return image


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        (saved(Image.new("L", (8, 8), 90)), [90, 90, 90]),
        (saved(Image.new("1", (8, 8), 1)), [255, 255, 255]),
        (saved(Image.new("I;16", (8, 8), 90 * 257)), [90, 90, 90]),
        (saved(Image.new("I;16", (8, 8), 90 * 257), "PPM"), [90, 90, 90]),
        (saved(Image.new("RGBA", (8, 8), (200, 100, 50, 255))), [200, 100, 50]),
        (saved(Image.new("RGBA", (8, 8), (200, 100, 50, 0))), [255, 255, 255]),
        (saved(Image.new("LA", (8, 8), (0, 128))), [127, 127, 127]),
        (saved(palette_image()), [200, 100, 50]),
        (saved(palette_image(), "GIF"), [200, 100, 50]),
        (saved(palette_image(), transparency=1), [255, 255, 255]),
        (saved(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"), [255, 0, 0]),
    ],
    ids=lambda each: "" if isinstance(each, bytes) else str(each),
)
def test_every_kind_of_pixel_becomes_the_colour_that_a_viewer_shows(content, colour):
    assert np.abs(decoded(content, 4, "file").astype(int) - colour).max() <= 1


@pytest.mark.parametrize(
    ("orientation", "corner"), [(1, 0), (2, 1), (3, 3), (4, 2), (5, 0), (6, 1), (7, 3), (8, 2)]
)
def test_exif_orientation_is_applied(orientation, corner):
    pixels, exif = np.zeros((64, 96), np.uint8), Image.Exif()
    pixels[:32, :48], exif[0x0112] = 255, orientation
    upright = decoded(saved(Image.fromarray(pixels), "JPEG", exif=exif), 2, "file")
    assert upright[..., 0].argmax() == corner


def write_text(path):
    path.write_text("<html>not found</html>")


def truncate(path):
    path.write_bytes(path.read_bytes()[:150])


def write_floats(path):
    path.write_bytes(saved(Image.new("F", (8, 8), 0.5), "TIFF"))


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda path: path.unlink(), "row 9: 'Photos/img_7.png' is no file under"),
        (write_text, "img_7.png: is no image"),
        (truncate, "img_7.png: can't be read as an image"),
        (lambda path: Image.new("I;16", (8, 8), 2000).save(path), "if it holds 12-bit values"),
        (write_floats, "img_7.png: can't be read as an image: its 32-bit values"),
    ],
)
def test_a_bad_file_is_named_before_training(cli, tmp_path, damage, expected):
    pets(tmp_path)
    damage(tmp_path / "Photos/img_7.png")
    ended = cli("sweep", write_sweep(tmp_path, trainer="badd", data=PETS | {"path": "pets.csv"}))
    assert (ended.status, expected in ended.err) == (2, True), ended.err
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        (0, "", "names no image file"),
        (1, "", "row 2: the empty cell is blank"),
        (1, "N/A", "is blank"),
    ],
)
def test_a_blank_cell_is_refused(tmp_path, column, cell, expected):
    path, header, rows = pets(tmp_path)
    rows[0][column] = cell
    with pytest.raises(InputError, match=expected):
        settings(write_csv(path, header, rows)).load()


def test_a_folder_a_file_and_a_table_each_list_images_to_predict_for(tmp_path):
    path, _, rows = pets(tmp_path)
    (tmp_path / "Photos/._img_1.png").write_text("macOS")
    about, expected = {"preprocessing": {"file": "photo"}}, [tmp_path / row[0] for row in rows]
    assert listed_images(path, about) == expected
    assert listed_images(tmp_path, about) == sorted(expected)
    assert listed_images(expected[0], about) == expected[:1]
