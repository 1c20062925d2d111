"""The interaction index's posterior, from the even parts of the pairs of coalitions seen."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import comb

from bayeshap._core.algebra import pair_sizes, pairs_of_size, sides, size_counts
from bayeshap._core.evidence import Pairs
from bayeshap._core.feature_pairs import (
    feature_sums,
    n_pairs,
    pair_members,
    scaled_inverse,
    sums_covariance,
)
from bayeshap._core.pair_posterior import Marginals, PairPosterior
from bayeshap._core.posterior import Posterior, State
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.coalitions.linked import MOST_PLAYERS, Enumerated
from bayeshap._estimators.coalitions.models import capacity, grouped, recall
from bayeshap._estimators.coalitions.outputs import GRID, Outputs
from bayeshap._estimators.coalitions.vote import Vote
from bayeshap._estimators.interactions.index import index_of, squared_weights
from bayeshap._estimators.interactions.process import EvenPrior, EvenProcess, optimised

CONSTANT = 1e-6  # of the values' range: an even part that moves no more has no interaction to model
FEW_LEVELS = 4
SEARCHES, MOST_OUTLIERS = 2, 128  # each search takes out the largest, and so shows the next
ROUNDING = 8 * GRID  # what rounding the values to the grid may do to an index
MOST_BLOCKS = 12  # of later coalitions, in `corrected`
DOF = 3.0, 6.0  # doubt about the hyperparameters keeps the tails heavy, however much is seen


@dataclass(frozen=True)
class EvenStart(State):
    """The hyperparameters of each group of outputs, from which the next fit starts."""

    numbers: Floats  # (groups, hyperparameters)
    outliers: Bools  # (groups, p) the pairs that have a term of their own
    fitted_at: int  # how many pairs of coalitions there were


class EvenParts:
    """The even parts of each distinct output, in its units of `Outputs`."""

    def __init__(self, evidence: Pairs, values: Posterior) -> None:
        self.outputs = outputs = Outputs.of(evidence)
        self.even: Floats = outputs.values.mean(axis=0)
        self.used = min(len(self.even), capacity(evidence.n_players) + 1)
        self.signs = outputs.signs[: self.used]
        self.centre, self.sd = self.even.mean(axis=0), self.even.std(axis=0)
        moving = np.flatnonzero(self.sd > CONSTANT)
        self.groups = list(grouped(outputs, moving)) if len(moving) else []
        first = np.unique(outputs.columns, return_index=True)[1]
        shapley = values.mean[:, first] / np.where(outputs.units[first], outputs.units[first], 1)
        self._values, self._state = shapley.round(4), values.state  # so that units don't matter

    def prior(self, number: int, start: EvenStart | None) -> EvenPrior:
        values = self._values[:, self.groups[number]]
        if start is None or len(start.numbers) != len(self.groups):
            return EvenPrior.first(values)
        return EvenPrior(start.numbers[number], values, np.flatnonzero(start.outliers[number]))

    def standardised(self, columns: Ints) -> Floats:
        moves: Floats = self.even[: self.used, columns] - self.centre[columns]
        moves /= self.sd[columns]
        return moves

    def process(self, number: int, start: EvenStart | None) -> EvenProcess:
        kernel = self.prior(number, start).kernel
        return EvenProcess(kernel, self.signs, self.standardised(self.groups[number]))

    def refitted(self, start: EvenStart | None) -> EvenStart:
        n, d = self.signs.shape
        enough = int(np.clip(8 * d, 400, 600))  # pairs to choose the hyperparameters on
        before = start.fitted_at if start and len(start.numbers) == len(self.groups) else 0
        if start and before >= enough and n < 1.8 * before:
            return start
        steps = 6 if n < 1.4 * before else 14 if before else 10 if n < 2 * d else 25
        rows = np.linspace(0, n - 1, min(n, enough)).astype(int)
        numbers, outliers = [], np.zeros((len(self.groups), n_pairs(d)), bool)
        for number, group in enumerate(self.groups):
            even = self.standardised(group)
            prior = optimised(self.prior(number, start), self.signs[rows], even[rows], steps)
            for _ in range(SEARCHES):
                room = min(n // 8, MOST_OUTLIERS) - len(prior.outliers)
                found = EvenProcess(prior.kernel, self.signs, even).outliers(max(room, 0))
                if not len(found := np.setdiff1d(found, prior.outliers)):
                    break
                prior = replace(prior, outliers=np.union1d(prior.outliers, found))
                prior = optimised(prior, self.signs[rows], even[rows], 4)
            numbers.append(prior.numbers)
            outliers[number, prior.outliers] = True
        return EvenStart(np.array(numbers), outliers, n)

    def linked(self, columns: Ints) -> tuple[Floats, Floats] | None:
        """Every pair's even part and the leave-one-out residuals (n, 1) under the values' own
        surrogate, where that has a link or is a vote, and few enough players to sum over."""
        d, models = self.signs.shape[1], recall(self._state, self.outputs)
        own = [model for model in models if np.array_equal(model.columns, columns)]
        if d > MOST_PLAYERS or len(columns) > 1 or not own:
            return None
        surrogate, seen = own[0].surrogate(self.outputs), self.even[: self.used, columns]
        if isinstance(surrogate, Enumerated):
            return surrogate.even_everywhere[:, None], surrogate.even_residuals
        if not isinstance(surrogate, Vote):
            return None
        everywhere = surrogate.predict_even(2.0 * _every_pair(d) - 1)[:, None]
        everywhere[_numbers(self.signs)] = seen
        return everywhere, seen - surrogate.left_out.mean(axis=0)


def fit_pairs(evidence: Pairs, values: Posterior, previous: Posterior | None) -> PairPosterior:
    """`values` is this evidence's posterior, and `previous` the last round's."""
    n, d = evidence.coalitions.shape
    if d < 2:
        return PairPosterior.certain(np.empty((0, len(evidence.full))), d)
    if evidence.unseen == 0:
        even = (evidence.inside - evidence.full + evidence.outside - evidence.empty) / 2
        index = index_of(evidence.coalitions, even)
        size = np.abs(np.vstack([evidence.inside, evidence.outside, evidence.full])).max(axis=0)
        return PairPosterior.certain(np.where(np.abs(index) > 1e-14 * size, index, 0), d)

    parts = EvenParts(evidence, values)
    start = parts.refitted(start_of(previous))
    outputs, p = parts.outputs, n_pairs(d)
    # An even part that has not moved is given no more width than its rounding.
    mean, variance = np.zeros((p, len(parts.sd))), np.tile(16 * parts.sd**2, (p, 1))
    sums = np.tile(16 * parts.sd**2, (d, 1))
    for number, columns in enumerate(parts.groups):
        found = _fit_group(parts, parts.process(number, start), columns)
        mean[:, columns], variance[:, columns], sums[:, columns] = found
    levels = (np.diff(np.sort(outputs.values.reshape(2 * n + 2, -1), axis=0), axis=0) > 0).sum(
        axis=0
    )
    # Many values that are all additive are no coincidence, but a few labels may be.
    doubtful = (parts.sd > CONSTANT) | (levels < FEW_LEVELS)
    jumps = _unseen_jumps(evidence.coalitions, outputs.values) * doubtful
    variance += jumps + ROUNDING**2 * (parts.sd > 0)
    sums += jumps * (size_counts(evidence.coalitions)[0] < d) + d * ROUNDING**2 * (parts.sd > 0)

    def marginals(mean: Floats, variance: Floats) -> Marginals:
        spread = np.sqrt(variance[:, outputs.columns]) * np.abs(outputs.units)
        mean = mean[:, outputs.columns] * outputs.units + 0.0
        return Marginals(mean, spread, np.full(mean.shape, np.clip(2 * n / d, *DOF)))

    return PairPosterior(
        marginals(mean, variance),
        marginals(feature_sums(mean, d), sums),
        trusted=values.trusted and n >= 4 * d,
        state=start,
    )


def start_of(posterior: Posterior | None) -> EvenStart | None:
    state = posterior.interactions.state if posterior and posterior.interactions else None
    return state if isinstance(state, EvenStart) else None


def _fit_group(
    parts: EvenParts, process: EvenProcess, columns: Ints
) -> tuple[Floats, Floats, Floats]:
    """The index's mean and variance (p, columns), and the variance of its sums (d, columns)."""
    d, sd = parts.signs.shape[1], parts.sd[columns]
    mean, variance = process.index()
    mean, residuals = mean * sd, process.loo_residuals * sd
    later = parts.outputs.signs[parts.used :]
    predicted = process.predict(later) * sd + parts.centre[columns] if len(later) > d else None
    # Behind a link, the odd part tells of the even part too.
    linked = parts.linked(columns)
    if linked and (linked[1] ** 2).sum() < 1.5 * (residuals**2).sum():
        everywhere, residuals = linked
        mean = index_of(_every_pair(d), everywhere - everywhere[0])
        predicted = None if predicted is None else everywhere[_numbers(later)]
    # The scale is the one that the leave-one-out residuals show. The hyperparameters have seen
    # them, which Akaike's final prediction error allows for, taking those to be worth d / 2.
    n = len(residuals)
    scale = (residuals**2).sum(axis=0) / (1 / process.precision).sum() * (n + d / 2) / (n - d / 2)
    variances = np.outer(variance, scale) + 1e-300
    if predicted is not None:
        errors = parts.even[parts.used :, columns] - predicted
        for at, column in enumerate(errors.T):
            found = corrected(mean[:, at], variances[:, at], parts.signs > 0, later > 0, column)
            mean[:, at], variances[:, at] = found
    return mean, variances, np.outer(process.sums_variance(), scale)


