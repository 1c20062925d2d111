"""The plain Kernel SHAP regression on pairs, in the subspace where the values add up."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from bayeshap._core.algebra import beyond_equal_shares, centred, regression_weights
from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import MOST_DOF, Posterior
from bayeshap._core.types import Bools, Floats

LEAST_DOF = 2.5
_ROUNDING = 1e-6  # of the values' range
NEARLY_ADDITIVE = 1e-3  # of that range: a game with no larger residual has shown no interaction
# Such a game gets a verdict only after this many pairs more than it takes to solve. They show an
# event of one coalition in 340 with a chance of 95%.
PAIRS_IF_ADDITIVE = 512


@dataclass(frozen=True)
class Noise:
    """What the user knows of the noise in one evaluation: `n0` observations' worth of `s0`."""

    n0: float = 0.0  # infinite where the noise is known
    s0: float = 0.0

    def revise(self, estimated: float, dof: Floats, spare: int) -> tuple[float, Floats]:
        """The factor on a variance that rests on the `estimated` noise, and its new dof."""
        if self.n0 == 0:
            return 1.0, dof
        data = spare / (spare + self.n0)
        factor = data + (1 - data) * (self.s0 / estimated) ** 2
        return factor, np.minimum(dof + self.n0, MOST_DOF)


def influence_of(coalitions: Bools) -> tuple[Floats, Floats, Floats]:
    """(n, d) how the values move with each response, and the pairs' weights and inclusion."""
    weights, included = regression_weights(coalitions)
    return weighted_influence(coalitions, weights), weights, included


def weighted_influence(coalitions: Bools, weights: Floats) -> Floats:
    """(n, d) how the values move with each response, in a regression with these weights."""
    design = centred(coalitions)
    influence: Floats = design @ _inverse_gram(design, weights)
    influence *= weights[:, None]
    return influence


def _inverse_gram(design: Floats, weights: Floats) -> Floats:
    root = design * np.sqrt(weights)[:, None]
    return np.asarray(np.linalg.inv(root.T @ root + 1 / design.shape[1]))


def has_regression(evidence: Pairs) -> bool:
    """Whether the pairs tell all the players apart, with some to spare for the error."""
    if not evidence.unseen or len(evidence) < evidence.n_players + 2:
        return not evidence.unseen
    design = centred(evidence.coalitions[: 4 * evidence.n_players])
    return not lapack.dpotrf(design.T @ design + 1 - 1e-7 * np.eye(evidence.n_players))[1]


def require_regression(evidence: Pairs, engine: str) -> None:
    """Raise if a run that began with single coalitions lacks the pairs that `engine` needs."""
    d = evidence.n_players
    if evidence.unpaired is not None and not has_regression(evidence):
        raise ValueError(
            f"{engine} needs more pairs of a coalition and its complement than there are players, "
            f"and this result has {len(evidence):,} for {d:,}. Keep the default engine, or first "
            f"refine it to a budget of {5 * d + 10:,}."
        )


def sandwich(influence: Floats, variances: Floats) -> Floats:
    """(k, d, d) the covariance of the values, given (n, k) that of each response."""
    moves = (influence * np.sqrt(column)[:, None] for column in variances.T)
    d, k = influence.shape[1], variances.shape[1]
    return np.fromiter((each.T @ each for each in moves), (float, (d, d)), k)


def satterthwaite(influence: Floats, variances: Floats) -> Floats:
    """(d, k) degrees of freedom of that covariance, each variance being one squared residual."""
    squares, relative = influence**2, variances / (variances.max(axis=0) + 1e-300)
    effective = (squares.T @ relative) ** 2 / ((squares**2).T @ relative**2 + 1e-300)
    dof: Floats = np.clip(2 * effective, LEAST_DOF, MOST_DOF)
    return dof


