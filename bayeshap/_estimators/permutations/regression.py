"""The regression of each row's values on what is known of every row.

A player's value for a row is regressed on the row's own cell (see `Columns.shapes`), on the
row's total, on products of these, and on one learnt mix of the other cells. The regressors'
means over the population are known, so the fit predicts the mean of the unseen rows. Each
coefficient has a normal prior that scales with the player's values.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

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
from bayeshap._estimators.permutations.strata import ODD, Seen, differing

# Prior standard deviations of a term, as shares of the root mean square of the player's values.
LINEAR, RAMPS, STEP, PRODUCT, MIX = 0.5, 1.5, 0.3, 0.2, 0.5
# Behind a link, every effect is multiplied by a function of the total, and that product can be as
# large as the effect. A player that seldom differs is seldom seen at an extreme total, so its fit
# has to extrapolate, and a narrow prior would always err to one side. This is its prior instead.
BY_TOTAL = 0.8
N_CONTEXTS = 4


@dataclass(frozen=True)
class Basis:
    """A player's "gap" is the background row's squashed cell less the explained row's. For a
    category it is 1 if they differ.

    Each player has p regressors: its shapes, "differs", differs * total, the gap times each of the
    other contexts, and the mix.
    """

    columns: Columns
    row_shapes: Floats  # (d, shapes)
    row_squashed: Floats  # (d,)
    # (k, 4, rows) the total, it and its square standardised, and how far out the row lies
    contexts: Floats
    gap_sizes: Floats  # (d,) root mean square
    scales: Floats  # (d, p) the coefficients' prior standard deviations
    means: Floats  # (k, d, p) over the population; the mix's is known only once it is fitted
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
    contexts = np.empty((k, N_CONTEXTS, len(population)))
    contexts[:, 0], contexts[:, 1] = totals / size, centred
    contexts[:, 2], contexts[:, 3] = standardised(squash(centred) ** 2), columns.lengths[1]

    flagged, crossed = columns.categorical, columns.axis_moments(weights)
    axis_means = crossed[:-1] - np.outer(soft, crossed[-1])
    axis_means[flagged] = 0
    by_gap, by_differs = np.zeros((2, N_CONTEXTS * k, d))
    for part in chunks(len(population), d):
        squashed, weight = columns.read(part)[1], weights[part]
        against = contexts[:, :, part].reshape(N_CONTEXTS * k, -1) * weight
        differs = differs_of(population, part, squashed.shape).astype(float)
        by_gap += against @ squashed - np.outer(against.sum(axis=1), soft)
        by_differs += against @ differs
        if len(flagged):
            axis_means[flagged] += (columns.along_axes(squashed) * weight @ differs[:, flagged]).T
    by_gap[:, flagged] = by_differs[:, flagged]

    gaps = moments[:, q + 2] - 2 * soft * moments[:, q + 1] + soft**2
    gaps[flagged] = mass[flagged]
    gap_sizes = np.sqrt(np.maximum(gaps, 1e-10))
    means = np.zeros((k, d, q + N_CONTEXTS + 2))
    means[..., :q], means[..., q] = moments[:, :q] - row_shapes, mass
    means[..., q + 1 : -1] = (by_gap / gap_sizes).reshape(k, N_CONTEXTS, d).transpose(0, 2, 1)
    means[..., q + 1] = by_differs[::N_CONTEXTS]

    widths = np.diff(columns.knots, axis=1)
    widths[flagged] = 1 / np.sqrt(widths.shape[1]) * RAMPS
    scales = np.ones(means.shape[1:])
    scales[:, 0] = LINEAR * _over(
        np.sqrt(abs(moments[:, q] - 2 * plain * moments[:, 0] + plain**2))
    )
    scales[:, 1 : widths.shape[1] + 1] = RAMPS / np.sqrt(widths.shape[1]) * _over(widths)
    scales[:, q] = STEP * _over(np.sqrt(mass))
    scales[:, q + 1 : -1], scales[:, -1] = PRODUCT, MIX
    scales[:, q + 2] += (BY_TOTAL - PRODUCT) * (1 - mass)
    return Basis(columns, row_shapes, soft, contexts, gap_sizes, scales, means, axis_means)


def differs_of(population: Population, rows: slice | Ints, shape: tuple[int, ...]) -> Bools:
    return np.ones(shape, bool) if population.differs is None else population.differs(rows)


def _over(x: Floats) -> Floats:
    """1 / x, or 0 where x is mere rounding."""
    inverse: Floats = (x > 1e-6) / np.maximum(x, 1e-6)
    return inverse


# Noise for each row, which keeps collinear regressors solvable when the fit is perfect.
LEAST_NOISE = {np.float64: 1e-8, np.float32: 3e-5}
# Single precision halves the time. It serves large samples, unless some fit is nearly perfect.
SINGLE_FROM, NEARLY_PERFECT = 256, 1e-3
ROUGH_NOISE = 0.05  # for the first fit, as a share of the mean square


@dataclass(frozen=True)
class Prediction:
    """For one output, what the regression says of the seen rows and of the rest."""

    errors: Floats  # (d, m) each seen row's mean, less its prediction from the other rows
    unseen: Floats  # (d,) the weighted sum of the predictions for the unseen rows
    # (d, m) what the regression adds to each row's weight, as far as the sample's regressors miss
    # the population's: the g-weights of Sarndal, Swensson and Wretman (1992), less the design's.
    shifts: Floats | None = None
    prior_error: Floats | float = 0.0  # (d,) the variance due to the shrinkage and to the mix
    # (d,) the share of each player's mean square that its own cell leaves unexplained
    unexplained: Floats | None = None


def without_regression(means: Floats, seen: Seen) -> Prediction:
    """Each row is predicted by the mean of the others."""
    weights = seen.weights
    centre = means @ weights
    errors = (means - centre[:, None]) / np.maximum(1 - weights, 0.5)
    # The errors come back in the estimate, where this leaves the weighted mean.
    return Prediction(errors, (means - errors) @ seen.others)


class Regression:
    """The regressors of the seen rows, for all players or for some, and for each output in turn."""

    def __init__(
        self, population: Population, seen: Seen, players: Ints | None = None, precise: bool = False
    ) -> None:
        assert population.covariates is not None
        self.population, self.seen = population, seen
        self.basis = basis = basis_of(population)
        kind: Any = np.float64 if precise or len(seen.rows) < SINGLE_FROM else np.float32
        self.kind, columns = kind, basis.columns
        self.players = own = np.arange(columns.n_players) if players is None else players
        plain, squashed = columns.read(seen.rows)
        self.values = self.plain = plain.T[own].astype(kind, order="C", copy=False)
        if not columns.all_plain:
            self.values = population.covariates.values(seen.rows).T[own]
        differs = differs_of(population, seen.rows, plain.shape)
        self.differs = differs.T[own].astype(kind, order="C")
        gaps = squashed.T[own] - basis.row_squashed[own, None]
        if len(columns.categorical):
            gaps = np.where(population.covariates.levels[own, None], self.differs, gaps)
        self.gaps = (gaps / basis.gap_sizes[own, None]).astype(kind, order="C", copy=False)
        # A row that stands for many is sampled thinly because it is easy: its noise is small.
        weights = seen.weights
        self.root = (weights / math.sqrt(weights @ weights / len(weights))).astype(kind)
        self.weights = np.array([seen.own, seen.others], kind)
        self.axes = columns.along_axes(squashed.astype(kind, copy=False))
        weighted = self.axes * self.root
        ridge = 2 * columns.n_players * np.eye(len(weighted))
        self.smoother = np.linalg.inv(weighted @ weighted.T + ridge).astype(kind) @ weighted
        self.leverage = np.einsum("rm,rm->m", self.smoother, weighted)

    @cached_property
    def precise(self) -> Regression:
        return Regression(self.population, self.seen, self.players, precise=True)

    def predict(self, means: Floats, output: int) -> Prediction:
        """`means` (players, m) are the seen rows' estimates of that output."""
        contexts = self.basis.contexts[output].take(self.seen.rows, axis=1)
        contexts = contexts.astype(self.kind, copy=False) * self.root
        # Blocks of players share one buffer: fresh memory costs more than the arithmetic.
        d, m = means.shape
        blocks, parts = list(chunks(d, max(min(3 * m, 6144), m))), []
        buffer = np.empty((2, blocks[0].stop, self.basis.scales.shape[1], m), self.kind)
        for block in blocks:
            space = buffer[:, : block.stop - block.start]
            self._regressors(block, contexts, space[0])
            if (found := self._solve(means[block], block, output, space)) is None:
                return self.precise.predict(means, output)
            parts.append(found)
        return Prediction(*(np.concatenate(each, dtype=float) for each in zip(*parts, strict=True)))

    def _regressors(self, block: slice, contexts: Floats, terms: Floats) -> None:
        """Fill `terms` (players, p, m) with the regressors times `root`, but for the mix."""
        basis, gaps, differs = self.basis, self.gaps[block], self.differs[block]
        players, q = self.players[block], basis.row_shapes.shape[1]
        basis.columns.shapes(self.values[block], self.plain[block], players, terms[:, :q])
        terms[:, :q] -= basis.row_shapes[players, :, None].astype(self.kind)
        terms[:, q] = differs
        terms[:, : q + 1] *= self.root
        np.multiply(differs, contexts[0], out=terms[:, q + 1])
        np.multiply(gaps[:, None], contexts[1:], out=terms[:, q + 2 : -1])

    def _solve(
        self, means: Floats, block: slice, output: int, space: Floats
    ) -> tuple[Floats, ...] | None:
        """Those players' part of a `Prediction`, or None if single precision is too coarse."""
        basis, root, gaps, kind = self.basis, self.root, self.gaps[block], self.kind
        players, weights = self.players[block], self.weights
        scales, totals = basis.scales[players], basis.means[output, players]
        (terms, spare), m, q = space, len(root), basis.row_shapes.shape[1] + 1
        least, target = LEAST_NOISE[kind] * m, means * root
        size = np.sqrt(_dot(target, target) / m + 1e-300)
        target = (target / size[:, None]).astype(kind, copy=False)
        terms[:, -1] = target  # until the mix is known, so that one product serves both fits
        gram = (terms @ terms.transpose(0, 2, 1)).astype(float, copy=False)
        moments = gram[:, -1].copy()

        # A first fit, on the player's own cell, shows the noise and what is left to explain.
        rough = np.full(len(means), max(ROUGH_NOISE, least))
        for _ in range(3):
            inverse = _covariance(gram[:, :q, :q], scales[:, :q], rough)
            left = target - ((moments[:, None, :q] @ inverse).astype(kind) @ terms[:, :q])[:, 0]
            used = np.einsum("bpq,bpq->b", inverse, gram[:, :q, :q])
            noise = _dot(left, left) / np.maximum(m - used, 1)
            if kind is np.float32 and ((noise < NEARLY_PERFECT) & (noise > 0)).any():
                return None
            # A nearly perfect fit leaves only its own shrinkage, so fit again with less of that.
            noise += least
            close = (noise < rough / 20) & (noise > 2 * least)
            if not close.any():
                break
            rough[close] = noise[close]

        # The mix is gap * (a linear function of all cells). One smoother serves all players,
        # and no row's own value takes part in its own regressor.
        left *= gaps / (0.9 * (gaps * gaps) @ root**2 / m + 0.1)[:, None]
        slopes = left @ self.smoother.T
        mix = slopes @ self.axes * gaps
        own_mix = gaps * left * self.leverage
        terms[:, -1] = mix * root - own_mix
        gram[:, -1] = gram[:, :, -1] = (terms @ terms[:, -1, :, None])[..., 0]
        moments[:, -1] = _dot(terms[:, -1], target)
        inverse = _covariance(gram, scales, noise)
        # A negative slope would read the row's own value back from its absence: drop the mix.
        last = inverse[:, -1] / np.sqrt(inverse[:, -1, -1:])
        last *= _dot(last, moments)[:, None] < 0
        inverse -= last[:, :, None] * last[:, None]

        # The unseen rows' totals of the regressors, and how far the sample's expansion misses them.
        own, others = (terms @ each for each in weights / root)
        own[:, -1], others[:, -1] = weights @ mix.T
        totals[:, -1] = _dot(slopes, basis.axis_means[players]) / basis.gap_sizes[players]
        totals -= own
        solved = np.array([moments, totals - others]).swapaxes(0, 1) @ inverse
        fitted, shifts = (solved.astype(kind) @ terms).swapaxes(0, 1)
        leverage = np.matmul(inverse.astype(kind), terms, out=spare)
        leverage = np.einsum("bpm,bpm->bm", leverage, terms)
        errors = (target - fitted) / np.maximum(1 - leverage, 1e-12)
        # The prior scales with the noise, which a perfect fit shows to be far below its floor.
        shrunk = solved[:, 1] / np.where(scales > 0, scales, np.inf)
        prior_error = _dot(shrunk, shrunk) * noise * np.minimum(noise, _dot(errors, errors) / m)
        errors = errors / root * size[:, None]
        # Among c like rows, a seen row's mix is learnt from the other c - 1, and an unseen row's
        # from all c. The fit would overshoot by c / (c - 1), and no held-out error would show it.
        # A seen row's own part of its mix estimates that excess in the rows that it stands for.
        excess = own_mix * (weights[1] / root) * solved[:, 0, -1:].astype(kind)
        unseen = size * (_dot(solved[:, 0], totals) - excess.sum(axis=1))
        # In the small strata that rests on few rows. Elsewhere it is part of the held-out errors.
        excess = excess[:, self.seen.labels >= ODD]
        prior_error += _dot(excess, excess)
        return errors, unseen, shifts * root, prior_error * size**2, noise - least


def _covariance(gram: Floats, scales: Floats, noise: Floats) -> Floats:
    """For each player, the coefficients' posterior covariance, over the noise's variance."""
    outer = scales[:, :, None] * scales[:, None]
    precision = gram * outer
    np.einsum("bpp->bp", precision)[...] += noise[:, None]
    covariance: Floats = np.linalg.inv(precision) * outer
    return covariance


def _dot(first: Floats, second: Floats) -> Floats:
    products: Floats = np.vecdot(first, second)
    return products
