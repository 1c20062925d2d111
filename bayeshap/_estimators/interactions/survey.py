"""The pairs' posterior against a whole background, from sampled second differences.

It is the regression estimator of survey sampling: the weighted sum of the differences, plus the
regression's prediction for what that sum lacks of the whole background. A difference's weight is
its row's, over the number of times that all the rounds were expected to take that row and pair.
The variance is the jackknife's, from leave-one-out residuals.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayeshap._core.feature_pairs import feature_sums, n_pairs, pair_members
from bayeshap._core.pair_posterior import Marginals, PairPosterior
from bayeshap._core.posterior import State
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.interactions.differences import Differences
from bayeshap._estimators.interactions.gaps import REGRESSORS, Gaps
from bayeshap._estimators.interactions.regression import regress

PRIOR_COUNT = 3  # the observations that the other pairs' residuals count for, in a pair's variance
# And in its share of the next round, so that a pair that looks quiet by luck is tried again.
CAUTIOUS_COUNT = 12
LEAST_DOF = 3.0
FEWEST_TRUSTED = 30  # draws
RARE_RATE = 0.25  # a pair is always suspected of interacting in this share of its draws


@dataclass(frozen=True)
class Doubt(State):
    variances: Floats  # (p,) of each pair's residuals, where its gaps have size 1


class Sample:
    """The weights of the differences seen, which every output shares."""

    def __init__(self, evidence: Differences, gaps: Gaps) -> None:
        self.d, self.pairs, self.n_draws = gaps.d, evidence.pairs, len(evidence)
        rows, draws = evidence.rows, evidence.draws
        first, second = pair_members(self.d)
        # Where each difference's two features are in an array (draws, d).
        self.places = draws * self.d + first[self.pairs], draws * self.d + second[self.pairs]
        self.sizes = np.prod(gaps.sizes(rows).take(self.places), axis=0)
        expected = np.zeros(len(draws))
        for count, rates in zip(evidence.counts, evidence.rates, strict=True):
            expected += count * np.minimum(rates[self.pairs] * self.sizes, 1)
        self.weights: Floats = (gaps.weights[rows] / gaps.chances[rows])[draws] / expected
        self.counts = self.by_pair(np.ones(len(draws)))
        # The mean square of weight times size, with one more difference that takes an equal share.
        one_more = (gaps.mass / (self.counts + 1)) ** 2
        self.typical = (self.by_pair((self.weights * self.sizes) ** 2) + one_more) / (
            self.counts + 1
        )

    def by_pair(self, terms: Floats) -> Floats:
        return np.bincount(self.pairs, terms, n_pairs(self.d)).astype(float)

    def by_draw(self, terms: Floats) -> Floats:
        """(draws, d) each feature's sum."""
        first, second = (np.bincount(at, terms, self.n_draws * self.d) for at in self.places)
        return (first + second).reshape(-1, self.d).astype(float)


def fit_differences(evidence: Differences, gaps: Gaps) -> PairPosterior:
    sample, totals = Sample(evidence, gaps), gaps.population.totals
    units = np.abs(np.vstack([totals, evidence.values])).max(axis=0)
    units = np.where(units > 0, units, 1)
    values, scaled = evidence.values / units, sample.weights / np.sqrt(sample.typical[sample.pairs])
    observations = np.empty((len(values), len(REGRESSORS) + len(units)))
    # The regression makes up for what the weighted sample lacks of the population's regressors.
    lacking = gaps.means.copy()
    for number, column in enumerate(_regressors(evidence, gaps, sample.places)):
        observations[:, number] = column * scaled
        lacking[:, number] -= sample.by_pair(sample.weights * column)
    observations[:, len(REGRESSORS) :] = values * scaled[:, None]
    fit = regress(sample.pairs, observations, lacking)
    weights = sample.weights + fit.influence * scaled
    outputs = zip(
        values.T, fit.residuals.T / scaled, gaps.weights @ (totals / units) ** 2, strict=True
    )
    found = [_variances(sample, weights, fit.shrinkage, *each) for each in outputs]
    variance, dof, sums, doubt = (np.column_stack(each) for each in zip(*found, strict=True))
    mean = np.column_stack([sample.by_pair(weights * each) for each in values.T]) * units + 0.0
    pooled = feature_sums(variance, gaps.d) / (feature_sums(variance / dof, gaps.d) + 1e-300)
    return PairPosterior(
        Marginals(mean, np.sqrt(variance) * units, dof),
        Marginals(feature_sums(mean, gaps.d), np.sqrt(sums) * units, np.maximum(pooled, LEAST_DOF)),
        trusted=len(evidence) >= FEWEST_TRUSTED,
        state=Doubt(doubt @ (units / units.max()) ** 2),
    )


