"""The update by the pairs that a surrogate had no room for, at a cost linear in their number.

They are a random sample, so a regression on the surrogate's residuals there estimates its error
without bias. The surrogate's posterior is the prior for that error.
"""

from __future__ import annotations

import numpy as np

from bayeshap._core.algebra import centred, sample_weights
from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.coalitions.outputs import GRID
from bayeshap._estimators.coalitions.regression import sandwich, satterthwaite


class Correction:
    def __init__(self, fitted: Bools, later: Bools) -> None:
        d = fitted.shape[1]
        weights, self.included = sample_weights(later, fitted)
        self.influence = centred(later) * (weights * d / (d - 1))[:, None]

    def __call__(
        self, scale: Floats, dof: Floats, residuals: Floats, typical: float
    ) -> tuple[Floats, Floats, Floats]:
        """One output's (d,) move, (d, d) new scale matrix and (d,) new degrees of freedom.

        A few `residuals` may all be small by luck, so `typical` is added to their sum of squares.
        """
        n, d = self.influence.shape
        variances = ((residuals**2 + typical / n) * (1 - self.included) + GRID**2)[:, None]
        (error,), measured = sandwich(self.influence, variances), residuals @ self.influence
        # With few pairs the sandwich is singular, so it is shrunk towards equal variances.
        shrinkage = d / (d + n / 4)
        level = np.trace(error) / d
        error = (1 - shrinkage) * error + level * (shrinkage * np.eye(d) + (1 - shrinkage) / d)
        # A measured error beyond both variances shows that the surrogate's was too small.
        shown = measured @ measured - (1 + np.sqrt(2 / d)) * np.trace(error)
        scale = scale * max(shown / np.trace(scale), 1)
        gain = np.linalg.solve(scale + error, scale).T
        share = np.clip(gain.diagonal(), 0, 1)
        own_dof = satterthwaite(self.influence, variances)[:, 0]
        after = gain @ error
        return (
            gain @ measured,
            (after + after.T) / 2,
            1 / ((1 - share) ** 2 / dof + share**2 / own_dof),
        )
