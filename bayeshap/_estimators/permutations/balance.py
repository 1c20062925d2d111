"""Balanced sampling: rows and orders that are each uniform, and whose errors tend to cancel.

Rows are compared by their cells and their totals, which cost no evaluations. A sample is then
spread evenly over the rows, and similar rows get negatively correlated orders.
"""

from __future__ import annotations

import heapq
import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeshap._core.population import Population
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.permutations.columns import Columns, chunks, once, squash, standardised
from bayeshap._estimators.permutations.strata import Strata

MOST_PLAYERS = 16  # whose cells are compared
MINOR = 0.5  # the weight of totals, squares and products, beside that of the cells
BITS = 16  # of a place on the curve
GRID = 64  # steps in a standard deviation: neither rounding nor the output's unit changes a choice


@dataclass(frozen=True)
class Similarity:
    columns: Columns
    players: Ints  # (p,) those whose cells tell most of the totals
    importance: Floats  # (p,) of length 1
    centre: Floats  # (p,) of their squashed cells
    sd: Floats  # (p,)
    totals: Floats  # (rows,) standardised

    def scores(self, rows: Ints) -> Floats:
        """(p + 1, n) those rows' standardised cells, and their totals."""
        scores = np.empty((len(self.players) + 1, len(rows)))
        for part in chunks(len(rows), self.columns.n_players):
            scores[:-1, part] = self.columns.read(rows[part])[1].T[self.players]
        scores[:-1] -= self.centre[:, None]
        scores[:-1] /= self.sd[:, None]
        scores[-1] = self.totals[rows]
        return scores

    def places(self, scores: Floats) -> Ints:
        """(n,) places on a Z-order curve, along which neighbours are alike."""
        widths = [(-width, i, 0) for i, width in enumerate([*self.importance.tolist(), MINOR])]
        heapq.heapify(widths)
        cuts = []
        for _ in range(BITS):  # each bit halves the widest side
            width, side, depth = widths[0]
            heapq.heapreplace(widths, (width / 2, side, depth + 1))
            cuts.append((side, BITS - 1 - depth))
        sides, shifts = np.array(cuts).T
        shares = ((squash(1.6 * scores[sides]) + 1) * 2 ** (BITS - 1)).astype(np.intp)
        places: Ints = 2 ** np.arange(BITS)[::-1] @ (shares >> shifts[:, None] & 1)
        return places

    @cached_property
    def curve(self) -> Ints:
        """(rows,) every row's place. The explained rows of a call mostly share it."""

        def place() -> Floats:
            rows = np.arange(len(self.totals))
            parts = [self.places(self.scores(rows[part])) for part in chunks(len(rows), BITS)]
            return np.concatenate(parts).astype(np.uint16)

        given = (self.totals + 0.0, self.players, self.importance)
        version = zlib.crc32(b"".join(part.tobytes() for part in given))
        return self.columns.latest("curve", version, place).astype(np.uint16, copy=False)

    @cached_property
    def along_curve(self) -> Ints:
        """(rows,) the rows in the order of their places."""
        return self.curve.argsort(kind="stable")

    def traits(self, scores: Floats) -> Floats:
        """(n, 3p + 1) the terms of a rough model of a row's values, each at its likely size."""
        cells, totals, size = scores[:-1], scores[-1:], self.importance[:, None]
        sized = cells * size
        terms = [sized, MINOR * (sized * cells - size), sized * (MINOR * totals), MINOR * totals]
        return np.ascontiguousarray(np.concatenate(terms).T)


@once
def similarity_of(population: Population) -> Similarity | None:
    """A player's importance is the size of its slopes in a ridge regression of the totals."""
    if population.covariates is None:
        return None
    columns = Columns(population.covariates, len(population))
    d, totals = columns.n_players, _leading(population.totals)
    part = slice(None, None, -(-len(population) // int(np.clip(2**17 // d, 64, 1024))))

    def moments() -> Floats:
        cells = columns.read(part)[1]
        return np.stack([cells.mean(axis=0), np.maximum(cells.std(axis=0), 0.02)])

    def ridge() -> Floats:
        cells = (columns.read(part)[1] - centre) / sd
        terms = np.vstack([cells.T, standardised(cells.T**2)])
        left, sizes, right = np.linalg.svd(terms, full_matrices=False)
        solver: Floats = left * (sizes / (sizes**2 + 0.1 * len(cells))) @ right
        return solver

    centre, sd = columns.shared("similarity moments", moments)
    slopes = np.hypot(*(columns.shared("similarity ridge", ridge) @ totals[part]).reshape(2, d))
    importance = np.round(GRID * slopes / (slopes.max() + 1e-6)) + 1
    players = np.argsort(-importance, kind="stable")[:MOST_PLAYERS]
    importance = importance[players] / np.linalg.norm(importance[players])
    return Similarity(columns, players, importance, centre[players], sd[players], totals)


def _leading(totals: Floats) -> Floats:
    """(rows,) the totals of the output that varies most, standardised and on the grid."""
    totals = totals / (np.abs(totals).max() or 1.0)
    spread = totals[:: -(-len(totals) // 1024)].std(axis=0)
    output = int(np.argmax(spread >= 0.99 * spread.max()))
    coarse: Floats = np.round(GRID * standardised(totals[:, output])) / GRID
    return -coarse if coarse[np.argmax(coarse != 0)] < 0 else coarse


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
