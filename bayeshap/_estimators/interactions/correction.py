"""Going on past the pairs of coalitions that a process has room for, at a cost linear in them.

Those later pairs are a random sample within each size, and are taken a block at a time. A block's
residuals give an unbiased estimate of the error in every index (Horvitz and Thompson), which is
weighed against that index's variance so far. The correction is then part of the prediction, as a
term in z_i z_j, so each block leaves smaller residuals to the next.
"""

from __future__ import annotations

import numpy as np
from scipy.special import comb

from bayeshap._core.algebra import pair_sizes, sides, size_counts
from bayeshap._core.feature_pairs import (
    feature_sums,
    pair_members,
    scaled_inverse,
    sums_covariance,
)
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.interactions.index import index_of, squared_weights

MOST_BLOCKS = 12


def corrected(
    mean: Floats, variance: Floats, used: Bools, later: Bools, residuals: Floats
) -> tuple[Floats, Floats]:
    """One output's mean and variance (p,) after the pairs `later`, whose residuals are given.

    The prediction is exact at the pairs `used`, the first of which is the full coalition.
    """
    d = used.shape[1]
    sizes, size = pair_sizes(later) - 1, np.arange(1, d // 2 + 1)
    total = comb(d, size) * sides(d) / 2
    mean_squares = squared_weights(d)[size] * sides(d) / total  # of the weights, by size
    coalitions, residuals = np.vstack([used, later]), np.append(np.zeros(len(used)), residuals)
    blocks = np.append(np.full(len(used), -1), _blocks(sizes, len(later) // (8 * d)))
    shift, left = np.zeros(len(mean)), total - size_counts(used)
    for number in range(blocks.max() + 1):
        rows = blocks <= number
        errors = residuals[rows] - _quadratic(coalitions[rows], shift)
        new, own = blocks[rows] == number, sizes[blocks[len(used) :] == number]
        counts = np.bincount(own, minlength=len(size))
        # A few residuals may all be small by luck, so the other sizes have a say.
        squares = np.bincount(own, errors[new] ** 2, len(size)) + np.mean(errors[new] ** 2)
        factors = left / np.maximum(counts, 1)
        errors[new] *= factors[own]
        left = np.maximum(left - counts, 0)
        noise = (factors * mean_squares * left) @ (squares / (counts + 1))
        gain = variance / (variance + noise)
        shift += gain * index_of(coalitions[rows], errors[:, None])[:, 0]
        variance = variance * (1 - gain) + 1e-300
    # Every player has been seen alone, so its sum over its pairs was right before.
    pulls = scaled_inverse(sums_covariance(variance, d)) @ feature_sums(shift, d)
    first, second = pair_members(d)
    return mean + shift - variance * (pulls[first] + pulls[second]), variance


def _blocks(sizes: Ints, count: int) -> Ints:
    """Each pair's block. Those of one size are dealt out in turn."""
    turns = np.empty(len(sizes), np.intp)
    turns[np.argsort(sizes, kind="stable")] = np.arange(len(sizes))
    return turns % min(max(count, 1), MOST_BLOCKS)


def _quadratic(coalitions: Bools, index: Floats) -> Floats:
    """(n,) the sum of z_i z_j times a quarter of each pair's index."""
    signs, matrix = 2.0 * coalitions - 1, np.zeros((coalitions.shape[1],) * 2)
    matrix[pair_members(len(matrix))] = index / 4
    return np.asarray(np.vecdot(signs @ matrix, signs))
