"""From held-out errors to one output's posterior: the variance between rows and within them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayeshap._core.posterior import Posterior, State
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.permutations.regression import Prediction
from bayeshap._estimators.permutations.strata import Seen, sums


@dataclass(frozen=True)
class Calibration:
    """Each constant is the weight of one term, so zero leaves that term out."""

    # A sample of skewed errors tends to lack its largest: one more of the average player's.
    shared_tail: float = 0.3
    seldom: float = 1.0  # a player with only zeros may share in an event seen only a few times
    missed_total: float = 0.5  # the squared gap to the known total, beyond 3 standard errors
    g_weights: float = 1.0  # what the regression adds to a row's weight, where it extrapolates
    shrinkage: float = 1.0  # the error of the coefficients that only their prior bounds
    lone_outlier: float = 1.0  # an error that dwarfs the repeated rows' may all be within its row
    prior_rows: float = 4.0  # what the other players' spread is worth, for one that seldom differs
    # The terms' kurtosis in the degrees of freedom, which has 1 / 2 in Satterthwaite's formula.
    kurtosis: float = 0.5
    # The same for a sample of data rows, as fitted without the lognormal targets. Those then cover
    # 94.5%. Fitted with them it is 1.7, and a rare class's intervals cover 98%.
    data_kurtosis: float = 1.125


FITTED = Calibration()


@dataclass(frozen=True)
class Sampled(State):
    seen: float  # the weight of the rows that have had a permutation
    # (2, 2, strata) squared residuals and their counts, for Neyman's allocation
    residual_squares: Floats | None = None
    within: Floats | None = None  # (d, k) the part of each variance that is due to the orders


def share_seen(posterior: Posterior) -> float:
    return posterior.state.seen if isinstance(posterior.state, Sampled) else 0.0


TINY = 1e-40  # a variance; the output is scaled so that its largest contribution is 1
LEAST_DOF = 3.0
# A player whose contributions have all been zero is called unused after so many permutations: the
# first if no other player is zero only some of the time, or if no row is left to try.
SOON, LATE = 32, 512
FEW_HITS = 8
TOWARDS_VARIANCES = 0.1  # see `given_total`


@dataclass(frozen=True)
class Sample:
    """One output's permutations."""

    seen: Seen
    permutations: Floats  # (d, n) in the order of `seen`
    means: Floats  # (d, m)
    total: float | None  # what the values add up to; None if that is not known
    mass: Floats  # (d,) the weight of the rows where each player may matter
    mass_left: Floats  # (d,) the same for the unseen rows
    tries: Floats  # (d,) the number of permutations on those rows
    unscreened: Floats | float = 0.0  # (d,) the error that rows unlike any in the sample may cause


@dataclass(frozen=True)
class Estimate:
    mean: Floats  # (d,)
    scale: Floats  # (d, d)
    dof: Floats  # (d,)
    between: float  # the share of the variance that is due to the unseen rows
    within: Floats  # (d,) the variance that is due to the orders
    inconsistent: bool  # whether the known total shows that the sample has missed something
    # (2, 2, strata): a sum of squares and its count, for first permutations and for repeats
    residual_squares: Floats
    # The terms whose products make most of `scale`: (d, m) for the unseen rows, (d, m) for the
    # rows with one permutation, and one for each permutation of the other rows.
    terms: tuple[Floats, Floats, Floats]


class Control:
    """The base of what a control variate records in the evidence."""

    def net(
        self, rows: Ints, contributions: Floats, players: Ints, flipped: Floats | None
    ) -> tuple[Floats, Floats | None]:
        """Those players' contributions (n, players, k) less the control's, and the known mean
        (players, k) of what was taken off. `flipped` holds the control's in any flips."""
        return contributions, None

    def estimate(
        self, sample: Sample, output: int, unit: float, fit: Callable[[Sample], Estimate]
    ) -> Estimate:
        """One output's estimate. `fit` gives it without the control, and `unit` is the sample's."""
        return fit(sample)


@dataclass(frozen=True)
class Within:
    """What the rows with several permutations show of the variance within rows."""

    terms: Floats  # (d, their permutations), whose squares add up to their part of the variance
    spread: Floats  # (m,) each row's sum of squares about its mean
    ratio: Floats  # (d,) for the other rows: that variance over the squared held-out error
    ratio_dof: Floats  # (d,)
    size: float = 0.0  # the weighted sum of the squared errors that the ratio rests on