def _every_pair(d: int) -> Bools:
    """In the order of `Enumerated`."""
    return (np.arange(1 << (d - 1))[:, None] >> np.arange(d) & 1) > 0


def _numbers(signs: Floats) -> Ints:
    """Each pair's place in `_every_pair`."""
    return np.asarray((signs != signs[:, -1:]) @ (1 << np.arange(signs.shape[1])))


def _unseen_jumps(coalitions: Bools, values: Floats) -> Floats:
    """(k,) the variance that a game with few distinct values keeps, however well it fits.

    Such a game departs from a pattern by whole steps or not at all. After n pairs that keep to
    the pattern, about one in n of the others may still not. And n residuals of variance 1 leave
    each index a variance of about 32 / n.
    """
    n, d = coalitions.shape
    gaps = np.diff(np.sort(values.reshape(-1, values.shape[2]), axis=0), axis=0)
    jump = np.where(gaps > 0, gaps, 2).min(axis=0) / 2
    unseen = np.mean(1 - size_counts(coalitions) / pairs_of_size(d))
    variance: Floats = jump**2 / n * 32 / n * unseen
    return variance


def corrected(
    mean: Floats, variance: Floats, used: Bools, later: Bools, residuals: Floats
) -> tuple[Floats, Floats]:
    """One output's mean and variance (p,) after the coalitions that the process had no room for.

    The process is exact at `used`, the first of which is the full coalition, and has `residuals`
    at `later`. Those are a random sample within each size, and are taken a block at a time. A
    block's residuals give an unbiased estimate of the error in every index (Horvitz and Thompson),
    which is weighed against that index's variance so far. The correction then joins the
    prediction as a term in z_i z_j, so each block leaves smaller residuals to the next.
    """
    d = used.shape[1]
    sizes, size = pair_sizes(later) - 1, np.arange(1, d // 2 + 1)
    total = comb(d, size) * sides(d) / 2
    mean_squares = squared_weights(d)[size] * sides(d) / total  # of the weights, by size
    coalitions, residuals = np.vstack([used, later]), np.append(np.zeros(len(used)), residuals)
    blocks = np.append(np.full(len(used), -1), _blocks(sizes, len(later) // (8 * d)))
    shift, left = np.zeros(len(mean)), total - size_counts(used)
    for number in range(blocks.max() + 1):
        rows = blocks <= number
        errors = residuals[rows] - _quadratic(coalitions[rows], shift)
        new, own = blocks[rows] == number, sizes[blocks[len(used) :] == number]
        counts = np.bincount(own, minlength=len(size))
        # A few residuals may all be small by luck, so the mean square of all sizes is added.
        squares = np.bincount(own, errors[new] ** 2, len(size)) + np.mean(errors[new] ** 2)
        factors = left / np.maximum(counts, 1)
        errors[new] *= factors[own]
        left = np.maximum(left - counts, 0)
        noise = (factors * mean_squares * left) @ (squares / (counts + 1))
        gain = variance / (variance + noise)
        shift += gain * index_of(coalitions[rows], errors[:, None])[:, 0]
        variance = variance * (1 - gain) + 1e-300
    # Singleton evaluations fix each player's interaction total. Project the correction so that
    # those totals stay unchanged.
    pulls = scaled_inverse(sums_covariance(variance, d)) @ feature_sums(shift, d)
    first, second = pair_members(d)
    return mean + shift - variance * (pulls[first] + pulls[second]), variance


def _blocks(sizes: Ints, count: int) -> Ints:
    """Each pair's block. Those of one size are dealt out in turn."""
    turns = np.empty(len(sizes), np.intp)
    turns[np.argsort(sizes, kind="stable")] = np.arange(len(sizes))
    return turns % min(max(count, 1), MOST_BLOCKS)


def _quadratic(coalitions: Bools, index: Floats) -> Floats:
    """(n,) the sum of z_i z_j times a quarter of each pair's index."""
    signs, matrix = 2.0 * coalitions - 1, np.zeros((coalitions.shape[1],) * 2)
    matrix[pair_members(len(matrix))] = index / 4
    return np.asarray(np.vecdot(signs @ matrix, signs))
