"""The posterior chance that a claim about the values is wrong.

Every claim of `Sign` and `TopK` is a set of linear inequalities, each in at most three values.
Its risk is bounded by the sum of their Student-t tails, whatever their correlation. Claims about
interactions also take the worst correlation within each inequality, since none is kept.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtr

from bayeshap._core.pair_posterior import Marginals
from bayeshap._core.posterior import MOST_DOF, Posterior
from bayeshap._core.types import Floats, Ints

Term = tuple[float | Floats, int | Ints]  # a coefficient, and the feature that it multiplies
ROUNDING = 1e-10  # of the largest value: a smaller difference is no difference
NEGLIGIBLE = 1e-5  # of the Shapley values' absolute sum: a smaller index may be float32's rounding


def share_of_alpha(look: int) -> float:
    """For a run's `look`-th trusted posterior, from 0. The shares add up to 1."""
    return 5 / ((look + 5) * (look + 6))


def pair_marginals(posterior: Posterior) -> Marginals:
    if posterior.interactions is None:
        raise ValueError("A rule with of='interactions' needs order=2.")
    return posterior.interactions.index


@dataclass(frozen=True)
class Claims:
    """One output's posterior, in units of its largest value."""

    mean: Floats
    scale: Floats  # a matrix, or only its diagonal where the correlations are unknown
    dof: Floats
    rounding: float = ROUNDING

    @classmethod
    def of(cls, posterior: Posterior, of: str = "values") -> list[Self]:
        units = np.abs(posterior.mean).max(axis=0)
        if of == "values":
            return [
                cls(mean / (unit or 1), scale / (unit or 1) / (unit or 1), dof)
                for mean, scale, dof, unit in zip(
                    posterior.mean.T, posterior.scale, posterior.dof.T, units, strict=True
                )
            ]
        pairs = pair_marginals(posterior)
        units = np.maximum(np.abs(posterior.mean).sum(axis=0), np.abs(pairs.mean).max(axis=0))
        return [
            cls(mean / (unit or 1), (spread / (unit or 1)) ** 2, dof, NEGLIGIBLE)
            for mean, spread, dof, unit in zip(
                pairs.mean.T, pairs.spread.T, pairs.dof.T, units, strict=True
            )
        ]

    @property
    def signs(self) -> Floats:
        return np.where(self.mean < 0, -1.0, 1.0)

    def margin(self, tolerance: float) -> Term:
        """`tolerance` times a value that is at most the largest absolute one."""
        largest = int(np.abs(self.mean).argmax())
        return tolerance * self.signs[largest], largest

    def risk(self, *terms: Term, strict: bool = False) -> Floats:
        """The chance that the terms' sum is below zero or, if `strict`, not above it."""
        centre = sum(c * self.mean[j] for c, j in terms) + self.rounding * (-1 if strict else 1)
        own = self.scale if self.scale.ndim == 1 else self.scale.diagonal()
        parts = [(c**2 * own[j], self.dof[j]) for c, j in terms]
        if self.scale.ndim == 1:
            variance = sum(np.sqrt(v) for v, _ in parts) ** 2
        else:
            variance = sum(c * e * self.scale[j, i] for c, j in terms for e, i in terms)
        # The parts' variances are estimated from the same residuals, so their degrees of
        # freedom are averaged, not added.
        tiny = 1e-300
        dof = (sum(v for v, _ in parts) + tiny * MOST_DOF) / (sum(v / n for v, n in parts) + tiny)
        risk: Floats = stdtr(dof, -centre / np.sqrt(np.maximum(variance, ROUNDING**3)))
        return risk
