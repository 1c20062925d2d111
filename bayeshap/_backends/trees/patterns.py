"""Exact Shapley values of a sum of leaves, in time linear in rows plus background.

A row's pattern at a leaf has a bit for each player on the leaf's path, set where the row fails
one of that player's tests. A mix of a row and a background row reaches the leaf if it takes from
the row the p players that the background row fails, and from the background row the q that the
row fails. So the two patterns must be disjoint, and then the leaf gives (p-1)! q! / (p+q)! of
its value to each of the p players, and -p! (q-1)! / (p+q)! to each of the q. The background
enters only through the weight of each pattern (Woodelf, arXiv 2511.09376).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from math import comb
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from bayeshap._backends.trees.compiled import count_ones, inlined, kernel, lowest_one
from bayeshap._backends.trees.forest import Forest
from bayeshap._backends.trees.lanes import BITS, LANES, filled, load, store
from bayeshap._backends.trees.traversal import goes_left
from bayeshap._core.types import Floats, Ints

Words = NDArray[np.uint32]

MOST_PLAYERS = 31  # on one path
NEVER = 1 << MOST_PLAYERS  # in a row's pattern: a fixed column keeps it from the leaf
SCANNED = 64  # patterns that are compared at once
MOST_TALLIED = 16  # players, for a table with a place for every pattern

_signed: Any = np.intp  # numba makes a float of an unsigned integer less a signed one


@cache
def shares_up_to(players: int) -> Floats:
    """[p, q] is (p-1)! q! / (p+q)!, or 0 for p = 0."""
    sizes = range(players + 1)
    return np.array([[p and 1 / (p * comb(p + q, q)) for q in sizes] for p in sizes], float)


SHARES = shares_up_to(MOST_PLAYERS + 1)


class Paths(NamedTuple):
    """The leaves, in the order in which `descend` meets them, and the players on their paths."""

    bits: Words  # (nodes,) the bit of each split's player, or NEVER for a fixed column
    leaves: Ints  # (leaves,) each one's node
    firsts: Ints  # (trees + 1,) each tree's first leaf
    starts: Ints  # (leaves + 1,) each leaf's stretch of `players`
    players: Ints  # in the order of their bits
    height: int  # the most splits on a path


class Counts(NamedTuple):
    """The background's patterns at the leaves of the trees `first` to `stop`."""

    first: int
    stop: int
    starts: Ints  # (their leaves + 1,) each leaf's stretch of the others; empty if its value is 0
    patterns: Words  # distinct within a leaf, and followed by SCANNED more that are ignored
    weights: Floats


class Distinct(NamedTuple):
    """Scratch space for `distinct`."""

    slots: Words  # a hash table of 1 + a pattern's place in `patterns`; all zero between calls
    used: Words  # each pattern's slot
    patterns: Words
    places: Words  # (m,) each row's pattern


def paths_of(forest: Forest, owners: Ints) -> Paths:
    """`owners` (features,) holds each feature's player, or a negative number if it is fixed."""
    return Paths(*_paths(forest, owners.astype(np.intp)))


def scratch(m: int) -> Distinct:
    slots = np.zeros(max(1 << (2 * m).bit_length(), 2**14), np.uint32)
    return Distinct(slots, *np.empty((3, m), np.uint32))


