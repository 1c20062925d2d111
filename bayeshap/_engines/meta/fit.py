"""The posterior under the prior on interactions, with a network's choices in place of tuning."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayeshap._engines.interactions.fit import _ADDITIVE, _posterior
from bayeshap._engines.interactions.models import Model, _fitted_to, capacity, remember
from bayeshap._engines.interactions.outputs import GRID, Outputs
from bayeshap._engines.interactions.surrogate import Direct
from bayeshap._engines.interactions.tuning import Tuning
from bayeshap._engines.meta import network, reading
from bayeshap._engines.regression import Noise, Regression
from bayeshap._evidence import Pairs
from bayeshap._posterior import Posterior
from bayeshap._types import Floats

_DOF = 6.0  # errors have heavy tails, as the prior is itself a guess
_MOST_READ = 8  # outputs that have a say in a prior which they share


def fit_meta(evidence: Pairs, weights: network.Weights) -> Posterior:
    n, d = evidence.coalitions.shape
    regression = Regression(evidence.coalitions)
    plain = regression.posterior(evidence, Noise())
    if plain.exact or capacity(d) == 0:
        return plain
    outputs = Outputs.of(evidence)
    odd = outputs.odd
    rough, residuals = regression.solve(odd[1:], 2 * odd[0])
    needy = np.flatnonzero(np.sqrt((residuals**2).mean(axis=0)) > _ADDITIVE)
    if len(needy) == 0:
        return plain

    mean, scale, dof = plain.mean.copy(), plain.scale.copy(), plain.dof.copy()
    models = []
    apart = len(needy) <= 3 or len(needy) * max(n, 200) <= 2600
    for columns in needy[:, None] if apart else needy[None]:
        signs, values = _fitted_to(outputs, columns)
        tuning = predicted_tuning(signs, values, weights)
        models.append(Model(columns, tuning, tuned_at=len(signs)))
        surrogate = Stretched(signs, values, tuning, weights)
        found, spread, freedom = _posterior(surrogate, outputs, columns)
        ours = np.flatnonzero(np.isin(outputs.columns, columns))
        column, units = outputs.columns[ours], outputs.units[ours]
        place = np.searchsorted(columns, column)
        # The plain regression keeps what rounding took off the values, and its error counts.
        mean[:, ours] += (found[:, place] - rough[:, column]) * units
        lost = ((evidence.odd[:, ours] / units - odd[1:, column]) ** 2).mean(axis=0)
        floor = np.maximum(lost, GRID**2)[:, None, None] * (np.eye(d) - 1 / d)
        scale[ours] = (spread[place] + 12 / n * floor) * units[:, None, None] ** 2
        dof[:, ours] = freedom[:, place]
    return replace(
        plain,
        mean=mean,
        scale=scale,
        dof=dof,
        sources={"coalitions": float(np.einsum("kjj->", scale))},
        memo=remember(models, outputs),
    )


def predicted_tuning(signs: Floats, values: Floats, weights: network.Weights) -> Tuning:
    """The network's prior for each output in `values` (2, n, k), averaged on the log scale."""
    n, d = signs.shape
    tunings = []
    for output in np.moveaxis(values, 2, 0)[:: -(-values.shape[2] // _MOST_READ)]:
        # Of many pairs it reads an even spread, by a ranking that ignores the order they came in.
        ranked = np.lexsort([np.abs(output[0] - output[1]), -np.abs(signs.sum(axis=1))])
        rows = ranked[np.linspace(0, n - 1, min(n, max(320, d + 160))).round().astype(int)]
        seen, guide = reading.before(signs[rows], output[:, rows])
        head, own = network.prior(weights, seen)
        numbers = Tuning.first(d).numbers
        numbers[: len(head)], numbers[-own.size :] = head, own.ravel()
        tunings.append(Tuning(numbers, guide).packed())
    # Rounded, since the choice of pairs would amplify the last digits.
    return Tuning.unpacked(np.mean(tunings, axis=0).astype(np.float32).astype(float), d)


class Stretched(Direct):
    """The closed-form posterior, with each value's spread corrected by the network."""

    def __init__(
        self, signs: Floats, values: Floats, tuning: Tuning, weights: network.Weights
    ) -> None:
        super().__init__(signs, values, tuning)
        self.values, self.weights = values, weights

    @property
    def uncertainty(self) -> tuple[Floats, Floats]:
        (part,), (n, d), k = self.parts, self.process.signs.shape, self.values.shape[2]
        readings = (reading.after(self.values[..., column], part, column) for column in range(k))
        factors = np.array([network.stretch(self.weights, seen) for seen in readings])
        # Each value gets its own factor, and then their sum is made certain again.
        stretch = factors[:, None, :] * (np.eye(d) - 1 / d)
        scale = stretch @ super().uncertainty[0] @ stretch.mT
        return scale, np.full((d, k), min(_DOF, n - d + 1))