def estimate(
    sample: Sample,
    prediction: Prediction,
    bound: Floats | None = None,
    constants: Calibration = FITTED,
) -> Estimate:
    """The two-stage estimate, given the total.

    With w a row's weight, o the weight of the unseen rows that it stands for, r its held-out
    error and s^2 the variance of its c permutations, the variance is the sum over seen rows of
    (w + o) (o g^2 r^2 + w s^2 / c), where g is its g-weight (Sarndal, Swensson and Wretman
    1992). Where c is 1, s^2 is scaled from r, or from `bound` (d, m).
    """
    seen, hits = sample.seen, np.count_nonzero(sample.permutations, axis=1)
    mean = sample.means @ seen.own + prediction.unseen + prediction.errors @ seen.others
    mean[hits == 0] = 0
    errors, outer, d = prediction.errors, seen.weights * seen.others, len(mean)
    bound = errors if bound is None else bound
    untried = _untried(sample)
    blind = np.where(sample.tries == 0, untried, 0)

    # Fallback weights for distributing the efficiency residual: none on a player with only zeros.
    takers = 1.0 * (hits > 0) if hits.any() else sample.mass
    missed, share = 0.0, np.zeros(d)
    if sample.total is not None:
        gap = sample.total - mean.sum()
        share, errors, expected = _given_total(errors, outer, blind, takers)
        mean += share * gap
        missed = max(gap**2 - 9 * expected - 1e-20, 0) if outer.any() else 0.0

    single = seen.weights * seen.own * (seen.counts == 1)
    within = _within(sample, bound)
    unseen, once = errors * np.sqrt(outer), bound * np.sqrt(single)
    if prediction.shifts is not None:
        unseen *= 1 + prediction.shifts * (constants.g_weights / seen.weights)
    size = np.einsum("dm,dm->m", once, once)
    ratio = within.ratio[:, None]
    once *= np.sqrt(
        ratio + constants.lone_outlier * (1 - ratio) * (size / (size + within.size + TINY))
    )
    scale = unseen @ unseen.T + once @ once.T + within.terms @ within.terms.T
    variance, terms = np.diag(scale) + TINY, (unseen, once, within.terms)

    # Satterthwaite's degrees of freedom, from how unevenly the terms add to the variance.
    unseen, once, repeats = unseen**2, once**2, within.terms**2
    uneven = (_squared_length(unseen + once) + _squared_length(repeats)) / variance**2
    free = max(len(seen.order) - 1, 1)
    inverse_dof = np.maximum((uneven - 1 / free) * constants.kurtosis, 1 / free)
    inverse_dof += (once.sum(axis=1) / variance) ** 2 / within.ratio_dof

    extra = untried - blind + constants.shrinkage * prediction.prior_error * (hits > 0)
    extra += constants.missed_total * missed * (sample.mass_left > 0)
    extra += sample.unscreened**2 + _seldom_tried(sample, prediction, constants.prior_rows)
    largest = uneven * variance  # the size of a large term
    extra += constants.shared_tail * largest.mean() * sample.mass * ~_unused(sample, hits)
    seldom = (hits > 0) & (hits < FEW_HITS) & (hits < 0.1 * sample.tries)
    if seldom.any() and constants.seldom:
        extra[hits == 0] += constants.seldom * largest[seldom].max() * sample.mass[hits == 0]
        inverse_dof[hits == 0] = 1 / LEAST_DOF
    np.einsum("dd->d", scale)[...] += extra
    if blind.any():
        moved = np.eye(d)[blind > 0] - share
        scale += (moved.T * blind[blind > 0]) @ moved
    if sample.total is not None:
        scale = adding_to_zero(scale, variance * takers)

    squares = np.einsum("dm,dm->m", errors, errors)
    each = squares, np.ones(len(squares)), within.spread, seen.counts - 1
    residual_squares = np.reshape([sums(seen.labels, v) for v in each], (2, 2, -1))
    # Until a row is drawn twice, the two sources can't be told apart.
    apart = 1 - within.ratio if within.terms.size else 0.5
    between = float((apart * unseen.sum(axis=1)).sum() / variance.sum())
    inner = once.sum(axis=1) + repeats.sum(axis=1)
    dof = np.maximum(1 / inverse_dof, LEAST_DOF)
    return Estimate(mean, scale, dof, between, inner, missed > 0, residual_squares, terms)


def given_total(
    found: Estimate, total: float, tried: Bools, constants: Calibration = FITTED
) -> Estimate:
    """Estimates that were made apart, conditioned on their known total.

    Each player takes its regression on the error of the total, shrunk towards its share of the
    variance. A gap beyond three standard errors widens every interval. A player that was `tried`
    (d,) and gave only zeros keeps its value of zero.
    """
    scale, gap = found.scale, total - found.mean.sum()
    variances = scale.diagonal() + TINY * (found.mean != 0) + TINY**2
    shares = scale.sum(axis=1) + TOWARDS_VARIANCES * variances
    if found.mean.any():
        shares[tried & (found.mean == 0)] = 0
    missed = max(gap**2 - 9 * scale.sum() - 1e-20, 0)
    scale = scale + np.diag(constants.missed_total * missed * (scale.diagonal() > 0))
    mean = found.mean + gap * shares / shares.sum()
    return replace(found, mean=mean, scale=adding_to_zero(scale, shares), inconsistent=missed > 0)


