"""The posterior of a population's mean Shapley values, from permutations on some of its rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayeshap._core.evidence import Permutations
from bayeshap._core.population import Population
from bayeshap._core.posterior import MOST_DOF, Posterior
from bayeshap._core.types import Floats
from bayeshap._estimators.permutations.regression import Prediction, Regression, without_regression
from bayeshap._estimators.permutations.strata import N_STRATA, Seen, differing
from bayeshap._estimators.permutations.two_stage import (
    Estimate,
    Sample,
    Sampled,
    adding_to_zero,
    estimate,
)

ROUNDING = 1e-13  # a contribution this small beside the largest is zero
FEWEST_TO_REGRESS = 6  # rows
# A verdict needs so many permutations, so many of them not all zero, unless there are very many.
FEWEST_TRUSTED, FEWEST_ACTIVE, VERY_MANY = 24, 10, 2048


def fit_permutations(
    evidence: Permutations,
    population: Population,
    previous: Posterior | None,
    *,
    n0: float | None = 0,
    s0: float | None = None,
    noise: float | None = None,
    offset: Floats | None = None,
) -> Posterior:
    """The posterior under the regression estimator, for a sample from `propose_permutations`.

    The noise is the residual of one permutation's estimate of one value. `noise` is its
    known standard deviation; or else `s0` is a guess at it that is worth `n0` permutations.
    `offset` (d, k) is the known mean of a control variate that the contributions are net of.
    """
    seen = Seen.of(evidence, population)
    regression = _regression(population, seen)
    estimates: list[Estimate] = []
    units, enough, first = [], True, None
    for output, (unit, sample) in enumerate(_samples(evidence, population, seen, offset)):

        def fit(sample: Sample, output: int = output) -> Estimate:
            return estimate(sample, _predict(regression, sample, output))

        first = first or sample
        if output == 1 and _mirrored(first, sample):
            estimates.append(replace(estimates[0], mean=-estimates[0].mean))
        elif evidence.control is not None:
            estimates.append(evidence.control.estimate(sample, output, unit, fit))
        else:
            estimates.append(fit(sample))
        units.append(unit)
        enough &= _enough(sample, population.totals[:, output])
    assert first is not None
    posterior = _joined(estimates, np.array(units), seen, enough)
    if offset is not None:
        posterior = replace(posterior, mean=posterior.mean + offset)
    if noise is not None:
        return _with_noise(posterior, first, noise, np.inf)
    return _with_noise(posterior, first, s0, n0) if n0 and s0 is not None else posterior


def fit_mean(evidence: Permutations, population: Population) -> Posterior:
    """The plain mean of the row means, for permutations that were not chosen actively."""
    seen = Seen.of(evidence, population, stratified=False)
    # With most rows seen once and few twice, only the regression's errors show how little of
    # the spread is within rows. They narrow the intervals, and leave the mean as it is.
    regression = _regression(population, seen) if seen.own.sum() > 0.2 else None
    estimates, units, enough = [], [], True
    for output, (unit, sample) in enumerate(_samples(evidence, population, seen)):
        bound = None if regression is None else _predict(regression, sample, output).errors
        estimates.append(estimate(sample, without_regression(sample.means, seen), bound))
        units.append(unit)
        enough &= _enough(sample, population.totals[:, output])
    posterior = _joined(estimates, np.array(units), seen, enough)
    assert isinstance(posterior.state, Sampled)
    return replace(posterior, state=replace(posterior.state, residual_squares=None))


def raw_statistics(
    evidence: Permutations, population: Population
) -> Iterator[tuple[float, Sample, Prediction]]:
    """For each output, its unit and all that `estimate` reads: what the calibration caches."""
    seen = Seen.of(evidence, population)
    regression = _regression(population, seen)
    for output, (unit, sample) in enumerate(_samples(evidence, population, seen)):
        yield unit, sample, _predict(regression, sample, output)


def held_out(evidence: Permutations, population: Population) -> tuple[Floats, Floats, Floats]:
    """Each permutation's estimate, its prediction from the other rows, and the sd of the
    difference in its stratum, each (n, d, k). A lone row's permutations predict one another."""
    seen, n = Seen.of(evidence, population), len(evidence)
    regression = _regression(population, seen, always=True)
    predicted, sd = np.empty((2, *evidence.contributions.shape))
    members = np.repeat(seen.labels, seen.counts)[:, None] == np.arange(N_STRATA)
    for output, (unit, sample) in enumerate(_samples(evidence, population, seen)):
        if len(seen.rows) == 1:
            guess = (n * sample.means - sample.permutations) / max(n - 1, 1)
        else:
            errors = _predict(regression, sample, output).errors
            guess = np.repeat(sample.means - errors, seen.counts, axis=1)
        squares = (sample.permutations - guess) ** 2
        pooled = squares.mean(axis=1, keepdims=True)
        variance = (squares @ members + 4 * pooled) / (members.sum(axis=0) + 4)
        predicted[seen.order, :, output] = guess.T * unit
        sd[seen.order, :, output] = np.sqrt(members @ variance.T) * unit
    outputs = range(predicted.shape[2])
    return np.stack([evidence.of_output(output) for output in outputs], axis=2), predicted, sd


