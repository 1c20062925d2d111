"""A tree ensemble, and its game against a background."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from bayeshap._backends.additive import Additive, Cells, Marginal, Mixer, numbers, single
from bayeshap._backends.trees.forest import Forest, Tree, joined, of_margins, separate
from bayeshap._backends.trees.masks import Bins, Masks, along_permutations, masks_of, of_bins
from bayeshap._backends.trees.pairs import add_pairs
from bayeshap._backends.trees.patterns import (
    MOST_PLAYERS,
    Counts,
    add_values,
    count_patterns,
    paths_of,
    scratch,
    shares_up_to,
)
from bayeshap._backends.trees.traversal import add_leaves
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.prefixes import Prefixes

# These three count patterns. The first two go by the bound min(background rows, 2 ** players).
MOST_AFFORDABLE = 2**28  # past this, a large background is sampled
IN_A_BLOCK = 2**21  # trees are counted a block at a time
MOST_KEPT = 2**24  # between calls, at 12 bytes each; more are counted anew each time
FEW_ROWS = 10_000  # of such a background, sampling a deep forest would visit much in any case
ROWS_AT_ONCE = 2**14
PAIR_COST = 600  # of two rows in a tree, over that of one row at one leaf

Encoder = Callable[[Any, Ints], Floats]  # (batch, some of its columns) -> (m, columns)


def plain_cells(batch: Any, columns: Ints) -> Floats:
    return numbers(batch, columns)


def single_cells(batch: Any, columns: Ints) -> Floats:
    return single(numbers(batch, columns))


class Trees(Additive):
    def __init__(
        self, trees: Sequence[Tree], intercept: Any, encoder: Encoder, takes_missing: bool = False
    ) -> None:
        self.forest, self.inputs = joined(trees)
        self.intercept: Floats = np.ravel(intercept).astype(float)
        self.n_margins, self.n_trees, self._encoder = len(self.intercept), len(trees), encoder
        self.takes_missing, self.has_splits = takes_missing, len(self.forest.left) > len(trees)
        largest = np.maximum.reduceat(np.abs(self.forest.values), self.forest.roots[:-1])
        sums = np.bincount(self.forest.margin, largest.max(axis=1))
        self._magnitude = float(sums.max() + np.abs(self.intercept).max())
        # On this grid every sum of leaves is exact, so the order of adding them changes nothing.
        grid = np.spacing(2 * sums.max() or 1.0)
        self.forest = self.forest._replace(values=np.round(self.forest.values / grid) * grid)
        if len(sums) + largest.shape[1] - 1 > self.n_margins:  # the kernels check no bounds
            raise ValueError("its trees have more outputs than it has")

    @property
    def coding(self) -> Encoder:
        """Readers share an encoder only if it treats all columns alike."""
        return self._encoder

    @property
    def categorical(self) -> Bools:
        coded = self.forest.feature[np.diff(self.forest.categories) > 0]
        return np.bincount(coded, minlength=len(self.inputs)) > 0

    def trees(self) -> list[Tree]:
        return separate(self.forest, self.inputs)

    def encode(self, batch: Any) -> Cells:
        return np.ascontiguousarray(self._encoder(batch, self.inputs), float)

    def margins(self, cells: Cells) -> Floats:
        margins = np.zeros((len(cells), self.n_margins))
        add_leaves(self.forest, np.ascontiguousarray(cells), margins)
        return margins + self.intercept

    def magnitude(self, cells: Cells) -> float:
        return self._magnitude

    def against(
        self, background: Cells, weights: Floats, owners: Ints, n_players: int, margins: Ints
    ) -> Leaves:
        forest = of_margins(self.forest, margins)
        return Leaves(forest, background, weights, owners, (len(margins), n_players))

    def mixer(self, background: Floats) -> Mixer:
        bins = Bins(self.forest, len(self.inputs))
        paths = paths_of(self.forest, np.zeros_like(self.inputs))
        masks = masks_of(self.forest, paths, bins, self.n_margins)
        return (
            Mixer(self, background) if masks is None else MaskMixer(self, background, bins, masks)
        )


class Leaves(Marginal):
    """A forest's leaves, with the weights of the background's patterns at each."""

    def __init__(
        self, forest: Forest, background: Floats, weights: Floats, owners: Ints, shape: Any
    ) -> None:
        """`shape` is (margins, players)."""
        self.forest, self.paths, self.shape = forest, paths_of(forest, owners), shape
        self.background, self.weights, self.owners = background, weights, owners
        lengths = np.diff(self.paths.starts)
        bounds = np.minimum(2.0 ** np.minimum(lengths, 62), len(background))
        bounds *= forest.values[self.paths.leaves].any(axis=1)
        # (trees + 1,) at most so many patterns come before each tree
        self.bounds = np.append(0, bounds.cumsum()).astype(np.int64)[self.paths.firsts]
        self._longest = int(lengths.max(initial=0))
        self.countable = self._longest <= MOST_PLAYERS
        self.affordable = len(background) <= FEW_ROWS or (
            self.countable and bool(self.bounds[-1] <= MOST_AFFORDABLE)
        )
        self._kept: list[Counts] | None = None

    def counts(self) -> Iterator[Counts]:
        """For each block of trees in turn. It needs `countable`."""
        if self._kept is not None:
            yield from self._kept
            return
        columns, found = np.ascontiguousarray(self.background.T), scratch(len(self.background))
        firsts = self.paths.firsts
        _, edges = np.unique(self.bounds[:-1] // IN_A_BLOCK, return_index=True)
        kept: list[Counts] = []
        size = 0
        for first, stop in pairwise([*edges.tolist(), len(self.forest.margin)]):
            most = self.bounds[stop] - self.bounds[first]
            starts = np.zeros(firsts[stop] - firsts[first] + 1, np.intp)
            room = Counts(first, stop, starts, np.empty(most, np.uint32), np.zeros(most))
            count_patterns(self.forest, self.paths, columns, self.weights, found, room)
            patterns, weights = room.patterns[: starts[-1]], room.weights[: starts[-1]]
            counts = Counts(first, stop, starts, patterns.copy(), weights.copy())
            size += weights.size
            kept = [*kept, counts] if size <= MOST_KEPT else []
            yield counts
        if size <= MOST_KEPT:
            self._kept = kept

    def values(self, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
        with ThreadPoolExecutor(workers) as pool:
            each = pool.map if workers > 1 else map
            # Counting visits every leaf for each background row, and a pair only a few of them.
            few = len(rows) * PAIR_COST * len(self.forest.margin) < len(self.paths.leaves)
            if not self.countable or (few and self.bounds[-1] > 4 * MOST_KEPT):
                return self._by_pairs(rows, each, report)
            return self._by_patterns(rows, workers, each, report)

    def _by_patterns(
        self, rows: Floats, workers: int, each: Any, report: Callable[[float], None]
    ) -> Floats:
        pieces = min(workers * -(-len(rows) // (workers * ROWS_AT_ONCE)), len(rows))
        parts = [np.ascontiguousarray(part.T) for part in np.array_split(rows, pieces)]
        sums = [np.zeros((*self.shape, part.shape[1])) for part in parts]
        for counts in self.counts():
            for done, _ in enumerate(each(partial(self._add, counts), parts, sums), 1):
                trees = counts.first + (counts.stop - counts.first) * done / pieces
                report(trees / len(self.forest.margin))
        return np.concatenate([part.T for part in sums])

    def _add(self, counts: Counts, columns: Floats, values: Floats) -> None:
        add_values(self.forest, self.paths, counts, columns, scratch(columns.shape[1]), values)

    def against_each(self, row: Floats, background_rows: Ints) -> Floats:
        values = np.zeros((len(background_rows), *self.shape[::-1]))
        others, owners = self.background[background_rows], self.owners.astype(np.intp)
        add_pairs(self.forest, owners, shares_up_to(self._longest), row, others, values)
        return values

    def _by_pairs(self, rows: Floats, each: Any, report: Callable[[float], None]) -> Floats:
        n, values = len(self.background), np.zeros((len(rows), *self.shape[::-1]))
        parts = np.array_split(np.arange(n), -(-n // 1024))
        for done, row in enumerate(rows):
            for part, found in zip(
                parts, each(partial(self.against_each, row), parts), strict=True
            ):
                values[done] += np.tensordot(self.weights[part], found, 1)
            report((done + 1) / len(rows))
        return values


class MaskMixer(Mixer):
    """It works on bins, not cells."""

    def __init__(self, trees: Trees, background: Floats, bins: Bins, masks: Masks) -> None:
        super().__init__(trees, bins.of(background))
        self._bins, self._masks, self._intercept = bins, masks, trees.intercept

    def prepare(self, cells: Cells) -> Cells:
        return self._bins.of(cells)

    def margins(self, cells: Cells) -> Floats:
        margins = np.empty((len(cells), len(self._intercept)))
        of_bins(self._masks, np.ascontiguousarray(cells), margins)
        return margins + self._intercept

    def along(self, row: Cells, owners: Ints, prefixes: Prefixes, start: int, stop: int) -> Floats:
        offsets = prefixes.offsets
        first, last = np.searchsorted(offsets, start, "right") - 1, np.searchsorted(offsets, stop)
        places = prefixes.places[first:last].astype(np.intp)
        moving = np.ones(places.shape, bool)
        if prefixes.moving is not None:
            moving[:] = prefixes.moving[first:last]
        margins = np.empty((offsets[last] - offsets[first], len(self._intercept)))
        others = self.background[prefixes.rows[first:last]]
        along_permutations(self._masks, row, others, owners, places, moving, margins)
        return margins[start - offsets[first] : stop - offsets[first]] + self._intercept
