"""What the regressors are made of, and their exact means over the population."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeshap._core.population import Population
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.permutations.columns import (
    Columns,
    chunks,
    once,
    squash,
    standardised,
    weights_of,
)
from bayeshap._estimators.permutations.strata import differing

# Prior standard deviations of a term, as shares of the root mean square of the player's values.
LINEAR, RAMPS, STEP = 0.5, 1.5, 0.3
N_CONTEXTS = 3


@dataclass(frozen=True)
class Basis:
    """A player's "gap" is the background row's squashed cell less the explained row's. For a
    category it is 1 if they differ."""

    columns: Columns
    row_shapes: Floats  # (d, shapes)
    row_squashed: Floats  # (d,)
    contexts: Floats  # (k, 3, rows) the total, and it and its square standardised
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

    flagged, crossed = columns.categorical, columns.axis_moments(weights)
    axis_means = crossed[:-1] - np.outer(soft, crossed[-1])
    axis_means[flagged] = 0
    by_gap, by_differs = np.zeros((2, N_CONTEXTS * k + 1, d))
    for part in chunks(len(population), d):
        squashed, weight = columns.read(part)[1], weights[part]
        against = contexts[:, :, part].reshape(N_CONTEXTS * k, -1)
        against = np.vstack([against, columns.lengths[1, part]]) * weight
        differs = differs_of(population, part, squashed.shape).astype(float)
        by_gap += against @ squashed - np.outer(against.sum(axis=1), soft)
        by_differs += against @ differs
        if len(flagged):
            axis_means[flagged] += (columns.along_axes(squashed) * weight @ differs[:, flagged]).T
    by_gap[:, flagged] = by_differs[:, flagged]
    products = np.empty((k, d, 4))
    products[..., :3] = by_gap[:-1].reshape(k, N_CONTEXTS, d).transpose(0, 2, 1)
    products[..., 0], products[..., 3] = by_differs[:-1:N_CONTEXTS], by_gap[-1]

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
        axis_means=axis_means,
    )


def differs_of(population: Population, rows: slice | Ints, shape: tuple[int, ...]) -> Bools:
    return np.ones(shape, bool) if population.differs is None else population.differs(rows)


def _over(x: Floats) -> Floats:
    """1 / x, or 0 where x is mere rounding."""
    inverse: Floats = (x > 1e-6) / np.maximum(x, 1e-6)
    return inverse
