"""The background route: each unit gets chains of its own, and their errors average out."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from bayeshap._evidence import Chains
from bayeshap._posterior import Posterior
from bayeshap._query import Step
from bayeshap._routes.base import Route
from bayeshap._samplers.chains import least_chains, next_count, propose_chains
from bayeshap._types import Ints


class ChainsRoute(Route[Chains]):
    @property
    def chain_price(self) -> int:
        """The most that one chain costs."""
        return 2 * (self.game.n_players - (not self.game.noisy)) * self.game.price

    @property
    def least(self) -> int:
        return least_chains(self.game.population) * self.chain_price

    @cached_property
    def one_pass(self) -> int | None:
        """The cost of one chain for each unit, where that is exact: none has three players."""
        differs = self.game.population.differs
        if differs is None or self.game.noisy:
            return None
        cost = 0
        for start in range(0, self.game.n_units, 256):
            moving = differs(slice(start, start + 256)).sum(axis=1)
            if moving.max() > 2:
                return None
            cost += 2 * int((moving == 2).sum()) * self.game.price
        return cost

    def start(self) -> Chains:
        return Chains.none(self.game.n_players, self.game.empty.shape[1])

    def propose(
        self,
        evidence: Chains,
        posterior: Posterior | None,
        allowance: int,
        rng: np.random.Generator,
    ) -> Step[Chains] | None:
        game = self.game
        ranks: Ints
        units: Ints
        if self.one_pass is not None and self.one_pass <= allowance:
            units = np.setdiff1d(np.arange(game.n_units), evidence.units)
            ranks = np.tile(np.arange(game.n_players), (len(units), 1))
        else:
            count = next_count(evidence, game.population, self.testing)
            active = self.settings.sampler == "active"
            units, ranks = propose_chains(evidence, game.population, posterior, count, rng, active)
        walks = game.walks(units, ranks).within(allowance // game.price)
        # What a round cut short by the budget leaves over is not worth another fit.
        if len(walks) < len(units) and allowance < self.chain_price:
            return None
        return game.ask_walks(walks).then(
            lambda found: evidence.extended(walks.units, ranks[: len(walks)], found)
        )

    def fit(self, evidence: Chains, previous: Posterior | None, seed: int) -> Posterior:
        if self.one_pass is not None:
            units, first = np.unique(evidence.units, return_index=True)
            if len(units) == self.game.n_units:
                values = evidence.contributions[first]
                return Posterior.certain(np.average(values, axis=0, weights=self.game.weights))
        return self.engine._fit_chains(evidence, self.game.population, previous, seed)
