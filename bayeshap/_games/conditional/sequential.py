"""The copula's draws, compiled: one variable at a time, given those before it.

The given variables come first and the removed ones follow, each in their own order. The
regressions of each variable on the earlier ones are the Cholesky factor of the covariance in that
order. Along a permutation, the next coalition moves one column in the order. So the factor is
updated by Givens rotations in O(v^2) for v variables, where factoring again would take O(v^3).

A factor is held as F, (v, v), with F.T @ F the covariance. Row t is what the innovation at
position t adds to each variable. Its columns are by variable, so a swap moves none of them.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayeshap._core.kernels import kernel
from bayeshap._core.types import Bools, Floats, Ints


class Variables(NamedTuple):
    """The fitted model of the variables. Those of a column are its indicators, then its score."""

    mean: Floats
    units: Floats  # standard deviations
    factor: Floats  # in the variables' own order
    starts: Ints  # (columns + 1,) each column's first variable
    is_indicator: Bools


class Background(NamedTuple):
    """Each (rows, variables): the rows' variables, and random numbers that are fixed for each."""

    variables: Floats
    uniform: Floats
    normal: Floats  # the normal quantiles of `uniform`


@kernel
def draw(
    model: Variables, own: Floats, rows: Ints, background: Background, which: Ints, given: Bools
) -> Floats:
    """(m, variables) the new variables of each input.

    Input i keeps the variables `given[i]` of `own[rows[i]]`. Its other variables are those of the
    background row `which[i]`, moved to a draw given the kept ones.
    """
    m, v = given.shape
    new, nothing = np.empty((m, v)), np.zeros(v, np.bool_)
    # Inputs alternate between the prefixes of a permutation and their complements, so two
    # factors are kept. Each input takes the nearer, or starts again if that needs fewer swaps.
    factors, orders = np.empty((2, v, v)), np.empty((2, v), np.int64)
    held, side = np.full(2, -1), 0
    for i in range(m):
        fewest, nearest = _swaps_between(nothing, given[i]) + v, -1  # a copy costs about v swaps
        for one in range(2):
            swaps = _swaps_between(given[held[one]], given[i]) if held[one] >= 0 else fewest
            if swaps < fewest:
                fewest, nearest = swaps, one
        side = 1 - side if nearest < 0 else nearest
        factor, order = factors[side], orders[side]
        if nearest < 0:
            for t in range(v):
                order[t] = t
                for u in range(v):
                    factor[t, u] = model.factor[t, u]
        _put_given_first(factor, order, given[i])
        held[side] = i
        _draw_one(model, factor, order, given[i], own[rows[i]], background, which[i], new[i])
    return new


@kernel
def _swaps_between(one: Bools, other: Bools) -> int:
    """The pairs of variables that stand in opposite order under two sets of given variables."""
    swaps = out_one = out_other = out_both = 0  # counts of the removed variables so far
    for u in range(len(one)):
        swaps += one[u] * out_one + other[u] * out_other - 2 * (one[u] & other[u]) * out_both
        out_one += not one[u]
        out_other += not other[u]
        out_both += not (one[u] | other[u])
    return swaps


@kernel
def _put_given_first(factor: Floats, order: Ints, given: Bools) -> None:
    """An insertion sort of `order`, with a rotation of two rows for each swap of neighbours."""
    v = len(order)
    for start in range(1, v):
        later, t = order[start], start
        rank = later - v * given[later]
        while t and order[t - 1] - v * given[order[t - 1]] > rank:
            upper, lower = factor[t - 1], factor[t]
            length = math.sqrt(upper[later] ** 2 + lower[later] ** 2)
            cos, sin = upper[later] / length, lower[later] / length
            for u in range(v):
                above, below = upper[u], lower[u]
                upper[u], lower[u] = cos * above + sin * below, sin * above - cos * below
            lower[later] = 0
            order[t] = order[t - 1]
            t -= 1
        order[t] = later


