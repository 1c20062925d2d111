"""One column as variables of the copula, and back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from bayeshap._core.types import Bools, Floats, Ints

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
