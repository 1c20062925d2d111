"""A row's exact values by pairs of it and a background row, for forests with many patterns.

The two rows go down a tree together. Where they part at a player that has not yet taken a side,
both sides are followed (Lundberg et al. 2020, interventional TreeSHAP).
"""

from __future__ import annotations

import numpy as np

from bayeshap._backends.trees.compiled import count_ones, kernel
from bayeshap._backends.trees.forest import Forest
from bayeshap._backends.trees.lanes import BITS, LANES, filled, load, store
from bayeshap._backends.trees.traversal import goes_left
from bayeshap._core.types import Floats, Ints

UNDECIDED, OURS, THEIRS = 0, 1, 2
MOST_BITS = 62  # players on a path, for `add_against_all`


@kernel
def add_pairs(
    forest: Forest, owners: Ints, shares: Floats, row: Floats, others: Floats, values: Floats
) -> None:
    """Add to `values` (n, players, margins) those of `row` against each of `others`.

    `shares[p, q]` is (p-1)! q! / (p+q)!, for as many players as a path may have.
    """
    left, right, feature, leaves = forest.left, forest.right, forest.feature, forest.values
    threshold, missing_left = forest.threshold, forest.missing_left
    categories, members = forest.categories, forest.members

    def child(node: int, cell: float) -> int:
        start, stop = categories[node], categories[node + 1]
        side = goes_left(cell, threshold[node], missing_left[node], members, start, stop)
        return right[node] + side * (left[node] - right[node])  # type: ignore[no-any-return]

    sides = np.zeros(values.shape[1], np.uint8)
    # The players that have taken a side, and for each the node on the background row's.
    path, forks = np.empty(len(shares), np.intp), np.empty(len(shares), np.intp)
    for tree in range(len(forest.margin)):
        for other in range(len(others)):
            node, length, p = forest.roots[tree], 0, 0
            while True:
                while left[node] >= 0:
                    j = feature[node]
                    ours, theirs = child(node, row[j]), child(node, others[other, j])
                    player, node = owners[j], ours
                    if ours != theirs and player >= 0:
                        if sides[player] == UNDECIDED:
                            sides[player], path[length], forks[length] = OURS, player, theirs
                            length, p = length + 1, p + 1
                        elif sides[player] == THEIRS:
                            node = theirs
                for k in range(leaves.shape[1]):
                    value, margin = leaves[node, k], forest.margin[tree] + k
                    gain, loss = value * shares[p, length - p], value * shares[length - p, p]
                    for place in range(length * (value != 0)):
                        player = path[place]
                        values[other, player, margin] += gain if sides[player] == OURS else -loss
                while length and sides[path[length - 1]] == THEIRS:
                    length -= 1
                    sides[path[length]] = UNDECIDED
                if not length:
                    break
                sides[path[length - 1]], node, p = THEIRS, forks[length - 1], p - 1


@kernel
def add_against_all(
    forest: Forest,
    first: int,
    height: int,
    owners: Ints,
    shares: Floats,
    row: Floats,
    columns: Floats,
    weights: Floats,
    others: Ints,
    values: Floats,
) -> None:
    """Add to `values` (players, margins) the weighted sum of what `add_pairs` gives, for the trees
    from `first` on and the rows `others` of the background `columns` (features, n).

    A node has the list of the background rows whose pair reaches it, each with its pattern: a bit
    for each player on the path that the mix must take from `row`. A split filters that list with
    no branch on a row's side, which makes this several times as quick as one pair at a time.
    """
    left, right, feature, leaves = forest.left, forest.right, forest.feature, forest.values
    categories, members, n, u = forest.categories, forest.members, len(others), np.uint64
    # The lists of the nodes on the stack lie one after another.
    listed, patterns = np.empty((height + 2) * n, np.uint32), np.empty((height + 2) * n, np.int64)
    # Each node's list, its path's length in players, and those taken from the background, as bits.
    stack, path = np.empty((height + 2, 5), np.int64), np.empty(MOST_BITS + 2, np.intp)
    gains, sums = np.empty(n), np.empty((1, 64))
    for tree in range(first, len(forest.margin)):
        for i in range(n):
            listed[i], patterns[i] = others[i], 0
        stack[0], top = 0, 0
        stack[0, 0], stack[0, 2] = forest.roots[tree], n
        while top >= 0:
            node, begin, end = stack[top, 0], u(stack[top, 1]), u(stack[top, 2])
            length, theirs = stack[top, 3], stack[top, 4]
            if left[node] < 0:
                top, q, loss = top - 1, count_ones(theirs), 0.0
                for i in range(begin, end):
                    p, weight = u(count_ones(patterns[i])), weights[listed[i]]
                    gains[i - begin] = weight * shares[p, u(q)]
                    loss += weight * shares[u(q), p]
                for shift in range(0, length, 2 * LANES):  # two bytes of each pattern at a time
                    low, high = filled(0.0), filled(0.0)
                    for i in range(begin, end):
                        gain, pattern = gains[i - begin], patterns[i] >> shift
                        low = low + gain * load(BITS, pattern & 255, 0)
                        high = high + gain * load(BITS, pattern >> LANES & 255, 0)
                    store(sums, 0, shift, low)
                    store(sums, 0, shift + LANES, high)
                for k in range(leaves.shape[1]):
                    value, margin = leaves[node, k], u(forest.margin[tree] + k)
                    for place in range(length):
                        share = sums[0, place] - loss * (theirs >> place & 1)
                        values[u(path[place]), margin] += value * share
                continue

            j, start, stop = u(feature[node]), categories[node], categories[node + 1]
            threshold, missing = forest.threshold[node], forest.missing_left[node]
            side = goes_left(row[j], threshold, missing, members, start, stop)
            stack[top, 0] = left[node] if side else right[node]
            if owners[j] < 0:
                continue
            path[length], place = owners[j], 0
            while path[place] != owners[j]:
                place += 1
            bit, length = 1 << place, max(length, place + 1)
            # The rows that part from `row` go on a new list. If the player is already taken from
            # the background they leave this one. Otherwise they stay on it too, with their bit set.
            stay, go, leaving = begin, end, theirs & bit != 0
            for i in range(begin, end):
                other, pattern = listed[i], patterns[i]
                cell = columns[j, other]
                if start == stop:
                    parts = side != ((cell <= threshold) | ((cell != cell) & missing))
                else:
                    parts = side != goes_left(cell, threshold, missing, members, start, stop)
                listed[go], patterns[go] = other, pattern
                go += u(parts & (pattern & bit == 0))
                if leaving:
                    listed[stay], patterns[stay] = other, pattern
                    stay += u(not parts)
                else:
                    patterns[i] = pattern | bit * parts
            stack[top, 2], stack[top, 3] = stay if leaving else end, length
            top -= leaving and stay == begin
            if go > end:
                top += 1
                stack[top, 0], stack[top, 1] = right[node] if side else left[node], end
                stack[top, 2], stack[top, 3], stack[top, 4] = go, length, theirs | bit
