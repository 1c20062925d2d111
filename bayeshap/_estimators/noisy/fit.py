"""From the posterior of a game as it was observed to that of its mean.

Each pair's averaged odd part is y_i = f_i + e_i, with independent noise e_i of variance t_i. The
engine takes y for the game, so its posterior is for phi(y) = phi(f) + sum_i w_i e_i, where w_i is
the pair's weight in the Shapley formula. If r_i is the pair's leave-one-out residual and s_i its
variance, a Gaussian process has E[e_i | y] = (t_i / s_i) r_i (Rasmussen and Williams 2006, section
5.4.2), and leaves e_i the variance t_i (1 - t_i / s_i). That expectation is taken off the values,
and that variance is added. It matters for the ends and the smallest coalitions, whose w is large.

The errors are also correlated, through the main effects that they all help to estimate. Let V be
the covariance that the noise gives those, and m the share of the Shapley kernel's weight on the
pairs seen. Then the sum has a further m^2 (t / s) V, and a covariance of -m (1 - m) V with phi(y).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeshap._core.algebra import centred, point_weights
from bayeshap._core.posterior import MOST_DOF, NOISE, Posterior
from bayeshap._core.types import Floats
from bayeshap._estimators.coalitions.regression import sandwich, weighted_influence
from bayeshap._estimators.coalitions.sparse.fit import held_out
from bayeshap._estimators.noisy.evidence import Repeated

POOLING = 8  # the pooled variance is worth so many degrees of freedom of a pair's own


@dataclass(frozen=True)
class Noise:
    variance: Floats  # (n + 1, k) of one evaluation's odd part, for each pair
    dof: float

    @classmethod
    def of(cls, evidence: Repeated, known_sd: float | None = None) -> Self:
        """Noise may vary with the coalition, so each pair's variance is its own, shrunk to the
        pooled one by a scaled inverse-chi-square prior."""
        squares, dof = evidence.moments[1], 2.0 * (evidence.counts[:, None] - 1)
        if known_sd is not None:
            return cls(np.full(squares.shape, known_sd**2 / 2), MOST_DOF)
        # Answers in whole steps, such as 0 or 1, may agree by chance. So two disagreements
        # are added, as Agresti and Caffo (2000) do for the difference of two proportions.
        unseen = 2 * _step(evidence) ** 2 / (dof.sum() + 8)
        pooled = squares.sum(axis=0) / max(dof.sum(), 1)
        own = (squares + POOLING * pooled) / (dof + POOLING)
        return cls((own + unseen) / 2, float(max(dof.sum(), 3)))


def shapley_weights(evidence: Repeated) -> Floats:
    """(n + 1, d) how the values move with each pair's odd part."""
    d, members = evidence.n_players, evidence.members
    weights: Floats = 2 * centred(members) * point_weights(d)[members.sum(axis=1), None]
    weights[0] = 2 / d
    return weights


def denoised(posterior: Posterior, evidence: Repeated, noise: Noise) -> Posterior:
    own = noise.variance / evidence.counts[:, None]
    share, residuals = np.zeros((2, *own.shape))
    if len(evidence) and not posterior.exact:
        check = held_out(evidence.averaged, posterior)[:3]
        observed, predicted, sd = (each[-len(evidence) :] for each in check)
        residuals[1:] = observed - predicted
        # The engine gives all pairs one noise, whereas a repeated pair has less of it.
        unexplained = np.maximum(sd**2 - own[1:].mean(axis=0), own[1:].mean(axis=0) / 4)
        share[1:] = own[1:] / np.maximum(own[1:] + unexplained, 1e-300)
    weights = shapley_weights(evidence)
    shift = -weights.T @ (share * residuals)
    scale = sandwich(weights, own * (1 - share))
    if share.any():
        design, d = centred(evidence.coalitions), evidence.n_players
        seen = np.einsum("nj,nj->n", weights[1:], design) / (d - 1)
        m = seen.sum()
        main_effects = weighted_influence(evidence.coalitions, np.ones(len(evidence)))
        scale += sandwich(main_effects, own[1:] * (2 * m * (1 - m) + m * (seen @ share[1:])))
    return posterior.with_error(scale, noise.dof, NOISE, shift)


def with_noisy_ends(posterior: Posterior, evidence: Repeated) -> Posterior:
    """For evidence too thin to tell noise from interactions, which the process takes as one.

    It takes the total as known, though. That is a difference of two evaluations, each with at
    most the variance of the leave-one-out errors, and every value has an equal share of it.
    """
    observed, predicted, *_ = held_out(evidence.averaged, posterior)
    errors = observed - predicted if len(observed) else evidence.total[None]
    d, variance = evidence.n_players, (errors**2).mean(axis=0)
    scale = 2 * variance[:, None, None] * np.full((d, d), 1 / d**2)
    return posterior.with_error(scale, max(len(errors), 3), NOISE)


def _step(evidence: Repeated) -> Floats:
    """(k,) the smallest gap between two answers, or zero where most answers are distinct.

    Answers that are all 0 or 1 have the step 1, also before the rarer of the two has been seen.
    """
    answers = np.concatenate([evidence.first, evidence.repeats]).reshape(-1, len(evidence.full))
    if np.isin(answers, (0, 1)).all():
        return np.ones(answers.shape[1])
    gaps = np.diff(np.sort(answers, axis=0), axis=0)
    distinct = 1 + np.count_nonzero(gaps, axis=0)
    smallest = np.where(gaps > 0, gaps, np.inf).min(axis=0)
    return np.where((distinct > 1) & (2 * distinct <= len(answers)), smallest, 0)
