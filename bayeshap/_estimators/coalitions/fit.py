"""The coalition estimator's posterior under the prior on interactions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayeshap._core.algebra import centred, sample_weights
from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.coalitions.calibration import bias_covariance, drift_factor, share_left
from bayeshap._estimators.coalitions.models import Model, WarmStart, capacity, choose, recall
from bayeshap._estimators.coalitions.outputs import GRID, Outputs
from bayeshap._estimators.coalitions.regression import Noise, Regression, sandwich, satterthwaite
from bayeshap._estimators.coalitions.surrogate import Smooth, Surrogate

_ADDITIVE = 1e-6  # of the values' range: residuals this small leave no interactions to model


# From the outputs, and those of them that have interactions, to a model for each.
Chooser = Callable[[Outputs, Ints], list[Model]]


def fit_interactions(
    evidence: Pairs, previous: Posterior | None, noise: Noise, chooser: Chooser | None = None
) -> Posterior:
    """By default the models are fitted to the evidence, starting from those of `previous`."""
    n, d = evidence.coalitions.shape
    regression = Regression(evidence.coalitions)
    plain = regression.posterior(evidence, noise)
    if plain.exact or capacity(d) == 0:
        return plain
    outputs = Outputs.of(evidence)
    odd = outputs.odd
    rough, residuals = regression.solve(odd[1:], 2 * odd[0])
    interacting = np.flatnonzero(np.sqrt((residuals**2).mean(axis=0)) > _ADDITIVE)
    plain = _widen_labels(plain, outputs, interacting)
    if len(interacting) == 0:
        return plain

    earlier = recall(previous.state, outputs) if previous else []
    models = chooser(outputs, interacting) if chooser else choose(outputs, interacting, earlier)
    mean, scale, dof = plain.mean.copy(), plain.scale.copy(), plain.dof.copy()
    drift = np.zeros(len(scale))
    for model in models:
        surrogate = model.surrogate(outputs)
        found, spread, freedom = _posterior(surrogate, outputs, model.columns)
        ours = np.flatnonzero(np.isin(outputs.columns, model.columns))
        column, units = outputs.columns[ours], outputs.units[ours]
        place = np.searchsorted(model.columns, column)
        # The plain regression keeps what rounding took off the values, and its error counts.
        mean[:, ours] += (found[:, place] - rough[:, column]) * units
        lost = ((evidence.odd[:, ours] / units - odd[1:, column]) ** 2).mean(axis=0)
        floor = np.where(lost > GRID**2, lost, GRID**2)[:, None, None] * (np.eye(d) - 1 / d)
        estimated = np.sqrt(2 * (surrogate.held_out[0][:, place] ** 2).mean(axis=0)) * abs(units)
        factor, dof[:, ours] = noise.revise(estimated, freedom[:, place], n - d + 1)
        scale[ours] = (spread[place] + 12 / n * floor) * (factor * units**2)[:, None, None]
        if model.fitted_at and previous and isinstance(previous.state, WarmStart):
            drift[ours] = _drift(previous.state, mean, n)[ours]
            scale[ours] *= drift_factor(drift[ours], scale[ours], evidence.coalitions)[
                :, None, None
            ]
    return replace(
        plain,
        mean=mean,
        scale=scale,
        dof=dof,
        sources={"coalitions": float(np.einsum("kjj->", scale))},
        state=WarmStart.of(models, outputs, mean, drift),
    )


def _widen_labels(plain: Posterior, outputs: Outputs, interacting: Ints) -> Posterior:
    """Give a width to each two-valued output that has shown no interaction to model.

    A label that has followed one or two players so far may yet flip on a rarer coalition.
    """
    labels = (np.abs(outputs.values) == 1).all(axis=(0, 1))
    labels[interacting] = False
    ours = labels[outputs.columns]
    if not ours.any():
        return plain
    jumps = _unseen_jumps(outputs.signs[1:] > 0, outputs.values)[outputs.columns]
    scale = plain.scale + jumps * (ours * outputs.units**2)[:, None, None]
    sources = {"coalitions": float(np.einsum("kjj->", scale))}
    return replace(plain, scale=scale, dof=np.where(ours, 3.5, plain.dof), sources=sources)


def _drift(state: WarmStart, mean: Floats, n: int) -> Floats:
    """(k,) the values' squared moves, summed over about the last doubling of the pairs."""
    moves = mean - state.mean
    drift: Floats = moves.var(axis=0) * len(mean) + state.drift * (state.pairs / n) ** 4
    return drift


