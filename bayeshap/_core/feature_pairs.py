"""The p = d (d - 1) / 2 pairs of d features, in the order of `numpy.triu_indices(d, 1)`."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from bayeshap._core.types import Floats, Ints


def n_pairs(d: int) -> int:
    return d * (d - 1) // 2


@lru_cache(maxsize=8)
def pair_members(d: int) -> tuple[Ints, Ints]:
    """(p,) each: the first feature of each pair, and the second."""
    first, second = np.triu_indices(d, 1)
    first.flags.writeable = second.flags.writeable = False
    return first, second


def pair_place(i: Ints | int, j: Ints | int, d: int) -> Ints:
    """The position of the pair of two different features, given in either order."""
    low, high = np.minimum(i, j).astype(np.intp), np.maximum(i, j)
    place: Ints = low * (2 * d - low - 3) // 2 + high - 1
    return place


@lru_cache(maxsize=8)
def partners(d: int) -> Ints:
    """(d, d - 1) the pairs that each feature is in."""
    own, other = np.nonzero(~np.eye(d, dtype=bool))
    return pair_place(own, other, d).reshape(d, max(d - 1, 0))


def feature_sums(pairs: Floats, d: int, axis: int = 0) -> Floats:
    """Along `axis`, from p pairs to each feature's sum over its pairs."""
    sums = np.zeros((*pairs.shape[:axis], d, *pairs.shape[axis:][1:]))
    for column in partners(d).T:
        sums += pairs.take(column, axis=axis)
    return sums


def sums_covariance(variances: Floats, d: int) -> Floats:
    """(d, d) the covariance of the features' sums, for independent pairs of these variances."""
    covariance = np.zeros((d, d))
    covariance[pair_members(d)] = variances
    covariance += covariance.T
    np.fill_diagonal(covariance, covariance.sum(axis=1))
    return covariance


def scaled_inverse(covariance: Floats) -> Floats:
    """A generalised inverse that does not depend on the variables' units."""
    sd = np.sqrt(covariance.diagonal())
    units = np.outer(*[np.where(sd > 0, sd, 1)] * 2)
    inverse: Floats = np.linalg.pinv(covariance / units, rcond=1e-9, hermitian=True) / units
    return inverse


def as_matrix(entries: Floats, d: int) -> Floats:
    """From (..., p + d, k) to (..., d, d, k): half of each pair's twice, and then the diagonal."""
    i, j = np.indices((d, d))
    places = np.where(i == j, n_pairs(d) + i, pair_place(i, j, d))
    matrix = entries.take(places, axis=-2)
    matrix *= np.where(i == j, 1, 0.5)[:, :, None]
    return matrix
