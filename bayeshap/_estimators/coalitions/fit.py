"""The coalition estimator's posterior under the prior on interactions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayeshap._core import student
from bayeshap._core.algebra import (
    centred,
    pairs_of_size,
    point_weights,
    sample_weights,
    size_counts,
)
from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.coalitions.calibration import share_left
from bayeshap._estimators.coalitions.models import (
    Model,
    WarmStart,
    capacity,
    choose,
    fitted_to,
    recall,
)
from bayeshap._estimators.coalitions.outputs import GRID, Outputs
from bayeshap._estimators.coalitions.regression import Noise, Regression, sandwich, satterthwaite
from bayeshap._estimators.coalitions.surrogate import Direct, Surrogate
from bayeshap._estimators.coalitions.vote import Vote

_ADDITIVE = 1e-6  # of the values' range: residuals this small leave no interactions to model
_LABEL_DOF = 3.5  # heavy tails: a flip is rare, and large

# From the outputs, and those of them that have interactions, to a model for each.
Chooser = Callable[[Outputs, Ints], list[Model]]


def fit_interactions(
    evidence: Pairs, previous: Posterior | None, noise: Noise, chooser: Chooser | None = None
) -> Posterior:
    """By default the models are fitted to the evidence, starting from those of `previous`."""
    n, d = evidence.coalitions.shape
    regression = Regression(evidence.coalitions)
    if evidence.unseen == 0 or capacity(d) == 0:
        return regression.posterior(evidence, noise)
    outputs = Outputs.of(evidence)
    odd = outputs.odd
    linear, residuals = regression.solve(odd[1:], 2 * odd[0])
    interacting = np.flatnonzero(np.sqrt((residuals**2).mean(axis=0)) > _ADDITIVE)
    additive = ~np.isin(outputs.columns, interacting)
    plain = regression.posterior(evidence, noise, wanted=additive)
    mean, scale, dof = plain.mean, plain.scale, plain.dof  # filled in place: k d^2 can be large
    centring = np.eye(d) - 1 / d

    # A label that has followed one or two players so far may yet flip on a rarer coalition.
    jumps = _unseen_jumps(evidence.coalitions, outputs.values)[outputs.columns] * outputs.units**2
    labels = (np.abs(outputs.values) == 1).all(axis=(0, 1))[outputs.columns]
    for output in np.flatnonzero(labels & additive):
        scale[output] += jumps[output] * centring
        dof[:, output] = _LABEL_DOF

    models = []
    if len(interacting):
        earlier = recall(previous.state, outputs) if previous else []
        models = chooser(outputs, interacting) if chooser else choose(outputs, interacting, earlier)
    for model in models:
        surrogate = model.surrogate(outputs)
        noise_sd = np.sqrt(2 * (surrogate.held_out[0] ** 2).mean(axis=0))
        values = outputs.values[..., model.columns]
        posteriors = _posteriors(surrogate, outputs.signs, values)
        if model.hyper.linked and (np.abs(values) == 1).all():
            # Two values are the same behind any link, so they can't show that this one is right.
            # The process without it is as likely, and the two err in different ways.
            direct = Direct(*fitted_to(outputs, model.columns), model.hyper)
            posteriors = map(_mixture, posteriors, _posteriors(direct, outputs.signs, values))
        for column, sd, (found, matrix, freedom) in zip(
            model.columns, noise_sd, posteriors, strict=True
        ):
            for output in np.flatnonzero(outputs.columns == column):
                unit = outputs.units[output]
                # The surrogate saw rounded values. The plain regression, which saw the true ones,
                # restores the rounded-off part, and the error of that is added to the scale.
                mean[:, output] += (found - linear[:, column]) * unit
                rounding = max(
                    ((evidence.odd[:, output] / unit - odd[1:, column]) ** 2).mean(), GRID**2
                )
                factor, dof[:, output] = noise.revise(sd * abs(unit), freedom, n - d + 1)
                scale[output] = (matrix + 12 / n * rounding * centring) * (factor * unit**2)
    return replace(
        plain,
        sources={"coalitions": float(np.einsum("kjj->", scale))},
        state=WarmStart.of(models, outputs) if models else None,
    )


def _posteriors(
    surrogate: Surrogate, signs: Floats, values: Floats
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Each output's mean less the equal share, its scale matrix and its degrees of freedom."""
    n, d = signs.shape
    used = min(n, capacity(d) + 1)
    fitted = signs[1:used] > 0
    means, summing_error = surrogate.estimate
    scales, dofs = surrogate.uncertainty
    if isinstance(surrogate, Vote):
        jumps = np.array([surrogate.exceptions])
    else:
        jumps = _unseen_jumps(fitted, values) + _unseen_residuals(fitted, surrogate.held_out[0][1:])
    if used < n:
        correction = Correction(fitted, signs[used:] > 0)
        later = (values[0, used:] - values[1, used:]) / 2 - surrogate.predict_later(signs[used:])
        # As if the sample also held d leave-one-out residuals, and one jump.
        typical = d * (surrogate.held_out[0] ** 2).mean(axis=0) + _jump(values) ** 2
    for column, (mean, scale, dof) in enumerate(zip(means.T, scales, dofs.T, strict=True)):
        scale = scale + jumps[column] * (np.eye(d) - 1 / d)
        if used < n:
            move, scale, dof = correction(scale, dof, later[:, column], typical[column])
            mean = mean + move
        yield mean - mean.mean(), scale + summing_error, dof