def _posterior(
    surrogate: Surrogate, outputs: Outputs, columns: Ints
) -> tuple[Floats, Floats, Floats]:
    """The mean less the equal share, the scale matrices and the degrees of freedom."""
    (n, d), values = outputs.signs.shape, outputs.values[..., columns]
    used = min(n, capacity(d) + 1)
    mean, summing_error = surrogate.estimate
    scale, dof = surrogate.uncertainty
    if isinstance(surrogate, Smooth):
        scale = scale + _unseen_jumps(outputs.signs[1:used] > 0, values)
        if used > 2 * d:  # with fewer pairs, the regression that measures the pull is too loose
            loo_residuals = surrogate.held_out[0][1:]
            scale += bias_covariance(
                outputs.signs[1:used] > 0, loo_residuals, mean - mean.mean(axis=0)
            )
    if used < n:
        mean, scale, dof = _corrected(mean, scale, dof, surrogate, outputs.signs, values, used)
    return mean - mean.mean(axis=0), scale + summing_error, dof


def _unseen_jumps(coalitions: Bools, values: Floats) -> Floats:
    """(k, d, d) the variance that a game with few distinct values keeps, however well it fits.

    Such a game departs from a pattern by whole steps or not at all. After n pairs that keep to
    the pattern, about one in n of the others may still not.
    """
    n, d = coalitions.shape
    # n pairs with residuals of unit variance leave each value a variance of about 6 / n.
    each = _jump(values) ** 2 / n * 6 / n * share_left(coalitions)
    scale: Floats = each[:, None, None] * (np.eye(d) - 1 / d)
    return scale


def _jump(values: Floats) -> Floats:
    """(k,) the move in a pair's odd part when one member takes the nearest other value."""
    gaps = np.diff(np.sort(values.reshape(-1, values.shape[2]), axis=0), axis=0)
    jump: Floats = np.where(gaps > 0, gaps, 2).min(axis=0) / 2
    return jump


def _corrected(
    mean: Floats,
    scale: Floats,
    dof: Floats,
    surrogate: Surrogate,
    signs: Floats,
    values: Floats,
    used: int,
) -> tuple[Floats, Floats, Floats]:
    """Update by the pairs that the surrogate had no room for, at a cost linear in them.

    They are a random sample, so their residuals give an unbiased measure of its error.
    """
    d = signs.shape[1]
    later = signs[used:] > 0
    weights, included = sample_weights(later, signs[1:used] > 0)
    influence = centred(later) * (weights * d / (d - 1))[:, None]
    residuals = (values[0, used:] - values[1, used:]) / 2 - surrogate.predict(signs[used:])
    # A few residuals may all be small by luck, so those left out of the fit have a say too, and
    # so does one jump that the sample may have missed.
    missed = d * (surrogate.held_out[0] ** 2).mean(axis=0) + _jump(values) ** 2
    variances = (residuals**2 + missed / len(later)) * (1 - included)[:, None] + GRID**2
    error, measured = sandwich(influence, variances), influence.T @ residuals
    # With few pairs, the sandwich is sure of the directions that they missed.
    level = np.einsum("kjj->k", error)[:, None, None] / d
    blend = d / (d + len(later) / 4)
    error = (1 - blend) * error + level * (blend * np.eye(d) + (1 - blend) / d)
    # A measured error that is beyond both variances shows that the surrogate claimed too little.
    claimed, chance = np.einsum("kjj->k", scale), np.einsum("kjj->k", error)
    shown = (measured**2).sum(axis=0) - (1 + np.sqrt(2 / d)) * chance
    scale = scale * np.maximum(shown / claimed, 1)[:, None, None]
    gain = np.linalg.solve(scale + error, scale).transpose(0, 2, 1)
    share = np.clip(np.einsum("kjj->jk", gain), 0, 1)
    dof = 1 / ((1 - share) ** 2 / dof + share**2 / satterthwaite(influence, variances))
    after = gain @ error
    return mean + np.einsum("kij,jk->ik", gain, measured), (after + after.mT) / 2, dof


def held_out(evidence: Pairs, posterior: Posterior) -> tuple[Floats, Floats, Floats]:
    """Each pair's odd part, its prediction from the other pairs, and that one's sd: each (n, k)."""
    if len(evidence) == 0:
        return evidence.odd, evidence.odd, evidence.odd
    loo_residuals, sd = Regression(evidence.coalitions).held_out(evidence)
    outputs = Outputs.of(evidence)
    for model in recall(posterior.state, outputs):
        surrogate = model.surrogate(outputs)
        missed, spread = surrogate.held_out
        if len(missed) < len(outputs.signs):
            later = outputs.odd[len(missed) :, model.columns]
            later = later - surrogate.predict(outputs.signs[len(missed) :])
            typical = np.sqrt((later**2).mean(axis=0))
            missed = np.vstack([missed, later])
            spread = np.vstack([spread, np.broadcast_to(typical, later.shape)])
        ours = np.flatnonzero(np.isin(outputs.columns, model.columns))
        place = np.searchsorted(model.columns, outputs.columns[ours])
        loo_residuals[:, ours] = missed[1:, place] * outputs.units[ours]
        sd[:, ours] = spread[1:, place] * np.abs(outputs.units[ours])
    return evidence.odd, evidence.odd - loo_residuals, sd
