"""The posterior under the prior on interactions, with hyperparameters from a network."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.coalitions.fit import fit_interactions
from bayeshap._estimators.coalitions.hyperparameters import Hyperparameters
from bayeshap._estimators.coalitions.models import Model, fitted_to, grouped
from bayeshap._estimators.coalitions.outputs import Outputs
from bayeshap._estimators.coalitions.regression import Noise
from bayeshap._estimators.coalitions.surrogate import Direct
from bayeshap._estimators.meta import features, network

_DOF = 6.0  # errors have heavy tails, as the prior is itself a guess
_MOST_READ = 8  # outputs that are read for a prior which many share


def fit_meta(evidence: Pairs, weights: network.Weights) -> Posterior:
    def predicted(outputs: Outputs, interacting: Ints) -> list[Model]:
        models: list[Model] = []
        for columns in grouped(outputs, interacting):
            signs, values = fitted_to(outputs, columns)
            hyper = predicted_hyperparameters(signs, values, weights)
            models.append(Predicted(columns, hyper, len(signs), weights))
        return models

    return fit_interactions(evidence, None, Noise(), predicted)


@dataclass(frozen=True)
class Predicted(Model):
    weights: network.Weights

    def surrogate(self, outputs: Outputs) -> Rescaled:
        return Rescaled(*fitted_to(outputs, self.columns), self.hyper, self.weights)


def predicted_hyperparameters(
    signs: Floats, values: Floats, weights: network.Weights
) -> Hyperparameters:
    """The network's prior for each output in `values` (2, n, k), averaged on the log scale."""
    n, d = signs.shape
    hyperparameters = []
    for output in np.moveaxis(values, 2, 0)[:: -(-values.shape[2] // _MOST_READ)]:
        # Of many pairs it reads an even spread, by a ranking that ignores the order they came in.
        ranked = np.lexsort([np.abs(output[0] - output[1]), -np.abs(signs.sum(axis=1))])
        rows = ranked[np.linspace(0, n - 1, min(n, max(320, d + 160))).round().astype(int)]
        seen, log_effects = features.before(signs[rows], output[:, rows])
        head, own = network.prior(weights, seen)
        numbers = Hyperparameters.first(d).numbers
        numbers[: len(head)], numbers[-own.size :] = head, own.ravel()
        hyperparameters.append(Hyperparameters(numbers, log_effects).packed())
    # Rounded, since the choice of pairs would amplify the last digits.
    return Hyperparameters.unpacked(
        np.mean(hyperparameters, axis=0).astype(np.float32).astype(float), d
    )


class Rescaled(Direct):
    """The closed-form posterior, with each value's spread corrected by the network."""

    def __init__(
        self, signs: Floats, values: Floats, hyper: Hyperparameters, weights: network.Weights
    ) -> None:
        super().__init__(signs, values, hyper)
        self.values, self.weights = values, weights

    @property
    def uncertainty(self) -> tuple[Floats, Floats]:
        (part,), (n, d), k = self.parts, self.process.signs.shape, self.values.shape[2]
        readings = (features.after(self.values[..., column], part, column) for column in range(k))
        factors = np.array([network.stretch(self.weights, seen) for seen in readings])
        # Each value gets its own factor, and then their sum is made certain again.
        stretch = factors[:, None, :] * (np.eye(d) - 1 / d)
        scale = stretch @ super().uncertainty[0] @ stretch.mT
        return scale, np.full((d, k), min(_DOF, n - d + 1))
