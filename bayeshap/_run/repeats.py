"""A few repeated inputs, which show whether the model is random, and how."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import fdtrc

from bayeshap._backends.compiled import compiled_of
from bayeshap._core.algebra import point_weights
from bayeshap._core.posterior import NOISE, Posterior
from bayeshap._core.query import Query
from bayeshap._core.run import Fingerprint
from bayeshap._core.types import Floats
from bayeshap._estimators.base import exact_cost
from bayeshap._estimators.interactions.enumeration import jittered
from bayeshap._games.base import Game
from bayeshap._run.fingerprint import precision

FEWEST, MOST = 2, 8  # repeats, one for every `EVERY` evaluations allowed
EVERY = 48
BATCHES, COPIES = 4, 16  # of the explained row, where a noisy table's budget has room for them
FEW_COPIES, SHARE = 4, 0.05  # or these, where they take at most that share of the budget
SUSPECTS = 4  # coalitions that are asked again at the end of an enumeration
FEW_VALUES = 12  # distinct answers, as of labels or ratings, which a random model often repeats
FALSE_ALARM = 1e-4
RANDOM = (
    "The model gave two different answers to one input, so these values are not exact and their "
    "intervals are too narrow. If it is random by design, pass noisy=True, or go on with "
    "result.refine(model, noisy=True). Otherwise fix its seed, or put it in evaluation mode."
)
SHARED = (
    "The model's noise is shared by all the inputs of a batch, as when each call takes one "
    "posterior draw. noisy=True allows for independent noise alone, so the intervals are too "
    "narrow. Pass the draws as bs.Ensemble.from_draws, draw anew for each input, or set "
    "batch_size=1."
)


@dataclass(frozen=True)
class Finding:
    jitter: float = 0.0  # the standard deviation of one answer, where that should have been zero
    shared: bool = False  # whether a noisy model gives a whole batch the same noise


def may_be_random(game: Game) -> bool:
    """A compiled model is never random, since we evaluate it ourselves."""
    return bool(game.n_players) and not compiled_of(game)


def count_repeats(game: Game, noisy: bool, left: int, least: int) -> int:
    """How many inputs to repeat: never so many that the budget misses a first or exact answer."""
    if not may_be_random(game) or left < min(16 * FEWEST, 2 * game.n_players, exact_cost(game)):
        return 0
    if noisy and game.n_rows > 1:
        for copies, room in ((COPIES, left / EVERY), (FEW_COPIES, left * SHARE)):
            if min(room, left - least) >= BATCHES * copies:
                return BATCHES * copies
    exact = exact_cost(game)
    wanted = 2 * int(np.clip(min(left / EVERY, exact / 4), FEWEST, FEWEST if noisy else MOST) / 2)
    return int(max(min(wanted, left - (exact if exact <= left else least)), 0))


def repeated(own: Query, queries: Sequence[Query], count: int, noisy: bool) -> tuple[Query, ...]:
    """`count` repeats: of the explained input `own`, and of inputs in the round's `queries`."""
    if count >= BATCHES * FEW_COPIES:
        # Queries share a call only if they are assembled by the same function.
        apart = (replace(own, assemble=partial(own.assemble)) for _ in range(BATCHES))
        return tuple(query for query in apart for _ in range(count // BATCHES))
    if noisy or not queries or queries[0].size < count:
        return (own,) * count
    return own, stretch(queries[0], (queries[0].size - count) // 3, count - 1)


def stretch(query: Query, first: int, size: int) -> Query:
    """The query of `size` of its inputs, from the `first` on."""

    def part(start: int, stop: int) -> Any:
        return query.part(first + start, first + stop)

    return replace(query, size=size, part=part, origin=None)


def judged(
    own: Floats, answers: Sequence[Floats], repeats: Sequence[Floats], noisy: bool
) -> Finding:
    """`own` (1, k) is the explained input's first answer, and `answers` are the round's."""
    first, again = answers[0] if answers else own[:0], np.concatenate(repeats)
    known = np.concatenate([own, first])
    rounding = precision(known) * np.abs(known).max() + 1e-4 * np.ptp(known)
    if noisy:
        batches = [own, *np.split(again, BATCHES if len(again) > MOST else 1)]
        return Finding(shared=_shares_noise(batches, known, rounding))
    before = own
    if len(first) >= len(again):
        before = np.concatenate([own, first[(len(first) - len(again)) // 3 :][: len(again) - 1]])
    moves = again - before
    if np.abs(moves).max() <= rounding:
        return Finding()
    return Finding(float(np.sqrt((moves**2).mean(axis=0).max() / 2)))


def suspects(game: Game, queries: Sequence[Query], answers: Sequence[Floats]) -> Fingerprint | None:
    """The values of a round that a random model would least likely give again.

    Where answers take few values, two answers to one input mostly agree, and so the first repeats
    prove little. But an answer that fell the rare way lies far from the game's additive part.
    """
    for query, answer in zip(queries, answers, strict=True):
        if query.size and (origin := query.origin) is not None:
            values = origin.values([answer])[:4096]
            distinct = len(np.unique(values))
            if not 1 < distinct <= min(FEW_VALUES, len(values) / 4):
                return None
            rows, coalitions = origin.cells(0, len(values))
            design = np.column_stack([np.ones(len(rows)), coalitions, game.empty[rows]])
            residuals = values - design @ np.linalg.lstsq(design, values)[0]
            picked = np.argsort(-np.abs(residuals).max(axis=1).round(9), kind="stable")[:SUSPECTS]
            return Fingerprint(rows[picked], coalitions[picked], values[picked])
    return None


def with_unseen_noise(fit: Posterior, game: Game, evaluations: int) -> Posterior:
    """A model that is said to be random keeps a width, also while it has shown no noise.

    One of its next n answers may still differ by a step, as by Laplace's rule of succession. A
    value is a mean of n / d differences of two answers, so its variance is 2 d (step / n)^2.
    """
    ends = np.concatenate([game.empty, game.full])
    steps = np.where(np.ptp(ends, axis=0) > 0, np.ptp(ends, axis=0), np.abs(ends[0]))
    steps = np.where(steps > 0, steps, 1.0)
    if not (quiet := fit.spread <= 1e-9 * steps).any():
        return fit
    d = len(fit.mean)
    variance = quiet * 2 * d * (steps / evaluations) ** 2
    return replace(fit, exact=False).with_error(variance.T[:, :, None] * np.eye(d), 3, NOISE)


def doubted(fit: Posterior, jitter: float) -> Posterior:
    """The posterior of a model that has turned out to be random, with a caution.

    An enumeration is then not exact. Each coalition's one evaluation has an error of `jitter`,
    which enters the values with that coalition's weight in the Shapley formula.
    """
    fit = replace(fit, cautions=(*fit.cautions, RANDOM))
    if not fit.exact:
        return fit
    d, k = fit.mean.shape
    weights = point_weights(d)
    variance = jitter**2 * (weights.sum() / d + 2 / d**2)
    fit = replace(fit, interactions=fit.interactions and jittered(fit.interactions, jitter))
    return replace(fit, exact=False).with_error(np.tile(variance * np.eye(d), (k, 1, 1)), 3, NOISE)


def _shares_noise(batches: Sequence[Floats], known: Floats, rounding: float) -> bool:
    """A one-way analysis of variance of one input's answers, by batch."""
    every = np.concatenate(batches)
    dof = len(batches) - 1, len(every) - len(batches)
    if not dof[1] or np.ptp(every, axis=0).max() <= rounding:
        return False
    within = sum(((batch - batch.mean(axis=0)) ** 2).sum(axis=0) for batch in batches)
    between = sum(len(batch) * (batch.mean(axis=0) - every.mean(axis=0)) ** 2 for batch in batches)
    if dof[1] < COPIES and 2 * len(np.unique(known)) <= known.size + 2:
        return False  # a few answers in whole steps, such as 0 or 1, may agree by chance
    ratio = between / dof[0] / (within / dof[1] + 1e-12 * rounding**2)
    return bool(fdtrc(*dof, np.max(ratio)) < FALSE_ALARM / known.shape[1])
