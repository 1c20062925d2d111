"""Uniform draws, without replacement, from the pairs of given sizes."""

from __future__ import annotations

from itertools import chain, combinations

import numpy as np

from bayeshap._core.algebra import pair_keys, pairs_of_size, sides, size_counts, spread_over
from bayeshap._core.types import Bools, Floats, Ints

_CELLS = 1 << 21  # the most random numbers held at once


def even_counts(seen: Bools, count: int, rng: np.random.Generator, apart: int = 0) -> Ints:
    """How many of `count` new pairs each size gets, to even out the effort on all sizes.

    The first `apart` pairs seen are taken, and do not count as effort.
    """
    n, d = seen.shape
    room = pairs_of_size(d) - size_counts(seen[:apart])
    wanted = spread_over(n - apart + count, sides(d), room)
    short = np.maximum(wanted - size_counts(seen[apart:]), 0)
    return whole_numbers(short * (count / short.sum() if count else 0), rng)


def draw_evenly(seen: Bools, count: int, rng: np.random.Generator) -> Bools:
    """`count` pairs that are not in `seen`, as many of each size as there is room for."""
    return draw_unseen(seen, even_counts(seen, count, rng, len(seen)), rng)


def whole_numbers(shares: Floats, rng: np.random.Generator) -> Ints:
    """Round each share up or down at random, keeping its mean and their whole sum."""
    edges = np.floor(np.round(np.cumsum(shares), 6) + rng.uniform(1e-5, 1 - 1e-5)).astype(int)
    counts: Ints = np.diff(edges, prepend=0)
    return counts


def draw_unseen(seen: Bools, counts: Ints, rng: np.random.Generator) -> Bools:
    """`counts[m - 1]` distinct pairs of each size m, none of them in `seen`."""
    d = seen.shape[1]
    taken = set(pair_keys(seen))
    missing = np.array(counts)
    found = [seen[:0]]
    # Where most of a size is used up, guessing would mostly hit pairs that are taken.
    crowded = (missing > 0) & (2 * (size_counts(seen) + missing) > pairs_of_size(d))
    for index in np.flatnonzero(crowded):
        every = _every_pair(d, int(index) + 1)
        free = np.flatnonzero([key not in taken for key in pair_keys(every)])
        found.append(every[rng.choice(free, missing[index], replace=False)])
        missing[index] = 0
    while missing.any():
        sizes = np.repeat(np.arange(1, len(missing) + 1), missing)[: max(1, _CELLS // d)]
        guesses = rng.permuted(np.arange(d) < sizes[:, None], axis=1)
        new = _claim(taken, guesses)
        found.append(guesses[new])
        missing -= np.bincount(sizes[new] - 1, minlength=len(missing))
    return np.concatenate(found)


def fresh(seen: Bools, guesses: Bools) -> Bools:
    """The guesses that are neither in `seen` nor repeats, in their order."""
    return guesses[_claim(set(pair_keys(seen)), guesses)]


def _claim(taken: set[bytes], guesses: Bools) -> Bools:
    """Add the guesses to `taken`, and mark those that were not there."""
    new = np.zeros(len(guesses), bool)
    for row, key in enumerate(pair_keys(guesses)):
        if key not in taken:
            taken.add(key)
            new[row] = True
    return new


def _every_pair(d: int, size: int) -> Bools:
    players = range(d - 1 if 2 * size == d else d)
    members = np.fromiter(chain.from_iterable(combinations(players, size)), np.int32)
    members = members.reshape(-1, size)
    every = np.zeros((len(members), d), bool)
    np.put_along_axis(every, members, True, axis=1)
    return every
