"""What is known of each background row at no cost, and is likely to bear on its interactions.

Against one background row, a smooth model's index is about the product of the two features' gaps
between the explained row and that one, times a mixed derivative.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayeshap._core.feature_pairs import pair_members
from bayeshap._core.population import Population
from bayeshap._core.types import Bools, Floats, Ints

DIFFERS, GAP, SOFT_GAP, BENT_GAP = range(4)  # the functions of a feature's cell
ONE, TOTAL, SQUARED_TOTAL, RADIUS, LOPSIDED = range(5)  # those of the row; the last is the draw's
# Each regressor is a product: of the first feature's function, the second's, and the row's.
REGRESSORS = np.array(
    [
        *[(GAP, GAP, context) for context in range(5)],
        (SOFT_GAP, SOFT_GAP, ONE),
        (BENT_GAP, GAP, ONE),
        (GAP, BENT_GAP, ONE),
        (GAP, DIFFERS, ONE),
        (DIFFERS, GAP, ONE),
        (DIFFERS, DIFFERS, ONE),
        (DIFFERS, DIFFERS, TOTAL),
    ]
)
CHUNK_CELLS = 2**18  # worked on at once


class Gaps:
    def __init__(self, population: Population, d: int) -> None:
        self.population, self.d, n = population, d, len(population)
        self.weights = np.full(n, 1 / n) if population.weights is None else population.weights

    def differs(self, rows: Ints) -> Bools:
        differs = self.population.differs
        return np.ones((len(rows), self.d), bool) if differs is None else differs(rows)

    @cached_property
    def moving(self) -> Ints:
        """(rows,) how many features differ."""
        return np.concatenate([self.differs(rows).sum(axis=1) for rows in self._chunks()])

    def functions(self, rows: Ints) -> Floats:
        """(4, rows, d) each with a mean square of 1 over the rows where the feature differs."""
        return self._raw(rows) / self._units[:, None]

    def sizes(self, rows: Ints) -> Floats:
        """(rows, d) a guess at each feature's factor in the size of its interactions."""
        differs, gap, soft = self.functions(rows)[:3]
        return np.asarray(np.sqrt(0.1 * differs + 0.45 * (gap**2 + soft**2)))

    @cached_property
    def contexts(self) -> Floats:
        """(4, rows) each but the first with mean 0 and variance 1."""
        totals = self.population.totals
        total = self._standardised(totals[:, np.ptp(totals, axis=0).argmax()])
        radius = np.concatenate([(self.sizes(rows) ** 2).mean(axis=1) for rows in self._chunks()])
        others = [self._standardised(each) for each in (_soft(total) ** 2, np.sqrt(radius))]
        return np.stack([np.ones(len(total)), total, *others])

    @cached_property
    def means(self) -> Floats:
        """(p, regressors) over the population."""
        sums = np.zeros((len(REGRESSORS), self.d, self.d))
        for rows in self._chunks():
            functions, weighted = self.functions(rows), self.contexts[:, rows] * self.weights[rows]
            for total, (first, second, context) in zip(sums, REGRESSORS, strict=True):
                if context != LOPSIDED:  # whose mean is zero for every row
                    total += (functions[first].T * weighted[context]) @ functions[second]
        return np.ascontiguousarray(sums[:, *pair_members(self.d)].T)

    @property
    def mass(self) -> Floats:
        """(p,) the weight of the rows where both features differ. In the others the index is 0."""
        return self.means[:, REGRESSORS.tolist().index([DIFFERS, DIFFERS, ONE])]

    @cached_property
    def chances(self) -> Floats:
        """(rows,) of being drawn: more for an extreme prediction, or a feature that seldom differs.

        A few such rows may carry much of an index, and a run that missed them would be too sure.
        """
        totals = np.nan_to_num(self.population.totals)  # a game's ends may go with its first round
        apart = np.abs(totals - self.weights @ totals)
        apart = (apart / np.maximum(self.weights @ apart, 1e-300)).max(axis=1)
        seldom = 1 / np.maximum(self._squares[DIFFERS], 1e-300)
        rare = np.concatenate([(self.differs(r) * seldom).max(axis=1) for r in self._chunks()])
        chances = self.weights * (self.moving > 1) * (1 + 0.3 * apart.round(3) + 0.05 * rare)
        return np.asarray(chances / (chances.sum() or 1))

    @cached_property
    def _squares(self) -> Floats:
        """(4, d) the functions' mean squares."""
        parts = (self.weights[rows] @ self._raw(rows) ** 2 for rows in self._chunks())
        return sum(parts, np.zeros((4, self.d)))

    @cached_property
    def _units(self) -> Floats:
        squares = self._squares
        shares = np.maximum(squares[DIFFERS], 1e-300)
        return np.asarray(np.sqrt(np.where(squares > 0, squares, 1) / shares))

    def _raw(self, rows: Ints) -> Floats:
        """A category, or a missing cell, has a gap of 1 wherever it differs."""
        differs, population = self.differs(rows), self.population
        if population.covariates is None or population.row is None:
            return np.broadcast_to(differs.astype(float), (4, *differs.shape))
        cells, own = population.covariates.values(rows), population.row
        flat = np.isnan(cells - own) | (population.covariates.levels > 0)
        soft = _soft(cells) - _soft(own)
        gaps = np.stack([np.ones(cells.shape), cells - own, soft, (cells - own) * _soft(cells)])
        return np.asarray(np.where(flat, 1, np.clip(gaps, -1e6, 1e6)) * differs)

    def _standardised(self, values: Floats) -> Floats:
        moves = values / (np.abs(values).max() or 1)
        moves -= self.weights @ moves
        return np.asarray(moves / np.sqrt(self.weights @ moves**2 + 1e-12))

    def _chunks(self) -> Iterator[Ints]:
        n, step = len(self.weights), max(CHUNK_CELLS // self.d, 1)
        return (np.arange(start, min(start + step, n)) for start in range(0, n, step))


def _soft(values: Floats) -> Floats:
    """Nearly proportional within a standard deviation, and never beyond 1."""
    return values / np.hypot(1.5, values)
