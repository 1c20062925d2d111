"""Conditional removal for columns of any distribution, with categories and missing cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, logit, ndtri

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.conditional.gaussian import Dependence, chunks, distinct
from bayeshap._games.removal import Removal
from bayeshap._tables.base import Table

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
        variables = _encode(margins, cells)[0].T
        return cls(margins, shares @ variables, Dependence.of(variables, shares, ridge=1e-6))

    @cached_property
    def _owners(self) -> Ints:
        """Each variable's column."""
        return np.repeat(np.arange(len(self.margins)), [margin.width for margin in self.margins])

    @cached_property
    def _is_indicator(self) -> Bools:
        return np.concatenate([np.arange(m.width) < m.n_indicators for m in self.margins])

    @cached_property
    def _is_binary(self) -> Bools:
        counts = np.array([margin.n_indicators for margin in self.margins])
        return np.asarray(self._is_indicator & (counts[self._owners] == 1), bool)

    def part(self, table: Table, rows: int | Ints, background_rows: Ints, keep: Bools) -> Any:
        own, known = _encode(self.margins, table.row_numbers(np.atleast_1d(rows)))
        seen, which = np.unique(background_rows, return_inverse=True)
        old = _encode(self.margins, table.numbers(seen))[0][:, which]
        # A cell unlike any in the background is kept, and says nothing of the others.
        given = (keep & known.T)[:, self._owners]
        own, new = np.broadcast_to(own, old.shape), old.copy()
        if self._is_indicator.any():
            for at in chunks(len(background_rows), len(old) ** 2):
                new[:, at] = self._in_turn(own[:, at], old[:, at], given[at], background_rows[at])
        else:
            new += self.dependence.shifts((own - old).T, given).T
        donors = np.repeat(background_rows[:, None], keep.shape[1], axis=1)
        for j, margin in enumerate(self.margins):
            mine = self._owners == j
            moved = (new[mine] != old[mine]).any(axis=0) & ~keep[:, j]
            spare = _uniform(background_rows[moved], len(old) + j)
            donors[moved, j] = margin.decode(new[mine][:, moved], spare)
        return table.gather(rows, donors, keep)

    def _in_turn(self, own: Floats, old: Floats, given: Bools, background_rows: Ints) -> Floats:
        """(variables, m) the new variables, one column at a time given those before it.

        The given columns come first. Each later one has two linear predictions: from the
        background row's cells so far, and from the new ones. A score moves by their difference.
        An indicator flips only as often as it must to turn the one chance into the other.
        """
        d, m = old.shape
        first, which = distinct(given)
        order = np.argsort(~given[first], axis=1, kind="stable")
        blocks = self.dependence.correlation.take(order[:, :, None] * d + order[:, None, :])
        root = np.linalg.cholesky(blocks)
        explained = 1 - np.einsum("uii->ui", root) ** 2
        by_scores = np.einsum("uij,uij,uj->ui", root, root, ~self._is_indicator[order] * 1.0)
        bend = self._is_binary[order] * np.clip(by_scores / np.maximum(explained, 1e-12), 0, 1)
        explained, bend = np.clip(explained, 0, 1 - 1e-6)[which].T, bend[which].T
        root *= self.dependence.units[order][:, :, None]
        root = root.transpose(2, 1, 0).take(which, axis=2)  # (from, to, input)
        order, inputs = order[which].T, np.arange(m)
        own, old, given = own[order, inputs], old[order, inputs], given.T[order, inputs]
        opens = np.diff(self._owners[order], axis=0, prepend=-1) != 0
        chance = _uniform(background_rows, order)

        # The first axis is the side: the background row, then the new input.
        predicted = np.tile(self.mean[order], (2, 1, 1))
        by_others = predicted.copy()  # leaves out the variable's own column
        left, usual_left, taken = np.ones((2, m)), np.ones(m), np.zeros((2, m), bool)
        new = np.empty((d, m))
        for t in range(d):
            np.copyto(by_others[:, t:], predicted[:, t:], where=opens[t])
            left[:, opens[t]], usual_left[opens[t]], taken[:, opens[t]] = 1, 1, False
            guess, indicator = by_others[:, t], self._is_indicator[order[t]]

            # Each class in turn takes its share of the chance that the earlier ones have left.
            share = np.clip(guess, 0, left)
            if bend[t].any():
                share += bend[t] * (_discriminant(guess, self.mean[order[t]], explained[t]) - share)
            was, now = np.where(taken, 0, (share + 1e-12) / (left + 2e-12))
            flips = np.where(old[t] == 1, chance[t] * was > now, chance[t] * (1 - was) < now - was)
            # A missing cell's score is 0, which shrinks predictions by the share that is present.
            start = np.where(taken[0], root[t, t] * ndtri(chance[t]), old[t])
            score = start + (guess[1] - np.where(taken[0], 0, guess[0])) / usual_left
            drawn = np.where(indicator, (old[t] == 1) != flips, score)
            new[t] = np.where(given[t], own[t], np.where(taken[1], 0, drawn))

            both = np.stack([old[t], new[t]])
            innovation = (both - predicted[:, t]) / root[t, t]
            predicted[:, t + 1 :] += root[t, t + 1 :] * innovation[:, None]
            left -= share
            usual_left = np.maximum(usual_left - self.mean[order[t]], 1e-12)
            taken |= both == 1
        found = np.empty((d, m))
        found[order, inputs] = new
        return found


def _discriminant(guess: Floats, rate: Floats, explained: Floats) -> Floats:
    """An indicator's chance by linear discriminant analysis, from its least-squares prediction.

    That is right where the predictors are normal, as the prediction itself is for a category.
    """
    rate = np.clip(rate, 1e-9, 1 - 1e-9)
    evidence = (guess - rate - explained * (0.5 - rate)) / (rate * (1 - rate) * (1 - explained))
    chance: Floats = expit(logit(rate) + evidence)
    return chance


def _encode(margins: tuple[Margin, ...], cells: Floats) -> tuple[Floats, Bools]:
    """The variables (variables, m), and whether each cell (columns, m) is of a known class."""
    pairs = [margin.encode(column) for margin, column in zip(margins, cells.T, strict=True)]
    return np.concatenate([pair[0] for pair in pairs]), np.stack([pair[1] for pair in pairs])


def _uniform(background_rows: Ints, streams: int | Ints) -> Floats:
    """A fixed number in (0, 1) for each background row and stream, by SplitMix64's hash."""
    bits = (background_rows.astype(np.uint64) << np.uint64(16)) + np.asarray(streams, np.uint64)
    bits = (bits + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    uniform: Floats = ((bits >> np.uint64(12)).astype(float) + 0.5) / 2**52
    return uniform
