"""The Gaussian process on the even parts, and the choice of its hyperparameters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from bayeshap._core.feature_pairs import n_pairs, pair_members
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.coalitions.kernel import noise_shapes, sizes_of
from bayeshap._estimators.coalitions.process import Process, descend, profile_likelihood
from bayeshap._estimators.interactions.kernel import CONSTANT, N_GROUPS, EvenKernel, Regressors

# A row for each parameter: its prior mean and sd, its typical step, and its bounds.
_RATES = [(0, 0.8, 0.4, -3.2, 1.6), (1.4, 0.8, 0.4, -1.8, 3)]  # log of each layer's sum of rates
_HEIGHTS = [(0, 2.5, 1, -10, 10), (-2, 2.5, 1, -14, 8)]  # log of each layer's variance
_VARIANCES = [(-3, 3, 1.5, -15, 9)] * N_GROUPS  # log, for each group of regressors
_NOISE = [(-4.5, 3, 1, -17, 7), (0, 2, 1, -8, 8), (0, 2, 1, -8, 8)]  # log, and its trends in size
_OWN = (0, 0.6, 0.5, -2.4, 2.4)  # a player's log rate less its guess: in each layer, and in both
_RATES_AT, _HEIGHTS_AT, _VARIANCES_AT = slice(0, 2), slice(2, 4), slice(4, 4 + N_GROUPS)
_NOISE_AT, _OWN_AT = slice(4 + N_GROUPS, 7 + N_GROUPS), slice(7 + N_GROUPS, None)
_POWERS = np.array([[0.7], [0.2]])  # the guess: each layer's rates follow this power of the values
_MOST_RATE = 3.0


@lru_cache(maxsize=8)
def _table(d: int) -> Floats:
    return np.array(_RATES + _HEIGHTS + _VARIANCES + _NOISE + [_OWN] * (3 * d), float).T


@dataclass(frozen=True)
class EvenPrior:
    numbers: Floats  # as in the tables above
    values: Floats  # (d, k) the Shapley values: players who do much alone do much together
    outliers: Ints  # the pairs that have a term of their own

    @classmethod
    def first(cls, values: Floats) -> Self:
        return cls(_table(len(values))[0].copy(), values, np.empty(0, int))

    @cached_property
    def regressors(self) -> Regressors:
        trend = self.values[:, np.abs(self.values).sum(axis=0).argmax()]
        return Regressors(trend / (np.abs(trend).sum() or 1), self.outliers)

    @cached_property
    def shares(self) -> Floats:
        """(2, d) each player's share of each layer's rates."""
        sizes = np.linalg.norm(self.values, axis=1)
        own = self.numbers[_OWN_AT].reshape(3, -1)
        shares: Floats = (sizes + (0.1 * sizes.mean() or 1)) ** _POWERS * np.exp(own[:2] + own[2])
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    @cached_property
    def kernel(self) -> EvenKernel:
        numbers = self.numbers
        rates = np.exp(numbers[_RATES_AT, None]) * self.shares
        return EvenKernel(
            self.regressors,
            np.exp(numbers[_VARIANCES_AT]),
            rates / (1 + rates / _MOST_RATE),
            np.exp(numbers[_HEIGHTS_AT]),
            np.exp(noise_shapes(len(self.values)) @ numbers[_NOISE_AT]),
        )


class NegativeLogLikelihood:
    """Of even parts (n, k) at `signs`, averaged over outputs, with their scale profiled out."""

    def __init__(self, signs: Floats, even: Floats, regressors: Regressors) -> None:
        self.signs, self.even, self.sizes = signs, even, sizes_of(signs)
        self.design, self.groups = regressors.at(signs), regressors.groups

    def __call__(self, prior: EvenPrior) -> tuple[float, Floats]:
        """Its value, and its gradient in `prior.numbers`."""
        signs, design, kernel = self.signs, self.design, prior.kernel
        n, noise = len(signs), kernel.noise[self.sizes]
        totals = kernel.rates.sum(axis=1)
        factors = kernel.heights / (np.cosh(totals) - 1)
        gram = (design * (self.groups @ kernel.variances)) @ design.T
        gram += CONSTANT - factors.sum()
        gram.flat[:: n + 1] += noise
        halves = []  # whose sum is each layer's cosh, and whose difference is its sinh
        for rates, factor in zip(kernel.rates, factors, strict=True):
            near = np.exp((signs * rates) @ signs.T + np.log(factor / 2))
            halves.append((near, factor**2 / 4 / near))
            gram += near
            gram += halves[-1][1]

        value, by_gram, _ = profile_likelihood(gram, self.even)
        gradient, by_rate = np.empty(len(prior.numbers)), np.empty(kernel.rates.shape)
        for layer, (near, far) in enumerate(halves):
            whole = np.vdot(by_gram, near) + np.vdot(by_gram, far) - factors[layer] * by_gram.sum()
            near -= far
            near *= by_gram
            each = np.einsum("nj,nj->j", near @ signs, signs)
            gradient[_HEIGHTS_AT][layer] = whole
            by_rate[layer] = each - whole / np.tanh(totals[layer] / 2)
        by_log = by_rate * kernel.rates * (1 - kernel.rates / _MOST_RATE)
        gradient[_RATES_AT] = by_log.sum(axis=1)
        by_own = by_log - gradient[_RATES_AT, None] * prior.shares
        gradient[_OWN_AT] = np.append(by_own, by_own.sum(axis=0))
        by_column = np.einsum("nr,nr->r", by_gram @ design, design)
        gradient[_VARIANCES_AT] = by_column @ self.groups * kernel.variances
        gradient[_NOISE_AT] = (by_gram.diagonal() * noise) @ noise_shapes(len(signs.T))[self.sizes]
        return value, gradient


def optimised(start: EvenPrior, signs: Floats, even: Floats, steps: int) -> EvenPrior:
    """A few steps from `start` towards the mode of the hyperparameters' posterior."""
    likelihood = NegativeLogLikelihood(signs, even, start.regressors)
    numbers = descend(
        lambda numbers: likelihood(replace(start, numbers=numbers)),
        [start.numbers],
        _table(signs.shape[1]),
        steps,
        unit=30.0,
        tolerance=2.22e-9,
    )
    return replace(start, numbers=numbers)


