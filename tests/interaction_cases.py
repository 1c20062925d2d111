"""Exact interactions from their definition, and games with terms of three and four players."""

from itertools import combinations
from math import comb

import numpy as np
from truth import all_coalitions


def pair_index(value, d):
    """(d, d) or (d, d, outputs) with a zero diagonal: the mean second difference."""
    coalitions = all_coalitions(d)
    worth = np.asarray(value(coalitions), float)
    weight = np.array([1 / ((d - 1) * comb(d - 2, size)) for size in range(d - 1)])
    index = np.zeros((d, d, *worth.shape[1:]))
    for i, j in combinations(range(d), 2):
        at = np.flatnonzero(~coalitions[:, i] & ~coalitions[:, j])
        second = worth[at + 2**i + 2**j] - worth[at + 2**i] - worth[at + 2**j] + worth[at]
        index[i, j] = index[j, i] = weight[coalitions[at].sum(axis=1)] @ second
    return index


def mean_game(model, row, background, weights=None):
    def value(coalitions):
        mixed = np.where(coalitions[:, None], row, background)
        found = np.asarray(model(mixed.reshape(-1, len(row))))
        found = found.reshape(*mixed.shape[:2], *found.shape[1:])
        return np.average(found, axis=1, weights=weights)

    return value


class Polynomial:
    """A sum of products of one to four features. It takes coalitions as well as rows."""

    def __init__(self, d, seed, terms=24):
        rng = np.random.default_rng(seed)
        self.d, self.heights = d, rng.normal(size=terms)
        self.terms = [rng.choice(d, 1 + number % 4, replace=False) for number in range(terms)]

    def __call__(self, x):
        return np.stack([x[:, term].prod(axis=1) for term in self.terms], axis=1) @ self.heights

    def index(self, row=None, background=None):
        """(d, d). Each term is a small game of its own, by default against a row of zeros."""
        row = np.ones(self.d) if row is None else row
        background = np.zeros((1, self.d)) if background is None else background
        index = np.zeros((self.d, self.d))
        for term, height in zip(self.terms, self.heights, strict=True):
            game = mean_game(lambda x: x.prod(axis=1), row[term], background[:, term])
            index[np.ix_(term, term)] += height * pair_index(game, len(term))
        return index


def whole_index(result):
    """(..., d, d) from a result of one output."""
    return 2 * result.interactions.values * (1 - np.eye(len(result.feature_names)))


def holds(result, index, level=0.95):
    """(pairs,) whether each pair's interval holds its exact index, for one row and output."""
    above, slack = np.triu_indices(len(index), 1), 1e-9 * np.abs(index).max()
    low, high = (2 * end.reshape(index.shape)[above] for end in result.interactions.interval(level))
    return (low - slack <= index[above]) & (index[above] <= high + slack)


def error(result, index):
    return np.linalg.norm(whole_index(result) - index) / np.linalg.norm(index)
