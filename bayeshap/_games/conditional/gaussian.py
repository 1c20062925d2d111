"""Conditional removal for jointly normal columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.removal import Removal
from bayeshap._tables.base import Table

MOST_CELLS = 2**19  # of the matrices held at once


@dataclass(frozen=True)
class Dependence:
    """A covariance matrix, as a correlation matrix that can be inverted, and units."""

    correlation: Floats
    units: Floats  # standard deviations; 1 for a constant column

    @classmethod
    def of(cls, cells: Floats, shares: Floats, ridge: float) -> Self:
        """`ridge` is added to the diagonal only where the matrix is that close to singular."""
        apart = cells - cells[0]  # so that a constant column is exactly zero
        apart -= shares @ apart
        spread = np.sqrt(shares @ apart**2)
        units = np.where(spread > 0, spread, 1.0)
        apart *= np.sqrt(shares)[:, None] / units
        correlation = apart.T @ apart
        np.fill_diagonal(correlation, 1)
        if np.linalg.eigvalsh(correlation).min(initial=1) < ridge:
            np.fill_diagonal(correlation, 1 + ridge)
        return cls(correlation, units)

    @cached_property
    def _precision(self) -> Floats:
        return np.asarray(np.linalg.inv(self.correlation), float)

    def shifts(self, changes: Floats, known: Bools) -> Floats:
        """(m, d) how far the other cells' mean moves when the `known` ones move by `changes`.

        That is C_out,in C_in,in^-1 changes_in, or equally -P_out,out^-1 P_out,in changes_in with
        P the inverse of C. Each input inverts the smaller block. Products avoid BLAS, whose
        rounding depends on the batch.
        """
        m, d = known.shape
        scaled = np.where(known, changes, 0) / self.units
        sizes = known.sum(axis=1)
        few = 2 * sizes <= d
        scaled[~few] = -np.einsum("mi,ij->mj", scaled[~few], self._precision)
        solved = np.zeros((m, d))
        for size in np.unique(sizes[(sizes > 0) & (sizes < d)]).tolist():
            matrix = self.correlation if 2 * size <= d else self._precision
            width, alike = min(size, d - size), np.flatnonzero(sizes == size)
            for part in chunks(len(alike), width**2):
                inputs = alike[part, None]
                block = known[alike[part]] == (2 * size <= d)
                columns = np.nonzero(block)[1].reshape(-1, width)
                first, which = distinct(block)
                own = columns[first]
                inverses = np.linalg.inv(matrix.take(own[:, :, None] * d + own[:, None, :]))
                solved[inputs, columns] = np.einsum(
                    "mij,mj->mi", inverses[which], scaled[inputs, columns]
                )
        solved[few] = np.einsum("mi,ij->mj", solved[few], self.correlation)
        return np.where(known, 0, solved * self.units)


@dataclass(frozen=True)
class Gaussian(Removal):
    """Matheron's rule: x_out = b_out + C_out,in C_in,in^-1 (x_in - b_in).

    If b is a draw from the normal distribution, that is a draw from its conditional given x_in.
    """

    dependence: Dependence

    skips_equal_cells: ClassVar[bool] = False
    caveat: ClassVar[str] = "Removed features are drawn from a fitted normal distribution."

    @classmethod
    def of(cls, cells: Floats, shares: Floats) -> Self:
        return cls(Dependence.of(cells, shares, ridge=1e-8))

    def part(self, table: Table, rows: int | Ints, background_rows: Ints, keep: Bools) -> Any:
        own, cells = table.row_numbers(np.atleast_1d(rows)), table.numbers(background_rows)
        # A missing cell of the row is kept, and says nothing of the others.
        cells += self.dependence.shifts(own - cells, keep & np.isfinite(own))
        return cells, np.broadcast_to(rows, len(background_rows)), keep

    def assemble(self, table: Table, parts: Sequence[Any]) -> Any:
        cells, rows, keep = (np.concatenate(pieces) for pieces in zip(*parts, strict=True))
        return table.from_numbers(cells, rows, keep)


def chunks(count: int, cells_each: int) -> Iterator[slice]:
    step = max(MOST_CELLS // max(cells_each, 1), 1)
    return (slice(start, start + step) for start in range(0, count, step))


def distinct(masks: Bools) -> tuple[Ints, Ints]:
    """The first of each distinct row, and which of those each row equals."""
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
