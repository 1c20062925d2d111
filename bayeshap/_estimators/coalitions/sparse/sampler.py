"""Which coalitions the sparse process takes next: single ones, their complements, then pairs."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from bayeshap._core.algebra import pairs_of_size, size_counts, spread_over
from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import Posterior
from bayeshap._core.query import Step
from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.base import Estimator
from bayeshap._estimators.coalitions.sampler import Candidates, greedy, least_pairs
from bayeshap._estimators.coalitions.sparse.fit import (
    HANDED_OVER,
    MOST_ROWS,
    Observations,
    SparseStart,
    paired_share,
)
from bayeshap._estimators.coalitions.sparse.prior import Prior, Rows
from bayeshap._estimators.coalitions.unseen import draw_evenly, draw_unseen, fresh, whole_numbers
from bayeshap._stopping.rule import Rule
from bayeshap._stopping.width import Width

_MANY_PLAYERS = 24
_MOST_PAIRED = 500  # players. With more, the paired process has no room for 5 pairs a player
_MOST_CHOSEN = 192  # in one round, from a pool
_MOST_OUTPUTS = 3  # that the choice serves
_MOST_CELLS = 2**26  # coalitions times players, in a round whose size is ours to choose


def is_thin(d: int, allowance: int, until: Rule | None) -> bool:
    """Whether a run may well end before the paired process would have taken over.

    With few players, one round of pairs is all that the paired process needs to do better.
    """
    if d < _MANY_PLAYERS:
        return allowance < 2 * least_pairs(d)
    leaves = () if until is None else until._leaves()
    # No run of so few evaluations gets intervals as narrow as a tenth of the largest value.
    soon = any(
        not isinstance(one, Width) or one.absolute or (one.relative or 0) > 0.1 for one in leaves
    )
    return soon or d > _MOST_PAIRED or allowance + 16 < 2 * HANDED_OVER * d


def opened(evidence: Pairs) -> Pairs:
    """The evidence, marked as that of a run which the sparse process serves."""
    unpaired, alone = evidence.singles
    return replace(evidence, unpaired=unpaired, alone=alone)


def most_singles(d: int) -> int:
    """How many coalitions are evaluated before any gets its complement."""
    each = 1.25 if paired_share(2 * d, 0, d) else 2
    return min(max(int(each * d), d + 2), MOST_ROWS, (1 << (d - 1)) - 1)


def lacks_pairs(evidence: Pairs, wanted: int) -> bool:
    """Whether a run that began with single coalitions has any left, or too few pairs."""
    return evidence.unpaired is not None and (len(evidence.unpaired) > 0 or len(evidence) < wanted)


def step(
    estimator: Estimator[Pairs],
    evidence: Pairs,
    posterior: Posterior | None,
    allowance: int,
    rng: np.random.Generator,
    singles: int,
    least: int = 0,
) -> Step[Pairs] | None:
    """The estimator's next round, of `least` evaluations or more if the allowance has them.

    A run takes `singles` coalitions, then their complements, and then pairs. Its first round may
    be empty, and leave only the empty and the full coalition to fit.
    """
    d, waiting = evidence.n_players, evidence.singles[0]
    rows, singles = len(waiting) + len(evidence), min(singles, MOST_ROWS)
    count = max(_round_size(evidence, estimator.testing), estimator.round_size, least)
    count = max(allowance, 0) if 3 * allowance < 4 * count else count  # a sliver isn't worth a fit
    chooser = _Chooser(evidence, posterior if estimator.settings.sampler == "active" else None, rng)

    new = chooser.choose(min(count, max(singles - rows, 0)), paired=False)
    rows, untouched = rows + len(new), evidence.unseen - len(waiting) - len(new)
    # A complement adds no equation, so new pairs come first while there are more unknowns.
    due = rows >= max(singles, d) or not untouched
    complements = ~np.concatenate([waiting, new])[: (count - len(new)) * due]
    count = min((count - len(new) - len(complements)) // 2, untouched)
    within = min(count, max(MOST_ROWS - rows, 0))
    pairs = np.concatenate([chooser.choose(within, paired=True), chooser.random(count - within)])
    coalitions = np.concatenate([new, complements, pairs, ~pairs])
    if not len(coalitions):
        return Step((), lambda answers: evidence) if posterior is None and allowance >= 0 else None
    return estimator.game.ask_mean(coalitions).then(partial(evidence.including, coalitions))


def _round_size(evidence: Pairs, testing: bool) -> int:
    """Rounds grow geometrically, and more slowly while a rule looks and fits are cheap."""
    d, spent = evidence.n_players, evidence.n_evaluated
    if not spent:
        return max(16, min(d // 8, 128))
    growth = 1 if spent >= MOST_ROWS else 1 / 3 if testing and spent < 256 else 1 / 2
    return max(min(int(growth * spent), _MOST_CELLS // d), 8)


class _Chooser:
    """Gives coalitions of pairs that nothing is known of, and none twice."""

    def __init__(self, evidence: Pairs, posterior: Posterior | None, rng: np.random.Generator):
        start = posterior.state if posterior and isinstance(posterior.state, SparseStart) else None
        self.evidence, self.posterior, self.start, self.rng = evidence, posterior, start, rng
        self.taken = [evidence.singles[0], evidence.coalitions]
        d = evidence.n_players
        # Half of the effort by size follows the arcsine law, which suits a game whose values vary
        # alike at every size, until a fit says where they vary most.
        size = np.arange(1, d)
        arcsine = (size * (d - size)) ** -0.5
        self.effort = arcsine / arcsine.sum() + 1 / (d - 1)
        if posterior and start:
            variances = np.einsum("kjj->k", posterior.scale)
            self.outputs = np.argsort(-variances, kind="stable")
            fitted = _effort(start.typical(self.outputs[0]), posterior, self.outputs[0], evidence)
            self.effort = 0.15 * self.effort + fitted / fitted.sum()

    def random(self, count: int) -> Bools:
        """Pairs that are a random sample within each size."""
        if not count:
            return self.taken[0][:0]
        d, seen = self.evidence.n_players, np.concatenate(self.taken)
        effort = (self.effort + self.effort[::-1])[: d // 2]
        shares = spread_over(count, effort, pairs_of_size(d) - size_counts(seen))
        self.taken.append(draw_unseen(seen, whole_numbers(shares, self.rng), self.rng))
        return self.taken[-1]

    def choose(self, count: int, paired: bool) -> Bools:
        if not count:
            return self.taken[0][:0]
        seen = np.concatenate(self.taken)
        chosen = min(count, _MOST_CHOSEN) * bool(self.start)
        unseen = (1 << (seen.shape[1] - 1)) - 1 - len(seen)
        size = min(count + max(3 * chosen, 200 * bool(chosen)), unseen)
        pool = fresh(seen, self._guesses(size, paired))
        if len(pool) < count:
            more = draw_evenly(np.concatenate([seen, pool]), count - len(pool), self.rng)
            pool = np.concatenate([pool, more])
        found, pool = np.split(pool, [count - chosen])
        if chosen:
            found = np.concatenate([found, pool[self._best(pool, chosen, paired)]])
        self.taken.append(found)
        return found

    def _guesses(self, count: int, paired: bool) -> Bools:
        """Coalitions that split the players along directions in which the posterior is wide."""
        d, rng = self.evidence.n_players, self.rng
        effort = self.effort + paired * self.effort[::-1]
        counts = whole_numbers(count * effort / effort.sum(), rng)
        sizes = rng.permutation(np.repeat(np.arange(1, d), counts))
        scores = rng.standard_normal((count, d))
        if self.posterior and self.start:
            scale = self.posterior.scale[self.outputs[0]]
            sd = np.sqrt(scale.diagonal()) + 1e-300
            scores = (scores / sd) @ scale / sd + 1e-9 * scores
            scores = scores.astype(np.float32)  # so that the game's units change no choice
        return np.asarray(scores.argsort(axis=1).argsort(axis=1) < sizes[:, None])

    def _best(self, pool: Bools, count: int, paired: bool) -> list[int]:
        """Those that most reduce the variance of the values."""
        assert self.start is not None
        seen, pools = Observations(self.evidence), []
        for column in list(dict.fromkeys(seen.columns[self.outputs]))[:_MOST_OUTPUTS]:
            prospects = seen.process(self.start.typical(seen.outputs[column]), column).prospects(
                Rows.all(pool, paired)
            )
            worth = (seen.units[seen.columns == column] / (np.abs(seen.units).max() or 1)) ** 2
            pools.append(Candidates(*prospects, float(np.float32(worth.sum())), count))
        # One is taken from each stratum of sizes. Left to choose sizes too, the process would keep
        # to those where it expects most, and never learn that it is wrong about the others.
        strata = pool.sum(axis=1).argsort(kind="stable").argsort() * count // len(pool)
        return greedy(pools, strata, np.ones(count, int), focused=False)


def _effort(prior: Prior, posterior: Posterior, output: int, evidence: Pairs) -> Floats:
    """(d - 1,) by size: the sd of what is not yet known of the players' effects (Neyman)."""
    unit = Observations(evidence).units[output] or 1.0
    unknown = np.float32(np.trace(posterior.scale[output]) / (unit * prior.effect_value) ** 2)
    variances = prior.strength**2 * unknown + prior.spread**2 + (prior.departures**2).sum(axis=1)
    return np.asarray(np.sqrt(variances[1:-1]))
