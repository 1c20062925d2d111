"""Evaluating mixed rows by bit masks of leaves.

Each cell has a mask of the leaves that it allows, in words of 32, and a row's leaves are the AND
of its cells' masks. A row then costs one lookup for each word, whatever the
trees' depth.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeshap._backends.trees.compiled import kernel, lowest_one
from bayeshap._backends.trees.forest import Forest
from bayeshap._backends.trees.patterns import Paths, Words
from bayeshap._backends.trees.traversal import goes_left
from bayeshap._core.types import Floats, Ints

ALL = 2**32 - 1
RUN = 8  # words that are looked up together
MOST_WORDS = 2**24  # in the table
MOST_WORDS_A_TREE = 16  # on average; past that, following the splits is quicker


class Masks(NamedTuple):
    table: Words  # (bins, words)
    values: Floats  # (width, words * 33) by the position of the lowest bit; 0 for an empty word
    spans: Ints  # (margins, 3) each one's place on the first axis of `values`, and its words


class Bins:
    """Ranges of cells that every split treats alike. A feature's last bin is for NaN."""

    def __init__(self, forest: Forest, n_features: int) -> None:
        (splits,) = np.nonzero(forest.left >= 0)
        splits = splits[np.argsort(forest.feature[splits], kind="stable")]
        ends = np.searchsorted(forest.feature[splits], np.arange(1, n_features))
        self.examples: list[Floats] = []  # a cell of each bin
        self._coded: list[bool] = []
        self.limits = np.zeros(len(forest.left), np.intp)  # how many bins go left at each split
        for nodes in np.split(splits, ends):
            codes = int((forest.categories[nodes + 1] - forest.categories[nodes]).max(initial=0))
            edges = np.arange(codes) if codes else np.unique(forest.threshold[nodes])
            self.examples.append(np.append(edges, [np.inf, np.nan]))
            self._coded.append(codes > 0)
            self.limits[nodes] = np.searchsorted(edges, forest.threshold[nodes], "right")
        self.starts = np.cumsum([0, *map(len, self.examples)])
        self.cells = np.concatenate(self.examples)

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
    _fill(forest, first_bits, bins.starts, bins.cells, table)
    margins = np.arange(n_margins)
    if width > 1:
        spans = [margins, 0 * margins, 0 * margins + n_words]
    else:
        spans = [0 * margins, np.array(edges[:-1]), np.array(edges[1:])]
    return Masks(table, values.reshape(width, -1), np.column_stack(spans).astype(np.uint64))


@kernel
def _fill(forest: Forest, bits: Ints, starts: Ints, examples: Floats, table: Words) -> None:
    """At each split, a bin loses the leaves on the side that it does not take."""
    members = forest.members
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
        feature, threshold = forest.feature[node], forest.threshold[node]
        start, stop = forest.categories[node], forest.categories[node + 1]
        for line in range(starts[feature], starts[feature + 1]):
            low, high = bits[first], bits[middle]
            if goes_left(
                examples[line], threshold, forest.missing_left[node], members, start, stop
            ):
                low, high = bits[middle], bits[last] + 1
            for word in range(low // 32, (high + 31) // 32):
                below, above = max(low - 32 * word, 0), min(high - 32 * word, 32)
                table[line, word] &= ALL - (1 << above) + (1 << below)


@kernel
def of_bins(masks: Masks, bins: Words, out: Floats) -> None:
    """`out` (m, margins) gets the sums of the leaves of the rows `bins` (m, features)."""
    (table, values, spans), last, u = masks, bins.shape[1] - 1, np.uint64
    allowed, places = np.empty(table.shape[1], np.uint32), np.empty(table.shape[1], np.uint32)
    for row in range(len(bins)):
        a, b = bins[row, 0], bins[row, last]
        for word in range(len(allowed)):
            allowed[word] = table[a, word] & table[b, word]
        for feature in range(1, last - 1, 3):
            a, b, c = bins[row, feature], bins[row, feature + 1], bins[row, feature + 2]
            for word in range(len(allowed)):
                allowed[word] &= table[a, word] & table[b, word] & table[c, word]
        # Vector instructions find the leaves' places. Plain loads then beat a vector gather.
        a = bins[row, max(last - 1, 0)]
        for word in range(len(allowed)):
            leaves = np.uint32(allowed[word] & table[a, word])
            places[word] = np.uint32(lowest_one(leaves)) + np.uint32(33 * word)
        for margin in range(len(spans)):
            j, first, second, third, fourth = spans[margin, 0], 0.0, 0.0, 0.0, 0.0
            for w in range(spans[margin, 1], spans[margin, 2], u(RUN)):
                first += values[j, places[w]] + values[j, places[w + u(4)]]
                second += values[j, places[w + u(1)]] + values[j, places[w + u(5)]]
                third += values[j, places[w + u(2)]] + values[j, places[w + u(6)]]
                fourth += values[j, places[w + u(3)]] + values[j, places[w + u(7)]]
            out[row, margin] = first + second + third + fourth
