"""A tree ensemble as a sum of leaves, and its evaluation on mixed rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayeshap._backends.additive import (
    Additive,
    Cells,
    Mixer,
    Unreadable,
    numbers,
    single,
)
from bayeshap._backends.trees.forest import Tree, joined, of_margins, on_grid, separate
from bayeshap._backends.trees.games import Leaves, PathDependent
from bayeshap._backends.trees.masks import Bins, Masks, masks_of, of_bins
from bayeshap._backends.trees.patterns import paths_of
from bayeshap._backends.trees.ranges import along_permutations, splits_of
from bayeshap._backends.trees.traversal import add_leaves
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.prefixes import Prefixes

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
        forest = self.forest
        margins = forest.margin[:, None] + np.arange(forest.values.shape[1])  # (trees, width)
        if margins.max() >= self.n_margins:  # the kernels check no bounds
            raise ValueError("its trees have more outputs than it has")
        numeric = (forest.left >= 0) & (np.diff(forest.categories) == 0)
        if self.categorical[forest.feature[numeric]].any():
            raise Unreadable("it splits a column both as a category and as a number")
        largest = np.maximum.reduceat(np.abs(forest.values), forest.roots[:-1])
        sums = np.bincount(margins.ravel(), largest.ravel())
        self._magnitude = float(sums.max() + np.abs(self.intercept).max())
        bounds = sums[margins].repeat(np.diff(forest.roots), axis=0)
        self.forest = forest._replace(values=on_grid(forest.values, 2 * bounds))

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

    def path_dependent(self, owners: Ints, n_players: int, margins: Ints) -> PathDependent:
        forest = of_margins(self.forest, margins)
        if not np.isfinite(forest.cover).all():
            raise Unreadable("it does not record how many training rows took each branch")
        return PathDependent(forest, owners, n_players, self.intercept[margins])

    def mixer(self, background: Floats) -> Mixer:
        return TreeMixer(self, background)


class TreeMixer(Mixer):
    """It works on bins, not cells."""

    def __init__(self, trees: Trees, background: Floats) -> None:
        self._trees, self._bins = trees, Bins(trees.forest, len(trees.inputs))
        super().__init__(trees, self._bins.of(background))
        self._splits = splits_of(trees.forest, self._bins)

    @cached_property
    def _masks(self) -> Masks | None:
        forest = self._trees.forest
        paths = paths_of(forest, np.zeros_like(self._trees.inputs))
        return masks_of(forest, paths, self._bins, self._trees.n_margins)

    def prepare(self, cells: Cells) -> Cells:
        return self._bins.of(cells)

    def margins(self, cells: Cells) -> Floats:
        if self._masks is None:
            return self._trees.margins(self._bins.cells[cells])
        margins = np.empty((len(cells), self._trees.n_margins))
        of_bins(self._masks, np.ascontiguousarray(cells), margins)
        return margins + self._trees.intercept

    def along(self, row: Cells, owners: Ints, prefixes: Prefixes, start: int, stop: int) -> Floats:
        offsets, forest = prefixes.offsets, self._trees.forest
        first, last = np.searchsorted(offsets, start, "right") - 1, np.searchsorted(offsets, stop)
        places = prefixes.places[first:last].astype(np.intp)
        moving = np.ones(places.shape, bool)
        if prefixes.moving is not None:
            moving[:] = prefixes.moving[first:last]
        splits = self._splits
        if places.shape[1] > np.iinfo(splits.limits.dtype).max:
            splits = splits._replace(limits=splits.limits.astype(np.uint32))
        margins = np.empty((offsets[last] - offsets[first], self._trees.n_margins))
        others = self.background[prefixes.rows[first:last]]
        along_permutations(forest, splits, row, others, owners, places, moving, margins)
        return margins[start - offsets[first] : stop - offsets[first]] + self._trees.intercept
