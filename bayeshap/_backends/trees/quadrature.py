"""Exact path-dependent Shapley values, by Gauss-Legendre quadrature (arXiv 2605.04497).

In this game a split on an absent player takes both branches, weighted by their training rows. A
Shapley value is the integral, over t from 0 to 1, of the player's mean effect when each other
player is present with probability t. At a split, let

    r   be the share of its training rows that went left,
    c   the product of the shares along the earlier splits on the same player,
    a   be [the row goes left] - r if the row passed those earlier splits, and otherwise 0,
    D   be t + (1 - t) c.

The row then goes left with probability r + a t / D. If P is the probability of reaching the split,
and L and R are the mean leaves below its branches, the split adds a c P (L - R) / D^2 to its
player's effect. One depth-first walk carries P down and the means up. Both are averages, so
rounding errors do not grow with depth. A path of n players gives a polynomial of degree n - 1,
which n / 2 points integrate exactly. The rows of a block fill the vector lanes.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from bayeshap._backends.trees.compiled import inlined, kernel
from bayeshap._backends.trees.forest import Forest
from bayeshap._backends.trees.lanes import LANES, Lanes, at_most, filled, load, store
from bayeshap._core.types import Floats, Ints


class Branches(NamedTuple):
    """What the walk needs beside the forest."""

    shares: Floats  # (nodes,) r at each split
    players: Ints  # (nodes,) each split's player
    n_points: Ints  # (trees,)
    rules: Floats  # (most points + 1, 2, most points) the points and weights of each size of rule
    height: int  # of the tallest tree
    n_players: int


def branches_of(forest: Forest, owners: Ints, n_players: int, base: Floats) -> Branches:
    """`owners` (features,) holds each one's player. The mean leaves are added to `base`."""
    left = forest.cover[forest.left]
    total = left + forest.cover[forest.right]
    # CatBoost has splits that no training row reached.
    shares = np.divide(left, total, out=np.full(len(left), 0.5), where=total > 0)
    players = owners.astype(np.intp)[forest.feature]
    longest, height = _survey(forest, shares, players, n_players, base)
    n_points = (longest + 1) // 2
    rules = _rules(int(n_points.max(initial=0)))
    return Branches(shares, players, n_points, rules, height, n_players)


@cache
def _rules(most: int) -> Floats:
    """Gauss-Legendre rules on the interval from 0 to 1."""
    rules = np.zeros((most + 1, 2, most))
    for size in range(1, most + 1):
        points, weights = roots_legendre(size)
        rules[size, :, :size] = (points + 1) / 2, weights / 2
    return rules


@kernel
def _survey(
    forest: Forest, shares: Floats, players: Ints, n_players: int, base: Floats
) -> tuple[Ints, int]:
    """The most players on a path of each tree, and the most splits on any. Adds to `base`."""
    size = len(shares) + 1
    longest, uses = np.zeros(len(forest.margin), np.intp), np.zeros(n_players, np.intp)
    nodes, depths, reach = np.empty(size, np.intp), np.empty(size, np.intp), np.empty(size)
    path, height, length, distinct = np.empty(size, np.intp), 0, 0, 0
    for tree in range(len(longest)):
        nodes[0], depths[0], reach[0], top = forest.roots[tree], 0, 1.0, 0
        while top >= 0:
            node, chance = nodes[top], reach[top]
            while length > depths[top]:
                length -= 1
                uses[path[length]] -= 1
                distinct -= uses[path[length]] == 0
            if forest.left[node] < 0:
                for j in range(forest.values.shape[1]):
                    base[forest.margin[tree] + j] += chance * forest.values[node, j]
                longest[tree], height = max(longest[tree], distinct), max(height, length)
                top -= 1
                continue
            path[length] = players[node]
            distinct += uses[players[node]] == 0
            uses[players[node]] += 1
            length += 1
            nodes[top], nodes[top + 1] = forest.right[node], forest.left[node]
            reach[top], reach[top + 1] = chance * (1 - shares[node]), chance * shares[node]
            depths[top] = depths[top + 1] = length
            top += 1
    return longest, height


@inlined
def _mean(means: Floats, branch: tuple[int, float], place: int) -> Lanes:
    """The mean leaf below a branch, which is given as its line of `means` or, with -1 in
    place of that, as the value of its one leaf."""
    return load(means, branch[0], place) if branch[0] >= 0 else filled(branch[1])


