"""Student-t variables that differ in their degrees of freedom: their sums and joint draws."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaincinv

from bayeshap._core.types import Floats

MOST_DOF = 1e6  # stands for a normal distribution


def satterthwaite(share: Floats, dof: Floats | float, other_dof: Floats | float) -> Floats:
    """The degrees of freedom of a sum of two independent variance estimates.

    The first has `dof`, and makes up `share` of the sum (the Welch-Satterthwaite equation).
    """
    return 1 / (share**2 / dof + (1 - share) ** 2 / other_dof)


def mean_dof(variances: Floats, dofs: Floats, axis: int = 0) -> Floats:
    """The degrees of freedom of a sum of variance estimates that come from one sample.

    They rise and fall together, so their degrees of freedom are averaged and not added. This is
    the harmonic mean, weighted by variance.
    """
    total, inverse = variances.sum(axis), (variances / dofs).sum(axis)
    dof: Floats = np.divide(
        total, inverse, out=np.full(np.shape(total), MOST_DOF), where=inverse > 0
    )
    return dof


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
