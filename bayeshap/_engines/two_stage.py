"""From held-out errors to one output's posterior: the variance between units and within them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeshap._engines.second_level import Prediction
from bayeshap._strata import N_STRATA, Seen
from bayeshap._types import Bools, Floats

TINY = 1e-40  # a variance; the output is scaled so that its largest contribution is 1
LEAST_DOF = 3.0
# A player whose contributions have all been zero is called unused after so many chains: the
# first if no other player is zero only some of the time, or if no unit is left to try.
SOON, LATE = 32, 512
EXTRA = 0.5


@dataclass(frozen=True)
class Sample:
    """One output's chains."""

    seen: Seen
    chains: Floats  # (d, n) in the order of `seen`
    means: Floats  # (d, m)
    total: float | None  # what the values add up to; None if that is not known
    mass: Floats  # (d,) the weight of the units where each player may matter
    mass_left: Floats  # (d,) the same for the unseen units
    tries: Floats  # (d,) the chains in which each player could have mattered


@dataclass(frozen=True)
class Estimate:
    mean: Floats  # (d,)
    scale: Floats  # (d, d)
    dof: Floats  # (d,)
    between: float  # the share of the variance that is due to the unseen units
    surprised: bool  # whether the known total shows that the sample has missed something
    # (2, 2, strata): the sum of squares and its count, for a first chain and for a repeat
    hardness: Floats


def estimate(sample: Sample, prediction: Prediction, bound: Floats | None = None) -> Estimate:
    """The two-stage estimate, given the total.

    With w a unit's weight, o the weight of the unseen units that it stands for, r its held-out
    error and s^2 the variance of its c chains, the variance is the sum over seen units of
    (w + o) (o r^2 + w s^2 / c). `bound` (d, m) may give smaller errors that s^2 is scaled from.
    """
    seen, hits = sample.seen, np.count_nonzero(sample.chains, axis=1)
    mean = sample.means @ seen.own + prediction.unseen + prediction.errors @ seen.others
    errors, outer = prediction.errors, seen.weights * seen.others
    mean[hits == 0] = 0

    # A player that has hardly been tried could have an effect as large as any other's.
    largest = float(((sample.means**2 @ seen.weights) / np.maximum(sample.mass, 1e-3)).max())
    largest = max(largest, (sample.total or 0) ** 2)
    untried = largest * (sample.mass_left / (sample.tries + 1)) ** 2 * 0.125**sample.tries
    untried[sample.tries >= 8] = 0
    blind = np.where(sample.tries == 0, untried, 0)

    missed, share = 0.0, np.zeros(len(mean))
    if sample.total is not None:
        gap = sample.total - mean.sum()
        share, errors, expected, doubt = _given_total(errors, outer, blind, hits, sample.mass)
        mean += share * gap
        outer = outer * (1 + gap**2 * doubt)
        missed = max(gap**2 - 9 * expected - 1e-20, 0) / 3 if outer.any() else 0.0

    repeats, ratio, ratio_dof, spread = _within(sample, errors if bound is None else bound)
    single = seen.weights * seen.own * (seen.counts == 1)
    if bound is None:
        parts = [errors * np.sqrt(outer + ratio[:, None] * single), repeats]
    else:
        parts = [errors * np.sqrt(outer), bound * np.sqrt(ratio[:, None] * single), repeats]
    scale = sum((part @ part.T for part in parts), np.zeros((len(mean),) * 2))
    variance = np.diag(scale).copy()
    squares = errors * errors
    imputed = ratio * ((squares if bound is None else bound * bound) @ single)

    # Satterthwaite, from how unevenly the terms add to the variance.
    fourth = sum((np.einsum("dm,dm->d", t, t) for t in (p * p for p in parts)), np.zeros(len(mean)))
    uneven = fourth / (variance**2 + TINY**2)
    free = max(len(seen.order) - 1, 1)
    inverse_dof = np.maximum((uneven - 1 / free) / 2, 1 / free)
    inverse_dof += (imputed / (variance + TINY)) ** 2 / ratio_dof
    # Where a few large terms make the variance, more like them are likely to be still unseen.
    stretch = np.sqrt(1 + EXTRA * uneven)
    scale *= np.outer(stretch, stretch)

    floor = untried - blind + _silence(sample, hits, squares, repeats, bool(missed))
    floor += missed * (sample.mass_left > 0)
    np.einsum("dd->d", scale)[...] += floor
    if blind.any():
        moved = np.eye(len(mean))[blind > 0] - share
        scale += (moved.T * blind[blind > 0]) @ moved
    if sample.total is not None:
        scale = adding_to_zero(scale, np.where(hits > 0, variance + TINY, sample.mass * TINY**2))

    rows, summed = squares.sum(axis=0), variance.sum() + TINY
    chains = (ratio_dof > 2) * (ratio @ squares) + (ratio_dof <= 2) * rows / 2
    hardness = np.array([
        [np.bincount(seen.labels, v, N_STRATA) for v in (rows, np.ones(len(rows)))],
        [np.bincount(seen.labels, v, N_STRATA) for v in (spread, seen.counts - 1)],
    ])  # fmt: skip
    between = float(np.clip((rows - chains) @ outer / summed, 0, 1))
    dof = np.maximum(1 / inverse_dof, LEAST_DOF)
    return Estimate(mean, scale, dof, between, missed > 0, hardness)


