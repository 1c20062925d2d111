"""The posterior chance that a claim about the values is wrong.

Every claim of `Sign` and `TopK` is a set of linear inequalities, each in at most three values.
Its risk is bounded by the sum of their Student-t tails, whatever their correlation. Claims about
interactions also take the worst correlation within each inequality, since none is kept.
"""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

from bayeshap._core.checks import one_of, whole
from bayeshap._core.pair_posterior import Marginals
from bayeshap._core.posterior import MOST_DOF, Posterior
from bayeshap._core.types import Floats, Ints
from bayeshap._stopping.rule import Rule, share_of_alpha

Term = tuple[float | Floats, int | Ints]  # a coefficient, and the feature that it multiplies
ROUNDING = 1e-10  # of the largest value: a smaller difference is no difference
NEGLIGIBLE = 1e-5  # of the Shapley values' absolute sum: a smaller index may be float32's rounding


def is_of_pairs(rule: object) -> bool:
    return getattr(rule, "of", None) == "interactions"


def checked_estimand(of: object) -> None:
    one_of("of", of, ("values", "interactions"))


def checked_order(order: object, rule: Rule | None) -> int:
    if (order := whole("order", order)) > 2:
        raise ValueError(
            f"order must be 1, for the Shapley values, or 2, for pairs too, not {order}. To see "
            f"how several features act together, join some into a group."
        )
    if order == 1 and rule is not None and any(map(is_of_pairs, rule._leaves())):
        raise ValueError(f"{rule!r} is about interactions, so it needs order=2.")
    return order


def pair_marginals(posterior: Posterior) -> Marginals:
    if posterior.interactions is None:
        raise ValueError("A rule with of='interactions' needs order=2.")
    return posterior.interactions.index


def can_judge(posterior: Posterior, of: str) -> bool:
    """Whether there is enough evidence on the interactions, where a rule is about those."""
    pairs = posterior.interactions
    return of == "values" or pairs is None or pairs.trusted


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


def reach(posterior: Posterior, alpha: float) -> Floats:
    """(d, k) the error that each value exceeds with a chance small enough for a verdict: half of
    the share of `alpha` that a look in the middle of a run has."""
    errors: Floats = -stdtrit(posterior.dof, alpha * share_of_alpha(5) / 2) * posterior.spread
    return errors


def checked_tolerance(tolerance: object) -> float:
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < 1:
        raise ValueError(
            f"tolerance is a share of the largest absolute value, from 0 up to but not "
            f"including 1, not {tolerance!r}."
        )
    return float(tolerance)
