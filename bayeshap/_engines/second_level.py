"""The regression of each unit's values on what is known of every unit.

A player's value for a unit is regressed on the unit's own cell (see `Columns.shapes`), on the
unit's total, on products of these, and on one learnt mix of the other cells. The regressors'
means over the population are known, so the fit predicts the mean of the unseen units. Each
coefficient has a normal prior that scales with the player's values.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeshap._columns import Columns, chunks, once, squash, standardised, weights_of
from bayeshap._population import Population
from bayeshap._strata import Seen, differing
from bayeshap._types import Floats

# Prior standard deviations of a term, as shares of the root mean square of the player's values.
LINEAR, RAMPS, STEP, PRODUCT, MIX, GUIDE = 0.5, 1.5, 0.3, 0.2, 0.5, 1.0
LEAST_NOISE = 1e-7  # keeps collinear regressors solvable when the fit is perfect
N_CONTEXTS = 3


@dataclass(frozen=True)
class Prediction:
    """For one output, what the regression says of the seen units and of the rest."""

    errors: Floats  # (d, m) each seen unit's mean, less its prediction from the other units
    unseen: Floats  # (d,) the weighted sum of the predictions for the unseen units


@dataclass(frozen=True)
class Basis:
    """What the regressors are made of, and their weighted means over the population.

    A player's "gap" is the unit's squashed cell less the row's; for a category, 1 if they differ.
    """

    columns: Columns
    row_shapes: Floats  # (d, shapes)
    row_squashed: Floats  # (d,)
    contexts: Floats  # (k, 3, units) the total, and it and its square standardised
    scales: Floats  # (d, shapes + 1) the prior's for the shapes and for "differs"
    gap_sizes: Floats  # (d,) root mean square
    shape_means: Floats  # (d, shapes + 1)
    product_means: Floats  # (k, d, 4) differs * total, gap * two contexts, gap * radius
    axis_means: Floats  # (d, r) gap * each principal axis


@once
def basis_of(population: Population) -> Basis:
    assert population.covariates is not None
    columns, weights = Columns(population.covariates, len(population)), weights_of(population)
    d, q, k = columns.n_players, columns.n_shapes, population.totals.shape[1]
    row = np.zeros((1, d)) if population.row is None else population.row[None]
    plain = columns.tidy(row)[0]
    soft = squash(plain)
    row_shapes = columns.shapes(row.T, plain[:, None], slice(None), np.empty((d, q, 1)))[..., 0]
    moments, mass = columns.moments(weights), differing(population)
    mass = np.ones(d) if mass is None else mass

    totals = np.ascontiguousarray(population.totals.T)
    totals = totals / np.maximum(np.abs(totals).max(axis=1, keepdims=True), 1e-300)
    centred = standardised(totals)
    size = np.sqrt((totals * totals).mean(axis=1, keepdims=True) + 1e-300)
    contexts = np.stack([totals / size, centred, standardised(squash(centred) ** 2)], axis=1)

    # One pass, against: the outputs' contexts, the radius, the axes and 1.
    axes, flagged = columns.axes, columns.categorical
    by_gap = np.zeros((d, N_CONTEXTS * k + 1 + axes.shape[1]))
    by_differs = np.zeros((d, k))
    for part in chunks(len(population), d):
        squashed = columns.read(part)[1]
        against = np.vstack([
            contexts[:, :, part].reshape(N_CONTEXTS * k, -1),
            columns.lengths[1, part],
            axes[:-1].T @ squashed.T - axes[-1][:, None],
        ])  # fmt: skip
        against *= weights[part]
        differs = _differs(population, part, squashed.shape)
        sums = (against @ squashed).T - np.outer(soft, against.sum(axis=1))
        sums[flagged] = (against @ differs[:, flagged]).T
        by_gap += sums
        by_differs += (against[: N_CONTEXTS * k : N_CONTEXTS] @ differs).T
    products = np.empty((k, d, 4))
    products[..., :3] = by_gap[:, : N_CONTEXTS * k].reshape(d, k, N_CONTEXTS).transpose(1, 0, 2)
    products[..., 0], products[..., 3] = by_differs.T, by_gap[:, N_CONTEXTS * k]

    gaps = moments[:, q + 2] - 2 * soft * moments[:, q + 1] + soft**2
    gaps[flagged] = mass[flagged]
    widths = np.diff(columns.knots, axis=1)
    widths[flagged] = 1 / np.sqrt(widths.shape[1]) * RAMPS
    scales = np.ones((d, q + 1))
    scales[:, 0] = LINEAR * _over(
        np.sqrt(abs(moments[:, q] - 2 * plain * moments[:, 0] + plain**2))
    )
    scales[:, 1 : widths.shape[1] + 1] = RAMPS / np.sqrt(widths.shape[1]) * _over(widths)
    scales[:, q] = STEP * _over(np.sqrt(mass))
    return Basis(
        columns=columns,
        row_shapes=row_shapes,
        row_squashed=soft,
        contexts=contexts,
        scales=scales,
        gap_sizes=np.sqrt(np.maximum(gaps, 1e-10)),
        shape_means=np.column_stack([moments[:, :q] - row_shapes, mass]),
        product_means=products,
        axis_means=by_gap[:, N_CONTEXTS * k + 1 :],
    )


def _differs(population: Population, units: slice | np.ndarray, shape: tuple[int, ...]) -> Floats:
    return np.ones(shape) if population.differs is None else population.differs(units).astype(float)


def _over(x: Floats) -> Floats:
    """1 / x, or 0 where x is mere rounding."""
    inverse: Floats = (x > 1e-6) / np.maximum(x, 1e-6)
    return inverse


def without_regression(means: Floats, seen: Seen) -> Prediction:
    """Each unit is predicted by the mean of the others."""
    weights = seen.weights
    centre = means @ weights
    errors = (means - centre[:, None]) / np.maximum(1 - weights, 0.5)
    # The errors come back in the estimate, where this leaves the weighted mean.
    return Prediction(errors, (means - errors) @ seen.others)


class Regression:
    """The regressors of the seen units, for each output in turn."""

    def __init__(self, population: Population, seen: Seen) -> None:
        assert population.covariates is not None
        self.basis = basis = basis_of(population)
        self.seen, columns = seen, basis.columns
        plain, squashed = columns.read(seen.units)
        self.values = population.covariates.values(seen.units).T
        self.plain = np.ascontiguousarray(plain.T)
        self.differs = np.ascontiguousarray(_differs(population, seen.units, plain.shape).T)
        self.gaps = np.subtract(squashed.T, basis.row_squashed[:, None], order="C")
        self.gaps[columns.categorical] = self.differs[columns.categorical]
        self.gaps /= basis.gap_sizes[:, None]
        self.radius = columns.lengths[1, seen.units]
        # A unit that stands for many is sampled thinly because it is easy: its noise is small.
        self.root = seen.weights
        self.root /= np.sqrt(np.mean(self.root**2))
        self.axes = columns.axes[:-1].T @ squashed.T - columns.axes[-1][:, None]
        weighted = self.axes * self.root
        ridge = 2 * len(self.gaps) * np.eye(len(weighted))
        self.smoother = np.linalg.inv(weighted @ weighted.T + ridge) @ weighted
        self.leverage = np.einsum("rm,rm->m", self.smoother, weighted)

    def predict(self, means: Floats, output: int) -> Prediction:
        """`means` (d, m) are the seen units' estimates of that output."""
        errors, unseen = np.empty_like(means), np.empty(len(means))
        for players in chunks(len(means), means.shape[1] * 8):
            errors[players], unseen[players] = self._block(means[players], players, output)
        return Prediction(errors, unseen)

    def _block(self, means: Floats, players: slice, output: int) -> tuple[Floats, Floats]:
        basis, root, own = self.basis, self.root, self.seen.own
        (b, m), q = means.shape, basis.columns.n_shapes
        gaps, contexts = self.gaps[players], basis.contexts[output][:, self.seen.units] * root
        size = np.sqrt((means * means) @ root**2 / m + 1e-300)
        target = means * root / size[:, None]

        # Shapes, differs, four products, the mix; each times the root of the unit's weight.
        terms = np.empty((b, q + 6, m))
        basis.columns.shapes(self.values[players], self.plain[players], players, terms[:, :q])
        terms[:, :q] -= basis.row_shapes[players, :, None]
        terms[:, :q] *= root
        np.multiply(self.differs[players], root, out=terms[:, q])
        np.multiply(self.differs[players], contexts[0], out=terms[:, q + 1])
        contexts = np.vstack([contexts[1:], self.radius * root])
        np.multiply(gaps[:, None], contexts, out=terms[:, q + 2 : q + 5])
        scales = np.full((b, q + 6), PRODUCT)
        scales[:, : q + 1], scales[:, -1] = basis.scales[players], MIX
        totals = np.zeros((b, q + 6))
        totals[:, : q + 1] = basis.shape_means[players]
        totals[:, q + 1 : -1] = basis.product_means[output, players]
        totals[:, q + 2 : -1] /= basis.gap_sizes[players, None]

        # A first fit, on the player's own cell, shows the noise and what is left to explain.
        first = terms[:, : q + 1]
        rough = np.full(b, 0.05)
        inverse, coefficients = _ridge(first, target, scales[:, : q + 1], rough)
        left = target - (coefficients[:, None] @ first)[:, 0]
        prior = np.einsum("bqq->bq", inverse) * _over(scales[:, : q + 1]) ** 2
        used = (scales[:, : q + 1] > 1e-6).sum(axis=1) - rough * prior.sum(axis=1)
        noise = np.einsum("bm,bm->b", left, left) / np.maximum(m - used, 1) + LEAST_NOISE * m

        # The mix is gap * (a linear function of all cells). One smoother serves all players,
        # and no unit's own value takes part in its own regressor.
        left *= gaps / (0.9 * (gaps * gaps) @ root**2 / m + 0.1)[:, None]
        slopes = left @ self.smoother.T
        mix = slopes @ self.axes
        mix *= gaps
        terms[:, -1] = mix * root - gaps * left * self.leverage

        inverse, coefficients = _ridge(terms, target, scales, noise)
        # A negative slope would read the unit's own value back from its absence: drop the mix.
        last = inverse[:, -1] * ((coefficients[:, -1] < 0) / np.sqrt(inverse[:, -1, -1]))[:, None]
        coefficients -= last * (coefficients[:, -1] / np.sqrt(inverse[:, -1, -1]))[:, None]
        inverse -= last[:, :, None] * last[:, None]
        leverage = np.einsum("bqm,bqm->bm", inverse @ terms, terms)
        errors = target - (coefficients[:, None] @ terms)[:, 0]
        errors /= np.maximum(1 - leverage, 1e-12)
        errors *= size[:, None] / root
        totals[:, :-1] -= terms[:, :-1] @ (own / root)
        whole = np.einsum("br,br->b", slopes, basis.axis_means[players])
        totals[:, -1] = whole / basis.gap_sizes[players] - mix @ own
        return errors, size * np.einsum("bq,bq->b", coefficients, totals)


def _ridge(terms: Floats, target: Floats, scales: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """For each player, the coefficients' posterior covariance over the noise, and their mean."""
    outer = scales[:, :, None] * scales[:, None]
    precision = terms @ terms.transpose(0, 2, 1) * outer
    np.einsum("bqq->bq", precision)[...] += noise[:, None]
    inverse = np.linalg.inv(precision) * outer
    return inverse, (inverse @ (terms @ target[..., None]))[..., 0]
