"""The posterior chance that a claim about the values is wrong.

Every claim of `Sign` and `TopK` is a set of linear inequalities, each in at most three values.
Its risk is bounded by the sum of their Student-t tails, whatever their correlation.
"""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from scipy.special import stdtr

from bayeshap._core.posterior import MOST_DOF, Posterior
from bayeshap._core.types import Floats, Ints

Term = tuple[float | Floats, int | Ints]  # a coefficient, and the feature that it multiplies
ROUNDING = 1e-10  # of the largest value: a smaller difference is no difference


@dataclass(frozen=True)
class Claims:
    """One output's posterior, in units of its largest value."""

    mean: Floats
    scale: Floats
    dof: Floats

    @classmethod
    def of(cls, posterior: Posterior) -> list[Self]:
        units = np.abs(posterior.mean).max(axis=0)
        return [
            cls(mean / (unit or 1), scale / (unit or 1) / (unit or 1), dof)
            for mean, scale, dof, unit in zip(
                posterior.mean.T, posterior.scale, posterior.dof.T, units, strict=True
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
        centre = sum(c * self.mean[j] for c, j in terms) + (-ROUNDING if strict else ROUNDING)
        variance = sum(c * e * self.scale[j, i] for c, j in terms for e, i in terms)
        parts = [(c**2 * self.scale[j, j], self.dof[j]) for c, j in terms]
        # The parts' variances are estimated from the same residuals, so their degrees of
        # freedom are averaged, not added.
        tiny = 1e-300
        dof = (sum(v for v, _ in parts) + tiny * MOST_DOF) / (sum(v / n for v, n in parts) + tiny)
        risk: Floats = stdtr(dof, -centre / np.sqrt(np.maximum(variance, ROUNDING**3)))
        return risk


def checked_tolerance(tolerance: object) -> float:
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < 1:
        raise ValueError(
            f"tolerance is a share of the largest absolute value, from 0 up to but not "
            f"including 1, not {tolerance!r}."
        )
    return float(tolerance)
