"""Which pairs of coalitions to evaluate next, and how many.

Active learning takes, from a pool of unseen pairs, those that most reduce the values' variance.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas

from bayeshap._core.algebra import (
    centred,
    kernel_mass,
    pair_sizes,
    pairs_of_size,
    sides,
    size_counts,
)
from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.coalitions.models import Model, capacity, recall
from bayeshap._estimators.coalitions.outputs import Outputs
from bayeshap._estimators.coalitions.unseen import draw_evenly, draw_unseen, even_counts

# With more players than this, choosing more pairs than this did no better than drawing them at
# random (trees, kernel machines and networks of 110 and 200 players), and took twice as long.
MANY_PLAYERS, _WORTH_CHOOSING = 100, 512
_SLOW_TO_FIT = 200  # pairs
MOST_CHOSEN = 512  # in one round; the cost grows as its cube
_MOST_MODELS = 3


def least_pairs(d: int) -> int:
    """The fewest pairs that give a posterior with honest intervals."""
    return min(d + 2, (1 << max(d - 1, 0)) - 1)


def next_count(evidence: Pairs, testing: bool, shortfall: float | None = None) -> int:
    """How many pairs the next round should have. `testing`: a stopping rule is looking.

    Rounds grow geometrically, so that all the fits cost a small multiple of the last, and a rule
    has few looks to account for. `shortfall` is how many times narrower a rule wants the intervals.
    """
    n, d = len(evidence), evidence.n_players
    if n == 0:
        return max(least_pairs(d), 5 * d // 4, 12)
    # Doubling the pairs seldom makes intervals three times narrower, so a rule that is further off
    # than that would not have held at the looks which a larger round skips.
    far = n >= _SLOW_TO_FIT and shortfall is not None and shortfall > 3
    # A game with two values tells one bit at a time, so it gains most from being asked in turn.
    two_valued = len(np.unique([evidence.inside[:, 0], evidence.outside[:, 0]])) <= 2
    count = tested_count(n) if two_valued or (testing and not far) else n
    if not (two_valued or testing) and n >= 256:
        count = 2 * n
    # A round that would nearly reach the surrogate's capacity goes up to it, so that later rounds
    # can reuse its fit.
    return capacity(d) - n if 0.85 * capacity(d) <= n + count < capacity(d) else count


def tested_count(n: int) -> int:
    """How many pairs follow the first `n`, while a stopping rule is looking."""
    return max(6, n // 4) if n < 512 else n // 2


def propose_pairs(
    evidence: Pairs,
    posterior: Posterior | None,
    count: int,
    rng: np.random.Generator,
    sampler: str,
) -> Bools:
    """(count, d) one member each of distinct pairs that are not in the evidence.

    `sampler` is "active", "random", or "focused": the published baseline, which takes the pairs
    whose own values are least certain.
    """
    if sampler not in ("active", "random", "focused"):
        raise ValueError(f'sampler must be "active" or "random", not {sampler!r}.')
    if count > evidence.unseen:
        raise ValueError(f"{count} pairs were asked for, and only {evidence.unseen} are left.")
    seen = evidence.coalitions
    n, d = seen.shape
    if count == 0:
        return seen[:0]
    if d > MANY_PLAYERS and n + count // 2 >= _WORTH_CHOOSING:
        sampler = "random"
    room = max(capacity(d) - n, 0)
    outputs = Outputs.of(evidence) if posterior and room and sampler != "random" else None
    models = recall(posterior.state, outputs) if posterior and outputs else []
    if outputs and models and count < evidence.unseen:
        # Some pairs are left to chance. Else a surrogate that is wrongly sure of a region would
        # never be shown it.
        chosen = min(count - count // 8, room, MOST_CHOSEN)
        new = for_models(models, outputs, chosen, evidence.unseen, rng, sampler == "focused")
        for more, draw in ((min(count, room) - chosen, draw_evenly), (count - room, _random)):
            new = np.concatenate([new, draw(np.concatenate([seen, new]), max(more, 0), rng)])
        return new
    if sampler != "random" and count <= min(room, MOST_CHOSEN):
        new = for_regression(seen, even_counts(seen, count, rng), rng)
    else:
        new = _random(seen, count, rng)
    return _of_full_rank(new, rng) if n == 0 and count >= d - 1 else new


def _random(seen: Bools, count: int, rng: np.random.Generator) -> Bools:
    """Equal effort on each size. Pairs past a surrogate's capacity are a sample of their own."""
    n, d = seen.shape
    within = min(count, max(capacity(d) - n, 0))
    first = draw_unseen(seen, even_counts(seen, within, rng), rng)
    if within == count:
        return first
    seen = np.concatenate([seen, first])
    counts = even_counts(seen, count - within, rng, apart=capacity(d))
    return np.concatenate([first, draw_unseen(seen, counts, rng)])


