"""From a Gaussian process's posterior to one that holds the exact values as often as it claims.

That posterior takes the hyperparameters as known and the prior as true, and is too narrow. The
scale matrix adds two estimates of error that assume neither (see docs/explanation/coalitions.md).
Every constant that was fitted to exact values is in `FITTED`. `training/fit_calibration.py` fits
them again, and shows what is lost without each.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeshap._core.algebra import pairs_of_size, sides, size_counts
from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.coalitions.process import Part

_TINY = 1e-300


class Statistics(NamedTuple):
    """What one fit shows of one output's error. The first three are (d, d), or their diagonals."""

    covariance: Floats  # the Gaussian process's
    sandwich: Floats  # of a plain regression on its leave-one-out residuals (White 1980)
    bias: Floats  # the square of that regression's estimate, along the values themselves
    jackknife_ratio: Floats | float  # the values' jackknife variance over the process's


@dataclass(frozen=True)
class Calibration:
    covariance: float  # the weights of the three matrices
    sandwich: float
    bias: float
    jackknife_ratio: float  # its slope
    dof: float
    margin: float  # on all of the variance, for families of games that the fit never saw
    vote: float  # on the variance of a weighted vote, which has no Gaussian process

    def scale(self, seen: Statistics) -> Floats:
        factor = self.covariance * (1 + self.jackknife_ratio * seen.jackknife_ratio)
        scale = factor * seen.covariance + self.sandwich * seen.sandwich + self.bias * seen.bias
        return np.asarray(self.margin * scale)

    def degrees_of_freedom(self, spare: Floats | float) -> Floats:
        """`spare` counts the pairs beyond the d - 1 that the main effects take."""
        return np.asarray(np.minimum(self.dof, spare))


FITTED = Calibration(
    covariance=0.361,
    sandwich=0.155,
    bias=0.204,
    jackknife_ratio=0.661,
    dof=18,
    margin=1.19,
    vote=1.18,
)


def statistics(
    parts: list[Part], influence: Floats, residuals: Floats, mean: Floats
) -> Iterator[Statistics]:
    """Those of each output in turn.

    `residuals` (n, k) are from leaving out each pair, `influence` (n, d) is how a plain
    regression moves with each pair, and `mean` (d, k) holds the values less their mean.
    """
    left = share_left(parts[0].process.signs[1:] > 0)
    # Leaving out pair i moves the values by its influence times its residual.
    jackknife = sum(
        np.vecdot(part.influence, part.influence) @ part.process.loo_residuals**2 for part in parts
    )
    for output, moved in enumerate(np.asarray(jackknife)):
        covariance = np.asarray(sum(p.process.variance[output] * p.covariance for p in parts))
        moves = influence * residuals[:, output, None]
        # A link that is not quite the game's spreads or squeezes all the values together.
        direction = mean[:, output] / (np.linalg.norm(mean[:, output]) + _TINY)
        bias = direction * (moves.sum(axis=0) @ direction)
        yield Statistics(
            covariance,
            moves.T @ moves,
            np.outer(bias, bias),
            float(left * moved / (np.trace(covariance) + _TINY)),
        )


def share_left(coalitions: Bools) -> float:
    """The share of pairs that are unseen, averaged over coalition sizes."""
    d = coalitions.shape[1]
    return float(np.average(1 - size_counts(coalitions) / pairs_of_size(d), weights=sides(d)))