class Regression:
    """The weighted least squares of one design, for any responses."""

    def __init__(self, coalitions: Bools) -> None:
        self.coalitions, self.design = coalitions, centred(coalitions)
        self.weights, self.included = regression_weights(coalitions)
        self.inverse = _inverse_gram(self.design, self.weights)
        self.spare: int = len(coalitions) - coalitions.shape[1] + 1

    @cached_property
    def influence(self) -> Floats:
        """(n, d) how the values move with each response."""
        return (self.design * self.weights[:, None]) @ self.inverse

    @cached_property
    def free(self) -> Floats:
        """(n,) one less each pair's leverage."""
        return np.asarray(np.maximum(1 - np.vecdot(self.influence, self.design), 1e-3))

    def solve(self, odd: Floats, total: Floats) -> tuple[Floats, Floats]:
        """(d, k) the values less the equal share, and (n, k) the residuals."""
        response = beyond_equal_shares(self.coalitions, odd, total)
        shift = self.inverse @ (self.design.T @ (self.weights[:, None] * response))
        return shift - shift.mean(axis=0), response - self.design @ shift

    def posterior(self, evidence: Pairs, noise: Noise, wanted: Bools | None = None) -> Posterior:
        """Outputs that are not `wanted` may get no width: the caller has a better one for them."""
        shift, residuals = self.solve(evidence.odd, evidence.total)
        mean = shift + evidence.total / evidence.n_players
        if evidence.unseen == 0:
            return Posterior.certain(mean)
        if noise.n0:
            scale, dof = self._textbook(evidence, noise)
        elif wanted is None or wanted.any():
            scale, dof = self._robust(residuals)
        else:
            d, k = mean.shape
            scale, dof = np.zeros((k, d, d)), MOST_DOF
        return Posterior(
            mean,
            scale,
            np.broadcast_to(np.clip(dof, LEAST_DOF, MOST_DOF), mean.shape).copy(),
            trusted=noise.n0 >= 30 or self._supports_verdict(evidence, residuals),
            sources={"coalitions": float(np.einsum("kjj->", scale))},
        )

    def noise(self, evidence: Pairs, prior: Noise) -> Floats:
        """(k,) the scale of the noise's posterior."""
        squares = 2 * self.weights @ self.solve(evidence.odd, evidence.total)[1] ** 2
        each = 1 / (self.spare + prior.n0)
        sd: Floats = np.sqrt(each * squares + (1 - each * self.spare) * prior.s0**2)
        return sd

    def _textbook(self, evidence: Pairs, noise: Noise) -> tuple[Floats, Floats | float]:
        """Each odd part is half a difference, with variance noise^2 / 2 over its weight."""
        variance = self.noise(evidence, noise) ** 2 / 2
        inverse = (self.influence.T / self.weights) @ self.influence
        return variance[:, None, None] * inverse, self.spare + noise.n0

    def _robust(self, residuals: Floats) -> tuple[Floats, Floats | float]:
        """The sandwich estimator (White 1980), since the residuals' variances differ."""
        free = self.free[:, None]
        pooled = (residuals**2).sum(axis=0) / self.free.sum()
        # A residual shows only `free` of its pair's variance. The others' fills in the rest.
        variances = (residuals**2 + (1 - free) * pooled) / free**0.25
        variances *= (1 - self.included)[:, None]
        dof = np.minimum(satterthwaite(self.influence, variances), self.spare)
        return sandwich(self.influence, variances), dof

    def _supports_verdict(self, evidence: Pairs, residuals: Floats) -> bool:
        """Whether there are enough pairs for a stopping rule to rely on the posterior.

        Pairs that all keep to one pattern say little: after m of them, a share of 3 / m may yet
        break it, and by any amount. So a game that has looked additive, or nearly constant, takes
        many more.
        """
        odd = np.vstack([evidence.odd, evidence.total / 2])
        largest = np.abs(odd).max(axis=0)
        additive = np.abs(residuals).max(axis=0) <= NEARLY_ADDITIVE * largest
        events = (np.abs(odd) > _ROUNDING * largest).sum(axis=0)
        needed = np.where(additive, PAIRS_IF_ADDITIVE, max(10, evidence.n_players // 2))
        needed = np.where(events < 8, max(PAIRS_IF_ADDITIVE, 8 * evidence.n_players), needed)
        return bool(
            self.spare >= (needed[largest > 0].max() if largest.any() else PAIRS_IF_ADDITIVE)
        )

    def held_out(self, evidence: Pairs) -> tuple[Floats, Floats]:
        """(n, k) each: the odd part less its prediction from the other pairs, and the sd."""
        residuals, free = self.solve(evidence.odd, evidence.total)[1], self.free[:, None]
        return residuals / free, np.sqrt((residuals**2).sum(axis=0) / free.sum() / free)
