"""The posterior of a population's mean Shapley values, from permutations on some of its rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayeshap._core.evidence import Permutations
from bayeshap._core.population import Population
from bayeshap._core.posterior import MOST_DOF, Posterior
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.permutations.regression import Prediction, Regression, without_regression
from bayeshap._estimators.permutations.screen import Findings, largest_curvature
from bayeshap._estimators.permutations.strata import N_STRATA, Seen, differing
from bayeshap._estimators.permutations.two_stage import (
    TINY,
    Estimate,
    Sample,
    Sampled,
    adding_to_zero,
    estimate,
    given_total,
)

ROUNDING = 1e-13  # a contribution this small beside the largest is zero
PERFECT = 1e-3  # a fit whose variance is so small beside that of an unseen effect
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
) -> Posterior:
    """The posterior under the regression estimator, for a sample from the `Sampler`.

    The noise is the residual of one permutation's estimate of one value. `noise` is its
    known standard deviation; or else `s0` is a guess at it that is worth `n0` permutations.
    """
    levels = [_Fitted.of(level, population) for level in _levels(evidence, population)]
    if evidence.flips is None:
        (only,) = levels
        posterior = _joined(only.estimates, only.units, only.seen, only.enough)
        posterior = replace(posterior, mean=posterior.mean + only.offset)
    else:
        posterior = _across_levels(levels, population)
    if noise is not None:
        return _with_noise(posterior, levels, population, noise, np.inf)
    return (
        _with_noise(posterior, levels, population, s0, n0) if n0 and s0 is not None else posterior
    )


@dataclass(frozen=True)
class _Level:
    """The permutations and the first draws, for players that were measured in them all."""

    evidence: Permutations  # its contributions are net of any control
    players: Ints | None = None  # None: all, and in permutations alone
    offset: Floats | None = None  # (players, k) the known mean of that control
    unscreened: Floats | None = None  # (players, k) see `Findings.unsampled_error`
    findings: Findings | None = None


def _levels(evidence: Permutations, population: Population) -> Iterator[_Level]:
    """A level for each distinct number of flips, from the fewest. The first has every player,
    since the others' tails show what a player that has looked quiet may hide."""
    flips, k = evidence.flips, population.totals.shape[1]
    counts = np.zeros(evidence.n_players, np.intp) if flips is None else flips.counts
    findings = None if evidence.screen is None else Findings.of(evidence.screen, population)
    largest = None if findings is None or not len(findings.rows) else largest_curvature(evidence)
    if flips is not None:
        head = np.stack([evidence.of_output(output) for output in range(k)], axis=2)
        evidence = replace(evidence, units=None, inclusion=None)
    for level, count in enumerate(sorted(set(counts.tolist()))):
        (players,) = np.nonzero((counts == count) | (level == 0))
        own, flipped, offset, unscreened = evidence, None, None, None
        if flips is not None:
            taken, rows = flips.first(count, players), [evidence.rows, flips.rows[:count]]
            both, flipped = [head.take(players, axis=1), taken[..., :k]], taken[..., k:]
            own = replace(own, rows=np.concatenate(rows), contributions=np.concatenate(both))
        # A compiled model that `refine` was handed behind a function has lost its control.
        if evidence.control is not None and (flipped is None or flipped.shape[2]):
            left, offset = evidence.control.net(own.rows, own.contributions, players, flipped)
            if offset is not None:
                # A known mean beyond every sampled value of the control is due to unsampled rows,
                # where nothing shows how well the control follows the model.
                largest_taken = np.abs(own.contributions - left).max(axis=0)
                unscreened = np.maximum(np.abs(offset) - largest_taken, 0)
            own = replace(own, contributions=left)
        if findings is not None and largest is not None:
            if flips is not None and count:
                largest = np.maximum(largest, np.abs(flips.curvatures[:count]).max(axis=0))
            errors = findings.unsampled_error(largest, own.rows)
            unscreened = np.broadcast_to(errors, (len(counts), k))[players]
        yield _Level(own, None if flips is None else players, offset, unscreened, findings)


