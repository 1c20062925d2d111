"""One number for each background row and player, for the regression over background rows."""

from __future__ import annotations

import numpy as np

from bayeshap._population import Covariates
from bayeshap._tables.base import Table
from bayeshap._tables.players import Players
from bayeshap._types import Floats, Ints

MOST_CELLS = 2**21  # held at once


class Encoding:
    """Covariates that are built once and serve every explained row.

    A group of columns is represented by its first.
    """

    def __init__(self, table: Table, players: Players) -> None:
        self._table = table
        self._columns = np.array([members[0] for members in players.members])
        self._levels = table.levels[self._columns]
        # Any centre and unit will do, so those of a long background come from a part of it.
        stride = -(-table.n_background * len(table.columns) // MOST_CELLS)
        cells = table.numbers(slice(None, None, stride))[:, self._columns]
        known = np.ma.masked_invalid(cells)
        centre, unit = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        self._centre = np.where(self._levels == 0, centre, 0)
        self._unit = np.where((self._levels == 0) & (unit > 0), unit, 1)
        self._whole = self._scaled(table.numbers(slice(None))) if stride == 1 else None
        self._all = Covariates(self._values, self._levels, {})

    def of(self, row: int, players: Ints) -> tuple[Covariates, Floats]:
        """The covariates of `players`, and the explained row on their scale."""
        own = self._scaled(self._table.row_numbers(slice(row, row + 1)))[0, players]
        if len(players) == len(self._levels):
            return self._all, own
        return Covariates(lambda u: self._values(u)[:, players], self._levels[players], {}), own

    def _values(self, units: Ints | slice) -> Floats:
        if self._whole is not None:
            return self._whole[units]
        return self._scaled(self._table.numbers(units))

    def _scaled(self, cells: Floats) -> Floats:
        scaled: Floats = (cells.take(self._columns, axis=1) - self._centre) / self._unit
        scaled[np.isinf(scaled)] = np.nan
        return scaled
