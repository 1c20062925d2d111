"""Counting and weighing pairs of coalitions.

A pair's size is that of its smaller member, from 1 to d // 2. Arrays over sizes start at size 1.
"""

from __future__ import annotations

from functools import lru_cache
from math import comb

import numpy as np
from scipy.special import gammaln

from bayeshap._core.types import Bools, Floats, Ints

_COUNTLESS = 10**15  # more pairs than any run will see, and still exact as a float


def pair_sizes(coalitions: Bools) -> Ints:
    """(n,) the size of each pair."""
    members = coalitions.sum(axis=1)
    sizes: Ints = np.minimum(members, coalitions.shape[1] - members)
    return sizes


def pair_keys(coalitions: Bools) -> list[bytes]:
    """One key for each pair, the same for both of its members."""
    packed = np.ascontiguousarray(np.packbits(coalitions, axis=1))
    packed[coalitions[:, 0]] ^= np.packbits(np.ones(coalitions.shape[1], bool))
    keys: list[bytes] = packed.view(f"V{packed.shape[1]}").ravel().tolist()
    return keys


def size_counts(coalitions: Bools) -> Ints:
    """How many of these pairs have each size."""
    return np.bincount(pair_sizes(coalitions), minlength=coalitions.shape[1] // 2 + 1)[1:]


def sides(d: int) -> Floats:
    """How many coalition sizes each pair size stands for: two, or one at exactly d / 2."""
    return np.where(2 * np.arange(1, d // 2 + 1) == d, 1.0, 2.0)


@lru_cache(maxsize=64)
def pairs_of_size(d: int) -> Floats:
    """How many pairs of each size there are, capped where the count stops mattering."""
    counts = np.full(d // 2, float(_COUNTLESS))
    for size in range(1, d // 2 + 1):
        count = comb(d, size) // (2 if 2 * size == d else 1)
        if count >= _COUNTLESS:
            break
        counts[size - 1] = count
    counts.flags.writeable = False
    return counts


def kernel_mass(d: int) -> Floats:
    """The Shapley kernel's total weight on the pairs of each size."""
    size = np.arange(1, d // 2 + 1)
    return sides(d) * (d - 1) / (size * (d - size))


def spread_over(total: float, effort: Floats, room: Floats) -> Floats:
    """Share `total` in proportion to `effort`, giving no one more than their `room`."""
    order = np.argsort(room / effort, kind="stable")
    filled = np.cumsum(room[order]) - room[order]
    levels = (total - filled) / np.cumsum(effort[order][::-1])[::-1]
    open_ = levels * effort[order] <= room[order]
    return np.minimum(room, levels[open_.argmax()] * effort) if open_.any() else room.copy()


def sample_weights(coalitions: Bools, known: Bools) -> tuple[Floats, Floats]:
    """Each pair's kernel weight over its inclusion probability, and that probability.

    The pairs stand for all that are not `known`. Probabilities are read off the sample, so they
    hold whatever effort a sampler gave to each size. Neighbouring sizes are pooled until they
    hold a few pairs, so that a size with none is still spoken for.
    """
    d = coalitions.shape[1]
    counts, left = size_counts(coalitions), pairs_of_size(d) - size_counts(known)
    mass = kernel_mass(d) * left / pairs_of_size(d)
    pools, pool, held = np.zeros(len(counts), int), 0, 0
    for index, count in enumerate(counts):
        pools[index] = pool
        held += count
        if held >= 4 or count == left[index] > 0:
            pool, held = pool + 1, 0
    if held == 0:  # the last sizes have no pair of their own
        pools = np.minimum(pools, pool - 1)
    each = mass / sides(d)
    weights = each * (np.bincount(pools, mass) / np.bincount(pools, each * counts))[pools]
    own = pair_sizes(coalitions) - 1
    return weights[own], counts[own] / left[own]


def regression_weights(coalitions: Bools) -> tuple[Floats, Floats]:
    """Each pair's weight in the Shapley regression (mean 1), and its inclusion probability."""
    if len(coalitions) == 0:
        return np.empty(0), np.empty(0)
    weights, included = sample_weights(coalitions, coalitions[:0])
    return weights / weights.mean(), included


def centred(coalitions: Bools) -> Floats:
    """(n, d) the regression's design, in the subspace of values that add up to zero."""
    design: Floats = coalitions - coalitions.mean(axis=1, keepdims=True)
    return design


def beyond_equal_shares(coalitions: Bools, odd: Floats, total: Floats) -> Floats:
    """(n, k) the regression's response: the odd part, less what equal values would give."""
    response: Floats = odd - (coalitions.mean(axis=1, keepdims=True) - 0.5) * total
    return response


def point_weights(d: int) -> Floats:
    """(d + 1,) by coalition size: the values move by this times `centred`, per unit of worth."""
    size = np.arange(1, d)
    log_count = gammaln(d + 1) - gammaln(size + 1) - gammaln(d - size + 1)
    return np.concatenate([[0], np.exp(-log_count) * d / (size * (d - size)), [0]])