def _untried(sample: Sample) -> Floats:
    """(d,) the prior variance of a player whose own rows have had hardly any permutation."""
    seen, variance = sample.seen, np.zeros(len(sample.tries))
    few = sample.tries < 8
    if few.any():  # then its effect could be as large as any other's
        largest = (sample.means**2 @ seen.weights / np.maximum(sample.mass, 1e-3)).max()
        tries = sample.tries[few]
        reach = (sample.mass_left[few] / (tries + 1)) ** 2 / 8**tries
        variance[few] += max(largest, (sample.total or 0) ** 2) * reach
    return variance


def _seldom_tried(sample: Sample, prediction: Prediction, worth: float) -> Floats | float:
    """(d,) the prior's part in the variance of a player that differs in few of the seen rows.

    Its few rows may agree by chance, and can't show how its effect changes with the other cells.
    The other players do show that: under an exponential link, every effect grows with the
    prediction. So each player's relative variance has their pooled one as a prior, which is worth
    so many rows. It counts for the share of the sample that says nothing about that player.
    """
    if prediction.unexplained is None:
        return 0.0
    seen, tries = sample.seen, np.maximum(sample.tries, 1)
    squares = (sample.means * sample.means) @ seen.counts / tries
    evidence = (tries - 1) * (squares > 0)
    pooled = evidence @ np.clip(prediction.unexplained, 0, 1) / max(evidence.sum(), 1)
    silent = 1 - sample.tries / len(seen.order)
    variances: Floats = pooled * squares * worth / (worth + tries) * sample.mass_left**2 / tries
    return variances * silent


def _unused(sample: Sample, hits: Floats) -> Bools:
    """(d,) the players that have given only zeros, often enough to be believed."""
    fitful = bool(((hits > 0) & (hits < 0.9 * sample.tries)).any())
    tried_all = (sample.mass_left == 0) & (len(sample.seen.rows) > 1)
    unused: Bools = (hits == 0) & (sample.tries >= np.where(tried_all | (not fitful), SOON, LATE))
    return unused


def _given_total(
    errors: Floats, outer: Floats, blind: Floats, takers: Floats
) -> tuple[Floats, Floats, float]:
    """The regression of each player's error on the error of the total, which is known.

    Returns the slopes (d,), which add to 1; the held-out errors that remain; and the variance
    of the total's error.
    """
    totals = errors.sum(axis=0)
    terms = outer * totals * totals
    # The prior, worth three rows, has slopes in proportion to the variances.
    prior = (errors * errors) @ outer + TINY * takers
    strength = 3 * terms.sum() / max(np.count_nonzero(outer), 1) + 1e-30
    precision = terms.sum() + strength + blind.sum()
    share = (errors @ (outer * totals) + strength * prior / prior.sum() + blind) / precision
    left = errors - share[:, None] * totals
    left /= 1 - terms / precision
    return share, left, float(terms.sum() + blind.sum())


def _within(sample: Sample, errors: Floats) -> Within:
    seen, d = sample.seen, len(errors)
    several = seen.counts > 1
    spread, whole_ratio, certain = np.zeros(len(several)), np.ones(d), np.full(d, np.inf)
    if not several.any():
        return Within(np.empty((d, 0)), spread, whole_ratio, certain)
    counts = seen.counts[several]
    starts = np.cumsum(counts) - counts
    permutations = (
        sample.permutations
        if several.all()
        else sample.permutations[:, np.repeat(several, seen.counts)]
    )
    moves = permutations - np.repeat(sample.means[:, several], counts, axis=1)
    spread[several] = np.add.reduceat(np.einsum("dn,dn->n", moves, moves), starts)
    weights = (seen.weights * seen.own)[several]
    moves *= np.repeat(np.sqrt(weights / (counts * (counts - 1))), counts)
    if several.all():
        return Within(moves, spread, whole_ratio, certain)

    # As if each of these rows had one permutation. Those sampled as thinly as the rest count most.
    inner = np.add.reduceat(moves * moves, starts, axis=1) * counts
    whole = inner * (1 - 1 / counts) + errors[:, several] ** 2 * weights
    number = whole.sum(axis=1) ** 2 / (_squared_length(whole) + TINY**2)
    each = whole.sum(axis=0)
    all_number = each.sum() ** 2 / (each @ each + TINY**2)
    # Each player's ratio is shrunk towards the pooled one, and that towards its upper bound, 1.
    pooled = (all_number * inner.sum() / (each.sum() + TINY) + 1.5) / (all_number + 1.5)
    ratio = (number * inner.sum(axis=1) / (whole.sum(axis=1) + TINY) + 3 * pooled) / (number + 3)
    return Within(moves, spread, np.minimum(ratio, 1), 2 * number + 4, float(each.sum()))


def _squared_length(rows: Floats) -> Floats:
    lengths: Floats = np.vecdot(rows, rows)
    return lengths


def adding_to_zero(scale: Floats, shares: Floats) -> Floats:
    """The scale of errors whose sum is taken back from the players in proportion to `shares`."""
    shares = shares / shares.sum()
    scale = scale - np.outer(shares, scale.sum(axis=0))
    scale -= np.outer(scale.sum(axis=1), shares)
    symmetric: Floats = (scale + scale.T) / 2
    return symmetric
