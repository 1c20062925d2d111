"""Choosing the prior on the even part by marginal likelihood."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy.linalg import lapack

from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.coalitions.kernel import noise_shapes, sizes_of
from bayeshap._estimators.coalitions.process import cholesky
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
        (n, k), noise = self.even.shape, kernel.noise[self.sizes]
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

        root = cholesky(gram)
        half_log_det = np.log(root.diagonal()).sum()
        lower = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
        by_gram = lower + lower.T
        by_gram.flat[:: n + 1] /= 2
        solved = by_gram @ self.even
        squares = np.maximum((solved * self.even).sum(axis=0), 0) + 1e-14
        by_gram -= (solved * (n / k / squares)) @ solved.T  # twice the gradient in the gram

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
        return half_log_det + n / 2 * np.log(squares).mean(), gradient / 2


def optimised(start: EvenPrior, signs: Floats, even: Floats, steps: int) -> EvenPrior:
    """A few steps from `start` towards the mode of the hyperparameters' posterior."""
    from scipy.optimize import minimize

    mean, sd, step, low, high = _table(signs.shape[1])
    likelihood = NegativeLogLikelihood(signs, even, start.regressors)
    unit = 30.0  # within bounds, L-BFGS-B's first move is the whole gradient

    def cost(position: Floats) -> tuple[float, Floats]:
        value, gradient = likelihood(replace(start, numbers=position * step))
        scores = (position * step - mean) / sd
        return (value + scores @ scores / 2) / unit, (gradient + scores / sd) * step / unit

    found = minimize(
        cost,
        start.numbers / step,
        jac=True,
        method="L-BFGS-B",
        bounds=list(zip((low / step).tolist(), (high / step).tolist(), strict=True)),
        options={"maxfun": steps, "maxiter": steps},
    )
    return replace(start, numbers=found.x * step)