def _regression(population: Population, seen: Seen, always: bool = False) -> Regression | None:
    needed = always or seen.others.any() or seen.counts.min() == 1
    if population.covariates is None or len(seen.rows) < FEWEST_TO_REGRESS or not needed:
        return None
    return Regression(population, seen)


def _predict(regression: Regression | None, sample: Sample, output: int) -> Prediction:
    if regression is None:
        return without_regression(sample.means, sample.seen)
    return regression.predict(sample.means, output)


def _samples(
    evidence: Permutations, population: Population, seen: Seen, offset: Floats | None = None
) -> Iterator[tuple[float, Sample]]:
    """Each output's unit, and its permutations in that unit. One at a time, to bound the memory."""
    d, mass = evidence.n_players, differing(population)
    if mass is None or population.differs is None:
        mass, tries = np.ones(d), np.full(d, float(len(evidence)))
        left = np.full(d, seen.others.sum())
    else:
        tries, covered = np.stack([seen.counts, seen.own]) @ population.differs(seen.rows)
        left = np.where(mass - covered > 1e-9 * mass, mass - covered, 0)
    totals = population.total - (0 if offset is None else offset.sum(axis=0))
    for output, total in enumerate(totals):
        found = evidence.of_output(output).take(seen.order, 0).T.copy()
        largest = np.maximum(found.max(axis=1), -found.min(axis=1))
        unit = float(max(abs(total), largest.max())) or 1.0
        found *= ((largest > ROUNDING * unit) / unit)[:, None]
        known = None if population.noisy else float(total / unit)
        yield unit, Sample(seen, found, seen.means(found), known, mass, left, tries)


def _mirrored(first: Sample, second: Sample) -> bool:
    totals = abs((first.total or 0) + (second.total or 0))
    return bool(totals < 1e-12 and np.abs(first.permutations + second.permutations).max() < 1e-12)


def _joined(estimates: list[Estimate], units: Floats, seen: Seen, enough: bool) -> Posterior:
    scale = np.stack([e.scale for e in estimates]) * units[:, None, None] ** 2
    variances = np.maximum(np.einsum("kdd->k", scale), 0)
    between = float(variances @ [e.between for e in estimates])
    residual_squares = np.stack([e.residual_squares for e in estimates])
    residual_squares[:, :, 0] *= (units[:, None, None] / units.max()) ** 2
    within = np.column_stack([e.within for e in estimates]) * units**2
    return Posterior(
        mean=np.column_stack([e.mean for e in estimates]) * units,
        scale=scale,
        dof=np.column_stack([e.dof for e in estimates]),
        trusted=enough and not any(e.inconsistent for e in estimates),
        sources={"background rows": between, "coalitions": float(variances.sum()) - between},
        state=Sampled(float(seen.own.sum()), residual_squares.mean(axis=0), within),
    )


def _enough(sample: Sample, totals: Floats) -> bool:
    n, active = len(sample.seen.order), np.count_nonzero(sample.permutations.any(axis=0))
    if not active:
        return not totals.any()
    return bool(n >= FEWEST_TRUSTED and (active >= FEWEST_ACTIVE or n >= VERY_MANY))


def _with_noise(posterior: Posterior, sample: Sample, sd: float, worth: float) -> Posterior:
    """Pool the sample variance with that of noise `sd`, counted as `worth` permutations."""
    seen = sample.seen
    stated = np.diag(sd**2 * sample.mass * (seen.weights**2 / seen.counts).sum())
    if sample.total is not None:
        stated = adding_to_zero(stated, sample.mass)
    kept = len(seen.order) / (len(seen.order) + worth)
    sources = {name: kept * part for name, part in posterior.sources.items()}
    sources["coalitions"] += (1 - kept) * float(np.trace(stated)) * len(posterior.scale)
    return replace(
        posterior,
        scale=kept * posterior.scale + (1 - kept) * stated,
        dof=np.minimum(posterior.dof + worth, MOST_DOF),
        sources=sources,
    )
