"""MetaSHAP: the coalition estimator, with a trained network for its prior and its widths."""

from __future__ import annotations

import numpy as np

from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Bools
from bayeshap._estimators.base import allowance
from bayeshap._estimators.coalitions.estimator import CoalitionEstimator
from bayeshap._estimators.coalitions.sampler import propose_pairs
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.meta import network
from bayeshap._estimators.meta.fit import fit_meta
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Game


class MetaEstimator(CoalitionEstimator):
    def __init__(self, game: Game, settings: Settings, n_features: int, engine: Engine) -> None:
        super().__init__(game, settings, n_features, engine)
        if game.noisy:
            raise ValueError(
                "method='meta' takes each evaluation as exact, so it can't explain a noisy "
                "model. Use the default method."
            )
        if settings.budget is None and self.least > allowance(game, settings, 0, 0):
            raise ValueError(
                f"method='meta' asks about each coalition on all {self.pair_price // 2:,} "
                f"background rows, so its first answer takes {self.least:,} evaluations beyond "
                f"the predictions: more than the default budget. Use the default method, which "
                f"samples the background, or give fewer background rows or a budget."
            )

    def sample(
        self, evidence: Pairs, posterior: Posterior | None, count: int, rng: np.random.Generator
    ) -> Bools:
        # The prior is smooth. Where a game jumps between two common values, as a close vote does,
        # its choices do worse than chance.
        counts = np.unique([evidence.inside[:, 0], evidence.outside[:, 0]], return_counts=True)[1]
        if len(counts) == 2 and 4 * counts.min() > counts.sum():
            return propose_pairs(evidence, posterior, count, rng, "random")
        return super().sample(evidence, posterior, count, rng)

    def fit(self, evidence: Pairs, previous: Posterior | None, seed: int) -> Posterior:
        if self.game.n_players < 2:
            return super().fit(evidence, previous, seed)
        return self.with_cautions(fit_meta(evidence, network.shipped()), previous)
