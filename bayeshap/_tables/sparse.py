"""Tables held in scipy's sparse matrices. Imported only when the user gives one.

A stored zero stays apart from an absent cell, which XGBoost reads as missing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._tables.base import Table
from bayeshap._tables.dense import batch_rows, differ
from bayeshap._tables.given import Given
from bayeshap._tables.names import require_same_width
from bayeshap._tables.numeric import common_dtype, float_dtype, widest_dtype

Entries = tuple[NDArray[Any], Ints, Ints]  # values, their rows and their columns
FORMATS = ("csr", "csc", "coo", "lil", "dok", "bsr", "dia")
CONTAINERS = [f"{name}_{family}" for name in FORMATS for family in ("matrix", "array")]


@dataclass(frozen=True)
class SparseTable(Table):
    columns: tuple[str, ...]
    rows: Any  # a csr_array with sorted indices and no duplicates
    background: Any
    container: str  # the class that the model gets, such as "csr_matrix"
    weighted: Bools | None = None

    @classmethod
    def of(cls, columns: tuple[str, ...], rows: Given, background: Given, like: Any) -> Self:
        family = "matrix" if sparse.isspmatrix(like) else "array"
        ours, theirs = _compressed(rows), _compressed(background)
        dtype = common_dtype(theirs.data, ours.data, background.loose, rows.loose)
        ours, theirs = ours.astype(dtype, copy=False), theirs.astype(dtype, copy=False)
        return cls(columns, ours, theirs, f"{like.format}_{family}")

    def with_rows(self, rows: Any) -> Self:
        given = Given.of("X", rows)
        require_same_width(given.shape[1], len(self.columns))
        ours = _compressed(given)
        dtype = common_dtype(self.background.data, ours.data, False, given.loose)
        theirs = self.background.astype(dtype, copy=False)
        return replace(self, rows=ours.astype(dtype, copy=False), background=theirs)

    @property
    def n_rows(self) -> int:
        return int(self.rows.shape[0])

    @property
    def n_background(self) -> int:
        return int(self.background.shape[0])

    @property
    def data(self) -> Any:
        return self.assemble([self.rows.copy()])

    @property
    def batch_size(self) -> int:
        return batch_rows(len(self.columns), 2**21, 2**14)

    def take(self, rows: Ints) -> Self:
        return replace(self, rows=self.rows[rows])

    def _row(self, row: int) -> tuple[NDArray[Any], Bools]:
        """The row's cells, and which of them are stored."""
        span = slice(self.rows.indptr[row], self.rows.indptr[row + 1])
        cells = np.zeros(len(self.columns), self.rows.dtype)
        stored = np.zeros(len(self.columns), bool)
        cells[self.rows.indices[span]], stored[self.rows.indices[span]] = self.rows.data[span], True
        return cells, stored

    def cells(self, row: int) -> list[Any]:
        return list(self._row(row)[0].tolist())

    def column(self, column: int) -> list[Any]:
        return list(self.rows[:, [column]].toarray()[:, 0].tolist())

    def plain_numbers(self) -> NDArray[Any]:
        return np.asarray(self.rows.toarray(), widest_dtype(self.rows.dtype))

    def differs(self, row: int, background_rows: Ints | slice) -> Bools:
        cells, stored = self._row(row)
        chosen = self.background[background_rows]
        values, at, columns = _entries(chosen)
        differs = np.repeat(stored[None], chosen.shape[0], axis=0)
        differs[at, columns] = ~stored[columns] | differ(values, cells[columns])
        return differs

    @cached_property
    def _uneven(self) -> Bools:
        values, columns, width = self.background.data, self.background.indices, len(self.columns)
        counts, some = np.bincount(columns, minlength=width), np.zeros(width, values.dtype)
        some[columns] = values
        uneven: Bools = (counts > 0) & (counts < self.n_background)
        uneven[columns[differ(values, some[columns])]] = True
        return uneven

    def varies(self, row: int) -> Bools:
        varies: Bools = self._uneven | self.differs(row, slice(1))[0]
        return varies

    def mix(self, rows: int | Ints, background_rows: Ints, keep: Bools) -> Any:
        return self._with_own(_entries(self.background[background_rows]), rows, keep)

    def gather(self, rows: int | Ints, background_rows: Ints, keep: Bools) -> Any:
        at, columns = np.nonzero(~keep)
        wanted = background_rows[at, columns].astype(np.int64) * len(self.columns) + columns
        found = np.searchsorted(self._keys[:-1], wanted)
        hit = self._keys[found] == wanted
        return self._with_own((self.background.data[found[hit]], at[hit], columns[hit]), rows, keep)

    @cached_property
    def _keys(self) -> Ints:
        """Each stored cell's place in the flattened background, and then one that none has."""
        _, at, columns = _entries(self.background)
        return np.append(at.astype(np.int64) * len(self.columns) + columns, -1)

    def _with_own(self, others: Entries, rows: int | Ints, keep: Bools) -> Any:
        own = _entries(self.rows[np.broadcast_to(rows, len(keep))])
        kept, dropped = keep[own[1], own[2]], ~keep[others[1], others[2]]
        values, at, columns = (
            np.concatenate([ours[kept], theirs[dropped]])
            for ours, theirs in zip(own, others, strict=True)
        )
        # scikit-learn's trees take only 32-bit indices.
        places = at.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
        return sparse.csr_array((values, places), shape=keep.shape)

    def assemble(self, parts: Sequence[Any]) -> Any:
        batch = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
        return getattr(sparse, self.container)(batch)

    @property
    def levels(self) -> Ints:
        return np.zeros(len(self.columns), int)

    def numbers(self, background_rows: Ints | slice) -> Floats:
        return np.asarray(self.background[background_rows].toarray(), float)

    def row_numbers(self, rows: Ints | slice) -> Floats:
        return np.asarray(self.rows[rows].toarray(), float)

    def from_numbers(self, numbers: Floats, rows: int | Ints = 0, keep: Bools | None = None) -> Any:
        keep = np.zeros(numbers.shape, bool) if keep is None else keep
        batch = self._with_own(_entries(sparse.csr_array(numbers)), rows, keep)
        return self.assemble([batch.astype(float_dtype(self.rows.dtype))])

    def rows_are_background(self) -> bool:
        ours, theirs = self.rows, self.background
        return (
            np.array_equal(ours.indptr, theirs.indptr)
            and np.array_equal(ours.indices, theirs.indices)
            and not differ(ours.data, theirs.data).any()
        )


def _compressed(given: Given) -> Any:
    cells = given.cells if given.kind == "sparse" else given.as_numbers().cells
    matrix = sparse.csr_array(cells, copy=True)
    matrix.sum_duplicates()
    return matrix


def _entries(matrix: Any) -> Entries:
    at = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
    return matrix.data, at, matrix.indices
