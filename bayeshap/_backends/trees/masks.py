"""Evaluating mixed rows by bit masks of leaves.

Each cell has a mask of the leaves that it allows, in words of 32, and a row's leaves are the AND
of its cells' masks. Along a permutation that is a prefix AND of one row's masks with a suffix AND
of the other's, so a coalition costs one lookup for each word, whatever the trees' depth.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeshap._backends.trees.compiled import inlined, kernel, lowest_one
from bayeshap._backends.trees.forest import Forest
from bayeshap._backends.trees.patterns import Paths, Words
from bayeshap._backends.trees.traversal import goes_left
from bayeshap._core.types import Bools, Floats, Ints

ALL = 2**32 - 1
RUN = 8  # words that are looked up together
MOST_WORDS = 2**24  # in the table
MOST_WORDS_A_TREE = 16  # on average; past that, following the splits is quicker


class Masks(NamedTuple):
    table: Words  # (bins, words) for cells that every split treats alike
    values: Floats  # (width, words * 33) by the position of the lowest bit; 0 for an empty word
    spans: Ints  # (margins, 3) each one's place on the first axis of `values`, and its words


class Bins:
    """Which line of the table each cell takes. A feature's last bin is for NaN."""

    def __init__(self, forest: Forest, n_features: int) -> None:
        (splits,) = np.nonzero(forest.left >= 0)
        splits = splits[np.argsort(forest.feature[splits], kind="stable")]
        ends = np.searchsorted(forest.feature[splits], np.arange(1, n_features))
        self.examples: list[Floats] = []  # a cell of each bin
        self._coded: list[bool] = []
        for nodes in np.split(splits, ends):
            codes = int((forest.categories[nodes + 1] - forest.categories[nodes]).max(initial=0))
            edges = np.arange(codes) if codes else np.unique(forest.threshold[nodes])
            self.examples.append(np.append(edges, [np.inf, np.nan]))
            self._coded.append(codes > 0)
        self.starts = np.cumsum([0, *map(len, self.examples)])

    def of(self, cells: Floats) -> Words:
        bins = np.empty(cells.shape, np.uint32)
        for j, (examples, column) in enumerate(zip(self.examples, cells.T, strict=True)):
            if self._coded[j]:
                column = np.where(column <= -1, np.inf, np.trunc(column))
            bins[:, j] = self.starts[j] + np.searchsorted(examples, column)
        return bins


