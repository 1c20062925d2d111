"""Every coalition in every row, summed for the pairs as well as for the values."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayeshap._core.feature_pairs import feature_sums, n_pairs
from bayeshap._core.nested import field_values
from bayeshap._core.pair_posterior import Marginals, PairPosterior
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.enumeration.estimator import ROUNDING, Enumeration, Sums
from bayeshap._estimators.interactions.index import index_of, squared_weights


@dataclass(frozen=True, kw_only=True)
class PairSums(Sums):
    index: Floats  # (p, k) the sums so far
    reach: Floats  # (k,) the largest absolute value seen


class EnumeratedInteractions(Enumeration):
    def start(self) -> PairSums:
        game = self.game
        reach = np.abs(np.vstack([game.empty, game.full])).max(axis=0)
        index = np.zeros((n_pairs(game.n_players), len(reach)))
        return PairSums(**field_values(super().start()), index=index, reach=reach)

    def _added(
        self, sums: Sums, rows: Ints, members: Bools, inside: Floats, outside: Floats
    ) -> Sums:
        game, sums = self.game, super()._added(sums, rows, members, inside, outside)
        assert isinstance(sums, PairSums)
        # A constant has no index. Taking off the ends' even part leaves them nothing to add.
        even = (inside + outside - (game.full + game.empty)[rows]) / 2
        weights = (
            np.full(len(rows), 1 / game.n_rows) if game.weights is None else game.weights[rows]
        )
        reach = np.maximum(sums.reach, np.abs(inside).max(axis=(0, 1)))
        return replace(sums, index=sums.index + index_of(members, weights @ even), reach=reach)

    def fit(self, evidence: Sums, previous: Posterior | None, seed: int) -> Posterior:
        assert isinstance(evidence, PairSums)
        values, d = super().fit(evidence, previous, seed), self.game.n_players
        index = np.where(np.abs(evidence.index) > ROUNDING * evidence.reach, evidence.index, 0)
        if evidence.cost >= self.least:
            return replace(values, interactions=PairPosterior.certain(index, d))
        # A part of the sum bounds nothing, so a run cut short claims only an order of size.
        pairs, sums = (
            replace(Marginals.certain(mean), spread=np.tile(2 * evidence.reach, (len(mean), 1)))
            for mean in (index, feature_sums(index, d))
        )
        return replace(values, interactions=PairPosterior(pairs, sums, trusted=False))


def jittered(pairs: PairPosterior, jitter: float) -> PairPosterior:
    """An enumeration's posterior, where each evaluation has an error of the sd `jitter`."""
    if (d := pairs.n_features) < 2:
        return pairs

    def widened(exact: Marginals, sd: float) -> Marginals:
        return Marginals(exact.mean, np.full_like(exact.mean, sd), np.full_like(exact.mean, 3))

    index = widened(pairs.index, jitter * (squared_weights(d).sum() / 2) ** 0.5)
    return replace(pairs, index=index, sums=widened(pairs.sums, 2 * jitter))  # of four terms
