"""The posterior of a population's mean Shapley values, from permutations on some of its rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayeshap._core.evidence import Permutations
from bayeshap._core.population import Population
from bayeshap._core.posterior import MOST_DOF, Posterior
from bayeshap._core.types import Floats
from bayeshap._estimators.permutations.control_variate import WithGradients, controlled
from bayeshap._estimators.permutations.regression import Prediction, Regression, without_regression
from bayeshap._estimators.permutations.state import Sampled
from bayeshap._estimators.permutations.strata import N_STRATA, Seen, differing
from bayeshap._estimators.permutations.two_stage import Estimate, Sample, adding_to_zero, estimate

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
    units, samples = _samples(evidence, population, seen, offset)
    estimates: list[Estimate] = []
    for output, sample in enumerate(samples):

        def fit(sample: Sample, output: int = output) -> Estimate:
            return estimate(sample, _predict(regression, sample, output))

        if output == 1 and _mirrored(samples[0], sample):
            estimates.append(replace(estimates[0], mean=-estimates[0].mean))
        elif isinstance(evidence, WithGradients) and evidence.sizes[output]:
            estimates.append(controlled(sample, evidence, output, units[output], fit))
        else:
            estimates.append(fit(sample))
    posterior = _joined(estimates, samples, units, population)
    if offset is not None:
        posterior = replace(posterior, mean=posterior.mean + offset)
    if noise is not None:
        return _with_noise(posterior, samples[0], noise, np.inf)
    return _with_noise(posterior, samples[0], s0, n0) if n0 and s0 is not None else posterior


def fit_mean(evidence: Permutations, population: Population) -> Posterior:
    """The plain mean of the row means, for permutations that were not chosen actively."""
    seen = Seen.of(evidence, population, stratified=False)
    # With most rows seen once and few twice, only the regression's errors show how little of
    # the spread is within rows. They narrow the intervals, and leave the mean as it is.
    regression = _regression(population, seen) if seen.own.sum() > 0.2 else None
    units, samples = _samples(evidence, population, seen)
    estimates = []
    for output, sample in enumerate(samples):
        bound = None if regression is None else _predict(regression, sample, output).errors
        estimates.append(estimate(sample, without_regression(sample.means, seen), bound))
    posterior = _joined(estimates, samples, units, population)
    return replace(posterior, state=Sampled(float(seen.own.sum())))


def held_out(evidence: Permutations, population: Population) -> tuple[Floats, Floats, Floats]:
    """Each permutation's estimate, its prediction from the other rows, and the sd of the
    difference in its stratum, each (n, d, k). A lone row's permutations predict one another."""
    seen, n = Seen.of(evidence, population), len(evidence)
    regression = _regression(population, seen, always=True)
    units, samples = _samples(evidence, population, seen)
    predicted, sd = np.empty((2, *evidence.contributions.shape))
    members = np.repeat(seen.labels, seen.counts)[:, None] == np.arange(N_STRATA)
    for output, sample in enumerate(samples):
        if len(seen.rows) == 1:
            guess = (n * sample.means - sample.permutations) / max(n - 1, 1)
        else:
            errors = _predict(regression, sample, output).errors
            guess = np.repeat(sample.means - errors, seen.counts, axis=1)
        squares = (sample.permutations - guess) ** 2
        pooled = squares.mean(axis=1, keepdims=True)
        variance = (squares @ members + 4 * pooled) / (members.sum(axis=0) + 4)
        predicted[seen.order, :, output] = guess.T * units[output]
        sd[seen.order, :, output] = np.sqrt(members @ variance.T) * units[output]
    return evidence.contributions, predicted, sd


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
) -> tuple[Floats, list[Sample]]:
    """Each output's unit, and its permutations in that unit."""
    d, mass = evidence.n_players, differing(population)
    if mass is None or population.differs is None:
        mass, tries = np.ones(d), np.full(d, float(len(evidence)))
        met, left = np.full(d, float(len(seen.rows))), np.full(d, seen.others.sum())
    else:
        each_row = np.stack([np.ones(len(seen.rows)), seen.counts, seen.own])
        met, tries, covered = each_row @ population.differs(seen.rows)
        left = np.where(mass - covered > 1e-9 * mass, mass - covered, 0)
    totals = population.total - (0 if offset is None else offset.sum(axis=0))
    units = np.abs(totals)

    def each() -> Iterator[Sample]:
        for output, total in enumerate(totals):
            permutations = np.ascontiguousarray(
                evidence.contributions[..., output].take(seen.order, 0).T
            )
            largest = np.maximum(permutations.max(axis=1), -permutations.min(axis=1))
            units[output] = max(units[output], largest.max()) or 1.0
            permutations *= ((largest > ROUNDING * units[output]) / units[output])[:, None]
            known = None if population.noisy else float(total / units[output])
            yield Sample(
                seen, permutations, seen.means(permutations), known, mass, left, met, tries
            )

    return units, list(each())


def _mirrored(first: Sample, second: Sample) -> bool:
    totals = abs((first.total or 0) + (second.total or 0))
    return bool(totals < 1e-12 and np.abs(first.permutations + second.permutations).max() < 1e-12)


def _joined(
    estimates: list[Estimate], samples: list[Sample], units: Floats, population: Population
) -> Posterior:
    scale = np.stack([e.scale for e in estimates]) * units[:, None, None] ** 2
    variances = np.maximum(np.einsum("kdd->k", scale), 0)
    between = float(variances @ [e.between for e in estimates])
    residual_squares = np.stack([e.residual_squares for e in estimates])
    residual_squares[:, :, 0] *= (units[:, None, None] / units.max()) ** 2
    return Posterior(
        mean=np.column_stack([e.mean for e in estimates]) * units,
        scale=scale,
        dof=np.column_stack([e.dof for e in estimates]),
        trusted=all(
            not e.inconsistent and _enough(sample, population.totals[:, output])
            for output, (e, sample) in enumerate(zip(estimates, samples, strict=True))
        ),
        sources={"background rows": between, "coalitions": float(variances.sum()) - between},
        state=Sampled(float(samples[0].seen.own.sum()), residual_squares.mean(axis=0)),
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
