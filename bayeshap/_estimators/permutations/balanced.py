"""Samples that resemble their pools more than chance would, yet give all rows the same chance."""

from __future__ import annotations

import numpy as np

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.permutations.similarity import Similarity

MOST_HALVINGS = 3
MOST_CANDIDATES = 2**13  # in a round. Past that there are fewer halvings, to bound the time.
# Perfectly balanced samples are few, and may all share an error in a variable that is not
# balanced. So the scores are jittered, and a sign that gains little is chosen at random.
JITTER = 0.5  # of the scores, in standard deviations either way
INDIFFERENCE = 0.2  # a cosine


def balanced(
    similarity: Similarity, pools: list[Ints], counts: list[int], rng: np.random.Generator
) -> list[Ints]:
    """So many rows from each pool, in a random order. A pool's own order breaks ties.

    Candidates are evenly spaced along a curve through the pool. Then one of each two neighbours
    is dropped, again and again, so that the traits of those kept match those of the candidates.
    """
    sizes, wanted = np.array([len(pool) for pool in pools]), np.array(counts)
    rows, homes = np.concatenate(pools), np.repeat(np.arange(len(pools)), sizes)
    scores = similarity.scores(rows)
    places = similarity.places(scores + rng.uniform(-JITTER, JITTER, scores.shape))
    along = np.lexsort((places.astype(np.uint16), homes.astype(np.uint8)))

    # To take most of a pool is to choose the few that are left out.
    inverse = 2 * wanted > sizes
    few = np.where(inverse, sizes - wanted, wanted)
    room = np.minimum(sizes // np.maximum(few, 1), max(MOST_CANDIDATES // max(few.sum(), 1), 1))
    halvings = np.minimum(np.log2(room).astype(np.intp), MOST_HALVINGS)
    spaced = [
        start + (rng.integers(size) + size * np.arange(count)) // max(count, 1)
        for start, size, count in zip(sizes.cumsum() - sizes, sizes, few << halvings, strict=True)
    ]
    kept = along[np.concatenate(spaced)]
    traits = similarity.traits(scores[:, kept])
    # What each adds to the estimate of the pools' total: a row that is left out takes away.
    traits *= (np.where(inverse, -sizes, sizes) / wanted)[homes[kept], None]
    for level in range(halvings.max(), 0, -1):
        (halved,) = np.nonzero(halvings[homes[kept]] >= level)
        first, second = halved[::2], halved[1::2]
        stays = np.ones(len(kept), bool)
        stays[np.where(_cancelling(traits[first] - traits[second], rng), first, second)] = False
        kept, traits = kept[stays], traits[stays]

    chosen = inverse[homes]
    chosen[kept] ^= True
    return [rng.permutation(part) for part in np.split(rows[chosen], wanted.cumsum()[:-1])]


def spread(pool: Ints, count: int, rng: np.random.Generator) -> Ints:
    """One row from each of `count` stretches of the pool, in a random order.

    The stretches start at a random place, so every row has the chance count / len(pool).
    """
    edges = np.arange(count + 1) * len(pool) // count
    uniform = rng.random(count + 1)
    places = edges[:-1] + (uniform[1:] * (edges[1:] - edges[:-1])).astype(np.intp)
    picks = pool.take(places + int(uniform[0] * len(pool)), mode="wrap")
    rng.shuffle(picks)
    return picks


def _cancelling(vectors: Floats, rng: np.random.Generator) -> Bools:
    """(n,) which vectors to negate for a short sum. Each is negated with a chance of one half.

    They are added two by two up a random binary tree, mostly with the sign that gives less.
    """
    n = len(vectors)
    sums = np.zeros((1 << (n - 1).bit_length(), vectors.shape[1]))
    leaves = rng.permutation(n)
    sums[leaves] = vectors
    negated = np.full(len(sums), rng.random() < 0.5)
    while len(sums) > 1:
        left, right = sums[::2], sums[1::2]
        lengths = np.sqrt(np.vecdot(sums, sums)) + 1e-6
        cosines = np.vecdot(left, right) / (lengths[::2] * lengths[1::2])
        agree = cosines > rng.uniform(-INDIFFERENCE, INDIFFERENCE, len(cosines))
        negated.reshape(len(agree), 2, -1)[:, 1] ^= agree[:, None]
        sums = left + right * (1.0 - 2 * agree)[:, None]
    return negated[leaves]
