"""Covariates as tidy numbers, and the summaries of them that every explained row shares."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import TypeVar

import numpy as np

from bayeshap._core.population import Covariates, Population
from bayeshap._core.types import Floats, Ints

T = TypeVar("T")

CHUNK_CELLS = 2**16  # worked on at once
HELD_CELLS = 2**23  # a larger table is read again on each use
SAMPLE = 2048  # rows that place the knots and the axes
FEWEST_SLOTS, MOST_SLOTS = 6, 16
MOST_AXES = 32


def once(summarise: Callable[[Population], T]) -> Callable[[Population], T]:
    """Keep a summary on its population, as `cached_property` would, for the later rounds."""

    @wraps(summarise)
    def kept(population: Population) -> T:
        store = vars(population)
        if summarise.__qualname__ not in store:
            store[summarise.__qualname__] = summarise(population)
        summary: T = store[summarise.__qualname__]
        return summary

    return kept


@once
def weights_of(population: Population) -> Floats:
    if population.weights is None:
        return np.broadcast_to(1 / len(population), len(population))
    return population.weights


def chunks(size: int, width: int) -> Iterator[slice]:
    step = max(CHUNK_CELLS // width, 1)
    return (slice(start, min(start + step, size)) for start in range(0, size, step))


def squash(values: Floats) -> Floats:
    """Nearly proportional within a standard deviation or two, and never beyond 1."""
    return values / np.sqrt(4 + values * values)


@dataclass(frozen=True)
class Columns:
    covariates: Covariates
    size: int  # rows

    @property
    def n_players(self) -> int:
        return len(self.covariates.levels)

    @cached_property
    def categorical(self) -> Ints:
        return np.flatnonzero(self.covariates.levels)

    def tidy(self, values: Floats) -> Floats:
        """(n, d) with a missing cell at the centre, and a category as "is the commonest level"."""
        plain = np.where(np.isnan(values), 0, values)
        plain[:, self.categorical] = 2.0 * (values[:, self.categorical] == 0) - 1
        return plain

    def read(self, rows: Ints | slice) -> tuple[Floats, Floats]:
        """Those rows' tidy values, and the same squashed, each (n, d)."""
        if self.size * self.n_players > HELD_CELLS:
            plain = self.tidy(self.covariates.values(rows))
            return plain, squash(plain)
        plain = self.shared("plain", lambda: self.tidy(self.covariates.values(slice(None))))
        soft = self.shared("squashed", lambda: squash(plain))
        if isinstance(rows, slice):
            return plain[rows], soft[rows]
        return plain.take(rows, axis=0), soft.take(rows, axis=0)

    @property
    def lengths(self) -> Floats:
        """(3, rows): the squared length of each row's tidy values, how far out it lies once
        they are squashed (standardised), and its number of missing cells."""

        def measure() -> Floats:
            found = np.empty((3, self.size))
            for part in chunks(self.size, self.n_players):
                found[:2, part] = [np.einsum("nd,nd->n", v, v) for v in self.read(part)]
                found[2, part] = np.isnan(self.covariates.values(part)).sum(axis=1)
            found[1] = standardised(np.sqrt(found[1]))
            return found

        return self.shared("lengths", measure)

    @property
    def farthest(self) -> Floats:
        """(rows,) each row's largest cell in size. Flags, with just two values, are left out."""

        def measure() -> Floats:
            graded = (np.diff(self.knots, axis=1) > 0).sum(axis=1) > 1
            parts = chunks(self.size, self.n_players)
            return np.concatenate([np.abs(self.read(p)[0] * graded).max(axis=1) for p in parts])

        return self.shared("farthest", measure)

    @property
    def knots(self) -> Floats:
        """(d, slots + 1) quantiles, half of the cells and half of the distinct values, so that
        a column that is mostly zero has knots among its other values too."""

        def place() -> Floats:
            slots = int(np.clip(self.covariates.levels.max() - 1, FEWEST_SLOTS, MOST_SLOTS))
            cells = np.sort(self._sample()[0].T, axis=1)
            distinct = np.cumsum(np.diff(cells, axis=1, prepend=cells[:, :1]) > 0, axis=1)
            below = distinct / np.maximum(distinct[:, -1:], 1) + np.linspace(0, 1, cells.shape[1])
            at = np.stack([(below < p).sum(axis=1) for p in np.linspace(0, 2, slots + 1)], axis=1)
            return np.take_along_axis(cells, np.minimum(at, cells.shape[1] - 1), axis=1)

        return self.shared("knots", place)

    @property
    def axes(self) -> Floats:
        """(d + 1, r) the leading principal axes of the squashed values, then their centre."""

        def find() -> Floats:
            cells = self._sample()[1]
            centre, sd = cells.mean(axis=0), np.maximum(cells.std(axis=0), 0.1)
            cells = (cells - centre) / sd
            axes = np.linalg.eigh(cells.T @ cells)[1][:, -MOST_AXES:] / sd[:, None]
            return np.vstack([axes, centre @ axes])

        return self.shared("axes", find)

    def along_axes(self, squashed: Floats) -> Floats:
        """(r, n) the coordinates of squashed values (n, d)."""
        axes = self.axes.astype(squashed.dtype, copy=False)
        along: Floats = axes[:-1].T @ squashed.T - axes[-1][:, None]
        return along

    @property
    def n_shapes(self) -> int:
        missing = self.shared("missing", lambda: self.lengths[2].max(keepdims=True))
        return len(self.knots[0]) + bool(missing[0])

    @property
    def all_plain(self) -> bool:
        """Whether the tidy values are the covariates themselves."""
        return not len(self.categorical) and self.n_shapes == self.knots.shape[1]

    def shapes(self, values: Floats, plain: Floats, players: slice | Ints, out: Floats) -> Floats:
        """Fill `out` (players, shapes, n) with functions of each player's own cell.

        They are the cell itself, a ramp between each two knots (for a category, a flag for each
        common level) and a flag for a missing cell. `values` and `plain` are (players, n).
        """
        knots = self.knots[players, :, None].astype(out.dtype)
        slots = knots.shape[1] - 1
        out[:, 0] = plain
        ramps = out[:, 1 : slots + 1]
        # np.clip takes twice as long where its bounds are arrays.
        np.minimum(np.maximum(plain[:, None], knots[:, :-1], out=ramps), knots[:, 1:], out=ramps)
        (flagged,) = np.nonzero(self.covariates.levels[players])
        if len(flagged):
            ramps[flagged] = values[flagged, None] == np.arange(1, slots + 1)[:, None]
        out[:, slots + 1 :] = np.isnan(values[:, None]) if out.shape[1] > slots + 1 else 0
        return out

    def moments(self, weights: Floats) -> Floats:
        """(d, shapes + 3) the weighted means of the shapes, then of the squared tidy value, the
        squashed value and its square."""

        def average() -> Floats:
            d, q = self.n_players, self.n_shapes
            total = np.zeros((d, q + 3))
            for part in chunks(self.size, 4 * d):
                plain, soft = (np.ascontiguousarray(v.T) for v in self.read(part))
                terms = np.empty((d, q + 3, plain.shape[1]))
                self.shapes(self.covariates.values(part).T, plain, slice(None), terms[:, :q])
                terms[:, q], terms[:, q + 1], terms[:, q + 2] = plain * plain, soft, soft * soft
                total += terms @ np.ascontiguousarray(weights[part])
            return total

        return self.shared(f"moments {_name(weights)}", average)

    def axis_moments(self, weights: Floats) -> Floats:
        """(d + 1, r) the weighted means of each squashed value, and of 1, times each axis."""

        def average() -> Floats:
            total = np.zeros(self.axes.shape)
            for part in chunks(self.size, self.n_players):
                squashed = self.read(part)[1]
                along = self.along_axes(squashed) * weights[part]
                total += np.vstack([(along @ squashed).T, along.sum(axis=1)])
            return total

        return self.shared(f"axis moments {_name(weights)}", average)

    def _sample(self) -> tuple[Floats, Floats]:
        return self.read(slice(None, None, -(-self.size // SAMPLE)))

    def shared(self, name: str, make: Callable[[], Floats]) -> Floats:
        cache = self.covariates.cache
        if name not in cache:
            cache[name] = make()
        summary: Floats = cache[name]
        return summary

    def latest(self, name: str, version: int, make: Callable[[], Floats]) -> Floats:
        """As `shared`, for a summary of which only the latest version is kept."""
        cache = self.covariates.cache
        kept: tuple[int, Floats] | None = cache.get(name)
        if kept is None or kept[0] != version:
            cache[name] = kept = version, make()
        return kept[1]


def _name(weights: Floats) -> int:
    return 0 if weights.strides == (0,) else zlib.crc32(weights.tobytes())


def standardised(values: Floats) -> Floats:
    """Along the last axis, for values of about unit size. Rounding noise stays near zero."""
    moves = values - values.mean(axis=-1, keepdims=True)
    scaled: Floats = moves / np.sqrt((moves * moves).mean(axis=-1, keepdims=True) + 1e-8)
    return scaled
