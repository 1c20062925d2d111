"""The Shapley interaction index, as a weighted sum over coalitions (Grabisch and Roubens 1999).

The index of i and j is the mean of v(S + i + j) - v(S + i) - v(S + j) + v(S), where S has a
uniform size and is uniform given its size. A coalition and its complement get the same weight,
so only the even part (v(S) + v(not S)) / 2 bears on it.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.special import gammaln

from bayeshap._core.feature_pairs import pair_members
from bayeshap._core.types import Bools, Floats


@lru_cache(maxsize=8)
def index_weights(d: int) -> Floats:
    """(3, d + 1) the weight of an even part, by how many of the two are in, and by size."""
    size = np.arange(d - 1)
    chance = 2 * np.exp(gammaln(size + 1) + gammaln(d - 1 - size) - gammaln(d))
    weights = np.zeros((3, d + 1))
    weights[0, :-2], weights[1, 1:-1], weights[2, 2:] = chance, -chance, chance
    return weights


def squared_weights(d: int) -> Floats:
    """(d + 1,) half the sum of the squared weights over the coalitions of each size.

    Each even part belongs to two coalitions, so these add up to the variance of an index whose
    even parts are independent, of variance 1.
    """
    halves: Floats = np.array([1, 2, 1]) @ np.abs(index_weights(d)) / (d - 1)
    return halves


def index_of(coalitions: Bools, even: Floats) -> Floats:
    """(p, k) what the even parts (n, k) of these coalitions add to each pair's index."""
    d = coalitions.shape[1]
    first, second = pair_members(d)
    members = coalitions.astype(float)
    neither, one, both = index_weights(d)[:, coalitions.sum(axis=1)]
    singles = members.T @ (even * (one - neither)[:, None])
    found: Floats = neither @ even + singles[first] + singles[second]
    for output, column in enumerate(even.T):
        products = (members.T * (column * (both - 2 * one + neither))) @ members
        found[:, output] += products[first, second]
    return found
