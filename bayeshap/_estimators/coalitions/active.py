"""Active learning: from a pool of unseen pairs, take those that most reduce the variance."""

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
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.coalitions.models import Model
from bayeshap._estimators.coalitions.outputs import Outputs
from bayeshap._estimators.coalitions.unseen import draw_evenly, draw_unseen

MOST_CHOSEN = 512  # in one round; the cost grows as its cube
_MOST_MODELS = 3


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
