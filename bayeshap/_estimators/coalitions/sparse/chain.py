"""Sampling the sparse process's prior, given the observations of one output.

Each sweep factorises the covariance of the observations once. From that it takes

- the Shapley values' conditional moments, with each player's own variance summed out,
- a collapsed Gibbs draw of each main effect's variance, from a few fixed levels,
- steps of EM for the levels' weights, which say how few players matter,
- Metropolis moves on the set of the few players who interact strongly, and
- a Langevin step for the other hyperparameters, scaled by their average information (Gilmour,
  Thompson and Cullis 1995), which needs no further product of two large matrices.

Only the Gibbs and Metropolis moves are exact, so the chain approximates the posterior.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular
from scipy.special import betaln

from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.coalitions.process import cholesky
from bayeshap._estimators.coalitions.sparse import prior as at
from bayeshap._estimators.coalitions.sparse.prior import Prior, Rows, integral

# The variances of main effects, from that of a player who spans the game's whole range.
LEVELS: Floats = np.power(4.0, -np.arange(18))
_PSEUDO_COUNT = 0.2  # players added at each level, so that none is ever ruled out
_STEP = 0.7  # of the way to the mode, in a Langevin step
_EQUAL_PART = 0.25  # of the shares, since a player with no value may still interact
_BLOCK = 48  # players


@dataclass(frozen=True)
class ChainState:
    """One state of the chain."""

    prior: Prior
    weights: Floats  # of the `LEVELS`

    @classmethod
    def first(cls, d: int) -> Self:
        """Half of the players matter, with an equal part of the variance at each level."""
        counts = np.diff(np.minimum(np.cumsum(0.05 / LEVELS), d / 2), prepend=0)
        weights = counts + (counts == 0) * (d / 2) / (counts == 0).sum()
        weights /= weights.sum()
        variances = np.full(d, weights @ LEVELS)
        return cls(Prior(at.PRIOR_MEAN, variances, np.full(d, 1 / d), np.zeros(d, bool)), weights)


class Moments(NamedTuple):
    """At one state. Each player's are given all of it but that player's own variance."""

    numbers: Floats  # the state's hyperparameters
    mean: Floats  # of the Shapley values, less the equal share
    variance: Floats
    effects: Floats  # the main effects' mean squares


def run(
    state: ChainState, rows: Rows, observed: Floats, sweeps: int, rng: np.random.Generator
) -> tuple[ChainState, list[Moments]]:
    """The last state, and the moments at each."""
    found = []
    for _ in range(sweeps):
        sweep = _Sweep(state, rows, observed)
        found.append(sweep.moments())
        state = sweep.next(found[-1], rng)
    return state, found


class _Sweep:
    def __init__(self, state: ChainState, rows: Rows, observed: Floats) -> None:
        self.prior, self.weights = prior, _ = state.prior, state.weights
        self.rows, self.observed = rows, observed
        self.design = prior.design(rows)
        self.main = prior.main_effects(self.design)
        self.overlap, signed = prior.overlaps(rows, rows)
        self.layer, self.by_rate = prior.interactions(rows, rows, signed)
        self.by_rate *= signed
        self.departures, self.curves = rows.factor(prior.departures), rows.value(prior.curves)
        self.gram = self.curves @ self.curves.T + self.main
        self.gram += np.multiply(self.departures @ self.departures.T, self.overlap, out=signed)
        self.gram += np.multiply(prior.height, self.layer, out=signed)
        self.gram.flat[:: len(rows) + 1] += prior.noise_of(rows)
        self.of_few = prior.of_few(rows, rows, prior.few)
        root = cholesky(np.add(self.gram, self.of_few, out=signed))
        half_log_det = np.log(root.diagonal()).sum()
        self.whiten = lapack.dtrtri(root, lower=True, overwrite_c=True)[0]
        white = self.whiten @ observed
        self.solved, self.cost = white @ self.whiten, half_log_det + white @ white / 2
        self.pull = self.solved @ self.design

    def moments(self) -> Moments:
        prior, variances = self.prior, self.prior.variances
        cross = prior.with_values(self.rows)
        mean = self.solved @ cross
        design, cross = whitened(self.whiten, self.design.copy()), whitened(self.whiten, cross)
        information = np.maximum(np.einsum("nj,nj->j", design, design), 1e-12)
        shared = np.einsum("nj,nj->j", design, cross)
        error = np.maximum(1 / information - variances, 1e-9 * variances)
        estimate = self.pull / information
        self.weights, effect, spread = self._effects(estimate, error)
        # The other terms' values, given the main effect b: their mean falls by `slope` for each
        # unit of b, and their variance is what is left once b is known.
        free = error * information
        slope = shared / free
        mean += slope * variances * self.pull + (prior.effect_value - slope) * effect
        left = prior.of_values(diagonal=True) - np.einsum("nj,nj->j", cross, cross)
        left -= shared * slope * variances
        variance = np.abs(left) + (prior.effect_value - slope) ** 2 * spread
        return Moments(prior.numbers, mean - mean.mean(), variance, effect**2 + spread)

    def _effects(self, estimate: Floats, error: Floats) -> tuple[Floats, Floats, Floats]:
        """The levels' new weights, and under those each main effect's mean and variance."""
        total = LEVELS + error[:, None]
        logs = -(np.log(total) + estimate[:, None] ** 2 / total) / 2
        likelihood, weights = np.exp(logs - logs.max(axis=1, keepdims=True)), self.weights
        # EM takes all d effects for observed, so it needs d / n steps to go as far as one should.
        for _ in range(min(-(-len(error) // len(self.rows)), 30)):
            counts = weights * ((1 / (likelihood @ weights)) @ likelihood) + _PSEUDO_COUNT
            weights = counts / counts.sum()
        chances = likelihood * weights / (likelihood @ weights)[:, None]
        kept = LEVELS / total
        share = np.vecdot(chances, kept)
        between = np.vecdot(chances, (kept - share[:, None]) ** 2)
        return weights, share * estimate, share * error + between * estimate**2

    def next(self, moments: Moments, rng: np.random.Generator) -> ChainState:
        lower = lapack.dlauum(self.whiten, lower=True, overwrite_c=True)[0]
        inverse = lower + lower.T
        inverse.flat[:: len(inverse) + 1] /= 2
        numbers = self._langevin(inverse, rng)
        # Shares move halfway to the values' root mean squares, of which a part is shared equally.
        sizes = np.sqrt(moments.mean**2 + moments.variance)
        wanted = (1 - _EQUAL_PART) * sizes / sizes.sum() + _EQUAL_PART / len(sizes)
        shares = (self.prior.shares + wanted) / 2
        few = self._few(shares, rng)
        if (few != self.prior.few).any():
            gram = self.gram + self.prior.of_few(self.rows, self.rows, few)
            lower = lapack.dpotri(cholesky(gram), lower=True, overwrite_c=True)[0]
            inverse = lower + np.tril(lower, -1).T
        variances = self._variances(inverse, rng)
        prior = replace(self.prior, numbers=numbers, variances=variances, shares=shares, few=few)
        return ChainState(prior, self.weights)

    def _variances(self, inverse: Floats, rng: np.random.Generator) -> Floats:
        """A Gibbs sweep over the players in a random order. Overwrites `inverse`."""
        from bayeshap._estimators.coalitions.sparse.gibbs import redraw  # loads numba

        variances, design = self.prior.variances.copy(), np.ascontiguousarray(self.design.T)
        order, inverse = rng.permutation(len(variances)), np.asfortranarray(inverse.T)
        for block in np.split(order, range(_BLOCK, len(order), _BLOCK)):
            solved, own = design[block] @ inverse, variances[block]
            scores = np.log(self.weights) + rng.gumbel(size=(len(block), len(LEVELS)))
            information, pull = solved @ design[block].T, solved @ self.observed
            mixing, gains = redraw(information, pull, own, LEVELS, scores)
            variances[block], moves = own, (mixing[gains != 0] @ solved).T
            if gains.any():
                scaled = moves * gains[gains != 0]
                inverse = blas.dgemm(-1, scaled, moves, 1, inverse, trans_b=True, overwrite_c=True)
        return variances

    def _few(self, shares: Floats, rng: np.random.Generator) -> Bools:
        """Metropolis moves that each add or drop one or two players, at a factorisation each."""
        few, cost, n, d = self.prior.few, self.cost, len(self.rows), len(shares)
        chances = np.cumsum(shares)
        count = rng.poisson(min(20, d / 2, 600 / n))

        def log_prior(size: int) -> float:  # beta-binomial, with one player expected
            return float(betaln(size + 1, 2 * d - size))

        for picks in rng.random((count, 4)):
            new = few.copy()
            new[chances.searchsorted(picks[: 1 + (picks[2] < 0.5)] * chances[-1])] ^= True
            if new.sum() > at.MOST_FEW:
                continue
            root = cholesky(self.gram + self.prior.of_few(self.rows, self.rows, new))
            white = blas.dtrsv(root, self.observed, lower=True)
            other = np.log(root.diagonal()).sum() + white @ white / 2
            if np.log(picks[3]) < cost - other + log_prior(new.sum()) - log_prior(few.sum()):
                few, cost = new, other
        return few

    def _langevin(self, inverse: Floats, rng: np.random.Generator) -> Floats:
        prior = self.prior
        traces, moves = self._derivatives(inverse)
        gradient = (traces - moves @ self.solved) / 2
        gradient += at.PRIOR_PRECISION @ (prior.numbers - at.PRIOR_MEAN)
        # A parameter whose gradient is large for its curvature moves by about one unit at most.
        curvature = moves @ inverse @ moves.T / 2 + at.PRIOR_PRECISION + np.diag(np.abs(gradient))
        free = np.where(gradient > 0, prior.numbers > at.LOW, prior.numbers < at.HIGH)
        root = cholesky(curvature[free][:, free])
        white = -_STEP * solve_triangular(root, gradient[free], lower=True)
        white += np.sqrt(_STEP * (2 - _STEP)) * rng.standard_normal(len(white))
        step = np.zeros(len(free))
        step[free] = solve_triangular(root, white, lower=True, trans=1)
        for profile in (at.STRENGTH, at.SPREAD):
            step[profile] /= max(1, np.abs(prior.bases.profile @ step[profile]).max() / 2)
        moved: Floats = np.clip(prior.numbers + step.clip(-1.5, 1.5), at.LOW, at.HIGH)
        return moved

    def _derivatives(self, inverse: Floats) -> tuple[Floats, Floats]:
        """For the covariance K and its derivative D in each parameter: tr(K^-1 D), and D K^-1 y."""
        prior, rows, solved = self.prior, self.rows, self.solved
        traces, moves = np.zeros(len(prior.numbers)), np.zeros((len(prior.numbers), len(rows)))

        profile = np.column_stack([np.ones(len(prior.spread)), prior.bases.profile])
        own = np.r_[at.LEVEL, at.SPREAD]
        changes = rows.factor(profile[:, :, None] * prior.departures[:, None])  # (n, own, terms)
        weighted = (inverse * self.overlap) @ self.departures
        traces[own] = 2 * np.einsum("npr,nr->p", changes, weighted)
        changed = self.overlap @ (solved[:, None] * changes.reshape(len(rows), -1))
        moves[own] = np.einsum("npr,nr->pn", changed.reshape(changes.shape), self.departures)
        unchanged = self.overlap @ (solved[:, None] * self.departures)
        moves[own] += np.einsum("npr,nr->pn", changes, unchanged)
        traces[at.VARYING], moves[at.VARYING] = traces[at.LEVEL], moves[at.LEVEL]

        noise = rows.factor(2 * prior.noise[:, None] * profile).T * prior.noise_factor(rows)
        noise, own = np.vstack([noise, noise[0] / 2 * rows.paired]), np.r_[own, at.ODD_NOISE]
        traces[own] += noise @ inverse.diagonal()
        moves[own] += noise * solved

        for index, factor, matrix in (
            (at.HEIGHT, prior.height, self.layer),
            (at.RATE, prior.height, self.by_rate),
            (at.FEW, 1, self.of_few),
        ):
            traces[index], moves[index] = (
                factor * np.vdot(inverse, matrix),
                factor * (matrix @ solved),
            )
        normalising = prior.rate * np.expm1(prior.rate) / (np.expm1(prior.rate) - prior.rate)
        traces[at.RATE] -= normalising * traces[at.HEIGHT]
        moves[at.RATE] -= normalising * moves[at.HEIGHT]

        for index, terms in ((at.JUMP, self.curves[:, 1:3]), (at.CURVE, self.curves[:, 3:])):
            traces[index], moves[index] = np.vdot(terms, inverse @ terms), terms @ (solved @ terms)

        # F changes each row of the design X to a multiple of itself, plus a constant.
        change = prior.strength[:, None] * prior.bases.profile
        scale = rows.factor(change).T / rows.factor(prior.strength)
        offset = rows.value(integral(change)).T - scale * rows.value(integral(prior.strength))
        sums = self.design @ prior.variances
        traces[at.STRENGTH] = 2 * (
            scale @ np.vecdot(inverse, self.main) + offset @ (inverse @ sums)
        )
        moves[at.STRENGTH] = scale * (self.main @ solved) + offset * (sums @ solved)
        moves[at.STRENGTH] += (scale * solved) @ self.main + np.outer(offset @ solved, sums)
        return traces, moves


def whitened(whiten: Floats, matrix: Floats) -> Floats:
    """The lower triangular `whiten` times `matrix`, which is overwritten."""
    product = blas.dtrmm(1.0, whiten, matrix.T, side=1, lower=True, trans_a=True, overwrite_b=True)
    return np.asarray(product.T)