@kernel
def _paths(forest: Forest, owners: Ints) -> tuple[Words, Ints, Ints, Ints, Ints, int]:
    n_nodes, n_trees = len(forest.left), len(forest.margin)
    bits, leaves = np.zeros(n_nodes, np.uint32), np.empty(n_nodes, np.intp)
    firsts, starts = np.zeros(n_trees + 1, np.intp), np.zeros(n_nodes + 1, np.intp)
    stack, path = np.empty((n_nodes + 1, 3), np.intp), np.empty(len(owners) + 1, np.intp)
    players = np.empty(0, np.intp)
    n_leaves = height = 0
    for filling in range(2):  # the first pass only counts
        players, n_leaves = np.empty(starts[n_leaves], np.intp), 0
        for tree in range(n_trees):
            stack[0, 0], stack[0, 1], stack[0, 2], top = forest.roots[tree], 0, 0, 0
            while top >= 0:
                node, length, depth = stack[top, 0], stack[top, 1], stack[top, 2]
                if forest.left[node] < 0:
                    leaves[n_leaves], starts[n_leaves + 1] = node, starts[n_leaves] + length
                    for place in range(length * filling):
                        players[starts[n_leaves] + place] = path[place]
                    n_leaves, top = n_leaves + 1, top - 1
                    continue
                path[length], place = owners[forest.feature[node]], 0
                while path[place] != path[length]:
                    place += 1
                if path[place] < 0:
                    bits[node] = NEVER
                else:
                    bits[node], length = 1 << min(place, MOST_PLAYERS), max(length, place + 1)
                stack[top, 0], stack[top + 1, 0] = forest.right[node], forest.left[node]
                stack[top, 1] = stack[top + 1, 1] = length
                stack[top, 2] = stack[top + 1, 2] = depth + 1
                top, height = top + 1, max(height, depth + 1)
            firsts[tree + 1] = n_leaves
    return bits, leaves[:n_leaves], firsts, starts[: n_leaves + 1], players, height


@inlined
def descend(
    forest: Forest, bits: Words, columns: Floats, nodes: Ints, patterns: Words, top: int, mask: int
) -> int:
    """Go depth first to the next leaf, and return its place in the stacks.

    `nodes` (height + 1,) and `patterns` (height + 1, m) are stacks, which start with a root and
    with zeros. `columns` (features, m) holds the rows. Only the bits in `mask` are set.
    """
    node = nodes[top]
    while forest.left[node] >= 0:
        bit, zero = np.uint32(bits[node] & mask), np.uint32(0)
        feature, threshold = np.uint64(forest.feature[node]), forest.threshold[node]
        start, stop = forest.categories[node], forest.categories[node + 1]
        missing_left, here, above = forest.missing_left[node], np.uint64(top), np.uint64(top + 1)
        if start == stop:
            for row in range(columns.shape[1]):
                cell, before = columns[feature, row], patterns[here, row]
                left = (cell <= threshold) | ((cell != cell) & missing_left)
                patterns[here, row] = before | (bit if left else zero)
                patterns[above, row] = before | (zero if left else bit)
        else:
            for row in range(columns.shape[1]):
                cell, before = columns[feature, row], patterns[here, row]
                known = (cell > -1) & (cell < stop - start)
                member = forest.members[np.uint64(start + int(cell if known else 0.0))]
                left = (known & member) | ((cell != cell) & missing_left)
                patterns[here, row] = before | (bit if left else zero)
                patterns[above, row] = before | (zero if left else bit)
        nodes[top], node = forest.right[node], forest.left[node]
        top += 1
    return top


@inlined
def distinct(patterns: Words, top: int, n_bits: int, found: Distinct) -> int:
    """Fill `found` from `patterns[top]`, and return the number of distinct ones."""
    slots, used, seen, places = found
    last, count, here = np.uint64(len(slots) - 1), 0, np.uint64(top)
    # Where there is room, each pattern has a slot of its own, with NEVER as one more bit.
    if (2 << n_bits) <= len(slots):
        for row in range(patterns.shape[1]):
            pattern = patterns[here, row]
            slot = np.uint32((pattern << 1) | (pattern >> MOST_PLAYERS))
            if slots[slot] == 0:
                seen[count], used[count], slots[slot] = pattern, slot, count + 1
                count += 1
            places[row] = slots[slot] - 1
    else:
        for row in range(patterns.shape[1]):
            pattern = patterns[here, row]
            at = (np.uint64(pattern) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(36)) & last
            while slots[at] != 0 and seen[slots[at] - 1] != pattern:
                at = (at + np.uint64(1)) & last
            if slots[at] == 0:
                seen[count], used[count], slots[at] = pattern, at, count + 1
                count += 1
            places[row] = slots[at] - 1
    for place in range(count):
        slots[used[place]] = 0
    return count


def _scan(context: Any, patterns: Any, start: Any, pattern: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(32), SCANNED)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        ours = builder.insert_element(vector(ir.Undefined), arguments[2], ir.IntType(32)(0))
        ours = builder.shuffle_vector(ours, ours, vector(None))
        shared = builder.and_(ours, builder.load(address, align=4))
        return builder.bitcast(builder.icmp_unsigned("==", shared, vector(None)), ir.IntType(64))

    return types.uint64(patterns, types.intp, types.uint32), build


