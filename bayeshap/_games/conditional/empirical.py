"""Conditional removal for discrete columns: draw from the background rows that match."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.conditional.gaussian import chunks, distinct
from bayeshap._games.removal import Removal
from bayeshap._tables.base import Table

MOST_PATTERNS = 4096


@dataclass(frozen=True)
class Empirical(Removal):
    """A background row that matches the kept cells stays. The others are shared out among those.

    They are shared by systematic sampling, so each distinct row gets its weight to within that
    of one background row. Where none matches, those that differ in the fewest cells stand in.
    """

    holders: Ints  # (patterns,) a background row for each distinct one
    mass: Floats  # (patterns,)
    patterns: Ints  # (background rows,)
    places: Floats  # (background rows,) the weight before a row's middle, within its pattern

    skips_equal_cells: ClassVar[bool] = False
    caveat: ClassVar[str] = "Removed features are drawn from the background rows that match."

    @classmethod
    def of(cls, cells: Floats, shares: Floats) -> Self:
        codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in cells.T])
        _, holders, patterns = np.unique(codes, axis=0, return_index=True, return_inverse=True)
        patterns = patterns.ravel()
        mass = np.bincount(patterns, shares).astype(float)
        order = np.argsort(patterns, kind="stable")
        places = np.empty(len(cells))
        places[order] = np.cumsum(shares[order]) - shares[order] / 2
        return cls(holders, mass, patterns, places - (np.cumsum(mass) - mass)[patterns])

    def part(self, table: Table, rows: int | Ints, background_rows: Ints, keep: Bools) -> Any:
        donors, each = background_rows.copy(), np.broadcast_to(rows, len(background_rows))
        for row in np.unique(rows).tolist():
            differs = table.differs(row, self.holders).T.astype(np.float32)
            mine = np.flatnonzero(each == row)
            for part in chunks(len(mine), len(self.holders)):
                at = mine[part]
                donors[at] = self._donors(differs, background_rows[at], keep[at])
        return table.mix(rows, donors, keep)

    def _donors(self, differs: Any, background_rows: Ints, keep: Bools) -> Ints:
        first, which = distinct(keep)
        distance = keep[first].astype(np.float32) @ differs
        matches = distance == distance.min(axis=1, keepdims=True)
        inside = np.cumsum(self.mass * matches, axis=1)
        outside = np.cumsum(self.mass * ~matches, axis=1)
        own = self.patterns[background_rows]
        before = outside[which, own] - self.mass[own] + self.places[background_rows]
        place = np.clip(before / np.maximum(outside[which, -1], 1e-300), 1e-12, 1)
        chosen = (inside[which] >= (place * inside[which, -1])[:, None]).argmax(axis=1)
        return np.where(matches[which, own], background_rows, self.holders[chosen])
