"""The pairs' posterior against a whole background, from sampled second differences.

It is the model-assisted estimator (Särndal, Swensson and Wretman 1992): the regression's mean over
the whole background, plus the weighted sum of its leave-one-out residuals. An observation's weight
is its row's, over the number of times that all the rounds were expected to take that row and pair.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeshap._core.feature_pairs import feature_sums, pair_members
from bayeshap._core.pair_posterior import Marginals, PairPosterior
from bayeshap._core.posterior import State
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.interactions.differences import Differences
from bayeshap._estimators.interactions.gaps import REGRESSORS, Gaps
from bayeshap._estimators.interactions.regression import regress

PRIOR_COUNT = 3  # the observations that the other pairs' residuals count for, in a pair's variance
LEAST_DOF = 3.0
FEWEST_TRUSTED = 30  # draws
RARE_RATE = 0.25  # a pair is always suspected of interacting in this share of its draws


@dataclass(frozen=True)
class Doubt(State):
    variances: Floats  # (p,) of each pair's residuals, where its gaps have size 1


def fit_differences(evidence: Differences, gaps: Gaps) -> PairPosterior:
    d, p, pairs, draws = gaps.d, len(gaps.mass), evidence.pairs, evidence.draws
    i, j = (members[pairs] for members in pair_members(d))
    places = draws * d + i, draws * d + j
    sizes = np.prod([gaps.sizes(evidence.rows).take(at) for at in places], axis=0)
    rounds = zip(evidence.counts, evidence.rates, strict=True)
    expected = sum(count * np.minimum(rates[pairs] * sizes, 1) for count, rates in rounds)
    weights = (gaps.weights[evidence.rows] / gaps.chances[evidence.rows])[draws] / expected
    counts = np.bincount(pairs, minlength=p)

    def by_pair(terms: Floats) -> Floats:
        return np.bincount(pairs, terms, p).astype(float)

    # The mean squared weight of a difference of size 1. An unseen pair's next stands for all rows.
    typical = (by_pair((weights * sizes) ** 2) + gaps.mass**2 / (counts + 1) ** 2) / (counts + 1)

    totals = np.abs(gaps.population.totals).max(axis=0)
    units = np.maximum(np.abs(evidence.values).max(axis=0, initial=0), totals)
    units = np.where(units > 0, units, 1)
    relative = weights / np.sqrt(typical[pairs])
    design, values = _design(evidence, gaps, places), evidence.values / units
    coefficients, residuals = regress(
        pairs, p, design * relative[:, None], values * relative[:, None]
    )
    residuals /= relative[:, None]
    mean = np.einsum("pr,prk->pk", gaps.means, coefficients)
    (variance, dof), sums, doubt = np.empty((2, *mean.shape)), np.empty((d, len(units))), 0.0
    for output, (observed, residual) in enumerate(zip(values.T, residuals.T, strict=True)):
        terms = weights * residual
        mean[:, output] += by_pair(terms)
        own, fourth = by_pair(terms**2), by_pair(terms**4)
        hits = by_pair(observed != 0)
        squares = by_pair((residual / sizes) ** 2)
        scale = gaps.weights @ (gaps.population.totals[:, output] / units[output]) ** 2
        unseen = _unseen(counts, hits, by_pair((observed / sizes) ** 2), scale)
        prior = PRIOR_COUNT * np.where(
            hits > 0, _by_feature(squares, counts * (hits > 0), d), unseen
        )
        kept = np.where(hits > 0, counts / (counts + PRIOR_COUNT), 1)
        variance[:, output] = (own + prior * typical) * kept
        # Satterthwaite's, with each squared residual taken as a variance of two degrees of freedom.
        fourth += (prior * typical) ** 2 / PRIOR_COUNT
        dof[:, output] = 2 * (own + prior * typical) ** 2 / (fourth + 1e-300)
        by_draw = sum(np.bincount(at, terms, len(evidence) * d) for at in places)
        sums[:, output] = (np.reshape(by_draw, (-1, d)) ** 2).sum(axis=0)
        sums[:, output] += feature_sums(prior * typical * kept, d)
        doubt += (squares + prior) / (counts + PRIOR_COUNT) * (units[output] / units.max()) ** 2

    dof = np.maximum(dof, LEAST_DOF).round(1)
    shares = feature_sums(variance, d) / (feature_sums(variance / dof, d) + 1e-300)
    return PairPosterior(
        Marginals(mean * units + 0.0, np.sqrt(variance) * units, dof),
        Marginals(
            feature_sums(mean * units, d), np.sqrt(sums) * units, np.maximum(shares, LEAST_DOF)
        ),
        trusted=len(evidence) >= FEWEST_TRUSTED,
        state=Doubt(np.asarray(doubt)),
    )


def _design(evidence: Differences, gaps: Gaps, places: tuple[Ints, Ints]) -> Floats:
    """(e, regressors)."""
    functions = gaps.functions(evidence.rows).reshape(4, -1)
    first, second = (functions.take(at, axis=1) for at in places)
    contexts = np.vstack([gaps.contexts[:, evidence.rows], 3 * evidence.lopsided])
    contexts = contexts.take(evidence.draws, axis=1)
    return np.stack([first[a] * second[b] * contexts[c] for a, b, c in REGRESSORS]).T


def _by_feature(squares: Floats, counts: Ints, d: int) -> Floats:
    """(p,) each pair's mean square, fitted as a product of a factor for each of its features."""
    first, second = pair_members(d)
    means, seen = squares / np.maximum(counts, 1), counts > 0
    wanted, factors = feature_sums(means, d), np.ones(d)
    for _ in range(8):  # iterative proportional fitting
        found = feature_sums(seen * factors[first] * factors[second], d)
        factors *= np.sqrt(wanted / np.where(found > 0, found, 1))
    fitted: Floats = factors[first] * factors[second]
    return fitted


def _unseen(counts: Ints, hits: Floats, squares: Floats, scale: float) -> Floats:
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