class EvenProcess(Process[EvenKernel]):
    """A process on the even parts, with what it says of the interaction index."""

    def index(self) -> tuple[Floats, Floats]:
        """The posterior mean (p, k) and variance (p,) of the index."""
        prior = self.kernel.of_index()
        mean, variance = np.empty((len(prior), len(self.variance))), prior.copy()
        for pairs, cross in self.kernel.with_index(self.signs):
            mean[pairs] = cross.T @ self.solved
            white = self.whitened(cross)
            variance[pairs] -= np.einsum("np,np->p", white, white)
        return mean, np.abs(variance)  # what rounding made negative counts as uncertainty

    def outliers(self, most: int) -> Ints:
        """Up to `most` pairs whose product z_i z_j explains more of the residuals than by chance.

        It is the score test of adding that term, at Donoho and Johnstone's threshold for p tests.
        """
        signs, (first, second) = self.signs, pair_members(self.signs.shape[1])
        squares = np.zeros(len(first))
        for solved, variance in zip(self.solved.T, self.variance, strict=True):
            squares += ((signs.T * solved) @ signs)[first, second] ** 2 / variance
        likely = np.argsort(-squares, kind="stable")[: 4 * most]
        white = self.whiten @ (signs[:, first[likely]] * signs[:, second[likely]])
        scores = squares[likely] / np.einsum("np,np->p", white, white) / len(self.variance)
        best = np.argsort(-scores, kind="stable")[:most]
        found: Ints = likely[best[scores[best] > 2 * np.log(max(len(first), 50))]]
        return found

    def sums_variance(self) -> Floats:
        """(d,) of each player's sum over its pairs, which is 2 (even(all) - even(i alone))."""
        d = self.signs.shape[1]
        alone = 2 * np.eye(d) - 1
        seen = (np.abs(alone @ self.signs.T) == d).any(axis=1)
        return np.where(seen, 0, 4 * np.abs(self.unseen(alone)[1].diagonal()))

    def prospects(
        self, signs: Floats, most: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """The posterior covariances of unseen even parts: with the index, and among themselves.

        More than `most` pairs are replaced by so many random combinations of them, which keeps
        the sum of squared covariances in expectation.
        """
        p, both = n_pairs(signs.shape[1]), np.vstack([self.signs, signs])
        mix = np.eye(p) if p <= most else rng.choice([-1, 1], (p, most)) / most**0.5
        cross = sum(block @ mix[pairs] for pairs, block in self.kernel.with_index(both))
        seen, unseen = np.split(cross, [len(self.signs)])
        white, among = self.unseen(signs)
        return unseen - white.T @ self.whitened(seen), among