@kernel
def add_effects(
    forest: Forest, branches: Branches, columns: Floats, pairs: bool, sums: Floats
) -> None:
    """Add to `sums` (margins, players or pairs, m) for the rows `columns` (features, m).

    m must be a multiple of LANES. The branch taken from depth k of the current path has the number
    2 k if it is the left one, and 2 k + 1 if it is the right. The number `none` stands for a player
    with no earlier split.
    A line of `means` or `reach` holds a vector of rows at each point, and then the next vector.
    """
    left, right, leaves = forest.left, forest.right, forest.values
    categories, members = forest.categories, forest.members
    shares, players, n_points, rules, height, d = branches
    m, most, none = columns.shape[1], rules.shape[2], 2 * height
    # For each branch: which rows passed all of its player's splits so far, c, and the mean leaf.
    passed, products = np.ones((none + 1, m)), np.ones(none + 1)
    means, latest = np.empty((none + 1, most * m)), np.full(d, none)
    # For each depth: the split, its next branch, its player's branch before it, a, P and 1 / D.
    nodes, sides = np.empty(height, np.intp), np.empty(height, np.intp)
    earlier, pulls = np.empty(height, np.intp), np.empty((height, m))
    reach, inverses = np.ones((height, most * m)), np.empty((height + 1, most))
    slopes, factors = np.empty((height, most)), np.empty(most)
    terms, lifts = np.empty((most, m)), np.empty((height + 1, most))

    for tree in range(len(n_points)):
        n = n_points[tree]
        points, weights = rules[n, 0], rules[n, 1]
        for output in range(leaves.shape[1] * (n > 0)):
            out = sums[forest.margin[tree] + output]
            own = np.zeros((d, m)) if pairs else out
            nodes[0], sides[0], depth = forest.roots[tree], 0, 0
            while depth >= 0:
                node, side = nodes[depth], sides[depth]
                player, r = players[node], shares[node]

                if side == 0:  # first visit: test the rows
                    before = earlier[depth] = latest[player]
                    feature, start, stop = (
                        forest.feature[node],
                        categories[node],
                        categories[node + 1],
                    )
                    threshold, missing = forest.threshold[node], 1.0 * forest.missing_left[node]
                    for row in range(m * (start < stop)):
                        cell = columns[feature, row]
                        member = -1 < cell < stop - start and members[start + int(cell)]
                        terms[0, row] = missing if cell != cell else 1.0 * member
                    for at in range(0, m, LANES):
                        if start < stop:
                            goes = load(terms, 0, at)
                        else:
                            goes = at_most(load(columns, feature, at), threshold, missing)
                        alive = load(passed, before, at)
                        store(pulls, depth, at, alive * (goes - r))
                        store(passed, 2 * depth, at, alive * goes)
                        store(passed, 2 * depth + 1, at, alive - alive * goes)
                    c = products[before]
                    products[2 * depth], products[2 * depth + 1] = c * r, c * (1 - r)
                    for q in range(n):
                        inverses[depth, q] = 1 / (points[q] + (1 - points[q]) * c)
                        slopes[depth, q] = points[q] * inverses[depth, q]
                    side = 0 if left[left[node]] >= 0 else 1
                if side == 1 and left[right[node]] < 0:
                    side = 2

                if side < 2:  # go down to a split
                    share, sign = (1 - r, -1.0) if side else (r, 1.0)
                    for at in range(0, m, LANES):
                        pull = sign * load(pulls, depth, at)
                        for q in range(n):
                            chance = share + pull * slopes[depth, q]
                            place = at * n + q * LANES
                            store(reach, depth + 1, place, chance * load(reach, depth, place))
                    for q in range(n * pairs):
                        t = points[q]
                        lifts[depth, q] = 1 / ((t + (1 - t) * products[2 * depth + side]) * (1 - t))
                    latest[player], sides[depth] = 2 * depth + side, side + 1
                    depth += 1
                    nodes[depth], sides[depth] = right[node] if side else left[node], 0
                    continue

                # Both means are known: credit the player, and hand this split's mean up.
                latest[player] = earlier[depth]
                for q in range(n):
                    factors[q] = weights[q] * products[earlier[depth]] * inverses[depth, q] ** 2
                one, other = left[node], right[node]
                first = 2 * depth if left[one] >= 0 else -1, leaves[one, output]
                second = 2 * depth + 1 if left[other] >= 0 else -1, leaves[other, output]
                above = 2 * depth + sides[depth - 1] - 3 if depth else none
                for at in range(0, m, LANES):
                    pull, total = load(pulls, depth, at), filled(0.0)
                    for q in range(n):
                        place = at * n + q * LANES
                        mean = _mean(means, second, place)
                        gap = _mean(means, first, place) - mean
                        store(means, above, place, mean + (r + pull * slopes[depth, q]) * gap)
                        total = total + factors[q] * (gap * load(reach, depth, place))
                    store(own, player, at, load(own, player, at) + pull * total)

                # A pair's index is the effect times g of the other player, which is higher on the
                # path: g = -1 / (1 - t), plus 1 / (D (1 - t)) if the row passed its splits.
                for at in range(0, m * pairs, LANES):
                    pull, failed = load(pulls, depth, at), filled(0.0)
                    for q in range(n):
                        place = at * n + q * LANES
                        gap = _mean(means, first, place) - _mean(means, second, place)
                        term = factors[q] * pull * gap * load(reach, depth, place)
                        store(terms, q, at, term)
                        failed = failed + term * (1 / (points[q] - 1))
                    for level in range(depth):
                        partner, branch = players[nodes[level]], 2 * level + sides[level] - 1
                        if partner == player or latest[partner] != branch:
                            continue
                        lift = filled(0.0)
                        for q in range(n):
                            lift = lift + lifts[level, q] * load(terms, q, at)
                        low, high = min(player, partner), max(player, partner)
                        pair = low * (2 * d - low - 3) // 2 + high - 1
                        index = failed + lift * load(passed, branch, at)
                        store(out, pair, at, load(out, pair, at) + index)
                depth -= 1
