"""Fit the network to the Kernel SHAP least-squares loss. The one part that needs JAX."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bayeshap._api.fastshap.examples import Examples
from bayeshap._api.fastshap.network import forward
from bayeshap._core.types import Floats

BATCH = 256  # rows
STEPS = 100  # between looks at the validation rows
PATIENCE = 3  # looks without a gain, after which the learning rate is cut
RATES = (3e-3, 1e-3, 3e-4)
_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


def train(
    weights: list[Floats],
    inputs: Floats,
    totals: Floats,
    examples: Examples,
    baseline: Callable[[list[Floats]], Floats],
    error: Callable[[list[Floats]], float],
    max_steps: int,
    rng: np.random.Generator,
    advance: Callable[[int, float], object],
) -> tuple[list[Floats], bool]:
    """The weights of least validation `error`, and whether that had stopped falling.

    `baseline` gives the background rows' own values less their mean, (rows, d, k). A row's
    values against one background row are near its own less that row's, so the baseline is a
    control variate for the choice of background row. Its mean is zero: it adds no bias.
    """
    data = _single((inputs, totals, examples.coalitions, examples.background_rows, examples.odd))
    learned = _single((weights, np.zeros(weights[0].shape)))
    state = (learned, _ADAM.init(learned), learned[0])
    best, least, rates, idle = weights, error(weights), list(RATES), 0
    for look in range(-(-max_steps // STEPS)):
        if look & (look - 1) == 0:  # at looks 0, 1, 2, 4, ...
            control = _single(baseline(best))
        count = min(STEPS, max_steps - look * STEPS)
        rows = rng.integers(len(inputs), size=(STEPS, BATCH), dtype=np.int32)
        state = _steps(state, rows, count, np.float32(rates[0]), data, control)
        weights = [np.asarray(each, float) for each in state[2]]
        found = error(weights)
        idle = 0 if found < 0.995 * least else idle + 1
        if found < least:
            best, least = weights, found
        advance(count, least)
        if idle == PATIENCE:
            rates, idle = rates[1:], 0
            if not rates:
                return best, True
    return best, False


@jax.jit
def _steps(state: Any, rows: Any, count: Any, rate: Any, data: Any, control: Any) -> Any:
    def step(index: Any, state: Any) -> Any:
        learned, moments, average = state
        batch = [each[rows[index]] for each in data]
        moves, moments = _ADAM.update(jax.grad(_loss)(learned, batch, control), moments)
        learned = jax.tree.map(lambda old, move: old - rate * move, learned, moves)
        # The running mean of the weights is what is kept: it averages the batches' noise away.
        return learned, moments, optax.incremental_update(learned[0], average, 0.02)

    return jax.lax.fori_loop(0, count, step, state)


def _loss(learned: Any, batch: Any, control: Any) -> Any:
    (weights, slopes), (inputs, totals, packed, background_rows, odd) = learned, batch
    values = forward(weights, inputs, totals, jnp)
    sides = jnp.unpackbits(packed, axis=-1, count=values.shape[1]).astype(odd.dtype) - 0.5
    against = values[:, None] - (1 + slopes) * control[background_rows % len(control)]
    return jnp.mean((odd - jnp.sum(sides[..., None] * against, axis=2)) ** 2)


def _single(tree: Any) -> Any:
    """On the device, with floats in single precision whatever the user's JAX is set to."""
    return jax.tree.map(
        lambda x: jnp.asarray(x, jnp.float32 if x.dtype.kind == "f" else None), tree
    )
