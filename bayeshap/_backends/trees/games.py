"""A forest's games, with a background and without: which kernel runs, and what is kept."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from bayeshap._backends.additive import Cells, Marginal
from bayeshap._backends.trees.forest import Forest
from bayeshap._backends.trees.lanes import LANES
from bayeshap._backends.trees.pairs import MOST_BITS, add_against_all, add_pairs
from bayeshap._backends.trees.patterns import (
    MOST_PLAYERS,
    SCANNED,
    Counts,
    Distinct,
    add_index,
    add_values,
    add_values_of_one,
    count_patterns,
    paths_of,
    scratch,
    shares_up_to,
)
from bayeshap._backends.trees.quadrature import add_effects, branches_of
from bayeshap._core.checks import warn
from bayeshap._core.feature_pairs import n_pairs
from bayeshap._core.types import Floats, Ints

# These two are numbers of patterns, by the bound min(background rows, 2 ** players) for a leaf.
MOST_AFFORDABLE = 2**28  # past this, a large background is sampled
IN_A_BLOCK = 2**21  # trees are counted a block at a time
MOST_BYTES = 10**9  # of counts that are kept between calls, at 12 bytes a pattern
FEW_ROWS = 10_000  # up to here, a deep forest's exact values cost about as much as sampling does
BLOCK = 128  # rows that walk a tree together in the path-dependent game
ROWS_AT_ONCE = 2**14
BACKGROUND_AT_ONCE = 2**13
# Rough times in nanoseconds, which only choose between kernels that give the same values:
COUNT = 2.5  # for a background row at a leaf
SCAN = 0.6  # for a row's pattern and one of the background's, by the bound on those
WALK = 15.0  # for a row and a background row in a tree, per square root of its leaves
VISIT = 15.0  # for a row at a leaf, by either kernel

Report = Callable[[float], None]


class PathDependent(Marginal):
    """The game in which a split on an absent player takes both branches, by training weight."""

    def __init__(self, forest: Forest, owners: Ints, n_players: int, intercept: Floats) -> None:
        self._forest, self.base = forest, intercept.copy()
        self._branches = branches_of(forest, owners, n_players, self.base)

    def values(self, rows: Cells, workers: int, report: Report) -> Floats:
        return self._by_blocks(rows, workers, report, pairs=False)

    def index(self, rows: Cells, workers: int, report: Report) -> Floats:
        return self._by_blocks(rows, workers, report, pairs=True)

    def _by_blocks(self, rows: Floats, workers: int, report: Report, pairs: bool) -> Floats:
        d, k = self._branches.n_players, len(self.base)
        found = np.empty((len(rows), n_pairs(d) if pairs else d, k))

        def fill(start: int) -> None:
            block = rows[start : start + BLOCK]
            columns = np.zeros((rows.shape[1], LANES * -(-len(block) // LANES)))
            columns[:, : len(block)] = block.T
            sums = np.zeros((k, found.shape[1], columns.shape[1]))
            add_effects(self._forest, self._branches, columns, pairs, sums)
            found[start : start + BLOCK] = sums.T[: len(block)]

        starts = range(0, len(rows), BLOCK)
        with ThreadPoolExecutor(workers) as pool:
            for done, _ in enumerate((pool.map if workers > 1 else map)(fill, starts), 1):
                report(done / len(starts))
        return found


class Leaves(Marginal):
    """A forest's leaves, with the weights of the background's patterns at each."""

    def __init__(
        self, forest: Forest, background: Floats, weights: Floats, owners: Ints, shape: Any
    ) -> None:
        """`shape` is (margins, players)."""
        self.forest, self.paths, self.shape = forest, paths_of(forest, owners), shape
        self.background, self.weights, self.owners = background, weights, owners.astype(np.intp)
        lengths = np.diff(self.paths.starts)
        # (leaves,) how many patterns there can be, and how many the background can have
        self._possible = 2.0 ** np.minimum(lengths, 62)
        self._bounds = np.minimum(self._possible, len(background))
        self._bounds *= forest.values[self.paths.leaves].any(axis=1)
        self._longest = int(lengths.max(initial=0))
        self.has_index = self._longest <= MOST_PLAYERS  # a pattern has a bit for each player
        self.affordable = len(background) <= FEW_ROWS or (
            self.has_index and bool(self._bounds.sum() <= MOST_AFFORDABLE)
        )
        self._kept: list[Counts] = []  # those of the first trees
        self._overflowed = self._warned = False

    def values(self, rows: Cells, workers: int, report: Report) -> Floats:
        n_trees = len(self.forest.margin)
        counted = self._trees_to_count(len(rows))
        share = counted / max(n_trees, 1)
        add = add_values if len(rows) > 1 else add_values_of_one
        values = self._by_patterns(
            add, self.shape[1], rows, counted, workers, lambda x: report(share * x)
        )
        if counted < n_trees:
            values += self._by_pairs(
                rows, counted, workers, lambda x: report(share + (1 - share) * x)
            )
        return values

    def index(self, rows: Cells, workers: int, report: Report) -> Floats:
        d, n_trees = self.shape[1], len(self.forest.margin)
        return self._by_patterns(partial(add_index, d), n_pairs(d), rows, n_trees, workers, report)

    def against_each(self, row: Floats, background_rows: Ints) -> Floats:
        values = np.zeros((len(background_rows), *self.shape[::-1]))
        others = self.background[background_rows]
        add_pairs(self.forest, self.owners, shares_up_to(self._longest), row, others, values)
        return values

    @cached_property
    def _columns(self) -> Floats:
        return np.ascontiguousarray(self.background.T)

    @cached_property
    def _filled(self) -> float:
        """The share of its bound on patterns that the first tree has. It is far below 1 where
        features are discrete or dependent."""
        counts = self._counted(0, 1, scratch(len(self.background)))
        return float(counts.starts[-1] / max(self._bounds[: self.paths.firsts[1]].sum(), 1))

    def _trees_to_count(self, m: int) -> int:
        """How many of the first trees go by patterns for m rows. The others go by pairs."""
        if not self.has_index:
            return 0
        n, sizes = len(self.background), np.diff(self.paths.firsts)
        walking = m * (WALK * n * np.sqrt(sizes).sum() + VISIT * sizes.sum())
        scanning = SCAN * np.minimum(self._possible, m) @ self._bounds
        counting = COUNT * n * sizes.sum()
        if walking < scanning:
            if walking < counting:
                return 0
            scanning *= self._filled
            if walking < scanning + counting:
                return 0
        if not self._overflowed:
            return len(sizes)
        kept = self._kept[-1].stop if self._kept else 0
        if not self._warned:
            self._warned = True
            warn(
                f"The background's counts exceed the {MOST_BYTES / 1e9:g} GB that is kept, so "
                f"{len(sizes) - kept:,} of the {len(sizes):,} trees go through the whole "
                "background on every call. The values are still exact. For quicker calls, explain "
                "many rows at once, or pass a smaller background, or none."
            )
        return kept if walking < scanning + counting else len(sizes)

    def _counts(self, n_trees: int) -> Iterator[Counts]:
        """For each block of the first trees in turn. Those that fit are kept."""
        kept, firsts = self._kept, self.paths.firsts
        yield from (counts for counts in kept if counts.first < n_trees)
        done = kept[-1].stop if kept else 0
        if done >= n_trees:
            return
        before = np.append(0, self._bounds.cumsum()).astype(np.int64)[firsts]
        edges = done + np.unique(before[done:n_trees] // IN_A_BLOCK, return_index=True)[1]
        # A game against part of a background has that part of the room.
        room = MOST_BYTES * self.weights.sum() - sum(map(_size, kept))
        found = scratch(len(self.background))
        for first, stop in pairwise([*edges.tolist(), n_trees]):
            counts = self._counted(first, stop, found)
            room -= _size(counts)
            if room >= 0:
                self._kept = kept = [*kept, counts]  # a new list, since threads share this object
            self._overflowed |= bool(room < 0)
            yield counts

    def _counted(self, first: int, stop: int, found: Distinct) -> Counts:
        bounds = self._bounds[self.paths.firsts[first] : self.paths.firsts[stop]]
        most, starts = int(bounds.sum()), np.zeros(len(bounds) + 1, int)
        patterns, weights = np.zeros(most + SCANNED, np.uint32), np.zeros(most + 1, float)
        counts = Counts(first, stop, starts, patterns, weights)
        count_patterns(self.forest, self.paths, self._columns, self.weights, found, counts)
        used = starts[-1]
        return counts._replace(
            patterns=patterns[: used + SCANNED].copy(), weights=weights[:used].copy()
        )

    def _by_patterns(
        self, add: Any, size: int, rows: Floats, n_trees: int, workers: int, report: Report
    ) -> Floats:
        """(m, size, margins) what the kernel `add` gives for the first trees."""
        pieces = min(workers * -(-len(rows) // (workers * ROWS_AT_ONCE)), len(rows))
        parts = [np.ascontiguousarray(part.T) for part in np.array_split(rows, pieces)]
        sums = [np.zeros((self.shape[0], size, part.shape[1])) for part in parts]

        def run(counts: Counts, columns: Floats, into: Floats) -> None:
            add(self.forest, self.paths, counts, columns, scratch(columns.shape[1]), into)

        with ThreadPoolExecutor(workers) as pool:
            each: Any = pool.map if workers > 1 else map
            for counts in self._counts(n_trees):
                for done, _ in enumerate(each(partial(run, counts), parts, sums), 1):
                    report((counts.first + (counts.stop - counts.first) * done / pieces) / n_trees)
        return np.concatenate([part.T for part in sums])

    def _by_pairs(self, rows: Floats, first: int, workers: int, report: Report) -> Floats:
        """(m, players, margins) the values of the trees from `first` on."""
        starts = range(0, len(self.background), BACKGROUND_AT_ONCE)
        shares, height = shares_up_to(self._longest), self.paths.height

        def run(task: tuple[int, int]) -> Floats:
            row, start = rows[task[0]], task[1]
            others = np.arange(start, min(start + BACKGROUND_AT_ONCE, len(self.background)))
            if self._longest > MOST_BITS:
                return np.tensordot(self.weights[others], self.against_each(row, others), 1)
            found, background = np.zeros(self.shape[::-1]), (self._columns, self.weights, others)
            add_against_all(
                self.forest, first, height, self.owners, shares, row, *background, found
            )
            return found

        values = np.zeros((len(rows), *self.shape[::-1]))
        tasks = [(row, start) for row in range(len(rows)) for start in starts]
        with ThreadPoolExecutor(workers) as pool:
            for done, found in enumerate((pool.map if workers > 1 else map)(run, tasks)):
                values[tasks[done][0]] += found
                report((done + 1) / len(tasks))
        return values


def _size(counts: Counts) -> int:
    return counts.starts.nbytes + counts.patterns.nbytes + counts.weights.nbytes
