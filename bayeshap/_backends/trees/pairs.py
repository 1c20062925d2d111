"""A row's exact values against single background rows, for forests with too many patterns.

The two rows go down a tree together. Where they part at a player that has not yet taken a side,
both sides are followed (Lundberg et al. 2020, interventional TreeSHAP).
"""

from __future__ import annotations

import numpy as np

from bayeshap._backends.trees.compiled import kernel
from bayeshap._backends.trees.forest import Forest
from bayeshap._core.types import Floats, Ints

UNDECIDED, OURS, THEIRS = 0, 1, 2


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
        if start == stop or cell != cell:
            side = (cell <= threshold[node]) | ((cell != cell) & missing_left[node])
        else:
            side = -1 < cell < stop - start and members[start + int(cell)]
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
