"""DISC's concepts: their folder of images, and finding those that a network leans on."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from fairtune.core.errors import InputError
from fairtune.data.images.digests import digests_of
from fairtune.data.values import Texts
from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.weight_files import paths_as_texts, with_digests

if TYPE_CHECKING:
    from torch import Tensor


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
    contents = [digests_of(files).tolist() for files in _listed(folder)]
    return f"{folder}#{hashlib.sha256(repr(contents).encode()).hexdigest()[:16]}"


ConceptFolder = Annotated[
    Texts,
    BeforeValidator(paths_as_texts),
    AfterValidator(lambda given: with_digests(given, _entry)),
]


class ConceptBank:
    """The concepts' images, squeezed to the network's size."""

    def __init__(self, entry: str, size: int) -> None:
        from fairtune.data.images.cache import CachedImages

        by_concept = concept_files(entry)
        files = [file for each in by_concept for file in each]
        self._pixels = np.asarray(CachedImages(files, digests_of(files), size))
        self._sizes = torch.tensor(list(map(len, by_concept)))
        self.concept = torch.repeat_interleave(self._sizes)
        """Of each image."""

    def __len__(self) -> int:
        return len(self._sizes)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self._pixels[rows.numpy()])

    def drawn(self, concepts: Tensor) -> Tensor:
        """An image of each of these concepts, at random."""
        sizes, starts = self._sizes[concepts], (self._sizes.cumsum(0) - self._sizes)[concepts]
        return self[starts + torch.randint(2**31, concepts.shape) % sizes]


def directions(features: Tensor, concept: Tensor) -> Tensor:
    """For each concept, the unit vector from all other images' mean features to its own."""
    member = functional.one_hot(concept).T.to(features)
    own, others = (functional.normalize(each, p=1) @ features for each in (member, 1 - member))
    return functional.normalize(own - others)


def clusters(features: Tensor, labels: Tensor, count: int, seed: int) -> Tensor:
    """Each row's cluster within its class, by a Gaussian mixture."""
    # scikit-learn takes a second to import.
    from sklearn.mixture import GaussianMixture

    found = torch.zeros_like(labels)
    for label in labels.unique():
        rows = features[labels == label].double().cpu().numpy()
        if len(rows) > count:
            mixture = GaussianMixture(count, covariance_type="diag", random_state=seed)
            found[labels == label] = torch.tensor(mixture.fit_predict(rows)).to(found)
    return found


def sensitivities(
    features: Tensor, logits: Tensor, labels: Tensor, environment: Tensor, towards: Tensor
) -> tuple[Tensor, Tensor]:
    """For each concept, how much its pull varies between environments, and the class it pulls to.

    A pull is the last layer's step down its gradient, along the concept's direction.
    """
    errors = functional.one_hot(labels, logits.shape[1]) - logits.softmax(dim=1)
    along = features @ towards.T
    members = [environment == each for each in environment.unique()]
    pulls = torch.stack([along[each].T @ errors[each] / each.sum() for each in members])
    dominant = pulls.sum(dim=0).argmax(dim=1)
    return pulls[:, torch.arange(len(towards)), dominant].var(dim=0, correction=0), dominant
