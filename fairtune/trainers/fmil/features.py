"""A split's features as a matrix, in the form that is cheapest to multiply on the device."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from fairtune.counts import Array
from fairtune.data.dataset import Split

# Below this share of non-zero entries, looking weights up beats a dense product.
_DENSE_FROM = {"cpu": 0.5, "cuda": 0.02}
_MAX_DENSE_CELLS = 2**28
# Made between steps, each batch would find SciPy's code gone from the processor's cache.
_BATCHES_AHEAD = 64


class SparseMatrix:
    """Multiplies by summing rows that it looks up, so its zeros cost nothing."""

    def __init__(self, compressed: Any, device: torch.device) -> None:
        """Takes SciPy's CSR form of the matrix, or the CSC form of its transpose."""
        self._columns, self._starts, self._values = (
            torch.from_numpy(each).to(device, non_blocking=True)
            for each in (compressed.indices, compressed.indptr, compressed.data)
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
        return cls(SparseMatrix(csr, device), SparseMatrix(csr.tocsc(), device))


class Inputs(NamedTuple):
    """Rows of numbers, one-hot categories and a 1 for the bias, as `differences @ basis`."""

    differences: Matrix
    basis: Matrix


class Features:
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
        batches = np.split(order, np.cumsum(sizes)[:-1])
        for start in range(0, len(batches), _BATCHES_AHEAD):
            yield from [self._sparse(each) for each in batches[start : start + _BATCHES_AHEAD]]

    def in_slices(self, size: int) -> list[Inputs]:
        rows = np.arange(self._differences.shape[0])
        return list(self.in_batches(rows, np.bincount(rows // size).tolist()))

    def _sparse(self, rows: Array) -> Inputs:
        return Inputs(Matrix.of_sparse(self._differences[rows], self._device), self._basis)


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