@dataclass(frozen=True)
class _Fitted:
    """A level's estimate of each output, each in its own unit."""

    players: Ints
    seen: Seen
    estimates: list[Estimate]
    units: Floats  # (k,)
    offset: Floats  # (players, k)
    enough: bool  # whether the sample is large enough for a verdict
    tried: Bools  # (players,) whether each differs in some seen row

    @classmethod
    def of(cls, level: _Level, population: Population) -> Self:
        evidence = level.evidence
        seen = Seen.of(evidence, population)
        regression = _regression(population, seen, level.players)
        estimates: list[Estimate] = []
        units, enough, first = [], True, None
        for output, (unit, sample) in enumerate(_samples(level, population, seen)):

            def fit(sample: Sample, output: int = output, unit: float = unit) -> Estimate:
                prediction = _predict(regression, sample, output)
                if level.findings is not None:
                    sample = level.findings.added_to(sample, prediction.errors, output, unit)
                return estimate(sample, prediction)

            first = first or sample
            if output == 1 and _mirrored(first, sample):
                estimates.append(replace(estimates[0], mean=-estimates[0].mean))
            elif evidence.control is not None:
                estimates.append(evidence.control.estimate(sample, output, unit, fit))
            else:
                estimates.append(fit(sample))
            units.append(unit)
            enough &= _enough(sample, population.totals[:, output])
        players = np.arange(evidence.n_players) if level.players is None else level.players
        offset = np.zeros((len(players), len(units))) if level.offset is None else level.offset
        return cls(players, seen, estimates, np.array(units), offset, enough, sample.tries > 0)

    def terms(self, output: int, chosen: Bools) -> tuple[Floats, Floats]:
        """The error's terms of those players: (chosen, m) by row, and (chosen, n) by draw."""
        seen, several = self.seen, self.seen.counts > 1
        unseen, once, repeats = (part[chosen] for part in self.estimates[output].terms)
        inner = np.empty((len(once), len(seen.order)))
        inner[:, seen.order[seen.starts]] = once
        inner[:, seen.order[several.repeat(seen.counts)]] = repeats
        return unseen, inner


def _across_levels(levels: Sequence[_Fitted], population: Population) -> Posterior:
    """Each player's estimate from the last level that has it, and then all given their total.

    Two players' errors are correlated through the rows and the draws that they share.
    """
    lowest, d = levels[0], len(levels[0].players)
    last, tried = np.zeros(d, np.intp), np.zeros(d, bool)
    for number, level in enumerate(levels):
        last[level.players], tried[level.players] = number, level.tried
    chosen = [last[level.players] == number for number, level in enumerate(levels)]
    owners = [level.players[own] for level, own in zip(levels, chosen, strict=True)]
    estimates = []
    for output, unit in enumerate(lowest.units):
        (mean, dof, within, between), scale = np.zeros((4, d)), np.zeros((d, d))
        lower: list[tuple[Ints, Ints, Floats, Floats]] = []
        for level, own, players in zip(levels, chosen, owners, strict=True):
            found, ratio = level.estimates[output], level.units[output] / unit
            mean[players] = found.mean[own] * ratio + level.offset[own, output] / unit
            dof[players], within[players] = found.dof[own], found.within[own] * ratio**2
            scale[players[:, None], players] = found.scale[own][:, own] * ratio**2
            between[players] = found.between
            # The chance of an effect that no draw has shown falls as 1 / n. It is all the error
            # of a player whose draws have been zero, or have been fitted perfectly.
            fewer = len(lowest.seen.order) / len(level.seen.order)
            hidden = lowest.estimates[output].scale[players, players] * fewer**2
            variances = scale[players, players]
            quiet = (found.mean[own] == 0) | (variances < PERFECT * hidden)
            scale[players, players] = np.maximum(variances, hidden * quiet)
            by_row, by_draw = (part * ratio for part in level.terms(output, own))
            for others, rows, their_rows, their_draws in lower:
                shared = by_row.take(level.seen.rows.searchsorted(rows), axis=1) @ their_rows.T
                shared += by_draw[:, : their_draws.shape[1]] @ their_draws.T
                scale[players[:, None], others] = scale[others, players[:, None]] = shared
            lower.append((players, level.seen.rows, by_row, by_draw))
        share = float(between @ scale.diagonal() / (scale.trace() + TINY))
        # The last level's residuals guide the choice of further rows.
        joint = replace(found, mean=mean, scale=scale, dof=dof, between=share, within=within)
        estimates.append(given_total(joint, float(population.total[output] / unit), tried))
    return _joined(estimates, lowest.units, levels[-1].seen, lowest.enough)