# A word with a bit for each of the SCANNED patterns from `start` that shares none with `pattern`.
scan: Callable[[Words, int, Any], Any] = intrinsic(_scan)


@inlined
def disjoint(pattern: Any, patterns: Words, begin: int, stop: int) -> Any:
    """As `scan` from `begin`, less the bits of the patterns from `stop` on."""
    beyond = np.uint64(max(begin + SCANNED - stop, 0))
    return scan(patterns, begin, pattern) & (~np.uint64(0) >> beyond)


@inlined
def leaf_shares(ours: Any, counts: Counts, leaf: int, n_bits: int, shares: Floats) -> None:
    """Put in `shares[0]` each player's share of a leaf's value, for a row of the pattern `ours`."""
    theirs, weights, q = counts.patterns, counts.weights, np.uint64(count_ones(ours))
    start, stop = counts.starts[leaf], counts.starts[leaf + 1] * (ours < NEVER)
    for shift in range(0, n_bits, 2 * LANES):  # two bytes of each pattern at a time
        low, high, loss = filled(0.0), filled(0.0), 0.0
        for begin in range(start, stop, SCANNED):
            hits = disjoint(ours, theirs, begin, stop)
            while hits:
                hit, hits = np.uint64(begin) + lowest_one(hits), hits & (hits - np.uint64(1))
                pattern, p = theirs[hit] >> shift, count_ones(theirs[hit])
                gain = weights[hit] * SHARES[p, q]
                loss += weights[hit] * SHARES[q, p]
                low = low + gain * load(BITS, pattern & 255, 0)
                high = high + gain * load(BITS, pattern >> LANES & 255, 0)
        store(shares, 0, shift, low - loss * load(BITS, ours >> shift & 255, 0))
        store(shares, 0, shift + LANES, high - loss * load(BITS, ours >> shift + LANES & 255, 0))


@kernel
def count_patterns(
    forest: Forest, paths: Paths, columns: Floats, weights: Floats, found: Distinct, into: Counts
) -> None:
    """Fill `into` from the background `columns` (features, n), with its `weights`.

    `into` needs room for SCANNED more patterns than there are.
    """
    nodes = np.empty(paths.height + 1, np.intp)
    patterns = np.empty((paths.height + 1, len(weights)), np.uint32)
    places, sums, end = found.places, into.weights, 0
    # Rows take turns at two tallies, so that equal patterns in a row do not wait for each other.
    tallies, seen = np.zeros((1 << MOST_TALLIED, 2)), into.patterns
    for tree in range(into.first, into.stop):
        nodes[0], patterns[0], top = forest.roots[tree], 0, 1
        for leaf in range(paths.firsts[tree], paths.firsts[tree + 1]):
            top = descend(forest, paths.bits, columns, nodes, patterns, top - 1, NEVER - 1)
            matters = False
            for margin in range(forest.values.shape[1]):
                matters |= forest.values[paths.leaves[leaf], margin] != 0
            n_bits = paths.starts[leaf + 1] - paths.starts[leaf]
            if matters and n_bits <= MOST_TALLIED and 1 << n_bits <= 2 * len(weights):
                own = patterns[top]
                for row in range(len(weights)):
                    tallies[own[row], row & 1] += weights[row]
                for pattern in range(1 << n_bits):
                    total = tallies[pattern, 0] + tallies[pattern, 1]
                    seen[end], sums[end], tallies[pattern, 0], tallies[pattern, 1] = (
                        pattern,
                        total,
                        0,
                        0,
                    )
                    end += total != 0
            elif matters:
                count = distinct(patterns, top, n_bits, found)
                for place in range(count):
                    seen[end + place] = found.patterns[place]
                for row in range(len(weights)):
                    sums[np.uint64(end + places[row])] += weights[row]
                end += count
            into.starts[leaf + 1 - paths.firsts[into.first]] = end


