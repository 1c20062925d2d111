"""For each pair, a ridge regression of its differences on what is known of every background row.

The ridge is that of a normal prior that scales with the pair's differences. Each regressor's prior
variance is shared by all pairs, and each pair has its own noise. Both are chosen by MacKay's
(1992) fixed point for the marginal likelihood.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeshap._core.types import Floats, Ints

FIRST_VARIANCE, FIRST_NOISE = 0.1, 0.5  # as shares of a pair's mean square
LEAST_VARIANCE, LEAST_NOISE = 1e-3, 1e-9
SWEEPS, MOST_SWEPT = 3, 2000  # the pairs with fewer observations than those get their mean noise
AT_ONCE = 2**14  # observations


class Fit(NamedTuple):
    """Of each pair's regression, and of its prediction at a point of interest, x."""

    residuals: Floats  # (e, k) leaving each observation out
    influence: Floats  # (e,) how that prediction moves with each observation
    shrinkage: Floats  # (p,) the variance that the prior leaves in it, over the noise's


def regress(pairs: Ints, observations: Floats, points: Floats) -> Fit:
    """`observations` (e, regressors + k) holds the design, whose columns have a mean square near 1,
    and then the responses. `pairs` (e,) says whose each is, and `points` (p, regressors) each x."""
    (p, width), counts = points.shape, np.bincount(pairs, None, len(points))
    groups = list(_alike(pairs, counts))
    products = np.zeros((p, width, observations.shape[1]))
    for own, at in groups:
        block = _padded(observations, at)
        products[own] = block[..., :width].mT @ block
    gram, moments = products[..., :width], products[..., width:]
    squares = np.bincount(pairs, (observations[:, width:] ** 2).sum(axis=1), p).astype(float)

    inverse, (live,) = np.zeros(gram.shape), np.nonzero(squares)
    if len(live):
        swept = live[np.argsort(-counts[live], kind="stable")[:MOST_SWEPT]]
        variances, own_noise = _priors(gram[swept], moments[swept], squares[swept], counts[swept])
        noise = np.full(p, own_noise.mean())
        noise[swept] = own_noise
        inverse[live] = _inverse(gram[live], noise[live, None] / variances)
    coefficients, solved = inverse @ moments, inverse @ points[:, :, None]
    residuals, influence = np.empty((len(pairs) + 1, moments.shape[2])), np.empty(len(pairs) + 1)
    for own, at in groups:
        x, y = np.split(_padded(observations, at), [width], axis=2)
        free = np.maximum(1 - np.vecdot(x @ inverse[own], x), 1e-12)
        residuals[at] = (y - x @ coefficients[own]) / free[..., None]
        influence[at] = (x @ solved[own])[..., 0]
    shrinkage = np.maximum((solved.mT @ (points[:, :, None] - gram @ solved))[:, 0, 0], 0)
    return Fit(residuals[:-1], influence[:-1], shrinkage)


def _priors(gram: Floats, moments: Floats, squares: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """Each regressor's prior variance and each pair's noise, as shares of a pair's mean square."""
    variances, noise = np.full(gram.shape[1], FIRST_VARIANCE), np.full(len(gram), FIRST_NOISE)
    for _ in range(SWEEPS):
        ridge = noise[:, None] / variances
        inverse = _inverse(gram, ridge)
        coefficients = inverse @ moments
        sizes = (coefficients**2).sum(axis=2)
        determined = 1 - np.einsum("prr->pr", inverse) * ridge
        left = squares - (coefficients * moments).sum(axis=(1, 2)) - np.vecdot(sizes, ridge)
        left, spare = np.maximum(left, 0) * counts / squares, counts - determined.sum(axis=1)
        noise = (left + 4 * left.sum() / spare.sum()) / (spare + 4) + LEAST_NOISE
        variances = (counts / squares) @ sizes + FIRST_VARIANCE
        variances = np.maximum(variances / (determined.sum(axis=0) + 1), LEAST_VARIANCE)
    return variances, noise


def _inverse(gram: Floats, ridge: Floats) -> Floats:
    return np.asarray(np.linalg.inv(gram + ridge[:, None] * np.eye(ridge.shape[1])), float)


def _padded(observations: Floats, at: Ints) -> Floats:
    block = observations.take(at, axis=0)
    block[at < 0] = 0
    return block


def _alike(pairs: Ints, counts: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Pairs with about equally many observations, and the places of those, padded with -1."""
    order = np.append(np.argsort(pairs.astype(np.uint16), kind="stable"), -1)  # by radix
    starts, classes = counts.cumsum() - counts, np.ceil(3 * np.log2(counts + 1.0))
    for label in np.unique(classes[counts > 0]):
        alike = np.flatnonzero(classes == label)
        steps = np.arange(counts[alike].max())
        for own in np.array_split(alike, min(len(alike) * len(steps) // AT_ONCE + 1, len(alike))):
            yield own, order[np.where(steps < counts[own, None], starts[own, None] + steps, -1)]
