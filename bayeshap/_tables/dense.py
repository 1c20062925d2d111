"""Tables held in numpy arrays of numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._tables.base import Table
from bayeshap._tables.blend import blend, differ
from bayeshap._tables.given import Given
from bayeshap._tables.names import require_same_width
from bayeshap._tables.numeric import common_dtype, float_dtype


@dataclass(frozen=True)
class MatrixTable(Table):
    """Cells, or numbers that stand for them, in two C-ordered matrices of one dtype."""

    columns: tuple[str, ...]
    rows: NDArray[Any]
    background: NDArray[Any]
    weighted: Bools | None = field(default=None, kw_only=True)

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def n_background(self) -> int:
        return len(self.background)

    def take(self, rows: Ints) -> Self:
        return replace(self, rows=self.rows[rows])

    def differs(self, row: int, background_rows: Ints | slice) -> Bools:
        return differ(pick(self.background, background_rows), self.rows[row])

    @cached_property
    def _uneven(self) -> Bools:
        first, step = self.background[0], max(2**18 // len(self.columns), 1)
        uneven = np.zeros(len(self.columns), bool)
        for start in range(0, self.n_background, step):
            uneven |= differ(self.background[start : start + step], first).any(axis=0)
            if uneven.all():
                break
        return uneven

    def varies(self, row: int) -> Bools:
        return self._uneven | differ(self.background[0], self.rows[row])

    def mix(self, rows: int | Ints, background_rows: Ints, keep: Bools) -> NDArray[Any]:
        return blend(self.rows, rows, self.background, background_rows, keep)

    def gather(self, rows: int | Ints, background_rows: Ints, keep: Bools) -> NDArray[Any]:
        return np.where(
            keep, self.rows[rows], self.background[background_rows, np.arange(keep.shape[1])]
        )

    def rows_are_background(self) -> bool:
        return self.n_rows == self.n_background and not differ(self.rows, self.background).any()


@dataclass(frozen=True)
class DenseTable(MatrixTable):
    tensor: bool = False  # whether the model takes torch tensors

    @classmethod
    def of(cls, columns: tuple[str, ...], rows: Given, background: Given) -> Self:
        dtype = common_dtype(background.cells, rows.cells, background.loose, rows.loose)
        return cls(
            columns,
            np.array(rows.cells, dtype, order="C"),
            np.array(background.cells, dtype, order="C"),
            rows.tensor or background.tensor,
        )

    def with_rows(self, rows: Any) -> Self:
        given = Given.of("X", rows).as_numbers()
        require_same_width(given.shape[1], len(self.columns))
        dtype = common_dtype(self.background, given.cells, False, given.loose)
        return replace(
            self,
            rows=np.array(given.cells, dtype, order="C"),
            background=self.background.astype(dtype, copy=False),
        )

    @property
    def data(self) -> NDArray[Any]:
        return self.rows.copy()

    @property
    def batch_size(self) -> int:
        return batch_rows(len(self.columns), 2**19, 2**14)

    def cells(self, row: int) -> list[Any]:
        return list(self.rows[row].tolist())

    def assemble(self, parts: Sequence[NDArray[Any]]) -> Any:
        batch = joined(parts)
        return import_module("torch").from_numpy(batch) if self.tensor else batch

    @property
    def levels(self) -> Ints:
        return np.zeros(len(self.columns), int)

    def numbers(self, background_rows: Ints | slice) -> Floats:
        return pick(self.background, background_rows).astype(
            float, copy=isinstance(background_rows, slice)
        )

    def row_numbers(self, rows: Ints | slice) -> Floats:
        return self.rows[rows].astype(float)

    def from_numbers(self, numbers: Floats, rows: int | Ints = 0, keep: Bools | None = None) -> Any:
        cells = numbers if keep is None else np.where(keep, self.rows[rows], numbers)
        return self.assemble([np.array(cells, float_dtype(self.rows.dtype), order="C")])


def batch_rows(columns: int, cells: int, most: int) -> int:
    """Rows in a batch of about that many cells. A wide table gets more, to spare model calls."""
    return min(max(cells // columns, min(256, 2**22 // columns), 1), most)


def joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def pick(matrix: NDArray[Any], rows: Ints | slice) -> NDArray[Any]:
    return matrix[rows] if isinstance(rows, slice) else matrix.take(rows, axis=0)
