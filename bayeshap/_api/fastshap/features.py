"""Rows as the network's inputs, and how far a row is from those it was trained on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import bdtrc

from bayeshap._core.types import Bools, Floats, Ints

MOST_LEVELS = 64  # of one column that get an input each; rarer ones share the absence of any
MOST_DIRECTIONS = 256  # of the training rows' spread that the distance knows of


@dataclass(frozen=True)
class Features:
    """Encodes a table's `numbers`. Every input reads one column."""

    numeric: Ints  # columns that enter standardised, with long tails drawn in
    centre: Floats
    unit: Floats
    gappy: Ints  # columns that get a flag for a missing cell
    coded: Ints  # columns that get an indicator of the level `codes`
    codes: Floats
    ramped: Ints  # columns that get a ramp between two quantiles, to follow a tree's steps
    starts: Floats
    lengths: Floats

    @classmethod
    def of(cls, cells: Floats, levels: Ints, n_ramps: int) -> Self:
        cells = _known(cells)
        numeric = np.flatnonzero(levels == 0)
        known = np.ma.masked_invalid(cells[:, numeric])
        unit = known.std(axis=0).filled(0)
        edges = [
            np.unique(np.quantile(column.compressed(), np.linspace(0, 1, n_ramps + 1)))
            if n_ramps > 1 and column.count()
            else np.zeros(1)
            for column in known.T
        ]
        counts = np.minimum(levels, MOST_LEVELS)
        return cls(
            numeric=numeric,
            centre=known.mean(axis=0).filled(0),
            unit=np.where(unit > 0, unit, 1.0),
            gappy=np.flatnonzero(np.isnan(cells).any(axis=0)),
            coded=np.repeat(np.arange(len(levels)), counts),
            codes=np.concatenate([np.arange(count, dtype=float) for count in counts]),
            ramped=np.repeat(numeric, [len(each) - 1 for each in edges]),
            starts=np.concatenate([np.empty(0), *(each[:-1] for each in edges)]),
            lengths=np.concatenate([np.empty(0), *map(np.diff, edges)]),
        )

    def __call__(self, cells: Floats) -> Floats:
        cells = _known(cells)
        inputs = np.hstack(
            [
                2 * np.arcsinh((cells[:, self.numeric] - self.centre) / self.unit / 2),
                np.isnan(cells[:, self.gappy]),
                cells[:, self.coded] == self.codes,
                np.clip((cells[:, self.ramped] - self.starts) / self.lengths, 0, 1) - 0.5,
            ]
        )
        inputs[np.isnan(inputs)] = 0
        return inputs


@dataclass(frozen=True)
class Support:
    """Where the training rows lie."""

    features: Features
    mean: Floats  # (inputs,)
    directions: Floats  # (inputs, r) their principal axes
    gains: Floats  # (r,) how much shorter a step along each axis counts than one across all
    low: Floats  # (columns,) each column's range, with a margin; NaN if it was always missing
    high: Floats
    usual: float = np.inf  # the distance within which 95% of new rows like them lie
    far: float = np.inf  # a distance that no such row is expected to reach

    @classmethod
    def of(cls, cells: Floats, levels: Ints, held: Ints) -> Self:
        """The rows `held` are left out of the distance's fit, to show what new rows' will be."""
        features = Features.of(cells, levels, n_ramps=0)
        inputs = features(np.delete(cells, held, axis=0))
        mean = inputs.mean(axis=0)
        apart = inputs - mean
        variances, axes = np.linalg.eigh(apart.T @ apart / len(apart))
        variances, axes = variances[-MOST_DIRECTIONS:], axes[:, -MOST_DIRECTIONS:]
        # The ridge keeps rare levels, and axes that few rows pin down, from counting as far.
        gains = variances / (variances + 0.05 + len(mean) / len(apart))
        low, high = np.fmin.reduce(_known(cells)), np.fmax.reduce(_known(cells))
        margin = np.where(levels == 0, (high - low) / 2, np.inf)
        support = cls(features, mean, axes, gains, np.where(levels, 0, low - margin), high + margin)
        distance = support.distance(cells)
        usual, far = np.quantile(distance[held], 0.95), 1.5 * distance.max()
        return replace(support, usual=float(usual), far=float(far))

    def distance(self, cells: Floats) -> Floats:
        """(n,) the Mahalanobis distance from the training rows, up to a factor."""
        apart = self.features(cells) - self.mean
        squares = np.sum(apart**2, axis=1) - (apart @ self.directions) ** 2 @ self.gains
        distance: Floats = np.sqrt(np.maximum(squares, 0))
        return distance

    def outside(self, cells: Floats) -> Bools:
        """(n, columns) cells far out of range, of a new level, or missing for the first time."""
        cells = _known(cells)
        outside: Bools = ~((self.low <= cells) & (cells <= self.high))
        outside[:, self.features.gappy] &= ~np.isnan(cells[:, self.features.gappy])
        return outside

    def drifted(self, distance: Floats) -> bool:
        """Whether, beyond doubt, over 15% of a batch are among the training rows' farthest 5%."""
        count = int((distance > self.usual).sum())
        return count > 0 and bool(bdtrc(count - 1, len(distance), 0.15) < 1e-4)


def _known(cells: Floats) -> Floats:
    return np.where(np.isfinite(cells), cells, np.nan)
