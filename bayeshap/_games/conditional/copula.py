"""Conditional removal for columns of any distribution, with categories and missing cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import ndtri

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.conditional.gaussian import Dependence
from bayeshap._games.removal import Removal
from bayeshap._tables.base import Table

if TYPE_CHECKING:
    from bayeshap._games.conditional.sequential import Variables

FEW_VALUES = 8  # a numeric column with no more is treated as a category
MOST_CLASSES = 24
FEWEST_IN_CLASS = 3  # background rows
N_SPARE = 256


@dataclass(frozen=True)
class Margin:
    """A column's cells fall in classes, each with an indicator but for the last.

    A category has a class for each common level, and the last holds all the rest. A numeric
    column has one class for missing cells, if there are any, and the last for numbers, which
    also have a normal score.
    """

    values: Floats  # (v,) the background's distinct cells, sorted, NaN last
    holders: Ints  # (v,) a background row with each
    classes: Ints  # (v,)
    scores: Floats  # one for each value but NaN; empty for a category
    spare: Ints  # a category's background rows in the last class, by their weights

    @classmethod
    def of(cls, cells: Floats, shares: Floats, discrete: bool) -> Self:
        values, holders, which = np.unique(cells, return_index=True, return_inverse=True)
        mass = np.bincount(which, shares)
        if not discrete:
            missing = np.isnan(values)
            mass = mass[~missing] / mass[~missing].sum()
            scores = ndtri(np.clip(np.cumsum(mass) - mass / 2, 1e-12, 1 - 1e-12))
            return cls(values, holders, (~missing & missing.any()).astype(int), scores, holders[:0])
        common = np.bincount(which) >= FEWEST_IN_CLASS
        ranks = np.lexsort((-mass, ~common)).argsort()
        classes = np.minimum(ranks, min(common.sum(), MOST_CLASSES - 1))
        rest = classes == classes.max()
        edges = np.cumsum(mass[rest]) / mass[rest].sum()
        spare = holders[rest][np.searchsorted(edges, (np.arange(N_SPARE) + 0.5) / N_SPARE)]
        return cls(values, holders, classes, np.empty(0), spare)

    @property
    def n_indicators(self) -> int:
        return int(self.classes.max())

    @property
    def width(self) -> int:
        """The number of variables: the indicators, then the score."""
        return self.n_indicators + bool(self.scores.size)

    def encode(self, cells: Floats) -> tuple[Floats, Bools]:
        """The variables (width, m), and whether the background knows each cell's class."""
        missing = np.isnan(cells)
        at = np.minimum(np.searchsorted(self.values, cells), len(self.values) - 1)
        known = (self.values[at] == cells) | (missing & np.isnan(self.values[at]))
        if not self.scores.size:
            return (self.classes[at] == np.arange(self.n_indicators)[:, None]) * 1.0, known
        scores = np.interp(cells, np.nan_to_num(self.values[: len(self.scores)]), self.scores)
        variables = np.stack([missing, np.where(missing, 0, scores)])
        return variables[-self.width :], known | ~missing

    def decode(self, variables: Floats, uniform: Floats) -> Ints:
        """(m,) background rows whose cells stand for these variables."""
        if self.scores.size:
            nearest = np.searchsorted((self.scores[1:] + self.scores[:-1]) / 2, variables[-1])
            found: Ints = self.holders[nearest]
        else:
            found = self.spare[(uniform * N_SPARE).astype(int)]
        for indicator in range(self.n_indicators):
            found[variables[indicator] == 1] = self.holders[self.classes == indicator][0]
        return found


@dataclass(frozen=True)
class Copula(Removal):
    """Linear regressions among the columns' normal scores and indicators.

    For numbers alone this is Matheron's rule in a Gaussian copula. Every drawn cell is one that
    the background has in that column, so dtypes, ranges and levels are kept.
    """

    margins: tuple[Margin, ...]
    mean: Floats  # of the variables
    dependence: Dependence

    skips_equal_cells: ClassVar[bool] = False
    caveat: ClassVar[str] = "Removed features are drawn from a fitted Gaussian copula."

    @classmethod
    def of(cls, cells: Floats, shares: Floats, discrete: Bools) -> Self:
        margins = tuple(Margin.of(cells[:, j], shares, flag) for j, flag in enumerate(discrete))
        variables = _encode(margins, cells)[0]
        return cls(margins, shares @ variables, Dependence.of(variables, shares, ridge=1e-6))

    @cached_property
    def _owners(self) -> Ints:
        """Each variable's column."""
        return np.repeat(np.arange(len(self.margins)), [margin.width for margin in self.margins])

    @cached_property
    def _variables(self) -> Variables:
        from bayeshap._games.conditional.sequential import Variables

        units = self.dependence.units
        factor = np.ascontiguousarray(np.linalg.cholesky(self.dependence.correlation).T * units)
        starts = np.cumsum([0, *(margin.width for margin in self.margins)])
        is_indicator = np.concatenate([np.arange(m.width) < m.n_indicators for m in self.margins])
        return Variables(np.array(self.mean), np.array(units), factor, starts, is_indicator)

    def part(self, table: Table, rows: int | Ints, background_rows: Ints, keep: Bools) -> Any:
        from bayeshap._games.conditional.sequential import Background, draw  # which loads numba

        explained, place = np.unique(np.broadcast_to(rows, len(keep)), return_inverse=True)
        own, known = _encode(self.margins, table.row_numbers(explained))
        seen, which = np.unique(background_rows, return_inverse=True)
        old = _encode(self.margins, table.numbers(seen))[0]
        model, v = self._variables, len(self.mean)
        # A cell unlike any in the background is kept, and says nothing of the others.
        given = (keep & known[place]).take(self._owners, axis=1)
        uniform = _uniform(seen[:, None], np.arange(v))
        new = draw(model, own, place, Background(old, uniform, ndtri(uniform)), which, given)
        changed = new != old[which]
        donors = np.repeat(background_rows[:, None], keep.shape[1], axis=1)
        for j, margin in enumerate(self.margins):
            mine = slice(model.starts[j], model.starts[j + 1])
            moved = np.flatnonzero(changed[:, mine].any(axis=1) & ~keep[:, j])
            spare = _uniform(background_rows[moved], v + j)
            donors[moved, j] = margin.decode(new[moved, mine].T, spare)
        return table.gather(rows, donors, keep)


def _encode(margins: tuple[Margin, ...], cells: Floats) -> tuple[Floats, Bools]:
    """The variables (m, variables), and whether each cell (m, columns) is of a known class."""
    pairs = [margin.encode(column) for margin, column in zip(margins, cells.T, strict=True)]
    variables = np.ascontiguousarray(np.concatenate([pair[0] for pair in pairs]).T)
    return variables, np.column_stack([pair[1] for pair in pairs])


def _uniform(background_rows: Ints, streams: int | Ints) -> Floats:
    """A fixed number in (0, 1) for each background row and stream, by SplitMix64's hash."""
    bits = (background_rows.astype(np.uint64) << np.uint64(16)) + np.asarray(streams, np.uint64)
    bits = (bits + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    uniform: Floats = ((bits >> np.uint64(12)).astype(float) + 0.5) / 2**52
    return uniform
