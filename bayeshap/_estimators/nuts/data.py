"""The evidence as NUTS sees it: without units, whitened, and padded to a fixed shape.

A regression's own likelihood gives the wrong width: pairs are drawn without replacement and
by choice, and the residuals are not independent noise. So its curvature is adjusted.
Where the normal likelihood with one noise scale has moved by one standard error, the values have
moved by one of the conjugate posterior's. Other likelihoods shift and scale from there.

Any weights but the Shapley kernel's give a bias that more data do not remove. So noise by size
changes the variance and what counts as an outlier, and leaves each size its weight. A Student-t
does change the weights, so the square of its shift from least squares is added to the variance.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, stdtrit

from bayeshap._core.algebra import pair_sizes, regression_weights
from bayeshap._core.evidence import Pairs, Permutations
from bayeshap._core.population import Population
from bayeshap._core.posterior import MOST_DOF, Posterior
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.coalitions.sparse.fit import held_out
from bayeshap._estimators.permutations import fit as background

BANDS = 6  # of pair sizes: 1, 2, 3 to 4, 5 to 8, 9 to 16, and more
BLOCK = 128  # observations that are scored at a time; only blocks in use cost time
SEATS = 16  # features are padded to a multiple of this, so that few programs serve all
BATCHES = 32  # of permutations
LEAST_NOISE = 1e-3  # as a share of the least-squares noise; keeps the posterior proper


@dataclass(frozen=True)
class Regression:
    """One output's observations. Only the residuals of `response` on `design` matter."""

    design: Floats  # (n, d)
    response: Floats  # (n,)
    weights: Floats  # (n,)
    bands: Ints  # (n,) observations in a band share a noise scale


class Data(NamedTuple):
    """The model's arrays, over d padded features. values = unit * (centre + scale * root @ v)."""

    unit: float
    centre: Floats  # (d,)
    shift: Floats  # (d,) the centre less the conjugate mean
    root: Floats  # (d, d); its columns add up to zero
    inverse: Floats  # (d, d) the root's pseudo-inverse
    free: Floats  # (d,) 1 for a value that is uncertain, else 0
    dof: float  # of the scale, apart from what the observations below say of it
    unscored: Floats  # (d, d) projects v on the directions that they say nothing of
    design: Floats  # (blocks, BLOCK, d)
    residuals: Floats  # (blocks, BLOCK) at the centre
    bands: Floats  # (blocks, BLOCK, BANDS) one-hot; zero for padding
    blocks: int  # in use
    counts: Floats  # (BANDS,) observations in each band
    log_noise: Floats  # (BANDS,) a first estimate of each band's noise
    robust: bool


def from_pairs(
    evidence: Pairs, flat: Posterior, interactions: bool, by_size: bool
) -> list[Regression]:
    """Each output's regression. Modelled interactions are taken out as held-out predictions."""
    coalitions = evidence.coalitions
    design = coalitions.astype(float) - 0.5
    if interactions:
        observed, predicted, *_ = held_out(evidence, flat)
        residuals = (observed - predicted)[-len(evidence) :]  # any unpaired coalitions come first
    else:
        residuals = evidence.odd - design @ flat.mean
    weights = regression_weights(coalitions)[0]
    bands = _bands(pair_sizes(coalitions), 2 * evidence.n_players) * by_size
    return [Regression(design, column, weights, bands) for column in residuals.T]


def _bands(sizes: Ints, least: int) -> Ints:
    """Each pair's band. Thin ones are joined: the regression could fit them without residual."""
    octaves = np.minimum(np.ceil(np.log2(sizes)), BANDS - 1).astype(int)
    joined, band, held = np.zeros(BANDS, int), 0, 0
    for octave, count in enumerate(np.bincount(octaves, minlength=BANDS)):
        joined[octave], held = band, held + count
        if held >= least:
            band, held = band + 1, 0
    bands: Ints = np.minimum(joined, max(band - 1, 0))[octaves]
    return bands


