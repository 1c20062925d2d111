"""A shift of the output, against what the other features tell of the group."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from bayeshap._core.checks import warn
from bayeshap._core.types import Floats, Ints
from bayeshap._tables.base import Table
from bayeshap.fairness._people import Comparison

MOST_LEVELS = 32  # of a category, that get a regressor each
RIDGE = 5.0  # in rows, on regressors of unit variance


@dataclass(frozen=True)
class Correction:
    """The output less a multiple of the group's linear prediction from the other features.

    Of all the linear changes that take so much off the gap, that is about the smallest in mean
    square. A probability is shifted on the logit scale.
    """

    columns: Ints  # each regressor's, but for the last, which is the output itself
    levels: Floats  # the level that each indicates; -1 for a number, NaN for a missing cell
    probability: bool
    limits: Floats  # (2, regressors) what was seen in the fit; the shift is flat beyond that
    centre: Floats
    slopes: Floats

    @classmethod
    def fit(
        cls, table: Table, scores: Floats, people: Comparison, share: float, probability: bool
    ) -> Self:
        """Takes `share` off the gap among `people`, who are rows of the table."""
        from scipy.optimize import brentq

        rows = np.concatenate([people.first, people.second])
        cells = table.row_numbers(slice(None))
        columns, levels = _regressors(table.levels, cells[rows], people.column)
        design = _design(cells, columns, levels, scores, probability)
        known = np.ma.masked_invalid(design[rows])
        limits = np.stack([known.min(axis=0).filled(0), known.max(axis=0).filled(0)])
        centre = known.mean(axis=0).filled(0)
        apart = (known - centre).filled(0)
        unit = np.where(limits[0] < limits[1], apart.std(axis=0), np.inf)
        apart /= unit
        group = (np.arange(len(rows)) < len(people.first)) - len(people.first) / len(rows)
        gram = apart.T @ apart + RIDGE * np.eye(len(unit))
        slopes = np.linalg.solve(gram, apart.T @ group) / unit
        plain = cls(columns, levels, probability, limits, centre, slopes)
        shifts, gap = plain._shifts(design), people.gap(scores)
        if gap == 0 or people.gap(shifts) <= 0:
            return replace(plain, slopes=0 * slopes)

        def left(step: float) -> float:
            return people.gap(plain._shifted(scores, step * shifts)) / gap - (1 - share)

        steps = gap / people.gap(shifts) * 2.0 ** np.arange(12)
        for step in steps:
            if left(step) < 0:
                return replace(plain, slopes=slopes * brentq(left, 0, step, xtol=1e-9 * abs(step)))
        warn(
            "The correction could not take that much off the gap, since outputs of exactly 0 or "
            "1 can't be shifted. Repair a model that gives scores, and threshold afterwards."
        )
        return replace(plain, slopes=slopes * min([0, *steps], key=left))

    def __call__(self, table: Table, scores: Floats) -> Floats:
        cells = table.row_numbers(slice(None))
        design = _design(cells, self.columns, self.levels, scores, self.probability)
        return self._shifted(scores, self._shifts(design))

    def _shifts(self, design: Floats) -> Floats:
        apart = np.nan_to_num(np.clip(design, self.limits[0], self.limits[1]) - self.centre)
        shifts: Floats = (apart * self.slopes).sum(axis=1)  # BLAS would round by the batch
        return shifts

    def _shifted(self, scores: Floats, shifts: Floats) -> Floats:
        if not self.probability:
            return scores - shifts
        return np.where((scores > 0) & (scores < 1), expit(_logit(scores) - shifts), scores)


def _regressors(counts: Ints, cells: Floats, sensitive: int | None) -> tuple[Ints, Floats]:
    found: list[tuple[int, float]] = []
    for j, count in enumerate(counts.tolist()):
        if j != sensitive:
            numeric = [-1, np.nan] if np.isnan(cells[:, j]).any() else [-1]
            found += [(j, level) for level in range(min(count, MOST_LEVELS)) or numeric]
    return np.array([j for j, _ in found], int), np.array([level for _, level in found], float)


def _design(
    cells: Floats, columns: Ints, levels: Floats, scores: Floats, probability: bool
) -> Floats:
    own = cells[:, columns]
    flags = np.where(np.isnan(levels), np.isnan(own), own == levels)
    output = _logit(scores) if probability else scores
    return np.column_stack([np.where(levels == -1, own, flags), output])


def _logit(chances: Floats) -> Floats:
    odds: Floats = logit(np.clip(chances, 1e-12, 1 - 1e-12))
    return odds
