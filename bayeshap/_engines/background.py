"""The posterior of a population's mean Shapley values, from chains on some of its units."""

from __future__ import annotations

import numpy as np

from bayeshap._evidence import Chains
from bayeshap._population import Population
from bayeshap._posterior import Posterior
from bayeshap._types import Floats


def fit_chains(
    evidence: Chains,
    population: Population,
    previous: Posterior | None,
    *,
    n0: float = 0,
    s0: float | None = None,
    noise: float | None = None,
) -> Posterior:
    """The posterior of the population's mean values."""
    return fit_mean(evidence, population)


def fit_mean(evidence: Chains, population: Population) -> Posterior:
    """The plain mean of the chains."""
    y, n = evidence.contributions, len(evidence)
    mean = y.mean(axis=0)
    moves = (y - mean).transpose(2, 0, 1)
    scale = moves.transpose(0, 2, 1) @ moves / (n * max(n - 1, 1))
    if not population.noisy:
        covariance = scale.sum(axis=2)
        variance = covariance.sum(axis=1, keepdims=True)
        known = variance <= 1e-20 * np.einsum("kjj->k", scale)[:, None]
        share = np.where(known, 1 / y.shape[1], covariance / np.where(known, 1, variance))
        mean = mean + share.T * (population.total - mean.sum(axis=0))
        moves = moves - moves.sum(axis=2, keepdims=True) * share[:, None]
        scale = moves.transpose(0, 2, 1) @ moves / (n * max(n - 1, 1))
    sources = {"background rows": 0.0, "coalitions": float(np.einsum("kjj->", scale))}
    dof = np.full(mean.shape, max(n - 1.0, 3.0))
    return Posterior(mean, scale, dof, trusted=n >= 16, sources=sources)


def held_out(evidence: Chains, population: Population) -> tuple[Floats, Floats, Floats]:
    """Each chain's estimate, its prediction from the other chains, and that prediction's sd."""
    y, n = evidence.contributions, len(evidence)
    return y, (y.sum(axis=0) - y) / max(n - 1, 1), np.broadcast_to(y.std(axis=0), y.shape)
