"""From permutations to the coalitions along them, and from their values to contributions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayeshap._core.types import Bools, Floats, Ints


@dataclass(frozen=True)
class Prefixes:
    """For each order, its first t players and then their complement, for t = 1, 2, ...

    Players that can't matter for a row are left out of its permutation. The two ends are known,
    so they are asked for (as t = 0) only where answers are noisy.
    """

    rows: Ints  # (n,)
    places: Ints  # (n, d) each moving player's position among the moving ones
    moving: Bools | None  # (n, d); None where all move
    lengths: Ints  # (n,) moving players
    with_ends: bool

    @classmethod
    def along(cls, rows: Ints, ranks: Ints, moving: Bools | None, with_ends: bool) -> Self:
        n, d = ranks.shape
        small = np.min_scalar_type(d + 1)
        if moving is None or moving.all():
            return cls(rows, ranks.astype(small), None, np.full(n, d), with_ends)
        slots = ranks + np.arange(0, n * d, d)[:, None]
        in_order = np.empty(n * d, small)
        in_order[slots] = moving
        counts = in_order.reshape(n, d).cumsum(axis=1, dtype=small)
        places = counts.take(slots) - moving
        return cls(rows, places, moving, counts[:, -1].astype(np.intp), with_ends)

    @cached_property
    def costs(self) -> Ints:
        """(n,) cells in each permutation."""
        return 2 * np.maximum(self.lengths - (not self.with_ends), 0)

    @cached_property
    def offsets(self) -> Ints:
        """(n + 1,) where each permutation's cells start."""
        return np.concatenate([[0], np.cumsum(self.costs)])

    @property
    def size(self) -> int:
        return int(self.offsets[-1])

    def __len__(self) -> int:
        return len(self.rows)

    def within(self, cells: int) -> Self:
        """The first prefixes, as many as have at most that many cells."""
        n = int(np.searchsorted(self.offsets, cells, side="right")) - 1
        moving = None if self.moving is None else self.moving[:n]
        return type(self)(self.rows[:n], self.places[:n], moving, self.lengths[:n], self.with_ends)

    def cells(self, start: int, stop: int) -> tuple[Ints, Bools]:
        """Cells come in pairs, which are made together by one comparison of whole rows.

        A player is among the first t if place + 1 <= t, and among the rest if ~place <= ~t.
        """
        low, high = start - start % 2, stop + stop % 2
        first = int(np.searchsorted(self.offsets, low, side="right")) - 1
        last = int(np.searchsorted(self.offsets, high, side="left"))
        edges: Ints = np.clip(self.offsets[first : last + 1], low, high) // 2
        counts, places = edges[1:] - edges[:-1], self.places[first:last]
        t = np.arange(low // 2, high // 2) - np.repeat(self.offsets[first:last] // 2, counts)
        t += not self.with_ends
        d = places.shape[1]
        cuts = np.arange(d + 1, dtype=places.dtype)
        cuts = np.stack([cuts, ~cuts], axis=1)[:, :, None]
        if d <= 128:  # numpy is slow to broadcast over short rows
            cuts = cuts.repeat(d, axis=2)
        pairs = np.stack([places + 1, ~places], axis=1).repeat(counts, axis=0) <= cuts.take(t, 0)
        wanted = slice(start - low, stop - low)
        return np.repeat(self.rows[first:last], 2 * counts)[wanted], pairs.reshape(-1, d)[wanted]

    def contributions(self, values: Floats, totals: Floats) -> Floats:
        """(n, d, k) from the cells' values (size, k) and each row's v(all) - v(none), (n, k).

        With y(t) half of v(first t players) - v(the rest), the player at position t adds
        y(t + 1) - y(t), on average over the order and its reverse.
        """
        ends = -totals / 2
        return self._gains((values[0::2] - values[1::2]) / 2, ends, -1)

    def half_gaps(self, values: Floats, middles: Floats) -> Floats:
        """(n, d, k) half of: the contributions along each order, less those along its reverse.

        These are the steps of the even part. `middles` (n, k) is (v(all) + v(none)) / 2.
        """
        return self._gains((values[0::2] + values[1::2]) / 2, middles, 1)

    def _gains(self, inner: Floats, first: Floats, sign: int) -> Floats:
        """Each player's step in y, given y(0), the y that were asked, and y(end) = sign y(0)."""
        if self.with_ends and len(inner):
            first = inner.take(self.offsets[:-1] // 2, axis=0, mode="clip")
        y, (before, after) = np.concatenate([inner, first, sign * first]), self._steps
        found: Floats = y.take(after, axis=0)
        found -= y.take(before, axis=0)
        return found

    @cached_property
    def _steps(self) -> tuple[Ints, Ints]:
        """Each (n, d): where the y before a player's step is, and the one after it, among those
        that were asked, then all y(0), then all y(end). They are equal if it does not move."""
        firsts = self.size // 2 + np.arange(len(self))[:, None]
        asked = (self.offsets[:-1, None] // 2 - (not self.with_ends)) + self.places
        before = np.where(self.places == 0, firsts, asked)
        after = np.where(self.places == self.lengths[:, None] - 1, firsts + len(self), asked + 1)
        if self.moving is not None:
            before *= self.moving
            after *= self.moving
        return before, after