@kernel
def add_values(
    forest: Forest, paths: Paths, counts: Counts, columns: Floats, found: Distinct, values: Floats
) -> None:
    """Add the counted trees' part to `values` (margins, players, m), for the rows `columns`."""
    m = columns.shape[1]
    nodes = np.empty(paths.height + 1, np.intp)
    patterns = np.empty((paths.height + 1, m), np.uint32)
    shares, own, places = np.empty((MOST_PLAYERS, m)), np.empty((1, MOST_PLAYERS + 1)), found.places
    for tree in range(counts.first, counts.stop):
        nodes[0], patterns[0], top = forest.roots[tree], 0, 1
        for leaf in range(paths.firsts[tree], paths.firsts[tree + 1]):
            top = descend(forest, paths.bits, columns, nodes, patterns, top - 1, 2 * NEVER - 1)
            at = leaf - paths.firsts[counts.first]
            if counts.starts[at] == counts.starts[at + 1]:
                continue
            n_bits = paths.starts[leaf + 1] - paths.starts[leaf]
            for place in range(distinct(patterns, top, n_bits, found)):
                leaf_shares(found.patterns[place], counts, at, n_bits, own)
                for bit in range(n_bits):
                    shares[bit, place] = own[0, bit]
            for j in range(forest.values.shape[1]):
                value = forest.values[paths.leaves[leaf], j]
                margin = np.uint64(forest.margin[tree] + j)
                for bit in range(n_bits * (value != 0)):
                    player = np.uint64(paths.players[paths.starts[leaf] + bit])
                    for row in range(m):
                        values[margin, player, row] += value * shares[bit, places[row]]


@kernel
def add_values_of_one(
    forest: Forest, paths: Paths, counts: Counts, columns: Floats, found: Distinct, values: Floats
) -> None:
    """As `add_values`, for a single row. With no loops over rows it takes half the time."""
    left, right, leaves, u = forest.left, forest.right, forest.values, np.uint64
    stack, shares = np.empty((paths.height + 1, 2), np.intp), np.empty((1, MOST_PLAYERS + 1))
    for tree in range(counts.first, counts.stop):
        stack[0, 0], stack[0, 1], top = forest.roots[tree], 0, u(1)
        for leaf in range(paths.firsts[tree], paths.firsts[tree + 1]):
            top -= u(1)
            node, ours = u(stack[top, 0]), stack[top, 1]
            while left[node] >= 0:
                cell, bit = columns[u(forest.feature[node]), 0], np.intp(paths.bits[node])
                start, stop = forest.categories[node], forest.categories[node + u(1)]
                threshold, missing_left = forest.threshold[node], forest.missing_left[node]
                side = goes_left(cell, threshold, missing_left, forest.members, start, stop)
                stack[top, 0], stack[top, 1] = right[node], ours | bit * side
                node, ours, top = u(left[node]), ours | bit * (not side), top + u(1)
            first, n_bits = paths.starts[leaf], paths.starts[leaf + 1] - paths.starts[leaf]
            leaf_shares(np.uint32(ours), counts, leaf - paths.firsts[counts.first], n_bits, shares)
            for j in range(leaves.shape[1]):
                margin, value = u(forest.margin[tree] + j), leaves[node, j]
                for at in range(n_bits):
                    values[margin, u(paths.players[u(first + at)]), 0] += value * shares[0, at]


@kernel
def add_index(
    d: int,
    forest: Forest,
    paths: Paths,
    counts: Counts,
    columns: Floats,
    found: Distinct,
    index: Floats,
) -> None:
    """Add the counted trees' part to `index` (margins, pairs, m), for the rows `columns`.

    Against one background pattern, a leaf is the game that pays when p players are all in and q
    others all out. Its multilinear extension along the diagonal is t^p (1-t)^q. So two of the p
    have the index B(p-1, q+1), two of the q have B(p+1, q-1), and one of each has -B(p, q), where
    B is Euler's beta function. SHARES[p, q] is B(p, q+1).
    """
    m = columns.shape[1]
    nodes = np.empty(paths.height + 1, np.intp)
    patterns = np.empty((paths.height + 1, m), np.uint32)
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
                for begin in range(start, stop * (ours < NEVER), SCANNED):
                    hits = disjoint(ours, theirs, begin, stop)
                    while hits:
                        hit, hits = begin + _signed(lowest_one(hits)), hits & (hits - np.uint64(1))
                        pattern, weight = theirs[hit], weights[hit]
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