def _variances(
    sample: Sample,
    weights: Floats,
    shrinkage: Floats,
    observed: Floats,
    residuals: Floats,
    scale: float,
) -> tuple[Floats, Floats, Floats, Floats]:
    """For one output: the index's variance and dof, its sums' variance, and a draw's variance."""
    d, counts, terms = sample.d, sample.counts, weights * residuals
    hits = sample.by_pair((observed != 0).astype(float))
    squares = sample.by_pair((residuals / sample.sizes) ** 2)
    unseen = _unseen(counts, hits, sample.by_pair((observed / sample.sizes) ** 2), scale)
    guess = np.where(hits > 0, _by_feature(squares, counts * (hits > 0), d), unseen)
    noise = (squares + PRIOR_COUNT * guess) / (counts + PRIOR_COUNT)
    # The pair's own squared residuals, with a few more of the size that other pairs suggest.
    kept = np.where(hits > 0, counts / (counts + PRIOR_COUNT), 1)
    usual = (sample.by_pair((weights * sample.sizes) ** 2) + sample.typical) / (counts + 1)
    added = PRIOR_COUNT * guess * np.maximum(usual, sample.typical) * kept
    shrunk = shrinkage * noise
    variance = sample.by_pair(terms**2) * kept + added + shrunk
    # Satterthwaite's, with each squared residual as a variance that has two degrees of freedom.
    fourths = sample.by_pair(terms**4) * kept**2 + (added + shrunk) ** 2 / PRIOR_COUNT
    dof = np.maximum(2 * variance**2 / (fourths + 1e-300), LEAST_DOF).round(1)
    sums = (sample.by_draw(terms) ** 2).sum(axis=0) + feature_sums(added + shrunk, d)
    return variance, dof, sums, (squares + CAUTIOUS_COUNT * guess) / (counts + CAUTIOUS_COUNT)


def _regressors(evidence: Differences, gaps: Gaps, places: tuple[Ints, Ints]) -> Iterator[Floats]:
    """(e,) each in turn."""
    functions = gaps.functions(evidence.rows)
    contexts = np.vstack([gaps.contexts[:, evidence.rows], 3 * evidence.lopsided])[:, :, None]
    for first, second, context in REGRESSORS:
        yield (functions[first] * contexts[context]).take(places[0]) * functions[second].take(
            places[1]
        )


def _by_feature(squares: Floats, counts: Floats, d: int) -> Floats:
    """(p,) each pair's mean square, fitted as a product of a factor for each of its features."""
    first, second = pair_members(d)
    means, seen = squares / np.maximum(counts, 1), counts > 0
    wanted, factors = feature_sums(means, d), np.ones(d)
    for _ in range(8):  # iterative proportional fitting
        found = feature_sums(seen * factors[first] * factors[second], d)
        factors *= np.sqrt(wanted / np.where(found > 0, found, 1))
    fitted: Floats = factors[first] * factors[second]
    return fitted


def _unseen(counts: Floats, hits: Floats, squares: Floats, scale: float) -> Floats:
    """(p,) the expected square of the next difference other than zero, for pairs that have none.

    The pairs that do interact show how long one can hide: at a rate r, for n draws with chance
    (1 - r)^n. Where they all show in every draw, a pair that never has soon has no width. One
    more pair is counted with them, as large as the predictions' own moves, whose square is `scale`.
    """
    shown = hits > 0
    misses = np.append(1 - hits[shown] / (counts[shown] + 1), 1 - RARE_RATE)
    sizes = np.append(squares[shown] / hits[shown], scale)
    distinct, place = np.unique(counts[~shown], return_inverse=True)
    hidden = misses ** distinct[:, None]
    found = np.zeros(len(counts))
    found[~shown] = (hidden @ sizes / np.maximum(hidden.sum(axis=1), len(place)))[place]
    return found