def _of_full_rank(coalitions: Bools, rng: np.random.Generator) -> Bools:
    """The design, with as few pairs swapped as it takes to tell all the players apart."""
    n, d = coalitions.shape
    coalitions = coalitions.copy()
    while True:
        design = centred(coalitions)
        values, vectors = np.linalg.eigh(design.T @ design + 1)
        null = values < 1e-7
        if not null.any():
            return coalitions
        leverage = (design @ vectors[:, ~null]) ** 2 @ (1 / values[~null])
        # A pair with leverage under 1 is redundant. Replace one by the singleton of the player
        # with most weight in the null space, which raises the rank.
        spare = rng.choice(np.flatnonzero(leverage < 1 - 0.5 / n))
        coalitions[spare] = np.arange(d) == (vectors[:, null] ** 2).sum(axis=1).argmax()


class Candidates:
    """A pool's posterior covariances, conditioned on each pair as it is taken."""

    def __init__(self, cross: Floats, among: Floats, weight: float, count: int) -> None:
        self.cross = np.array(cross, order="F")  # (pool, d) covariance with the values
        self.among, self.weight = among, weight
        self.least = 1e-9 * np.abs(among.diagonal()).max() + 1e-300
        self.variance: Floats = np.maximum(among.diagonal(), self.least)
        self.steps = np.empty((count, len(among)))  # a Cholesky root, a row for each pair taken
        self.taken = 0

    def gains(self, focused: bool) -> Floats:
        """The fall in the values' summed variance or, if `focused`, each pair's own variance."""
        if focused:
            return self.weight * self.variance
        squares: Floats = np.einsum("mj,mj->m", self.cross, self.cross)
        return self.weight * squares / self.variance

    def take(self, pair: int) -> None:
        earlier, sd = self.steps[: self.taken], np.sqrt(self.variance[pair])
        step = (self.among[pair] - earlier[:, pair] @ earlier) / sd
        limit = np.sqrt(self.variance)  # which rounding could pass, and then grow
        step = np.minimum(np.maximum(step, -limit), limit, out=self.steps[self.taken])
        self.taken += 1
        self.variance = np.maximum(self.variance - step**2, self.least)
        self.cross = blas.dger(-1 / sd, step, self.cross[pair].copy(), a=self.cross, overwrite_a=1)


def for_models(
    models: list[Model],
    outputs: Outputs,
    count: int,
    unseen: int,
    rng: np.random.Generator,
    focused: bool,
) -> Bools:
    """The pairs that most reduce the variance of the values under the prior on interactions."""
    size = max(int(np.clip(12 * count, 400, 1000)), 3 * count)
    importance = outputs.importance
    leading = sorted(models, key=lambda model: -importance[model.columns].sum())[:_MOST_MODELS]
    surrogates = [model.surrogate(outputs) for model in leading]
    size, seen = min(size, unseen), outputs.signs[1:] > 0
    pool = surrogates[0].suggest(size * 3 // 4, rng)
    pool = seen[:0] if pool is None else pool
    pool = np.concatenate([pool, draw_evenly(np.concatenate([seen, pool]), size - len(pool), rng)])
    pools = [
        Candidates(cross, among, float(importance[model.columns] @ variance), count)
        for model, surrogate in zip(leading, surrogates, strict=True)
        for cross, among, variance in surrogate.prospects(2.0 * pool - 1)
    ]
    return pool[greedy(pools, np.zeros(len(pool), int), np.array([count]), focused)]


def for_regression(seen: Bools, counts: Ints, rng: np.random.Generator) -> Bools:
    """`counts` pairs of each size that most reduce the variance of the plain regression.

    The choice ignores the game's values and treats players alike. So all pairs of a size have
    the same inclusion probability, and the regression's weights stay right.
    """
    d = seen.shape[1]
    spare = max(2, min(6, 600 // counts.sum()))
    room = (pairs_of_size(d) - size_counts(seen)).astype(np.int64)
    pool = draw_unseen(seen, np.minimum(spare * counts, room), rng)
    pool = pool[rng.permutation(len(pool))]
    weights = kernel_mass(d) / sides(d)
    old, new = (
        centred(pairs) * np.sqrt(weights[pair_sizes(pairs) - 1, None]) for pairs in (seen, pool)
    )
    cross = np.asarray(np.linalg.solve(old.T @ old + 0.1 * np.eye(d), new.T).T, float)
    candidates = Candidates(cross, cross @ new.T + np.eye(len(pool)), 1.0, counts.sum())
    return pool[greedy([candidates], pair_sizes(pool) - 1, counts.copy(), focused=False)]


def greedy(pools: list[Candidates], kinds: Ints, wanted: Ints, focused: bool) -> list[int]:
    """Take the best pair again and again, until `wanted[kind]` of each kind are taken."""
    barred = np.where(wanted[kinds] > 0, 0, -np.inf)
    taken = []
    for _ in range(wanted.sum()):
        gains = sum((candidates.gains(focused) for candidates in pools), barred)
        pair = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))  # ties go to the first
        taken.append(pair)
        barred[pair] = -np.inf
        wanted[kinds[pair]] -= 1
        if wanted[kinds[pair]] == 0:
            barred[kinds == kinds[pair]] = -np.inf
        for candidates in pools:
            candidates.take(pair)
    return taken
