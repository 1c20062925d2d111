"""Evaluating trees by following each row from the root to its leaf."""

from __future__ import annotations

import numpy as np

from bayeshap._backends.trees.compiled import inlined, kernel
from bayeshap._backends.trees.forest import Forest
from bayeshap._core.types import Bools, Floats

BLOCK = 256  # rows that go through a tree together


@inlined
def goes_left(
    cell: float, threshold: float, missing_left: bool, members: Bools, start: int, stop: int
) -> bool:
    """`start` and `stop` are the split's stretch of `members`."""
    if start == stop or cell != cell:
        return (cell <= threshold) | ((cell != cell) & missing_left)
    return bool(-1 < cell < stop - start and members[start + int(cell)])


@kernel
def add_leaves(forest: Forest, cells: Floats, margins: Floats) -> None:
    """Add the leaves of the rows `cells` (m, features) to `margins` (m, margins).

    All the rows of a block take one step before any takes the next, so that their loads overlap,
    and no branch depends on the side that a row takes.
    """
    left, right, feature, values = forest.left, forest.right, forest.feature, forest.values
    threshold, missing_left, categories = forest.threshold, forest.missing_left, forest.categories
    members = forest.members
    nodes, active = np.empty(BLOCK, np.uint64), np.empty(BLOCK, np.uint64)
    for first in range(0, len(cells), BLOCK):
        block, sums = cells[first : first + BLOCK], margins[first : first + BLOCK]
        for tree in range(len(forest.margin)):
            root = forest.roots[tree]
            numeric = categories[root] == categories[forest.roots[tree + 1]]
            for row in range(len(block)):
                nodes[row], active[row] = root, row
            n_active = len(block) if left[root] >= 0 else 0
            while n_active:
                count, n_active = n_active, 0
                for place in range(count):
                    at = active[place]
                    node = nodes[at]
                    cell = block[at, np.uint64(feature[node])]
                    if numeric:
                        side = (cell <= threshold[node]) | ((cell != cell) & missing_left[node])
                    else:
                        codes = categories[node], categories[np.intp(node) + 1]
                        side = goes_left(
                            cell, threshold[node], missing_left[node], members, codes[0], codes[1]
                        )
                    child = np.uint64(right[node] + side * (left[node] - right[node]))
                    nodes[at], active[np.uint64(n_active)] = child, at
                    n_active += left[child] >= 0
            for j in range(values.shape[1]):
                margin = np.uint64(forest.margin[tree] + j)
                for row in range(len(block)):
                    sums[row, margin] += values[nodes[row], j]
