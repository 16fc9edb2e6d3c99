"""Generated images, in the exact layouts of the published benchmarks and of a user's table."""

import csv
import itertools

import numpy as np
from PIL import Image

CELEBA_ATTRIBUTES = ["5_o_Clock_Shadow", "Heavy_Makeup", "Male", "Smiling", "Wearing_Lipstick"]
UTKFACE_ODD_NAMES = {
    "no race": ["39_1_20170101000000001.jpg.chip.jpg"],
    "misspelt": ["24_0_1_20170101000000002 .jpg.chip.jpg", "55_0_0_20170101000000003jpg.chip.jpg"],
}


def save_image(path, *codes, side=12):
    """Each code sets one channel's level, so a test can read the labels back from the pixels."""
    # Splits are drawn by content, so that must not depend on which tests ran before.
    noise = np.random.default_rng(list(path.name.encode())).integers(0, 9, (side, side, 3))
    pixels = noise + 25 * np.array([*codes, 0, 0][:3])
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path, quality=95, subsampling=0)


def codes_in(images):
    return np.rint((np.asarray(images).mean(axis=(1, 2)) - 4) / 25).astype(int)


def combinations(attributes, aligned, conflicting):
    """(label, *biases), repeated by whether all of them agree."""
    for codes in itertools.product((0, 1), repeat=1 + attributes):
        yield from [codes] * (aligned if len(set(codes)) == 1 else conflicting)


def published_rows(attributes):
    sizes = {0: (6, 1), 1: (2, 2), 2: (1, 1)}
    return [(split, *row) for split in sizes for row in combinations(attributes, *sizes[split])]


def utkface(root, names=None):
    cells = list(itertools.product((5, 15, 30), (0, 1), (0, 3)))
    names = names or [
        *(f"{a}_{g}_{r}_2017010{n:010}.jpg.chip.jpg" for a, g, r in cells for n in range(40)),
        *itertools.chain(*UTKFACE_ODD_NAMES.values()),
    ]
    for name in names:
        age, gender, race = name.split("_")[:3]
        save_image(root / "UTKFace" / name, int(gender), race != "0", int(age) <= 10, side=8)
    return root


def celeba(root, kaggle=False):
    folder = root / "img_align_celeba" / ("img_align_celeba" if kaggle else "")
    attributes, partition = [], []
    for number, (split, male, lipstick, makeup) in enumerate(published_rows(2), start=1):
        save_image(folder / f"{number:06}.jpg", male, lipstick, makeup)
        signs = [2 * flag - 1 for flag in (0, makeup, male, 1, lipstick)]
        attributes.append([f"{number:06}.jpg", *signs])
        partition.append([f"{number:06}.jpg", split])
    if kaggle:
        write_csv(root / "list_attr_celeba.csv", ["image_id", *CELEBA_ATTRIBUTES], attributes)
        write_csv(root / "list_eval_partition.csv", ["image_id", "partition"], partition)
        return root
    lines = [str(len(attributes)), " ".join(CELEBA_ATTRIBUTES) + " "]
    lines += [name + "".join(f" {sign:2}" for sign in signs) for name, *signs in attributes]
    (root / "list_attr_celeba.txt").write_text("\n".join(lines) + "\n")
    (root / "list_eval_partition.txt").write_text("".join(f"{n} {s}\r\n" for n, s in partition))
    return root


def waterbirds(root):
    folder, rows = root / "waterbird_complete95_forest2water2", []
    for number, (split, bird, place) in enumerate(published_rows(1), start=1):
        name = f"00{bird + 1}.Some_Bird/Some_Bird_{number:04}.jpg"
        save_image(folder / name, bird, place)
        rows.append([number, name, bird, split, place, "/o/ocean/00002178.jpg"])
    header = ["img_id", "img_filename", "y", "split", "place", "place_filename"]
    write_csv(folder / "metadata.csv", header, rows)
    return root


def urbancars(root):
    held_out = "bg-0.5_co_occur_obj-0.5"
    folders = ["bg-0.95_co_occur_obj-0.95/train", f"{held_out}/val", f"{held_out}/test"]
    for number, (split, *codes) in enumerate(published_rows(2)):
        kinds = [("urban", "country")[code] for code in codes]
        folder = root / folders[split] / "obj-{}_bg-{}_co_occur_obj-{}".format(*kinds)
        save_image(folder / f"{number:03}.jpg", *codes)
        save_image(folder / f"{number:03}_mask.png", 9, 9, 9)
    return root


def corrupted_cifar(root, shares=("5pct", "0.5pct")):
    parts = {"test": range(10)}
    for share in shares:
        parts |= {
            f"{share}/align": [0, 0],
            f"{share}/conflict": [1],
            f"{share}/valid": [*range(10)] * 2,
        }
    for (folder, offsets), label in itertools.product(parts.items(), range(10)):
        for number, offset in enumerate(offsets):
            bias, is_rare = (label + offset) % 10, folder.startswith("0.5")
            path = root / "cifar10c" / folder / str(label) / f"{number}_{label}_{bias}.png"
            save_image(path, label, bias, is_rare, side=8)
    return root


BENCHMARKS = {
    "biased-utkface": utkface,
    "celeba": celeba,
    "waterbirds": waterbirds,
    "urbancars": urbancars,
    "corrupted-cifar10": corrupted_cifar,
}


def write_csv(path, header, rows, **dialect):
    with path.open("w", newline="") as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


def pets(root, aligned=24, conflicting=12):
    """A user's table, whose header and rows are returned beside its path."""
    rows = []
    for number, (pet, place, light) in enumerate(combinations(2, aligned, conflicting)):
        save_image(root / "Photos" / f"img_{number}.png", pet, place, light)
        words = ("cat", "dog")[pet], ("indoors", "outdoors")[place], ("no", "yes")[light]
        rows.append([f"Photos/img_{number}.png", *words])
    header = ["photo", "pet", "place", "flash"]
    return write_csv(root / "pets.csv", header, rows), header, rows


PETS = {"name": "images", "file": "photo", "label": "pet", "bias": ["place", "flash"], "size": 16}
