"""Exact values by brute force, and games to try them on. Nothing here uses bayeshap."""

import math

import numpy as np
from scipy.stats import binom


def all_coalitions(d):
    return (np.arange(2**d)[:, None] >> np.arange(d) & 1).astype(bool)


def shapley(value, d):
    """(d,) or (d, outputs), from the definition."""
    coalitions = all_coalitions(d)
    worth = np.asarray(value(coalitions), float)
    weight = np.array([1 / (d * math.comb(d - 1, size)) for size in range(d)])
    found = []
    for i in range(d):
        without = np.flatnonzero(~coalitions[:, i])
        gains = worth[without + 2**i] - worth[without]
        found.append(weight[coalitions[without].sum(axis=1)] @ gains)
    return np.array(found)


def table_shapley(model, row, background, weights=None):
    def value(coalitions):
        mixed = np.where(coalitions[:, None], row, background)
        found = np.asarray(model(mixed.reshape(-1, len(row))))
        found = found.reshape(*mixed.shape[:2], *found.shape[1:])
        return np.average(found, axis=1, weights=weights)

    return shapley(value, len(row))


def network(d, seed):
    """A function with interactions of every order, of coalitions or of rows."""
    rng = np.random.default_rng(seed)
    first = rng.normal(size=(d, 6)) * rng.exponential(size=(d, 1)) / d**0.5
    shift, second = rng.normal(size=6), rng.normal(size=6)
    return lambda x: np.tanh(x @ first + shift) @ second


def least_hits(trials, chance, alarm=1e-3):
    """A count that independent trials fall short of with at most the chance `alarm`."""
    return binom.ppf(alarm, trials, chance)


class Counted:
    """A function that keeps the size of each batch."""

    def __init__(self, function):
        self.function, self.sizes = function, []

    def __call__(self, batch):
        self.sizes.append(len(batch))
        return self.function(batch)


def assert_covers(held, level=0.95, most_error=0.02):
    """`held` has an entry for each independent run: whether its intervals held, or their share.

    The mean may fall short of `level` by 3 standard errors, and the runs must be enough to keep
    that error under `most_error`. Whatever the error, 95% intervals that cover under 92% fail.
    """
    shares = np.reshape(held, (len(held), -1)).mean(axis=1)
    error = np.std(shares, ddof=1) / len(shares) ** 0.5
    assert error < most_error, "too few runs"
    assert np.mean(shares) >= level - min(3 * error, 0.6 * (1 - level))
