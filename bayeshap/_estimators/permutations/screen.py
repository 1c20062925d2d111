"""A cheap look at many rows, so that a short run does not end for having seen nothing.

One mix of a row with the explained row, and its complement, cost two evaluations. Their mean is
that of the row's two ends unless the model interacts there. We call the difference the curvature.

A sample's variance can't speak for a kind of row that the sample lacks. The rows whose curvature is
outlying therefore join the certainty strata, as in two-phase sampling. `Findings` gives the
variance for what the sample may still lack.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from bayeshap._core.evidence import Permutations, Screen
from bayeshap._core.population import Population
from bayeshap._core.query import Step
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.permutations.balance import uniform_ranks
from bayeshap._estimators.permutations.columns import weights_of
from bayeshap._estimators.permutations.strata import (
    EXTREME,
    MOST_EXTREME,
    MOST_OUTLYING,
    OUTLYING,
    Seen,
    strata_for,
    strata_of,
    with_design,
)
from bayeshap._estimators.permutations.two_stage import LATE, Sample
from bayeshap._games.base import Game

SHOWN = 0.5  # the chance that a mix parts two players, and so shows a rule on them
SCREENED = 2048  # rows: with a chance of 95%, they show a rule that 3 rows in 1,000 trigger
FEWEST_SCREENED = 64  # a first round of permutations shows as much
MIXES = 64  # distinct coalitions. A conditional removal factors a matrix for each
SCREEN_SHARE = 1 / 8  # of the allowance, at most
USUAL, OUTLIER_FROM = 0.95, 2.0  # an outlier is over twice the 95th percentile of the curvatures
LIMIT_IN_SDS = OUTLIER_FROM * 1.96  # the same limit, were they normal
ROUNDING = 1e-12  # of the largest total


def with_screen(
    step: Step[Permutations], game: Game, count: int, rng: np.random.Generator, once: bool
) -> Step[Permutations]:
    """That round, with a screen of every row or of a systematic sample of `count`, by weight.

    With `once`, no input is to be asked twice: the rows that the round samples are left out, and
    the screen's answers are remembered.
    """
    d, rows, weights = game.n_players, np.arange(game.n_rows), np.array(weights_of(game.population))
    if game.n_rows > count:
        order = rng.permutation(rows)
        ends = weights[order].cumsum()
        places = np.searchsorted(ends, (np.arange(count) + rng.random()) / count * ends[-1])
        rows, times = np.unique(order[places], return_counts=True)
        weights = times / count
    for query in step.queries if once else ():
        if query.size and query.origin is not None:
            others = ~np.isin(rows, query.origin.cells(0, query.size)[0])
            rows, weights = rows[others], weights[others]
    if not len(rows):
        return step
    shuffled = rng.permutation(len(rows))
    rows, weights = rows[shuffled], weights[shuffled]
    halves = uniform_ranks(MIXES, d, rng)[np.arange(len(rows)) * MIXES // len(rows)] < d // 2
    both = np.stack([halves, ~halves], axis=1).reshape(-1, d)

    def cells(start: int, stop: int) -> tuple[Ints, Bools]:
        return rows[np.arange(start, stop) // 2], both[start:stop]

    asked = game.ask(len(both), cells)

    def finish(answers: Sequence[Floats]) -> Permutations:
        evidence, values = step.finish(answers[:-1]), asked.finish(answers[-1:])
        found = curvatures(game, rows, values.reshape(len(rows), 2, -1))
        known = evidence.known
        if once and known:
            known = known.including(rows.repeat(2), both, values)
        screen = Screen(rows.astype(np.int32), weights, found)
        return stratified_by(screen, replace(evidence, known=known), game.population)

    return Step((*step.queries, *asked.queries), finish)


def stratified_by(screen: Screen, evidence: Permutations, population: Population) -> Permutations:
    """The evidence with that screen, and with its worst outliers in the certainty strata."""
    rows = Findings.of(screen, population).rows[:MOST_OUTLYING]
    labels = strata_for(evidence, population).labels.copy()
    moved = np.where(np.arange(len(rows)) < MOST_EXTREME, EXTREME, OUTLYING)
    labels[rows] = np.maximum(labels[rows], moved)
    evidence = replace(evidence, screen=screen, strata=labels)
    return with_design(evidence, population) if len(evidence) else evidence


def curvatures(game: Game, rows: Ints, values: Floats) -> Floats:
    """(n, k) from the values (n, 2, k) of a mix and of its complement in each of those rows."""
    return (values[:, 0] + values[:, 1] - game.empty[rows] - game.full) / 2


def largest_curvature(evidence: Permutations) -> Floats:
    """(k,) along the permutations. Where their two directions were not kept apart, the largest
    contribution stands in for it."""
    if evidence.half_gaps is None:
        outputs = range(evidence.contributions.shape[2])
        return np.array([np.abs(evidence.of_output(output)).max() for output in outputs])
    # The half gaps are the steps of the curvature, which is zero at both ends.
    steps = np.empty_like(evidence.half_gaps)
    steps[np.arange(len(steps))[:, None], evidence.ranks] = evidence.half_gaps
    largest: Floats = np.abs(steps.cumsum(axis=1)).max(axis=(0, 1))
    return largest


@dataclass(frozen=True)
class Findings:
    """A screen's outliers, the most outlying first."""

    population: Population
    rows: Ints  # (n,)
    sizes: Floats  # (n, k) their absolute curvatures
    masses: Floats  # (n,) the weight of the like rows that each stands for, found or not
    limits: Floats  # (k,) the largest curvature that is no outlier

    @classmethod
    def of(cls, screen: Screen, population: Population) -> Self:
        sizes = np.abs(screen.curvatures)
        sizes *= sizes > ROUNDING * np.abs(population.totals).max(axis=0)
        place = int(USUAL * len(sizes))
        limits = OUTLIER_FROM * np.partition(sizes, place, axis=0)[place]
        # Where nearly all curvatures are zero, the others are all outliers, ranked by their size.
        units = np.maximum(limits, 1e-6 * sizes.max(axis=0))
        scores = (sizes / np.where(units > 0, units, 1)).max(axis=1)
        (places,) = np.nonzero(scores > 1 + 1e-6)
        # In single precision, so that neither rounding nor the output's unit splits ties.
        places = places[np.argsort(-scores[places].astype(np.float32), kind="stable")]
        # A like row is found if its mix shows the effect, and if its ordinary interactions, which
        # we take to be normal, do not pull its curvature back under the limit.
        chances = SHOWN * ndtr((scores[places] - 1) * LIMIT_IN_SDS)
        masses = screen.weights[places] / chances
        return cls(population, screen.rows[places], sizes[places], masses, limits)

    def unsampled_error(self, largest: Floats, sampled: Ints) -> Floats:
        """(d, k) the error due to outliers whose curvature is beyond the sample's `largest` (k,).

        Nothing shows which players they bear on, so each that differs in them gets all of it.
        Their number is a Poisson count, whose variance is included.
        """
        beyond = (self.sizes > largest * (1 + 1e-6)) & ~np.isin(self.rows, sampled)[:, None]
        errors, differs = beyond * self.sizes * self.masses[:, None], self.population.differs
        if differs is None or not beyond.any():
            players = np.ones((1, len(errors)))
        else:
            players = differs(self.rows).T.astype(float)
        return np.asarray(np.sqrt((players @ errors) ** 2 + players @ errors**2))

    def added_to(self, sample: Sample, errors: Floats, output: int, unit: float) -> Sample:
        """The sample, with an allowance for what the screen and it have both missed. `errors`
        (d, m) are the seen rows' held-out errors."""
        seen, squares = sample.seen, errors * errors
        # The screen may not find a rare effect below its limit L, and n draws may all miss it. The
        # nearer to L, the likelier it is found, so its size has a triangular prior with mean square
        # L^2 / 6. Under a uniform prior, its share of the rows has a mean square of about 2 / n^2.
        # Their product is a floor under each variance, until a player is called unused.
        floor = (self.limits[output] / unit * sample.mass_left / (sample.tries + 1)) ** 2 / 3
        floor *= (sample.tries < LATE) | sample.means.any(axis=1)
        variance = np.maximum(floor - squares @ (seen.weights * seen.others), 0)
        variance += self._unshown(seen, squares)
        return replace(sample, unscreened=np.sqrt(sample.unscreened**2 + variance))

    def _unshown(self, seen: Seen, squares: Floats) -> Floats | float:
        """(d,) the variance due to rows that are like the sampled outliers, but were not screened
        or got a mix that hid them. They are still in the ordinary strata.

        Rows of weight h with residual r add h r^2 / n to the variance of a mean of n. We take off
        what the ordinary sample already has from residuals of at least half that size.
        """
        rows = self.rows[:MOST_OUTLYING]
        places = np.minimum(seen.rows.searchsorted(rows), len(seen.rows) - 1)
        # A row with an outlying prediction or cell has no like rows in the ordinary strata.
        found = (seen.rows[places] == rows) & (strata_of(self.population).labels[rows] < OUTLYING)
        if not found.any():
            return 0.0
        places = places[found]
        unshown = np.maximum(self.masses[:MOST_OUTLYING][found] / seen.own[places] - 1, 0)
        theirs, masses = squares[:, places], unshown * seen.weights[places]
        tail = theirs @ masses
        typical = (theirs * theirs) @ masses / (tail + 1e-300)
        outer = seen.weights * seen.others * (seen.labels < OUTLYING)  # adds up to about 1 / n
        shown = (squares * (squares > typical[:, None] / 4)) @ outer
        return np.asarray(np.maximum(tail * outer.sum() - shown, 0))
