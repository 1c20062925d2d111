"""Permutations that are each uniform, and negatively correlated between similar rows."""

from __future__ import annotations

import numpy as np

from bayeshap._core.types import Ints
from bayeshap._estimators.permutations.similarity import Similarity
from bayeshap._estimators.permutations.strata import Strata

# Where the players in each quarter of an order go: the ends inwards, and the middle to the ends.
QUARTERS = np.array([1, 3, 0, 2])


def uniform_ranks(count: int, d: int, rng: np.random.Generator) -> Ints:
    """Uniform permutations. Sorting random keys that end in the index is quicker than shuffling."""
    kind = np.dtype(np.uint32 if d <= 256 else np.uint64)
    low = (1 << (d - 1).bit_length()) - 1
    words = rng.bit_generator.random_raw(-(-count * d * kind.itemsize // 8))
    keys = words.view(kind)[: count * d].reshape(count, d)
    keys |= low
    keys -= np.arange(low, low - d, -1).astype(kind)
    keys.sort(axis=1)
    ranks: Ints = keys.astype(np.min_scalar_type(max(d, low))) & low
    return ranks


def neighbours(rows: Ints, strata: Strata, similarity: Similarity) -> tuple[Ints, Ints]:
    """Disjoint pairs of places in `rows`, each of two like rows of one stratum.

    A row's later permutations are left out: they measure its own variance, so must be independent.
    """
    distinct, places = np.unique(rows, return_index=True)
    labels = strata.labels[distinct]
    along = np.lexsort((similarity.curve[distinct], labels))
    places, labels = places[along], labels[along]
    (odd,) = np.nonzero((np.arange(len(labels)) - np.searchsorted(labels, labels)) % 2)
    return places[odd - 1], places[odd]


def contrasted(ranks: Ints, rng: np.random.Generator) -> Ints:
    """(n, d) for each order, one whose errors tend to cancel its own.

    An antithetic permutation errs most by how near to an end each player comes. Quarters
    are shuffled as they move: an exact shift would repeat the errors of a game with a threshold.
    """
    d = ranks.shape[1]
    quarters = (4 * ranks.astype(np.intp) + rng.integers(4, size=ranks.shape)) // d
    order = (QUARTERS[quarters] + rng.random(ranks.shape)).argsort(axis=1)
    found = np.empty_like(ranks)
    np.put_along_axis(found, order, np.arange(d), axis=1)
    return found
