"""The statistics that the networks read. All come from closed-form solves.

None has units, or changes with the game's sign or with which member stands for a pair. Each is
clipped, so that a game far from the training games looks like the nearest of them. `signs` is
(n, d) and starts with the full coalition; `values` is (2, n), of those and of their complements.
"""

from __future__ import annotations

import numpy as np

from bayeshap._core.types import Floats
from bayeshap._estimators.coalitions.kernel import (
    Kernel,
    noise_shapes,
    parity_parts,
    size_curves,
    sizes_of,
)
from bayeshap._estimators.coalitions.process import Part, Process
from bayeshap._estimators.meta.network import Features

_TINY = 1e-30


def before(signs: Floats, values: Floats) -> tuple[Features, Floats]:
    """What the prior's network reads, and (d,) the log size of each main effect.

    What a linear fit leaves of the odd part, and the even part, are each put under a fixed prior.
    The network is told how much more or less of each of its terms they show than it expects.
    """
    n, d = signs.shape
    odd, even = (values[0] - values[1]) / 2, values.mean(axis=0) - values.mean()
    effects = np.linalg.solve(signs.T @ signs + 1e-6 * np.eye(d), signs.T @ odd)
    linear, sizes = effects @ effects + _TINY, np.abs(effects)
    log_effects = np.log(sizes + 0.1 * sizes.mean() + _TINY)
    log_effects -= log_effects.mean()
    rates = np.exp(np.outer([0.7, 0.2], log_effects))
    rates *= np.array([[1.2], [3.0]]) / rates.sum(axis=1, keepdims=True)
    layers = [parity_parts((signs * each) @ signs.T, each.sum()) for each in rates]

    players = [
        log_effects,
        _log(effects**2 * d / linear, 8),
        np.sign(effects) * np.tanh(odd[0] * 4),
    ]
    pairs = [_log(odd**2 / (odd @ odd / n + _TINY), 4), np.abs(values).max(axis=0)]
    game = [_log(odd[0] ** 2 / linear, 6)]
    for is_odd, observed in ((True, odd - signs @ effects), (False, even)):
        kernel = Kernel(is_odd, rates, np.array([1, 0.1]), 100.0, 0.03, 0.0, np.full(d + 1, 0.01))
        process = Process(kernel, signs, observed[:, None])
        variance = process.variance[0] * n / max(n - d if is_odd else n - 1, 1) + _TINY
        solved, inverse = process.solved[:, 0] / variance**0.5, process.whiten.T @ process.whiten
        game.append(_log(variance / linear, 14) / 2)
        for each, parts in zip(rates, layers, strict=True):
            own, other = parts if is_odd else parts[::-1]
            whole = solved @ own @ solved, np.vdot(inverse, own)
            # The sets that hold player j add (z_j z_j' other - w_j own) w_j / (1 - w_j^2).
            strength, pulled = np.tanh(each), signs * solved[:, None]
            shown = np.einsum("nj,nj->j", other @ pulled, pulled) - strength * whole[0]
            expected = np.einsum("nj,nj->j", (inverse * other) @ signs, signs) - strength * whole[1]
            excess = 2 * _log((np.abs(shown) + 1e-4) / (np.abs(expected) + 1e-4), 4)
            players += [2 * (excess - excess.mean()), _log(np.abs(expected) * strength, 6)]
            game.append(8 * _log(abs(whole[0] / whole[1]), 2))
        curves = size_curves(d, is_odd)[sizes_of(signs)]
        shown = ((solved @ curves) ** 2).sum() + 1e-6
        game.append(_log(shown / (np.vdot(inverse @ curves, curves) + 1e-6), 5))
        game.append(4 * _log(solved @ solved / process.precision.sum(), 3))
        pairs.append(_log(solved**2 / process.precision + 0.05, 5))
    pairs.append(_log(even**2 / (even.var() + _TINY) + 0.05, 4))
    return _features(signs, values, players, pairs, game), log_effects


def after(values: Floats, part: Part, column: int) -> Features:
    """What the intervals' network reads: how the fit fares when each pair is left out in turn."""
    process, squares = part.process, part.influence**2
    signs, kernel = process.signs, process.kernel
    d, odd = signs.shape[1], (values[0] - values[1]) / 2
    variance = process.variance[column] + _TINY
    loo_residuals = process.loo_residuals[:, column] ** 2 / variance
    own = np.abs(part.covariance.diagonal()) + _TINY
    moved, expected = loo_residuals @ squares + _TINY, 1 / process.precision @ squares + _TINY
    found = (part.influence.T @ odd + 2 * odd[0] / d) ** 2 + _TINY
    players = [
        2 * _log(moved / expected, 5),
        _log(expected / own, 5),
        _log(own / own.mean(), 5),
        _log(found / (variance * own) + 0.1, 10) / 2,
        _log(found / found.mean() + 1e-3, 8),
        _log(moved**2 / (loo_residuals**2 @ squares**2 + _TINY**2), 4),
        *(_log(rates / rates.mean(), 5) for rates in kernel.rates),
    ]
    noise = kernel.noise[sizes_of(signs)] * process.precision
    pairs = [_log(loo_residuals * process.precision + 0.05, 6), _log(noise, 8)]
    game = [
        2 * _log(loo_residuals.sum() / (1 / process.precision).sum(), 5),
        2 * _log(moved.sum() / expected.sum(), 5),
        _log((loo_residuals**2).mean() / (loo_residuals.mean() ** 2 + _TINY) / 3, 4),
        _log(variance * own.sum() / found.sum(), 14) / 2,
        _log(noise.mean(), 8),
    ]
    return _features(signs, values, players, pairs, game)


def _features(
    signs: Floats,
    values: Floats,
    players: list[Floats],
    pairs: list[Floats],
    game: list[Floats],
) -> Features:
    n, d = signs.shape
    sides = signs * -np.sign(signs.sum(axis=1, keepdims=True))
    sizes = [
        np.log(np.clip(d, 5, 64) / 16),
        np.log(np.clip(n / d, 1, 24) / 4),
        np.log(np.clip(n - d, 3, 256) / 32) / 2,
        2 * min(n / 2.0 ** min(d - 1, 60), 0.8),
        _log(len(np.unique(values)) / values.size, 4),
        2 * np.abs(values).mean() - 1,
    ]
    return Features(
        np.column_stack(players),
        np.column_stack([*pairs, 2 * noise_shapes(d)[sizes_of(signs), 1:]]),
        np.array(game + sizes),
        sides - sides.mean(axis=1, keepdims=True),
        np.full(d, 1 / d),
        np.full(n, 1 / n),
    )


def _log(ratio: Floats | float, reach: float) -> Floats:
    """Half the logarithm, which is first clipped to within `reach` of zero."""
    half: Floats = np.log(np.clip(ratio, np.exp(-reach), np.exp(reach))) / 2
    return half