def from_permutations(evidence: Permutations, population: Population) -> list[Regression]:
    """Each output's regression, on the means of batches of permutations.

    Single permutations are skewed, so a robust fit to them would miss their mean however many there
    were. Means of batches grow symmetric, and a wild permutation still stands out in its batch.
    """
    observed, predicted, _ = background.held_out(evidence, population)
    n, d, _ = observed.shape
    count = min(BATCHES, n)
    residuals = observed - predicted
    means = np.stack([residuals[start::count].mean(axis=0) for start in range(count)])
    sizes = np.bincount(np.arange(n) % count)
    design, regressions = np.tile(np.eye(d), (count, 1)), []
    for batch in means.transpose(2, 0, 1):
        apart = np.abs(batch - np.median(batch, axis=0))
        typical = np.maximum(np.quantile(apart, 0.9, axis=0), 0.1 * apart.mean(axis=0))
        typical = np.maximum(typical / (typical.max() or 1.0), 1e-5)
        weights: Floats = np.outer(sizes, typical**-2).ravel().astype(float)
        regressions.append(Regression(design, batch.ravel(), weights, np.zeros(count * d, int)))
    return regressions


def standardised(
    flat: Posterior,
    output: int,
    regression: Regression | None,
    robust: bool,
    players: Ints,
    width: int,
) -> tuple[Data, Floats]:
    """One output's data, and a root (d, any) of the errors besides: the total's, and the bias.

    With no `regression`, the likelihood is the conjugate one, held by its sufficient statistics.
    """
    width = -(-width // SEATS) * SEATS
    spread = flat.spread[:, output]
    unit = float(spread.max()) or 1.0
    free = np.flatnonzero(spread > 0)
    m = len(free)
    scale, dof, of_total = _split(flat.scale[output] / unit**2, flat.dof[:, output], free)
    # An orthonormal basis of the moves that add up to zero.
    basis = np.linalg.eigh(np.eye(m) - 1 / max(m, 1))[1][:, 1:]
    root = _power(basis.T @ scale @ basis, 0.5)
    fit = None if regression is None else _first_fit(regression, free, basis, robust)
    seats = np.zeros((width, basis.shape[1]))
    seats[players[free]] = basis
    n = 0 if fit is None else len(fit.residuals)
    room = 16
    while room * BLOCK < n:
        room *= 16
    design, residuals = np.zeros((room * BLOCK, width)), np.zeros(room * BLOCK)
    bands, log_noise = np.zeros((room * BLOCK, BANDS)), np.zeros(BANDS)
    besides = of_total[:, None]
    centre, shift, unscored = np.zeros(width), np.zeros(width), np.eye(width)
    if fit is not None and regression is not None:
        design[:n], residuals[:n], log_noise = fit.design @ seats.T, fit.residuals, fit.log_noise
        bands[np.arange(n), regression.bands] = 1
        shift = seats @ fit.shift / unit
        bias = np.zeros((len(spread), m))
        bias[free] = _bias(basis @ root, shift[players[free]])
        root, besides = root @ fit.root, np.hstack([besides, bias])
        unscored -= seats @ seats.T
        dof = 1 / max(1 / dof - 1 / (n - m + 1), 1 / MOST_DOF)
    centre[players] = flat.mean[:, output] / unit
    data = Data(
        unit=unit,
        centre=centre + shift,
        shift=shift,
        root=seats @ root @ seats.T,
        inverse=seats @ np.linalg.inv(root) @ seats.T,
        free=seats.any(axis=1).astype(float),
        dof=dof,
        unscored=unscored,
        design=design.reshape(room, BLOCK, width),
        residuals=residuals.reshape(room, BLOCK),
        bands=bands.reshape(room, BLOCK, BANDS),
        blocks=-(-n // BLOCK),
        counts=bands.sum(axis=0),
        log_noise=log_noise,
        robust=robust,
    )
    return data, besides * unit


def _split(scale: Floats, dofs: Floats, free: Ints) -> tuple[Floats, float, Floats]:
    """The free values' scale matrix given their total, their one dof, and the total's part."""
    of_total = np.zeros(len(scale))
    if scale.sum() > 1e-10:
        of_total = scale.sum(axis=1) / np.sqrt(scale.sum())
    if len(free) < 2:
        return np.zeros((len(free), len(free))), MOST_DOF, of_total
    scale, dofs = (scale - np.outer(of_total, of_total))[np.ix_(free, free)], dofs[free]
    # Values with fewer degrees of freedom than the common one keep their 95% interval.
    dof = float(1 / np.mean(1 / dofs))
    stretch = stdtrit(dofs, 0.975) / stdtrit(dof, 0.975)
    scale = scale * np.outer(stretch, stretch)
    # Fewer permutations than players leave the matrix singular; a prior needs it to have full rank.
    variances = np.maximum(np.diag(scale), 1e-9)
    scale = scale + np.diag(1e-3 * variances)
    keep_total = np.eye(len(free)) - (variances / variances.sum())[:, None]
    return keep_total @ scale @ keep_total.T, dof, of_total


def _bias(root: Floats, shift: Floats) -> Floats:
    """A root of the bias's variance: half along the shift, half of its size in any direction."""
    usual = np.sqrt(np.mean(shift**2 / np.sum(root**2, axis=1)))
    bias: Floats = np.column_stack([shift, usual * root]) / np.sqrt(2)
    return bias


class _Fit(NamedTuple):
    shift: Floats  # (p,) from the least-squares estimate, in the output's units
    root: Floats  # (p, p) of its variance, in least-squares standard errors
    design: Floats  # (n, p) of v
    residuals: Floats  # (n,)
    log_noise: Floats  # (BANDS,)


def _first_fit(regression: Regression, free: Ints, basis: Floats, robust: bool) -> _Fit | None:
    """Fit the noise model by reweighted least squares. None if no residual is left to model."""
    weights = np.sqrt(regression.weights)
    design = weights[:, None] * regression.design[:, free] @ basis
    n, p = design.shape
    if p == 0 or n <= p:
        return None
    to_values = _power(design.T @ design, -0.5)
    design = design @ to_values
    response = weights * regression.response
    response = response - design @ (design.T @ response)
    size = np.sqrt(response @ response / (n - p))
    if size == 0:
        return None
    response, bands = response / size, regression.bands
    counts = np.bincount(bands, minlength=BANDS) * (n - p) / n
    variances, trust = np.ones(BANDS), np.ones(n)
    tails = 2 + np.geomspace(0.1, 100, 16)
    for _ in range(40):
        precision = trust / variances[bands]
        gram = (design.T * precision) @ design
        move = np.linalg.solve(gram, design.T @ (precision * response))
        squares = (response - design @ move) ** 2
        sums = np.bincount(bands, trust * squares, BANDS)
        variances = (sums + sums.sum() / (n - p)) / (counts + 1) + LEAST_NOISE**2
        if robust:
            squares = squares / variances[bands] * n / (n - p)
            score = n * (gammaln((tails + 1) / 2) - gammaln(tails / 2) - np.log(tails) / 2)
            score -= (tails + 1) / 2 * np.log1p(squares / tails[:, None]).sum(axis=1)
            tail = tails[np.argmax(score + np.log(tails - 2) - tails / 10)]
            trust = (tail + 1) / (tail + squares)
    # The values' own estimate keeps the kernel's weights, and has a sandwich for its variance.
    influence = np.linalg.solve((design.T * trust) @ design, design.T)
    return _Fit(
        shift=size * to_values @ influence @ (trust * response),
        root=_power((influence * trust * variances[bands]) @ influence.T, 0.5),
        design=design @ _power(gram, -0.5),
        residuals=response - design @ move,
        log_noise=np.log(variances) / 2,
    )


def _power(matrix: Floats, exponent: float) -> Floats:
    """Of a symmetric matrix that is positive definite but for rounding."""
    values, vectors = np.linalg.eigh(matrix)
    power: Floats = (
        vectors * np.maximum(values, 1e-15 * values.max(initial=0)) ** exponent
    ) @ vectors.T
    return power
