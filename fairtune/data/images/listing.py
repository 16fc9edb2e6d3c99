"""Which image files a data set has, and what is known of each. Nothing is decoded here."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fairtune.core.counts import Array, Vocabulary
from fairtune.data.dataset import SPLITS, draw_splits
from fairtune.data.images.digests import digests_of
from fairtune.data.settings import file_hash
from fairtune.findings import Finding

UNUSED = -1
TRAIN, VAL, AUDIT, TEST = range(len(SPLITS))


@dataclass(frozen=True)
class Listing:
    """Every array has one entry a file. Which files are listed follows from no swept key."""

    files: Sequence[str]
    label: Array
    group: Mapping[str, Array]
    """`UNKNOWN` for a training image without a bias label."""
    vocabulary: Vocabulary
    split_of: Array
    """An index into `SPLITS`, or `UNUSED`."""
    tables: Sequence[Path] = ()
    """The files that hold the labels. Without any, the images' names do."""
    root: Path = Path()
    findings: Sequence[Finding] = ()
    cluster: Array | None = None
    """Equal for the images of one person, or whatever else was sampled."""
    split_fault: Finding | None = None

    def contents_hash(self) -> str:
        digest = hashlib.sha256(digests_of(self.files).tobytes())
        names = (file.removeprefix(str(self.root)) for file in self.files)
        for text in map(file_hash, self.tables) if self.tables else names:
            digest.update(text.encode(errors="surrogateescape"))
        return digest.hexdigest()[:16]


def splits_by_content(files: Sequence[str], fractions: Sequence[float], seed: int) -> Array:
    """Assign each image a split from its hash, so that copies stay together, in any order."""
    return draw_splits(np.unique(digests_of(files), return_inverse=True)[1], fractions, seed)


def with_audit(split_of: Array, unit: Array, cells: Array, seed: int) -> Array:
    """Val halved by whole units, and within each cell so that a rare one reaches both halves."""
    return np.where(half_of(split_of == VAL, unit, cells, seed), AUDIT, split_of)


def half_of(is_among: Array, unit: Array, cells: Array, seed: int) -> Array:
    """Whether each row is in a random half of these rows' units, taken evenly from every cell."""
    distinct, first = np.unique(unit[is_among], return_index=True)
    order = np.random.default_rng(seed).permutation(len(distinct))
    order = order[np.argsort(cells[is_among][first][order], kind="stable")]
    return np.asarray(is_among & np.isin(unit, distinct[order[1::2]]))


def published(
    files: Sequence[str],
    label: Array,
    group: Mapping[str, Array],
    vocabulary: Vocabulary,
    split_of: Array,
    *,
    seed: int,
    root: Path,
    tables: Sequence[Path] = (),
) -> Listing:
    """A benchmark that comes with train, val and test."""
    split_of = with_audit(split_of, digests_of(files), vocabulary.cells_of(label, group), seed)
    return Listing(files, label, group, vocabulary, split_of, tables, root)
