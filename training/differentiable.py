"""MetaSHAP's losses in JAX, on games padded to a few shapes so that little is compiled."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from bayeshap._core.algebra import point_weights
from bayeshap._estimators.coalitions.kernel import (
    legendre,
    noise_shapes,
    size_curves,
    size_effect_shape,
    size_effects,
    sizes_of,
)
from bayeshap._estimators.meta import features, network


class PriorCase(NamedTuple):
    seen: network.Features
    log_effects: np.ndarray
    signs: np.ndarray
    odd: np.ndarray
    curves: np.ndarray
    shapes: np.ndarray
    point_weights: np.ndarray
    size_effects: np.ndarray
    # By size, 0 to d - 1: the noise's shapes, and the size effects' weight in the values.
    all_shapes: np.ndarray
    size_effect_weights: np.ndarray
    exact: np.ndarray  # less its mean over players

    @classmethod
    def of(cls, signs: np.ndarray, values: np.ndarray, exact: np.ndarray) -> PriorCase:
        d, sizes = signs.shape[1], sizes_of(signs)
        by_size = (
            each[sizes] for each in (size_curves(d, True), noise_shapes(d), point_weights(d))
        )
        odd = (values[0] - values[1]) / 2
        weights = np.append(0, 2 * size_effect_shape(d, True)[1:-1] / (d - 1))
        size_effect = size_effects(signs, True), noise_shapes(d)[:-1], weights
        return cls(
            *features.before(signs, values),
            signs,
            odd,
            *by_size,
            *size_effect,
            exact - exact.mean(),
        )


class StretchCase(NamedTuple):
    seen: network.Features
    # Each (d,), in units of the spread before the stretch.
    errors: np.ndarray
    floor: np.ndarray  # the variance that is added after the stretch
    dof: np.ndarray


def posterior_mean(weights: network.Weights, case: PriorCase) -> tuple[jnp.ndarray, jnp.ndarray]:
    """What `Direct` estimates under the network's prior, and the misfit for each pair."""
    numbers, own = network.prior(weights, case.seen, jnp)
    signs, players, pairs = case.signs, case.seen.player_shares > 0, case.seen.pair_shares > 0
    d, n = players.sum(), pairs.sum()
    smooth = numbers[2] * case.log_effects + own[0]
    shares = jnp.exp(jnp.stack([smooth, 0.3 * smooth + own[1]])) * players
    rates = jnp.exp(numbers[:2, None]) * shares / shares.sum(axis=1, keepdims=True)
    rough, level, curve = jnp.exp(numbers[3:6])
    noise = jnp.exp(case.shapes @ numbers[6:])

    gram = level / d * signs @ signs.T + curve * case.curves @ case.curves.T
    cross = (2 * level / d + noise * case.point_weights)[:, None] * signs
    # As large as the noise, as in `Hyperparameters.first`.
    size_effect = jnp.sqrt(noise)[:, None] * case.size_effects
    gram += size_effect @ size_effect.T
    cross += size_effect * (case.size_effect_weights @ jnp.exp(case.all_shapes @ numbers[6:] / 2))
    nodes, masses = legendre(16)
    for rate, height in zip(rates / (1 + rates / 3), (1, rough), strict=True):
        near = jnp.exp((signs * rate) @ signs.T)
        gram += height / 2 * jnp.exp(-rate.sum()) * (near - 1 / near)
        strength = jnp.tanh(rate)
        along = nodes[:, None] * strength
        product = jnp.exp(signs @ jnp.arctanh(along).T + jnp.log1p(-(along**2)).sum(axis=1) / 2)
        share = masses[:, None] * strength / (1 - along**2)
        share *= height * jnp.exp(-jnp.log1p(strength).sum())
        cross += signs * (product @ share) - product @ (share * along)
    gram += jnp.diag(noise)  # padded pairs have a noise of 1 and nothing else
    solved = jnp.linalg.solve(gram, case.odd)
    mean = solved @ cross
    nll = jnp.linalg.slogdet(gram)[1] / n + jnp.log(solved @ case.odd / n)
    return (mean - mean.sum() / d) * players, nll / 2


def prior_loss(weights: network.Weights, case: PriorCase) -> jnp.ndarray:
    """The log error, with the misfit: the sampler needs a prior that describes the game."""
    mean, nll = posterior_mean(weights, case)
    squared = ((mean - case.exact) ** 2).sum() / ((case.exact**2).sum() + 1e-6)
    return jnp.log(squared + 1e-6) / 2 + 0.5 * nll


def stretch_loss(weights: network.Weights, case: StretchCase) -> jnp.ndarray:
    """Minus the log density of the exact values under their Student-t posteriors."""
    variance = network.stretch(weights, case.seen, jnp) ** 2 + case.floor
    dof = jnp.maximum(case.dof, 1)
    each = jnp.log(variance) + (dof + 1) * jnp.log1p(case.errors**2 / variance / dof)
    return case.seen.player_shares @ each / 2


def padded(case: PriorCase | StretchCase, n: int, d: int) -> PriorCase | StretchCase:
    """The case with zeros for the pairs up to `n` and the players up to `d`."""

    def pad(array: np.ndarray, *sizes: int) -> np.ndarray:
        grown = np.zeros((*sizes, *array.shape[len(sizes) :]))
        grown[tuple(map(slice, array.shape))] = array
        return grown

    def each(arrays: tuple, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
        return [pad(array, *shape) for array, shape in zip(arrays, shapes, strict=True)]

    seen = network.Features(*each(case.seen, [(d,), (n,), (), (n, d), (d,), (n,)]))
    if isinstance(case, StretchCase):
        return StretchCase(seen, *each(case[1:], [(d,)] * 3))
    shapes = [(d,), (n, d), (n,), (n,), (n,), (n,), (n, d), (d,), (d,), (d,)]
    return PriorCase(seen, *each(case[1:], shapes))
