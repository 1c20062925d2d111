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
SWEEPS = 3


class Fit(NamedTuple):
    """Of each pair's regression, and of its prediction at a point of interest, x."""

    residuals: Floats  # (e, k) leaving each observation out
    influence: Floats  # (e,) how that prediction moves with each observation
    shrinkage: Floats  # (p,) the variance that the prior leaves in it, over the noise's


def regress(pairs: Ints, design: Floats, response: Floats, points: Floats) -> Fit:
    """`pairs` (e,) says whose each observation is, and `points` (p, regressors) holds each x.

    The design's columns have a mean square near 1.
    """
    p = len(points)
    width, k = design.shape[1], response.shape[1]
    both = np.vstack([np.hstack([design, response]), np.zeros(width + k)])
    groups = [(own, at, both[at]) for own, at in _alike(pairs, p)]
    gram, moments, squares = np.zeros((p, width, width)), np.zeros((p, width, k)), np.zeros(p)
    for own, _, block in groups:
        products = block[..., :width].mT @ block
        gram[own], moments[own] = products[..., :width], products[..., width:]
        squares[own] = np.einsum("pnk,pnk->p", block[..., width:], block[..., width:])

    live = squares > 0
    counts = np.bincount(pairs, minlength=p)[live]
    inverse = np.zeros(gram.shape)
    if live.any():
        inverse[live] = _inverses(gram[live], moments[live], squares[live], counts)
    coefficients, solved = inverse @ moments, inverse @ points[:, :, None]
    residuals, influence = np.empty((len(both), k)), np.empty(len(both))
    for own, at, block in groups:
        x = block[..., :width]
        free = np.maximum(1 - np.vecdot(x @ inverse[own], x), 1e-12)
        residuals[at] = (block[..., width:] - x @ coefficients[own]) / free[..., None]
        influence[at] = (x @ solved[own])[..., 0]
    shrinkage = np.maximum((solved.mT @ (points[:, :, None] - gram @ solved))[:, 0, 0], 0)
    return Fit(residuals[:-1], influence[:-1], shrinkage)


def _inverses(gram: Floats, moments: Floats, squares: Floats, counts: Ints) -> Floats:
    """(pairs, regressors, regressors) the inverse of each gram matrix plus its ridge."""
    width = gram.shape[1]
    variances, noise = np.full(width, FIRST_VARIANCE), np.full(len(gram), FIRST_NOISE)
    for sweep in range(SWEEPS + 1):
        ridge = noise[:, None] / variances
        inverse: Floats = np.linalg.inv(gram + ridge[:, None] * np.eye(width))
        if sweep == SWEEPS:
            break
        coefficients = inverse @ moments
        sizes = (coefficients**2).sum(axis=2)
        determined = 1 - np.einsum("prr->pr", inverse) * ridge
        left = squares - (coefficients * moments).sum(axis=(1, 2)) - np.vecdot(sizes, ridge)
        left, spare = np.maximum(left, 0) * counts / squares, counts - determined.sum(axis=1)
        noise = (left + 4 * left.sum() / spare.sum()) / (spare + 4) + LEAST_NOISE
        variances = (counts / squares) @ sizes + FIRST_VARIANCE
        variances = np.maximum(variances / (determined.sum(axis=0) + 1), LEAST_VARIANCE)
    return inverse


def _alike(pairs: Ints, p: int) -> Iterator[tuple[Ints, Ints]]:
    """Pairs with about equally many observations, and the places of those, padded with -1."""
    order, counts = np.append(np.argsort(pairs, kind="stable"), -1), np.bincount(pairs, None, p)
    starts, classes = counts.cumsum() - counts, np.ceil(3 * np.log2(counts + 1.0))
    for label in np.unique(classes[counts > 0]):
        own = np.flatnonzero(classes == label)
        steps = np.arange(counts[own].max())
        yield own, order[np.where(steps < counts[own, None], starts[own, None] + steps, -1)]
