"""DISC's concept images: a folder with one folder of images for each concept."""

import hashlib
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from fairtune.core.errors import InputError
from fairtune.data.values import Texts
from fairtune.trainers.images.weight_files import paths_as_texts, with_digests


def concept_files(entry: str) -> list[list[str]]:
    """Each concept's files, from a FOLDER#DIGEST entry. Raises `InputError` if they've changed."""
    folder = Path(entry.rpartition("#")[0])
    if _entry(folder) != entry:
        raise InputError(f"{folder}: doesn't hold the images that the sweep started with")
    return _listed(folder)


def _listed(folder: Path) -> list[list[str]]:
    # It brings the table readers, which a sweep without concepts needn't load.
    from fairtune.data.images.files import images_in

    inner = sorted(each for each in folder.glob("[!.]*") if each.is_dir())
    concepts = [files for each in inner if (files := list(map(str, images_in(each))))]
    if len(concepts) < 2:
        raise InputError(
            f"{folder}: expected a folder of images for each of two or more concepts, "
            f"such as {folder / 'water'} and {folder / 'forest'}"
        )
    return concepts


def _entry(folder: Path) -> str:
    # Every exported model imports this module, and a table's lacks the image cache's libraries.
    from fairtune.data.images.digests import digests_of

    contents = [digests_of(files).tolist() for files in _listed(folder)]
    return f"{folder}#{hashlib.sha256(repr(contents).encode()).hexdigest()[:16]}"


ConceptFolder = Annotated[
    Texts,
    BeforeValidator(paths_as_texts),
    AfterValidator(lambda given: with_digests(given, _entry)),
]
