"""A split's features as a matrix, in the form that is cheapest to multiply on the device."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from fairtune.core.counts import Array
from fairtune.data.dataset import Split

# Below this share of non-zero entries, looking weights up beats a dense product.
_DENSE_FROM = {"cpu": 0.5, "cuda": 0.02}
_MAX_DENSE_CELLS = 2**28
# Made between steps, each batch would find SciPy's code gone from the processor's cache.
_BATCHES_AHEAD = 64


class SparseMatrix:
    """Multiplies by summing rows that it looks up, so its zeros cost nothing."""

    def __init__(self, columns: Array, starts: Array, values: Array, device: torch.device) -> None:
        """Takes the arrays of SciPy's CSR form."""
        self._columns, self._starts, self._values = (
            torch.from_numpy(each).to(device, non_blocking=True)
            for each in (columns, starts, values)
        )

    def __matmul__(self, table: Tensor) -> Tensor:
        return functional.embedding_bag(
            self._columns,
            table,
            self._starts,
            mode="sum",
            per_sample_weights=self._values,
            include_last_offset=True,
        )


class Matrix(NamedTuple):
    plain: Tensor | SparseMatrix
    transposed: Tensor | SparseMatrix

    @classmethod
    def of_sparse(cls, csr: Any, device: torch.device) -> "Matrix":
        [whole] = cls.in_blocks(csr, [csr.shape[0]], device)
        return whole

    @classmethod
    def in_blocks(cls, csr: Any, sizes: list[int], device: torch.device) -> list["Matrix"]:
        """Cut the rows into blocks. One transposition serves all, since SciPy's calls are slow."""
        width, first_rows = csr.shape[1], np.cumsum([0, *sizes]).tolist()
        firsts = csr.indptr[first_rows].tolist()
        # With columns of its own, each block is one stretch of the CSC form too.
        apart = csr.indices + np.repeat(np.arange(len(sizes)) * width, np.diff(firsts))
        shape = csr.shape[0], len(sizes) * width
        csc = sparse.csr_array((csr.data, apart, csr.indptr), shape).tocsc()
        blocks = []
        for at, (row, end) in enumerate(pairwise(first_rows)):
            own = slice(first := firsts[at], firsts[at + 1])
            by_row = csr.indptr[row : end + 1] - first
            by_column = csc.indptr[at * width : (at + 1) * width + 1] - first
            plain = SparseMatrix(csr.indices[own], by_row, csr.data[own], device)
            transposed = SparseMatrix(csc.indices[own] - row, by_column, csc.data[own], device)
            blocks.append(cls(plain, transposed))
        return blocks


class Inputs(NamedTuple):
    """Rows of numbers, one-hot categories and a 1 for the bias, as `differences @ basis`."""

    differences: Matrix
    basis: Matrix


class SparseFeatures:
    """Each row is held as the split's typical row plus its differences from it.

    Most cells of a census table hold their column's usual value, and so drop out.
    """

    def __init__(self, split: Split, categories: int, device: str) -> None:
        self._device = torch.device(device)
        self._differences, basis = _factored(split.x, np.asarray(split.codes), categories)
        self._basis = Matrix.of_sparse(basis, self._device)
        cells = math.prod(self._differences.shape)
        is_dense = self._differences.nnz >= _DENSE_FROM[self._device.type] * cells
        self._dense = None
        if is_dense and cells <= _MAX_DENSE_CELLS:
            self._dense = torch.tensor(self._differences.toarray(), device=device)

    def in_batches(self, order: Array, sizes: list[int]) -> Iterator[Inputs]:
        if self._dense is not None:
            for rows in torch.tensor(order, device=self._device).split(sizes):
                dense = self._dense.index_select(0, rows)
                yield Inputs(Matrix(dense, dense.T), self._basis)
            return
        for start in range(0, len(sizes), _BATCHES_AHEAD):
            ahead = sizes[start : start + _BATCHES_AHEAD]
            taken, order = np.split(order, [sum(ahead)])
            for each in Matrix.in_blocks(self._differences[taken], ahead, self._device):
                yield Inputs(each, self._basis)

    def in_slices(self, size: int) -> list[Inputs]:
        rows = np.arange(self._differences.shape[0])
        return list(self.in_batches(rows, np.bincount(rows // size).tolist()))


def _factored(numbers: Array, codes: Array, categories: int) -> tuple[Any, Any]:
    """The basis has a row for each number, and for each category that replaces its column's
    commonest. The typical row is added to those of the most varied column, which every row uses.
    """
    rows, first_category = numbers.shape
    unit = sparse.eye_array(first_category + categories + 1, dtype=numbers.dtype, format="csr")
    medians = np.quantile(numbers, 0.5, axis=0, method="lower")
    differences, basis = [sparse.csr_array(numbers - medians)], [unit[:first_category]]
    typical = sparse.csr_array(medians[None]) @ unit[:first_category]

    # The bias is a column with a single category.
    columns = [np.full(rows, categories), *codes.T]
    columns.sort(key=lambda column: -np.bincount(column).max())
    for column in columns:
        counts = np.bincount(column)
        commonest = counts.argmax()
        carries_typical = column is columns[-1]
        counts[commonest] *= carries_typical
        listed = np.flatnonzero(counts)
        own = np.flatnonzero(counts[column])
        entries = np.ones(len(own), numbers.dtype), (own, np.searchsorted(listed, column[own]))
        differences.append(sparse.csr_array(entries, (rows, len(listed))))
        offset = typical if carries_typical else -unit[[first_category + commonest]]
        basis.append(unit[first_category + listed] + offset[np.zeros_like(listed)])
        typical = typical - offset
    return sparse.hstack(differences, format="csr"), sparse.vstack(basis, format="csr")
