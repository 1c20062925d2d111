"""A cheap look at many rows, so that a short run does not end for having seen nothing.

One mix of a row with the explained row, and its complement, cost two evaluations. Their mean is
that of the row's two ends unless the model interacts there. We call the difference the curvature.
Rows whose curvature is far beyond any in the sample are unlike all the sampled rows, so the
sample's variance can't speak for them. Their weighted curvature, over the chance that a mix shows
it, is about the error that they may put into a value. It is added to the variance until the sample
has met a row like them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeshap._core.evidence import Permutations, Screen
from bayeshap._core.population import Population
from bayeshap._core.query import Step
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.permutations.balance import uniform_ranks
from bayeshap._estimators.permutations.columns import weights_of
from bayeshap._games.base import Game

SHOWN = 0.5  # the chance that a mix parts two players, and so shows a rule on them
SCREENED = 2048  # rows: with a chance of 95%, they show a rule that 3 rows in 1,000 trigger
FEWEST_SCREENED = 64  # a first round of permutations shows as much
MIXES = 64  # distinct coalitions. A conditional removal factors a matrix for each
SCREEN_SHARE = 1 / 8  # of the allowance, at most
BEYOND = 2.0  # times the sample's largest curvature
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
        return replace(evidence, screen=Screen(rows.astype(np.int32), weights, found), known=known)

    return Step((*step.queries, *asked.queries), finish)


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


def unseen_error(screen: Screen, largest: Floats, seen: Ints, population: Population) -> Floats:
    """(d, k) the error that unsampled rows with a curvature far beyond `largest` (k,) may cause."""
    least = np.maximum(BEYOND * largest, ROUNDING * np.abs(population.totals).max(axis=0))
    excess = np.maximum(np.abs(screen.curvatures) - least, 0)
    unseen = np.ones(len(population), bool)
    unseen[seen] = False
    (unusual,) = np.nonzero(excess.any(axis=1) & unseen[screen.rows])
    errors = excess[unusual] * screen.weights[unusual, None] / SHOWN
    if population.differs is None or not len(unusual):
        return np.asarray(errors.sum(axis=0, keepdims=True))
    return np.asarray(population.differs(screen.rows[unusual]).T @ errors)