def _given_total(
    errors: Floats, outer: Floats, blind: Floats, hits: Floats, mass: Floats
) -> tuple[Floats, Floats, float, Floats]:
    """The regression of each player's error on the error of the total, which is known.

    Returns the slopes (d,), which add to 1; the held-out errors that remain; the variance of the
    total's error; and for each unit, its term's growth for each unit of squared gap.
    """
    sums = errors.sum(axis=0)
    terms = outer * sums * sums
    # The prior, worth three units, has slopes in proportion to the variances.
    prior = (errors * errors) @ outer + np.where(hits > 0, TINY, mass * TINY**2)
    strength = 3 * terms.sum() / max(np.count_nonzero(outer), 1) + 1e-30
    precision = terms.sum() + strength + blind.sum()
    share = (errors @ (outer * sums) + strength * prior / prior.sum() + blind) / precision
    left = errors - share[:, None] * sums
    left /= 1 - terms / precision
    return share, left, float(terms.sum() + blind.sum()), terms / precision**2


def _within(sample: Sample, errors: Floats) -> tuple[Floats, Floats, float, Floats]:
    """What the units with several chains show of the variance within units.

    Returns their terms (d, chains); for the other units, each player's ratio of that variance to
    the squared error, with its degrees of freedom; and each unit's sum of squares (m,).
    """
    seen, d = sample.seen, len(errors)
    several: Bools = seen.counts > 1
    spread = np.zeros(len(several))
    if not several.any():
        return np.empty((d, 0)), np.ones(d), np.inf, spread
    counts = seen.counts[several]
    chains = sample.chains if several.all() else sample.chains[:, np.repeat(several, seen.counts)]
    moves = chains - np.repeat(sample.means[:, several], counts, axis=1)
    spread[several] = np.add.reduceat(
        np.einsum("dn,dn->n", moves, moves), np.cumsum(counts) - counts
    )
    weights = (seen.weights * seen.own)[several]
    moves *= np.repeat(np.sqrt(weights / (counts * (counts - 1))), counts)
    if several.all():
        return moves, np.ones(d), np.inf, spread

    # Scaled to one chain a unit, with the units that are sampled as thinly as the rest foremost.
    inner = (moves * moves) @ np.repeat(counts, counts).astype(float)
    whole = inner - np.einsum("dn,dn->d", moves, moves) + errors[:, several] ** 2 @ weights
    number = weights.sum() ** 2 / (weights @ weights)
    single = seen.weights * seen.own * ~several
    typical = (errors * errors) @ single * (weights.sum() / single.sum()) / number
    pooled = (inner.sum() + typical.sum() / 2) / (whole.sum() + typical.sum() / 2 + TINY)
    ratio = (inner + 8 * pooled * typical) / (whole + 8 * typical + TINY)
    return moves, np.minimum(ratio, 1), number + 2, spread


def _silence(
    sample: Sample, hits: Floats, squares: Floats, repeats: Floats, missed: bool
) -> Floats:
    """(d,) the variance of a player that has given only zeros: one event may be just unseen."""
    silent = hits == 0
    if silent.all() or not silent.any():
        return np.zeros(len(hits))
    fitful = bool((~silent & (hits < 0.9 * sample.tries)).any())
    tried_all = (sample.mass_left == 0) & (len(sample.seen.units) > 1)
    needed = np.where(tried_all | (not fitful), SOON, LATE)
    squares = squares[~silent]
    event = np.einsum("dm,dm->d", squares, squares) / (squares.sum(axis=1) + TINY)
    n, within = len(sample.seen.order), repeats[~silent] ** 2
    event += np.einsum("dn,dn->d", within, within) / (within.sum(axis=1) + TINY) * n * n
    variance = np.median(event) * (sample.mass / (sample.tries + 1)) ** 2
    return np.where(silent & (sample.tries < needed), variance, 0)


def adding_to_zero(scale: Floats, shares: Floats) -> Floats:
    """The scale of errors whose sum is taken back from the players in proportion to `shares`."""
    shares = shares / shares.sum()
    scale = scale - np.outer(shares, scale.sum(axis=0))
    scale -= np.outer(scale.sum(axis=1), shares)
    symmetric: Floats = (scale + scale.T) / 2
    return symmetric
