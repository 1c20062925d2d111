"""One number for each background row and player, for the regression over background rows."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeshap._core.population import Covariates
from bayeshap._core.types import Floats, Ints
from bayeshap._tables.base import Table
from bayeshap._tables.players import Players

MOST_CELLS = 2**21  # held at once
FEW_PATTERNS = 16


class Encoding:
    """Covariates that are built once and serve every explained row.

    A group of columns with few patterns, such as a one-hot block, has a level for each pattern.
    Any other group stands for its first principal component, or else for its first column.
    """

    def __init__(self, table: Table, players: Players) -> None:
        self._table, levels = table, table.levels
        self._step = max(MOST_CELLS // len(table.columns), 1)
        self._firsts = np.array([members[0] for members in players.members])
        self._levels = levels[self._firsts]
        # Any centre and unit will do, so those of a long background come from a part of it.
        stride = -(-table.n_background // self._step)
        cells = table.numbers(slice(None, None, stride))
        self._groups: dict[int, Patterns | Component] = {}
        for player, members in enumerate(players.members):
            if len(members) == 1:
                continue
            patterns, numeric = Patterns.of(cells, members), members[levels[members] == 0]
            if len(patterns.keys) <= max(FEW_PATTERNS, len(members) + 1):
                self._groups[player] = patterns
                self._levels[player] = len(patterns.keys) + (stride > 1)
            elif len(numeric):
                self._groups[player], self._levels[player] = Component.of(cells, numeric), 0
        centre, unit = _moments(self._raw(cells))
        self._centre = np.where(self._levels == 0, centre, 0)
        self._unit = np.where(self._levels == 0, unit, 1)
        self._whole = self._scaled(cells) if stride == 1 else None
        self._all = Covariates(self._values, self._levels, {})

    def with_table(self, table: Table) -> Self:
        """For other rows against the same background."""
        other = copy.copy(self)
        other._table = table
        return other

    def of(self, row: int, players: Ints) -> tuple[Covariates, Floats]:
        """The covariates of `players`, and the explained row on their scale."""
        own = self._scaled(self._table.row_numbers(slice(row, row + 1)))[0]
        for player, group in self._groups.items():
            if isinstance(group, Patterns) and own[player] == len(group.keys):
                own[player] = -1
        if len(players) == len(self._levels):
            return self._all, own[players]
        # A constant column leaves the same players to most rows, so the latest ones are kept.
        kept = self._all.cache.get("some players")
        if kept is None or not np.array_equal(kept[0], players):
            some = Covariates(lambda u: self._values(u)[:, players], self._levels[players], {})
            self._all.cache["some players"] = kept = players, some
        return kept[1], own[players]

    def _values(self, background_rows: Ints | slice) -> Floats:
        if self._whole is not None:
            return self._whole[background_rows]
        if isinstance(background_rows, slice):
            background_rows = np.arange(*background_rows.indices(self._table.n_background))
        if len(background_rows) <= self._step:
            return self._scaled(self._table.numbers(background_rows))
        parts = np.split(background_rows, range(self._step, len(background_rows), self._step))
        return np.concatenate([self._values(part) for part in parts])

    def _raw(self, cells: Floats) -> Floats:
        raw = cells.take(self._firsts, axis=1)
        for player, group in self._groups.items():
            raw[:, player] = group(cells)
        return raw

    def _scaled(self, cells: Floats) -> Floats:
        return _standardised(self._raw(cells), self._centre, self._unit)


@dataclass(frozen=True)
class Patterns:
    """A level for each combination of a group's cells, the commonest first."""

    columns: Ints
    keys: Ints  # sorted
    codes: Ints  # of those keys. Any other pattern has the next code

    @classmethod
    def of(cls, cells: Floats, columns: Ints) -> Self:
        keys, first, counts = np.unique(
            _hashed(cells[:, columns]), return_index=True, return_counts=True
        )
        return cls(columns, keys, np.argsort(np.lexsort((first, -counts))))

    def __call__(self, cells: Floats) -> Floats:
        keys = _hashed(cells[:, self.columns])
        found = np.searchsorted(self.keys[:-1], keys)
        return np.where(self.keys[found] == keys, self.codes[found], len(self.keys)).astype(float)


@dataclass(frozen=True)
class Component:
    """The direction in which a group's standardised columns vary most."""

    columns: Ints
    centre: Floats
    unit: Floats
    axis: Floats

    @classmethod
    def of(cls, cells: Floats, columns: Ints) -> Self:
        cells = cells[:: -(-len(cells) // 4096), columns]
        centre, unit = _moments(cells)
        cells = np.nan_to_num(_standardised(cells, centre, unit))
        axis = np.linspace(2.0, 1.0, len(columns))
        for _ in range(10):  # power iteration: a rough axis serves as well as the exact one
            axis = cells @ axis @ cells
            axis /= np.linalg.norm(axis) or 1.0
        return cls(columns, centre, unit, axis)

    def __call__(self, cells: Floats) -> Floats:
        scaled = _standardised(cells[:, self.columns], self.centre, self.unit)
        return np.asarray((np.nan_to_num(scaled) * self.axis).sum(axis=1))


def _hashed(cells: Floats) -> Ints:
    """(n,) equal for equal rows, and almost surely not for others."""
    bits = np.where(np.isnan(cells), np.nan, cells + 0.0).view(np.uint64)  # one NaN, and one zero
    factors = np.random.default_rng(0).integers(2**64, size=cells.shape[1], dtype=np.uint64) | 1
    return np.asarray(((bits ^ (bits >> np.uint64(32))) * factors).sum(axis=1))


def _moments(cells: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation over its finite cells, for any size of number."""
    known = np.isfinite(cells)
    count, cells = np.maximum(known.sum(axis=0), 1), np.where(known, cells, 0)
    size = abs(cells).max(axis=0)
    size[size == 0] = 1
    cells /= size  # so squares don't overflow, and a constant column's spread is exactly 0
    mean = cells.sum(axis=0) / count
    cells -= mean
    cells *= known
    spread = np.sqrt(np.einsum("nd,nd->d", cells, cells) / count)
    return mean * size, np.where(spread > 0, spread, 1) * size


def _standardised(cells: Floats, centre: Floats, unit: Floats) -> Floats:
    """In place. NaN for an infinite cell."""
    with np.errstate(over="ignore"):
        cells -= centre
        cells /= unit
    cells[np.isinf(cells)] = np.nan
    return cells
