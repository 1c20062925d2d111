"""The exact index of a sum of leaves, from the pattern counts that give its Shapley values.

Against one background pattern, a leaf is the game that pays when p players are all in and q others
all out. Its multilinear extension along the diagonal is t^p (1-t)^q. So two of the p have the index
B(p-1, q+1), two of the q have B(p+1, q-1), and one of each has -B(p, q), where B is Euler's.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from bayeshap._backends.additive import Marginal
from bayeshap._backends.trees.compiled import count_ones, kernel, lowest_one
from bayeshap._backends.trees.forest import Forest
from bayeshap._backends.trees.model import Leaves
from bayeshap._backends.trees.patterns import (
    MOST_PLAYERS,
    NEVER,
    SHARES,  # [p, q] is B(p, q+1), and 0 where p is
    Counts,
    Distinct,
    Paths,
    descend,
    disjoint,
    distinct,
    scratch,
)
from bayeshap._core.feature_pairs import n_pairs
from bayeshap._core.types import Floats

ROWS_AT_ONCE = 2**12
_signed: Any = np.intp  # numba makes a float of an unsigned integer less a signed one


def leaf_index(
    leaves: Marginal, rows: Floats, workers: int, report: Callable[[float], None]
) -> Floats:
    """(m, pairs, margins). `report` is told the share that is done."""
    assert isinstance(leaves, Leaves)
    margins, d = leaves.shape
    pieces = min(workers * -(-len(rows) // (workers * ROWS_AT_ONCE)), len(rows))
    parts = [np.ascontiguousarray(part.T) for part in np.array_split(rows, pieces)]
    sums = [np.zeros((margins, n_pairs(d), part.shape[1])) for part in parts]

    def add(counts: Counts, columns: Floats, index: Floats) -> None:
        found = scratch(columns.shape[1])
        _add_index(leaves.forest, leaves.paths, counts, columns, found, d, index)

    with ThreadPoolExecutor(workers) as pool:
        each: Any = pool.map if workers > 1 else map
        for counts in leaves.counts():
            for done, _ in enumerate(each(partial(add, counts), parts, sums), 1):
                trees = counts.first + (counts.stop - counts.first) * done / pieces
                report(trees / len(leaves.forest.margin))
    return np.concatenate([part.T for part in sums])


@kernel
def _add_index(
    forest: Forest,
    paths: Paths,
    counts: Counts,
    columns: Floats,
    found: Distinct,
    d: int,
    index: Floats,
) -> None:
    """Add the counted trees' part to `index` (margins, pairs, m), for the rows `columns`."""
    m = columns.shape[1]
    nodes = np.empty(paths.height + 1, np.intp)
    patterns = np.empty((paths.height + 1, m), np.uint32)
    hits = np.empty(np.max(counts.starts[1:] - counts.starts[:-1]) + 1, np.uint32)
    # The pair of the bits a > b has the slot a (a - 1) / 2 + b.
    slots = MOST_PLAYERS * (MOST_PLAYERS - 1) // 2
    shares, inside, mixed = np.empty((slots, m)), np.empty(slots), np.empty(MOST_PLAYERS)
    places, theirs, weights = found.places, counts.patterns, counts.weights
    for tree in range(counts.first, counts.stop):
        nodes[0], patterns[0], top = forest.roots[tree], 0, 1
        for leaf in range(paths.firsts[tree], paths.firsts[tree + 1]):
            top = descend(forest, paths.bits, columns, nodes, patterns, top - 1, 2 * NEVER - 1)
            at, first = leaf - paths.firsts[counts.first], paths.starts[leaf]
            start, stop = counts.starts[at], counts.starts[at + 1]
            n_bits = paths.starts[leaf + 1] - first
            if start == stop or n_bits < 2:
                continue
            for place in range(distinct(patterns, top, n_bits, found)):
                ours, outside = found.patterns[place], 0.0
                q = _signed(count_ones(ours))
                inside[: n_bits * (n_bits - 1) // 2], mixed[:n_bits] = 0, 0
                for hit in range(disjoint(ours, theirs, start, stop if ours < NEVER else 0, hits)):
                    pattern, weight = theirs[hits[hit]], weights[hits[hit]]
                    p = _signed(count_ones(pattern))
                    outside += weight * SHARES[q - (q > 0), p]
                    one = weight * SHARES[p, q - (q > 0)]
                    both = weight * SHARES[p - (p > 0), q]
                    while pattern:
                        b = _signed(lowest_one(pattern))
                        mixed[b] += one
                        pattern = rest = np.uint32(pattern & (pattern - 1))
                        while rest:
                            a = _signed(lowest_one(rest))
                            inside[a * (a - 1) // 2 + b] += both
                            rest = np.uint32(rest & (rest - 1))
                slot = 0
                for a in range(n_bits):
                    for b in range(a):
                        out_a, out_b = ours >> a & 1, ours >> b & 1
                        apart = mixed[a] * out_b + mixed[b] * out_a
                        shares[slot, place] = inside[slot] - apart + outside * (out_a & out_b)
                        slot += 1
            for j in range(forest.values.shape[1]):
                value = forest.values[paths.leaves[leaf], j]
                margin, slot = np.uint64(forest.margin[tree] + j), 0
                for a in range(n_bits * (value != 0)):
                    for b in range(a):
                        low = min(paths.players[first + a], paths.players[first + b])
                        high = max(paths.players[first + a], paths.players[first + b])
                        pair, own = np.uint64(low * (2 * d - low - 3) // 2 + high - 1), shares[slot]
                        for row in range(m):
                            index[margin, pair, row] += value * own[places[row]]
                        slot += 1
