"""The interaction index as an estimand of the coalition estimator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Bools
from bayeshap._estimators.coalitions.models import capacity
from bayeshap._estimators.coalitions.sampler import MANY_PLAYERS, Candidates, greedy
from bayeshap._estimators.coalitions.unseen import draw_evenly
from bayeshap._estimators.interactions.even import EvenParts, fit_pairs, start_of

MOST_CHOSEN = 256  # for the index, in one round
MOST_TARGETS = 96  # the pairs, or combinations of them, whose variance the choice reduces
MOST_GROUPS = 2  # groups of outputs that the choice serves


class InteractionIndex:
    """Each pair of coalitions serves twice: its odd part the values, its even part the index."""

    def sample(
        self,
        evidence: Pairs,
        posterior: Posterior,
        count: int,
        rng: np.random.Generator,
        others: Callable[[int], Bools],
    ) -> Bools:
        """Half are chosen for the values, and then half for the index.

        With many players, that second choice gains nothing and takes a third of the time.
        """
        start, seen = start_of(posterior), evidence.coalitions
        fits = len(evidence) + count <= capacity(evidence.n_players) and count < evidence.unseen
        ours = min(count // 2, MOST_CHOSEN) * (evidence.n_players <= MANY_PLAYERS)
        if not (start and fits and ours):
            return others(count)
        parts = EvenParts(evidence, posterior)
        if not parts.groups:
            return others(count)
        chosen = others(count - ours)
        size = min(max(4 * ours, 300), evidence.unseen - len(chosen))
        pool = draw_evenly(np.concatenate([seen, chosen]), size, rng)
        # Those chosen for the values teach about the pairs too.
        known = chosen[:MOST_CHOSEN]
        pool = np.concatenate([known, pool])
        worth = [float(parts.outputs.importance[g] @ parts.sd[g] ** 2) for g in parts.groups]
        pools = []
        for number in np.argsort(worth)[::-1][:MOST_GROUPS]:
            process = parts.process(number, start)
            cross, among = process.prospects(2.0 * pool - 1, MOST_TARGETS, rng)
            weight = worth[number] * process.variance.mean()
            pools.append(Candidates(cross, among, weight, len(known) + ours))
            for place in range(len(known)):
                pools[-1].take(place)
        kinds = (np.arange(len(pool)) >= len(known)).astype(int)
        return np.concatenate([chosen, pool[greedy(pools, kinds, np.array([0, ours]), False)]])

    def fit(self, evidence: Pairs, values: Posterior, previous: Posterior | None) -> Posterior:
        return replace(values, interactions=fit_pairs(evidence, values, previous))
