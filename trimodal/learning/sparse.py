"""Centred sparse features. Subtracting a mean would fill in every zero, so it is kept as a separate term."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np
from scipy import sparse

_FREQUENT = 0.04
"""A column with this proportion of its values set is quicker to multiply as a dense one."""
_CELLS_AT_ONCE = 2**21
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class CentredSparse:
    """The matrix `entries - marks @ centres`, with those of an array's operations that linear models need."""

    entries: sparse.csr_array
    marks: np.ndarray
    """Rows x terms: how much of each centre is taken from the row."""
    centres: np.ndarray
    """Terms x columns."""

    @classmethod
    def of(cls, values: "Matrix") -> "CentredSparse":
        if isinstance(values, CentredSparse):
            return values
        return cls(sparse.csr_array(values), np.zeros((values.shape[0], 0)), np.zeros((0, values.shape[1])))

    @property
    def shape(self) -> tuple[int, int]:
        return self.entries.shape

    @property
    def T(self) -> "CentredSparse":
        return CentredSparse(self.entries.T, self.centres.T, self.marks.T)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray | list[int]) -> "CentredSparse":
        return CentredSparse(self.entries[rows], self.marks[rows], self.centres)

    def __sub__(self, row: np.ndarray) -> "CentredSparse":
        return CentredSparse(self.entries, np.c_[self.marks, np.ones(len(self))], np.vstack([self.centres, row]))

    def __mul__(self, factor: float) -> "CentredSparse":
        return CentredSparse(self.entries * factor, self.marks, self.centres * factor)

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        # `einsum` sums each row by itself. A matrix product's rounding would depend on a row's place among the others.
        return self.entries @ other - np.einsum("rt,t...->r...", self.marks, self.centres @ other)

    def mean(self, axis: int) -> np.ndarray:
        rows = self.T if axis == 0 else self
        return rows @ np.ones(rows.shape[1]) / rows.shape[1]

    def toarray(self) -> np.ndarray:
        values = self.entries.toarray()
        for row, marks in zip(values, self.marks, strict=True):
            row -= marks @ self.centres
        return values

    def column_squares(self) -> np.ndarray:
        """Each column's sum of squares, which is zero where the centres cancel the entries."""
        uncentred = squared(self.entries).sum(axis=0)
        terms = (self.marks.T @ self.marks) @ self.centres - 2 * (self.entries.T @ self.marks).T
        squares = uncentred + (self.centres * terms).sum(axis=0)
        return np.where(squares > _ROUNDING * uncentred, squares, 0)

    def gram(self) -> np.ndarray:
        """The inner products of the rows."""
        by_column = sparse.csc_array(self.entries)
        is_frequent = np.diff(by_column.indptr) > _FREQUENT * len(self)
        rare, frequent = by_column[:, ~is_frequent], np.flatnonzero(is_frequent)
        products, step = (rare.tocsr() @ rare.T).toarray(), max(1, _CELLS_AT_ONCE // (len(self) or 1))
        for start in range(0, len(frequent), step):
            columns = by_column[:, frequent[start : start + step]].toarray()
            products += columns @ columns.T
        uncentred = np.trace(products)
        cross = self.entries @ self.centres.T - self.marks @ (self.centres @ self.centres.T) / 2
        products -= np.c_[cross, self.marks] @ np.c_[self.marks, cross].T
        return products if np.trace(products) > _ROUNDING * uncentred else np.zeros_like(products)


Matrix = np.ndarray | CentredSparse
M = TypeVar("M", bound=Matrix)


def gram(values: Matrix) -> np.ndarray:
    """The inner products of the rows."""
    return values.gram() if isinstance(values, CentredSparse) else values @ values.T


def column_squares(values: Matrix) -> np.ndarray:
    return values.column_squares() if isinstance(values, CentredSparse) else np.einsum("rc,rc->c", values, values)


def squared(entries: sparse.csr_array) -> sparse.csr_array:
    """Each entry squared. Unlike `power`, it neither sorts nor copies the positions."""
    return type(entries)((entries.data**2, entries.indices, entries.indptr), entries.shape)


def dense(values: Matrix | sparse.csr_array) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.toarray()


def side_by_side(matrices: Sequence[Matrix]) -> Matrix:
    if len(arrays := [one for one in matrices if isinstance(one, np.ndarray)]) == len(matrices):
        return np.hstack(arrays)
    parts = [CentredSparse.of(one) for one in matrices]
    return CentredSparse(
        sparse.hstack([one.entries for one in parts], "csr"),
        np.hstack([one.marks for one in parts]),
        sparse.block_diag([sparse.coo_array(one.centres) for one in parts]).toarray(),
    )


def placed(values: M, present: np.ndarray) -> M:
    """With the rows where `present` is true, and zeros between them."""
    if isinstance(values, CentredSparse):
        spread = sparse.eye_array(len(present), format="csc")[:, present].tocsr()
        return cast(M, CentredSparse((spread @ values.entries).sorted_indices(), spread @ values.marks, values.centres))
    wider = np.zeros((len(present), values.shape[1]), values.dtype)
    wider[present] = values
    return cast(M, wider)