@kernel
def _draw_one(
    model: Variables,
    factor: Floats,
    order: Ints,
    given: Bools,
    own: Floats,
    background: Background,
    row: int,
    new: Floats,
) -> None:
    """Each removed variable has two linear predictions from the columns before it: from the
    background row's cells, and from the new ones. A score moves by their difference. An indicator
    flips only as often as it must to turn the one chance into the other.
    """
    old, chance = background.variables[row], background.uniform[row]
    from_old, from_new = model.mean.copy(), model.mean.copy()
    t = 0
    for u in range(len(given)):
        if given[u]:
            new[u] = own[u]
            _condition(factor[t], u, old[u], new[u], from_old, from_new, 0)
            t += 1
    for column in range(len(model.starts) - 1):
        first, stop = model.starts[column], model.starts[column + 1]
        if first == stop or given[first]:
            continue
        # Each class in turn takes its share of the chance that the earlier ones have left.
        left_old = left_new = usual_left = 1.0
        taken_old = taken_new = False
        binary = model.is_indicator[first] and not (
            first + 1 < stop and model.is_indicator[first + 1]
        )
        for u in range(first, stop):
            if model.is_indicator[u]:
                share_old = min(max(from_old[u], 0.0), left_old)
                share_new = min(max(from_new[u], 0.0), left_new)
                if binary:
                    explained, by_scores = _explained(model, factor, order, t, u)
                    rate = model.mean[u]
                    share_old += by_scores * (_lda(from_old[u], rate, explained) - share_old)
                    share_new += by_scores * (_lda(from_new[u], rate, explained) - share_new)
                was = 0.0 if taken_old else (share_old + 1e-12) / (left_old + 2e-12)
                now = 0.0 if taken_new else (share_new + 1e-12) / (left_new + 2e-12)
                if old[u] == 1:
                    new[u] = 0.0 if taken_new or chance[u] * was > now else 1.0
                else:
                    new[u] = 1.0 if chance[u] * (1 - was) < now - was else 0.0
                left_old, left_new = left_old - share_old, left_new - share_new
                usual_left = max(usual_left - model.mean[u], 1e-12)
                taken_old, taken_new = taken_old or old[u] == 1, taken_new or new[u] == 1
            elif taken_new:
                new[u] = 0.0
            # A missing cell's score is 0, which shrinks predictions by the share that is present.
            elif taken_old:
                spread = factor[t + u - first, u]
                new[u] = spread * background.normal[row, u] + from_new[u] / usual_left
            else:
                new[u] = old[u] + (from_new[u] - from_old[u]) / usual_left
        for u in range(first, stop):
            _condition(factor[t], u, old[u], new[u], from_old, from_new, u + 1)
            t += 1


@kernel
def _condition(
    row: Floats, u: int, old: float, new: float, from_old: Floats, from_new: Floats, start: int
) -> None:
    """Adds variable u's innovation to both predictions of the variables from `start` on."""
    by_old, by_new = (old - from_old[u]) / row[u], (new - from_new[u]) / row[u]
    row, from_old, from_new = row[start:], from_old[start:], from_new[start:]
    for later in range(len(row)):
        from_old[later] += row[later] * by_old
        from_new[later] += row[later] * by_new


@kernel
def _explained(
    model: Variables, factor: Floats, order: Ints, t: int, u: int
) -> tuple[float, float]:
    """The share of variable u's variance that those before position t explain, and the part of
    that share which is due to scores."""
    by_scores = 0.0
    for earlier in range(t):
        by_scores += factor[earlier, u] ** 2 * (not model.is_indicator[order[earlier]])
    variance = model.units[u] ** 2
    explained = 1 - factor[t, u] ** 2 / variance
    part = min(by_scores / variance / max(explained, 1e-12), 1.0)
    return min(max(explained, 0.0), 1 - 1e-6), part


@kernel
def _lda(guess: float, rate: float, explained: float) -> float:
    """An indicator's chance by linear discriminant analysis, from its least-squares prediction.

    That is right where the predictors are normal. Where they are categories, the prediction
    itself is right. So the two are mixed by the share of the prediction that is due to scores.
    """
    rate = min(max(rate, 1e-9), 1 - 1e-9)
    evidence = (guess - rate - explained * (0.5 - rate)) / (rate * (1 - rate) * (1 - explained))
    return 1 / (1 + (1 - rate) / rate * math.exp(min(-evidence, 600.0)))