def masks_of(forest: Forest, paths: Paths, bins: Bins, n_margins: int) -> Masks | None:
    """None where the table would be too large, or too slow."""
    sizes, width = np.diff(paths.firsts), forest.values.shape[1]
    # A tree starts a word, and a margin starts a run of words.
    words, firsts, edges = -(-sizes // 32), np.zeros_like(sizes), [0]
    for margin in range(n_margins - width + 1):
        own = forest.margin == margin
        firsts[own] = edges[-1] + words[own].cumsum() - words[own]
        edges.append(edges[-1] + RUN * -(-words[own].sum() // RUN))
    n_words = edges[-1]
    if n_words * bins.starts[-1] > MOST_WORDS or words.mean() > MOST_WORDS_A_TREE:
        return None
    # Each leaf's bit, counted through all the words.
    bits = np.arange(len(paths.leaves)) + np.repeat(32 * firsts - paths.firsts[:-1], sizes)
    values = np.zeros((width, n_words, 33))
    values[:, bits // 32, bits % 32] = forest.values[paths.leaves].T
    first_bits = np.full(len(forest.left), -1)
    first_bits[paths.leaves] = bits
    table = np.full((bins.starts[-1], n_words), ALL, np.uint32)
    allowed = np.bincount(bits // 32, 2.0 ** (bits % 32), n_words).astype(np.uint32)
    table[: bins.starts[1]] = allowed  # every row has one of these bins
    _fill(forest, first_bits, bins.starts, np.concatenate(bins.examples), table)
    margins = np.arange(n_margins)
    if width > 1:
        spans = [margins, 0 * margins, 0 * margins + n_words]
    else:
        spans = [0 * margins, np.array(edges[:-1]), np.array(edges[1:])]
    return Masks(table, values.reshape(width, -1), np.column_stack(spans).astype(np.uint64))


@kernel
def _fill(forest: Forest, bits: Ints, starts: Ints, examples: Floats, table: Words) -> None:
    """At each split, a bin loses the leaves on the side that it does not take."""
    for node in range(len(forest.left)):
        if forest.left[node] < 0:
            continue
        first, middle, last = forest.left[node], forest.right[node], forest.right[node]
        while forest.left[first] >= 0:
            first = forest.left[first]
        while forest.left[middle] >= 0:
            middle = forest.left[middle]
        while forest.left[last] >= 0:
            last = forest.right[last]
        feature = forest.feature[node]
        for line in range(starts[feature], starts[feature + 1]):
            low, high = bits[first], bits[middle]
            if goes_left(forest, node, examples[line]):
                low, high = bits[middle], bits[last] + 1
            for word in range(low // 32, (high + 31) // 32):
                below, above = max(low - 32 * word, 0), min(high - 32 * word, 32)
                table[line, word] &= ALL - (1 << above) + (1 << below)


@inlined
def _look_up(
    masks: Masks, one: Words, other: Words, i: int, places: Words, out: Floats, at: int
) -> None:
    """Put in `out[at]` the margins of the leaves that `one[0]` and `other[i]` both allow.

    The places are found by vector instructions. Plain loads then beat a vector gather twofold.
    """
    values, spans, line, u = masks.values, masks.spans, np.uint64(i), np.uint64
    for word in range(len(places)):
        both = np.uint32(one[0, word] & other[line, word])
        places[word] = np.uint32(lowest_one(both)) + np.uint32(33 * word)
    for margin in range(len(spans)):
        j, a, b, c, d = spans[margin, 0], 0.0, 0.0, 0.0, 0.0
        for w in range(spans[margin, 1], spans[margin, 2], u(RUN)):
            a += values[j, places[w]] + values[j, places[w + u(4)]]
            b += values[j, places[w + u(1)]] + values[j, places[w + u(5)]]
            c += values[j, places[w + u(2)]] + values[j, places[w + u(6)]]
            d += values[j, places[w + u(3)]] + values[j, places[w + u(7)]]
        out[at, margin] = a + b + c + d


@inlined
def _meet(out: Words, at: int, one: Words, i: int, other: Words, j: int) -> None:
    a, b, c = np.uint64(i), np.uint64(j), np.uint64(at)
    for word in range(out.shape[1]):
        out[c, word] = one[a, word] & other[b, word]


@inlined
def _and(out: Words, at: int, other: Words, i: int) -> None:
    a, c = np.uint64(i), np.uint64(at)
    for word in range(out.shape[1]):
        out[c, word] &= other[a, word]


@kernel
def of_bins(masks: Masks, bins: Words, out: Floats) -> None:
    """`out` (m, margins) gets the sums of the leaves of the rows `bins` (m, features)."""
    table, last = masks.table, bins.shape[1] - 1
    allowed, leaves = np.empty((1, table.shape[1]), np.uint32), np.empty(table.shape[1], np.uint32)
    for row in range(len(bins)):
        _meet(allowed, 0, table, bins[row, 0], table, bins[row, last])
        for feature in range(1, last - 1, 3):
            a, b, c = bins[row, feature], bins[row, feature + 1], bins[row, feature + 2]
            for word in range(table.shape[1]):
                allowed[0, word] &= table[a, word] & table[b, word] & table[c, word]
        _look_up(masks, allowed, table, bins[row, max(last - 1, 0)], leaves, out, row)


@kernel
def along_permutations(
    masks: Masks, row: Words, others: Words, owners: Ints, places: Ints, moving: Bools, out: Floats
) -> None:
    """As `of_bins`, for the coalitions of `Prefixes` without their ends.

    `row` (features,) and `others` (n, features) hold bins. `owners` (features,) holds each one's
    player, or a negative number where it always has the row's cell.
    """
    table, d, at = masks.table, places.shape[1], 0
    # A line for each player, and a last one for the features that never move.
    ours = np.full((d + 1, table.shape[1]), ALL, np.uint32)
    for feature in range(len(row)):
        line = owners[feature] if owners[feature] >= 0 else d
        _and(ours, line, table, row[feature])
    theirs, order = ours.copy(), np.empty(d, np.intp)  # an unused player allows every leaf
    our_suffix, their_suffix = np.empty_like(ours), np.empty_like(ours)
    our_prefix, their_prefix = np.empty_like(ours[:1]), np.empty_like(ours[:1])
    begun, leaves = np.empty(d, np.bool_), np.empty(table.shape[1], np.uint32)
    for other in range(len(others)):
        length = 0
        _meet(our_prefix, 0, ours, d, ours, d)
        for player in range(d):
            begun[player] = False
            if moving[other, player]:
                order[places[other, player]] = player
                length += 1
            else:
                _and(our_prefix, 0, ours, player)
        for feature in range(len(row)):
            player, line = owners[feature], others[other, feature]
            if player >= 0 and moving[other, player]:
                if begun[player]:
                    _and(theirs, player, table, line)
                else:
                    _meet(theirs, player, table, line, table, line)
                begun[player] = True
        _meet(their_prefix, 0, our_prefix, 0, our_prefix, 0)
        _meet(our_suffix, length, our_prefix, 0, our_prefix, 0)
        _meet(their_suffix, length, our_prefix, 0, our_prefix, 0)
        for t in range(length - 1, 0, -1):
            _meet(our_suffix, t, our_suffix, t + 1, ours, order[t])
            _meet(their_suffix, t, their_suffix, t + 1, theirs, order[t])
        for t in range(1, length):
            player = order[t - 1]
            if t > 1 and not begun[player]:  # no split uses it
                for margin in range(out.shape[1]):
                    out[at, margin], out[at + 1, margin] = out[at - 2, margin], out[at - 1, margin]
            else:
                _and(our_prefix, 0, ours, player)
                _look_up(masks, our_prefix, their_suffix, t, leaves, out, at)
                _and(their_prefix, 0, theirs, player)
                _look_up(masks, their_prefix, our_suffix, t, leaves, out, at + 1)
            at += 2
