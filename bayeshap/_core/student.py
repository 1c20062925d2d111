"""Joint draws of Student-t variables that differ in their degrees of freedom."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaincinv

from bayeshap._core.types import Floats

MOST_DOF = 1e6  # stands for a normal distribution


def t_factors(dof: Floats, n: int, rng: np.random.Generator) -> Floats:
    """(n, len(dof)) what turns standard normal draws into Student's t: sqrt(dof / chi-square).

    The variables of a draw share one quantile of the chi-square. That quantile is smooth in
    1 / dof, so a few knots stand in for a slow call for each variable.
    """
    knots = np.unique(np.linspace(1 / dof.max(), 1 / dof.min(), 6) ** 0.5)
    stretch = np.log(2 * knots**2 * gammaincinv(0.5 / knots**2, rng.random((n, 1))))
    blend = np.stack([np.interp(dof**-0.5, knots, one) for one in np.eye(len(knots))])
    factors: Floats = np.exp(-0.5 * stretch @ blend)
    return factors
