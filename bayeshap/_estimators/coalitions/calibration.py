"""From a surrogate's own posterior to one that holds the exact values as often as it claims.

The surrogate's posterior takes its tuning as known and its residuals as normal. Three checks, each
leaving out one pair at a time, show how far off that is: whether it predicts the pairs as well as
it expects to, whether each value moves as little as it expects, and whether those moves dwarf the
variance that it claims. The tuning has seen the pairs left out, so a fourth check asks how far the
values moved in recent rounds, and a fifth whether the misses all pull them one way. The powers
below were fitted to exact values, and `benchmarks/sampling.py` measures their coverage.
"""

from __future__ import annotations

import numpy as np

from bayeshap._core.algebra import pairs_of_size, sides, size_counts
from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.coalitions.process import Part
from bayeshap._estimators.coalitions.regression import influence_of

_TINY = 1e-300


def calibrated(parts: list[Part], loo_residuals: Floats, sd: Floats) -> tuple[Floats, Floats]:
    """(k, d, d) scale matrices and (d, k) degrees of freedom."""
    first, *others = parts
    n, d = first.influence.shape
    k = len(first.process.variance)
    own, moved, expected = np.zeros((k, d, d)), np.full((k, d), _TINY), np.full((k, d), _TINY)
    for part in parts:
        process, squares = part.process, part.influence**2
        own += process.variance[:, None, None] * _positive(part.covariance)
        moved += process.loo_residuals.T**2 @ squares
        expected += process.variance[:, None] * (1 / process.precision @ squares)
    variance_ratio = _variance_ratio(loo_residuals, sd)
    # Misses that are larger than expected come from a heavy tail, most of which is still unseen.
    tail = np.clip(variance_ratio, 1, 3)
    factors = (variance_ratio**0.6 * tail**0.8)[:, None] * (moved / expected) ** 0.25
    # A claim far below the moves rests on the tuning alone, which has switched off the noise and
    # the rough layer. That is one of several tunings that fit, more so with a link to tune too.
    claimed = np.einsum("kjj->kj", own) + _TINY
    jackknife_ratio = np.clip(
        moved.sum(axis=1) / (claimed.sum(axis=1) * variance_ratio + _TINY), 0.4, 20
    )
    jackknife_ratio = np.clip(jackknife_ratio * share_left(first.process.signs[1:] > 0), 0.1, 10)[
        :, None
    ]
    factors *= 0.86 * (1 + (jackknife_ratio / 4.5) ** 3) if others else 0.75 * jackknife_ratio**0.3
    # So does a value's claim that is far below the other values'.
    each = factors * claimed + _TINY
    factors *= np.minimum(each.mean(axis=1, keepdims=True) / each, 100) ** 0.3
    # Doubt about the tuning keeps the tails heavy however many pairs there are, and a link, which
    # brings a second part, is more to tune.
    spare = n - d + 1
    most = min(5 + spare / 8, 12 if others else 18)
    factors *= (1.07 - 1.1 / most) * np.exp(0.6 * d / n)
    dof = np.clip(most / tail**1.5, 3.5, max(spare, 3.5))
    # Each value gets its own factor, and then their sum is made certain again.
    stretch = np.sqrt(factors)[:, None, :] * (np.eye(d) - 1 / d)
    return stretch @ own @ stretch.mT, np.tile(dof, (d, 1))


def bias_covariance(coalitions: Bools, loo_residuals: Floats, mean: Floats) -> Floats:
    """(k, d, d) the variance that is added where the misses pull the values one way.

    A prior or a link that is not quite the game's leaves such a bias, and more pairs do not
    average it out. The pairs were chosen for being hard to predict, so only a share of their pull
    counts.
    """
    influence, _, included = influence_of(coalitions)
    loo_residuals = loo_residuals * (1 - included)[:, None]
    pull, chance = influence.T @ loo_residuals, np.vecdot(influence, influence) @ loo_residuals**2
    # The usual bias spreads or squeezes all the values together, and that alone is seen sooner.
    # Each pair has had a part in the mean, which may account for some of a pull along it.
    along = (pull * mean).sum(axis=0)
    along -= np.clip(along, 0, chance / 2)
    along *= _beyond(along**2, 4 * ((influence @ mean * loo_residuals) ** 2).sum(axis=0))
    spread = along * mean / ((mean**2).sum(axis=0) + _TINY)
    pull *= np.sqrt(_beyond((pull**2).sum(axis=0), 2 * chance))
    biases = np.stack([0.3**0.5 * pull.T, 0.5**0.5 * spread.T], axis=2)
    added: Floats = biases @ biases.mT
    return added


def _beyond(square: Floats, chance: Floats) -> Floats:
    """The share of a square that is more than chance would give."""
    share: Floats = np.maximum(square - chance, 0) / (square + _TINY)
    return share


def share_left(coalitions: Bools) -> float:
    """The share of pairs that are unseen, averaged over coalition sizes."""
    d = coalitions.shape[1]
    return float(np.average(1 - size_counts(coalitions) / pairs_of_size(d), weights=sides(d)))


def drift_factor(drift: Floats, scale: Floats, coalitions: Bools) -> Floats:
    """(k,) the factor on a variance that is far below the values' recent squared moves."""
    ratio = drift * share_left(coalitions) / (np.einsum("kjj->k", scale) + _TINY)
    factor: Floats = (1 + ratio / 10) ** 0.45
    return factor


def _variance_ratio(loo_residuals: Floats, sd: Floats) -> Floats:
    """(k,) squared misses over their expected size: mostly in total, and partly pair by pair."""
    typical = (sd**2).mean(axis=0) + _TINY
    in_total = (loo_residuals**2).mean(axis=0) / typical
    each = (loo_residuals**2 / (sd**2 + 1e-3 * typical)).mean(axis=0)
    variance_ratio: Floats = in_total**0.75 * each**0.25
    return variance_ratio


def _positive(covariance: Floats) -> Floats:
    """A difference of covariances, with what rounding made negative taken as uncertainty."""
    values, vectors = np.linalg.eigh(covariance)
    repaired: Floats = (vectors * np.abs(values)) @ vectors.T
    return repaired