def fit_mean(evidence: Permutations, population: Population) -> Posterior:
    """The plain mean of the row means, for permutations that were not chosen actively."""
    seen = Seen.of(evidence, population, stratified=False)
    # With most rows seen once and few twice, only the regression's errors show how little of
    # the spread is within rows. They narrow the intervals, and leave the mean as it is.
    regression = _regression(population, seen) if seen.own.sum() > 0.2 else None
    estimates, units, enough = [], [], True
    for output, (unit, sample) in enumerate(_samples(_Level(evidence), population, seen)):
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
    for output, (unit, sample) in enumerate(_samples(_Level(evidence), population, seen)):
        yield unit, sample, _predict(regression, sample, output)


def held_out(evidence: Permutations, population: Population) -> tuple[Floats, Floats, Floats]:
    """Each permutation's estimate, its prediction from the other rows, and the sd of the
    difference in its stratum, each (n, d, k). A lone row's permutations predict one another."""
    seen, n = Seen.of(evidence, population), len(evidence)
    regression = _regression(population, seen, always=True)
    predicted, sd = np.empty((2, *evidence.contributions.shape))
    members = np.repeat(seen.labels, seen.counts)[:, None] == np.arange(N_STRATA)
    for output, (unit, sample) in enumerate(_samples(_Level(evidence), population, seen)):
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


def _regression(
    population: Population, seen: Seen, players: Ints | None = None, always: bool = False
) -> Regression | None:
    needed = always or seen.others.any() or seen.counts.min() == 1
    if population.covariates is None or len(seen.rows) < FEWEST_TO_REGRESS or not needed:
        return None
    return Regression(population, seen, players)


def _predict(regression: Regression | None, sample: Sample, output: int) -> Prediction:
    if regression is None:
        return without_regression(sample.means, sample.seen)
    return regression.predict(sample.means, output)


def _samples(level: _Level, population: Population, seen: Seen) -> Iterator[tuple[float, Sample]]:
    """Each output's unit, and its permutations in that unit. One at a time, to bound the memory."""
    evidence, players = level.evidence, slice(None) if level.players is None else level.players
    d, mass = evidence.contributions.shape[1], differing(population)
    if mass is None or population.differs is None:
        mass, tries = np.ones(d), np.full(d, float(len(evidence)))
        left = np.full(d, seen.others.sum())
    else:
        mass, differs = mass[players], population.differs(seen.rows)[:, players]
        tries, covered = np.array([seen.counts, seen.own]) @ differs.astype(float)
        left = np.where(mass - covered > 1e-9 * mass, mass - covered, 0)
    totals = population.total - (0 if level.offset is None else level.offset.sum(axis=0))
    for output, total in enumerate(totals):
        found = evidence.of_output(output).take(seen.order, 0).T.copy()
        largest = np.maximum(found.max(axis=1), -found.min(axis=1))
        unit = float(max(abs(total), largest.max())) or 1.0
        found *= ((largest > ROUNDING * unit) / unit)[:, None]
        # With flips, the total is applied once all the levels are joined.
        known = None if population.noisy or level.players is not None else float(total / unit)
        unscreened = 0.0 if level.unscreened is None else level.unscreened[:, output] / unit
        yield unit, Sample(seen, found, seen.means(found), known, mass, left, tries, unscreened)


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


def _with_noise(
    posterior: Posterior, levels: Sequence[_Fitted], population: Population, sd: float, worth: float
) -> Posterior:
    """Pool the sample variance with that of noise `sd`, counted as `worth` permutations."""
    d, mass = len(posterior.mean), differing(population)
    mass, (inverse_counts, kept) = np.ones(d) if mass is None else mass, np.empty((2, d))
    for level in levels:
        seen = level.seen
        inverse_counts[level.players] = (seen.weights**2 / seen.counts).sum()
        kept[level.players] = len(seen.order) / (len(seen.order) + worth)
    stated = np.diag(sd**2 * mass * inverse_counts * (1 - kept))
    scale = posterior.scale * np.sqrt(np.outer(kept, kept)) + stated
    if not population.noisy:
        scale = np.stack([adding_to_zero(each, mass) for each in scale])
    sources = {name: float(kept.mean()) * part for name, part in posterior.sources.items()}
    sources["coalitions"] = float(np.einsum("kjj->", scale)) - sources["background rows"]
    dof = np.minimum(posterior.dof + worth, MOST_DOF)
    return replace(posterior, scale=scale, dof=dof, sources=sources)