def _mixture(
    first: tuple[Floats, Floats, Floats], second: tuple[Floats, Floats, Floats]
) -> tuple[Floats, Floats, Floats]:
    """Two of `_posteriors`' results as one, where either model is as likely to be right.

    The means are weighted by their precision. The scale is the mean square error of that average.
    """
    means, scales, dofs = (np.array(both) for both in zip(first, second, strict=True))
    mean = np.average(means, axis=0, weights=np.trace(scales, axis1=1, axis2=2)[::-1])
    return mean, scales.mean(axis=0) + (means - mean).T @ (means - mean) / 2, dofs.min(axis=0)


def _unseen_jumps(coalitions: Bools, values: Floats) -> Floats:
    """(k,) each value's variance that a game with few distinct values keeps, however well it fits.

    Such a game departs from a pattern by whole steps or not at all. After n pairs that keep to
    the pattern, about one in n of the others may still not (Laplace's rule of succession).
    """
    n = len(coalitions)
    # n pairs with residuals of unit variance leave each value a variance of about 6 / n.
    return _jump(values) ** 2 / n * 6 / n * share_left(coalitions)


def _unseen_residuals(coalitions: Bools, residuals: Floats) -> Floats:
    """(k,) each value's variance if the unseen pairs have independent residuals like these (n, k).

    The Shapley formula gives each pair's weight, so this needs no model. It counts in proportion to
    the share of all pairs that are in: with most of a small game seen, the fitted hyperparameters
    take its roughness for a pattern, and the process's own variance is too small.
    """
    n, d = coalitions.shape
    sizes, left = np.arange(1, d // 2 + 1), pairs_of_size(d) - size_counts(coalitions)
    squares = (2 * point_weights(d)[sizes]) ** 2 * sizes * (d - sizes) / d  # summed over players
    return np.asarray(n * 0.5 ** (d - 1) * (left @ squares) / (d - 1) * (residuals**2).mean(axis=0))


def widened_if_constant(posterior: Posterior, evidence: Pairs) -> Posterior:
    """While all evaluations are equal, they give no scale, and a fit has no width.

    The game is then taken for a label that has not flipped yet: its step is 1, or its own value if
    that is larger. This lasts until there are evaluations enough to call the game constant.
    """
    parts = (evidence.full, evidence.singles[1], evidence.inside, evidence.outside)
    if posterior.exact or posterior.trusted or any((p != evidence.empty).any() for p in parts):
        return posterior
    d, n = evidence.n_players, evidence.n_evaluated / 2 + 1
    variances = (np.maximum(np.abs(evidence.empty), 1) / 2) ** 2 / n * 6 / n  # as `_unseen_jumps`
    scale = variances[:, None, None] * (np.eye(d) - 1 / d)
    return posterior.with_error(scale, _LABEL_DOF, "coalitions")


def _jump(values: Floats) -> Floats:
    """(k,) the move in a pair's odd part when one member takes the nearest other value."""
    gaps = np.diff(np.sort(values.reshape(-1, values.shape[2]), axis=0), axis=0)
    jump: Floats = np.where(gaps > 0, gaps, 2).min(axis=0) / 2
    return jump


def held_out(evidence: Pairs, posterior: Posterior) -> tuple[Floats, Floats, Floats]:
    """Each pair's odd part, its prediction from the other pairs, and that one's sd: each (n, k)."""
    if len(evidence) == 0:
        return evidence.odd, evidence.odd, evidence.odd
    loo_residuals, sd = Regression(evidence.coalitions).held_out(evidence)
    outputs = Outputs.of(evidence)
    for model in recall(posterior.state, outputs):
        surrogate = model.surrogate(outputs)
        left_out, spread = surrogate.held_out
        if len(left_out) < len(outputs.signs):
            later = outputs.odd[len(left_out) :, model.columns]
            later = later - surrogate.predict_later(outputs.signs[len(left_out) :])
            typical = np.sqrt((later**2).mean(axis=0))
            left_out = np.vstack([left_out, later])
            spread = np.vstack([spread, np.broadcast_to(typical, later.shape)])
        ours = np.flatnonzero(np.isin(outputs.columns, model.columns))
        place = np.searchsorted(model.columns, outputs.columns[ours])
        loo_residuals[:, ours] = left_out[1:, place] * outputs.units[ours]
        sd[:, ours] = spread[1:, place] * np.abs(outputs.units[ours])
    return evidence.odd, evidence.odd - loo_residuals, sd


class Correction:
    """The update by the pairs that a surrogate had no room for, at a cost linear in their number.

    They are a random sample, so a regression on the surrogate's residuals there estimates its
    error without bias. The surrogate's posterior is the prior for that error.
    """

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
            student.satterthwaite(share, own_dof, dof),
        )
