"""Evaluating trees along permutations, by ranges of steps.

Along a permutation each feature changes its cell once, from the background row's to the explained
row's, so a tree changes its leaf only a few times. The whole range of steps starts at the root, and
is cut in two at each split where the two rows part. Each leaf is added to its range through a
difference array. So the cost of a permutation hardly grows with the number of players.

The complements of a permutation's prefixes are the prefixes of its reverse. 32 permutations and
their reverses fill the vector lanes, and go through a tree together.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from bayeshap._backends.trees.compiled import kernel, lowest_one
from bayeshap._backends.trees.forest import Forest
from bayeshap._backends.trees.masks import Bins
from bayeshap._backends.trees.patterns import Words
from bayeshap._core.types import Bools, Floats, Ints

PASSES = 64  # one for each bit of a word

_u: Any = np.uint64  # numba tests a signed index for being negative


class Splits(NamedTuple):
    """A forest's splits, as tests of whether a rank is at most a limit.

    A cell's rank is 1 plus its bin's place among its feature's. Each feature has two lines of
    ranks. NaN has the highest rank in the first, and 0 in the second, so that it goes left.
    """

    lines: Words  # (nodes,) a categorical split has the line after the last feature's
    limits: NDArray[Any]  # (nodes,) of a type that holds every rank and step
    starts: Ints  # (features + 1,) each feature's first bin
    largest: int  # more than the nodes of any tree


def splits_of(forest: Forest, bins: Bins) -> Splits:
    coded = np.diff(forest.categories) > 0
    lines = np.where(coded, 2 * len(bins.examples), 2 * forest.feature + forest.missing_left)
    kind = np.uint16 if np.diff(bins.starts).max() < 2**16 else np.uint32
    return Splits(
        lines.astype(np.uint32),
        np.where(coded, 0, bins.limits).astype(kind),
        bins.starts,
        int(np.diff(forest.roots).max()) + 2,
    )


def _cut_ranges(
    context: Any,
    lines: Any,
    low: Any,
    high: Any,
    cut: Any,
    test: Any,
    step: Any,
    limit: Any,
    left: Any,
) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, low, high, cut, test, step, limit, left = arguments
        vector = ir.VectorType(limit.type, PASSES)
        data = context.make_array(signature.args[0])(context, builder, array).data
        data = builder.bitcast(data, vector.as_pointer())
        low, high, ranks, steps = (
            builder.load(builder.gep(data, [line]), align=2) for line in (low, high, test, step)
        )

        def filled(value: Any) -> Any:
            first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), PASSES)(None))

        def less(a: Any, b: Any) -> Any:
            return builder.icmp_unsigned("<", a, b)

        right = builder.sext(less(filled(limit), ranks), vector)
        parts = builder.xor(right, filled(builder.sext(builder.not_(left), limit.type)))
        middle = builder.and_(steps, parts)
        middle = builder.select(less(middle, low), low, middle)
        middle = builder.select(less(high, middle), high, middle)
        builder.store(middle, builder.gep(data, [cut]), align=2)
        words = [builder.icmp_unsigned("!=", middle, end) for end in (low, high)]
        words = [builder.bitcast(word, ir.IntType(PASSES)) for word in words]
        return context.make_tuple(builder, signature.return_type, words)

    words = types.UniTuple(types.uint64, 2)
    return words(lines, *[types.uint64] * 5, lines.dtype, types.boolean), build


# cut_ranges(lines, low, high, cut, test, step, limit, left) works on five of the `lines`, an array
# (n, PASSES), and `left` tells the explained row's side. It sets lines[cut] to lines[step] in the
# passes whose background row takes the other side (lines[test] <= limit goes left), and else to 0,
# clipped to the range from lines[low] to lines[high]. It returns two words, with a bit for each
# pass that has any steps before the cut, and for each that has any after it.
cut_ranges: Callable[..., tuple[Any, Any]] = intrinsic(_cut_ranges)


@kernel
def along_permutations(
    forest: Forest,
    splits: Splits,
    row: Words,
    others: Words,
    owners: Ints,
    places: Ints,
    moving: Bools,
    out: Floats,
) -> None:
    """`out` (cells, margins) gets the sums of leaves for the coalitions of `Prefixes`, less ends.

    `row` (features,) and `others` (n, features) hold bins. `owners` (features,) holds each one's
    player, or a negative number where it always has the row's cell.
    """
    left, right, feature, values = forest.left, forest.right, forest.feature, forest.values
    categories, members, missing_left = forest.categories, forest.members, forest.missing_left
    tests, limits, starts, largest = splits
    n, d, n_margins = len(row), places.shape[1], out.shape[1]
    # The lines hold, in order: the ranks, one for a categorical split's sides, each feature's step,
    # each pass's first step and the one after its last, and the cuts that a tree makes.
    coded, steps, ends = 2 * n, 2 * n + 1, 3 * n + 1
    ours, space = np.zeros(steps, np.intp), np.zeros((ends + 3 + largest) * PASSES, limits.dtype)
    skip = -np.intp(space.ctypes.data) % 64 // space.itemsize  # to align the vectors, in 64 bytes
    lines = space[skip : skip + len(space) - PASSES].reshape(-1, PASSES)
    for j in range(n):
        ours[2 * j] = row[j] - starts[j] + 1
        ours[2 * j + 1] = ours[2 * j] * (row[j] + 1 < starts[j + 1])
    # The nodes that some pass has reached, each with the lines of its range. The splits among them
    # fill the list from its start, and the leaves from `largest`, each with a word of its passes.
    reached, words = np.empty((2 * largest, 3), np.uint32), np.empty(2 * largest, np.uint64)
    pending, lengths = np.empty(2 * largest, np.uint32), lines[ends + 1]
    changes, at = np.empty((n_margins, PASSES, d + 1)), 0

    def in_set(node: Any, j: Any, rank: Any) -> Any:
        start, stop = categories[node], categories[node + _u(1)]
        if rank == starts[j + 1] - starts[j]:
            return missing_left[node]
        return rank <= stop - start and members[start + rank - 1]

    def own_side(node: Any) -> Any:
        """Whether the explained row goes left."""
        if tests[node] == coded:
            return in_set(node, feature[node], ours[2 * feature[node]])
        return ours[tests[node]] <= limits[node]

    # Nearly every pass ends in the explained row's own leaf. So a leaf adds only its difference
    # from that one, which can then be skipped.
    own_leaves, own_sums = forest.roots[:-1].copy(), np.zeros(n_margins)
    for tree, own in enumerate(own_leaves):
        while left[own] >= 0:
            own = left[own] if own_side(_u(own)) else right[own]
        own_leaves[tree] = own
        for k in range(values.shape[1]):
            own_sums[forest.margin[tree] + k] += values[own, k]

    for first in range(0, len(others), PASSES // 2):
        size, lengths[:], changes[:] = min(PASSES // 2, len(others) - first), 0, 0
        for i in range(size):
            other, a, b = first + i, 2 * i, 2 * i + 1
            length = lengths[a] = lengths[b] = max(moving[other].sum() - 1, 0)
            for j in range(n):
                moves = owners[j] >= 0 and moving[other, owners[j]]
                lines[steps + j, a] = places[other, owners[j]] if moves else 0
                lines[steps + j, b] = length - places[other, owners[j]] if moves else 0
                rank = lines[2 * j, a] = lines[2 * j, b] = others[other, j] - starts[j] + 1
                rank *= others[other, j] + 1 < starts[j + 1]
                lines[2 * j + 1, a] = lines[2 * j + 1, b] = rank

        for tree in range(len(forest.margin)):
            root, own = forest.roots[tree], _u(own_leaves[tree])
            reached[0, 0], reached[0, 1], reached[0, 2] = root, ends, ends + 1
            item, n_splits, n_leaves = _u(0), _u(left[root] >= 0), _u(largest)
            while item < n_splits:
                node, low, high = _u(reached[item, 0]), reached[item, 1], reached[item, 2]
                test, j, cut = tests[node], feature[node], _u(ends + 2) + item
                goes_left = own_side(node)
                if test == coded:
                    for a in range(0, 2 * size, 2):
                        side = not in_set(node, j, np.intp(lines[2 * j, a]))
                        lines[coded, a] = lines[coded, a + 1] = side
                before, after = cut_ranges(
                    lines, low, high, cut, test, steps + j, limits[node], goes_left
                )
                swap = (left[node] - right[node]) * goes_left
                for child, start, stop, word in (
                    (_u(left[node] - swap), _u(low), cut, before),
                    (_u(right[node] + swap), cut, _u(high), after),
                ):  # No branch depends on the side that a row takes, or on what the child is.
                    is_leaf, counts = _u(left[child] < 0), _u(word != 0) & _u(child != own)
                    to = n_leaves if is_leaf else n_splits
                    reached[to, 0], reached[to, 1], reached[to, 2] = child, start, stop
                    words[to] = word
                    n_leaves += counts & is_leaf
                    n_splits += counts & ~is_leaf
                item += _u(1)

            # Each sweep serves one pass of each leaf. A loop over a leaf's passes would mispredict.
            count, margin = n_leaves - _u(largest), _u(forest.margin[tree])
            for place in range(count):
                pending[place] = _u(largest) + _u(place)
            while count:
                n_pending, count = count, _u(0)
                for place in range(n_pending):
                    leaf = pending[place]
                    word, node = words[leaf], reached[leaf, 0]
                    lane, rest = lowest_one(word), word & (word - _u(1))
                    start, stop = lines[reached[leaf, 1], lane], lines[reached[leaf, 2], lane]
                    value = values[node, 0] - values[own, 0]
                    changes[margin, lane, start] += value
                    changes[margin, lane, stop] -= value
                    for k in range(1, values.shape[1]):
                        value = values[node, k] - values[own, k]
                        changes[margin + _u(k), lane, start] += value
                        changes[margin + _u(k), lane, stop] -= value
                    words[leaf], pending[count] = rest, leaf
                    count += _u(rest != 0)

        for i in range(size):
            length = lengths[2 * i]
            for k in range(n_margins):
                forward = backward = own_sums[k]
                for t in range(length):
                    forward += changes[k, 2 * i, t]
                    backward += changes[k, 2 * i + 1, t]
                    out[at + 2 * t, k], out[at + 2 * (length - t) - 1, k] = forward, backward
            at += 2 * length
