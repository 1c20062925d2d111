"""Tables held in numpy arrays of numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._tables.base import Table
from bayeshap._types import Bools, Floats, Ints


@dataclass(frozen=True)
class DenseTable(Table):
    columns: tuple[str, ...]
    rows: NDArray[Any]
    background: NDArray[Any]

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def n_background(self) -> int:
        return len(self.background)

    @property
    def data(self) -> NDArray[Any]:
        return self.rows.copy()

    @property
    def batch_size(self) -> int:
        return int(np.clip(2**19 // len(self.columns), 256, 2**14))

    def take(self, rows: Ints) -> Self:
        return replace(self, rows=self.rows[rows])

    def cells(self, row: int) -> list[Any]:
        return list(self.rows[row].tolist())

    def differs(self, row: int, units: Ints | slice) -> Bools:
        return _differ(self.background[units], self.rows[row])

    @cached_property
    def _uneven(self) -> Bools:
        return np.asarray(_differ(self.background, self.background[0]).any(axis=0))

    def varies(self, row: int) -> Bools:
        return self._uneven | _differ(self.background[0], self.rows[row])

    def mix(self, rows: int | Ints, units: Ints, keep: Bools) -> NDArray[Any]:
        return np.where(keep, self.rows[rows], self.background.take(units, axis=0))

    def assemble(self, parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @property
    def levels(self) -> Ints:
        return np.zeros(len(self.columns), int)

    def numbers(self, units: Ints | slice) -> Floats:
        return self.background[units].astype(float)

    def row_numbers(self, rows: Ints | slice) -> Floats:
        return self.rows[rows].astype(float)


def _differ(cells: NDArray[Any], row: NDArray[Any]) -> Bools:
    differ: Bools = cells != row
    missing = row != row
    if missing.any():
        differ &= ~(missing & (cells != cells))
    return differ
