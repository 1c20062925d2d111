"""The background route: each unit gets chains of its own, and their errors average out."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from bayeshap._engines.strata import EVEN_CHAINS, differing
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

    @cached_property
    def moving(self) -> float:
        """The mean number of players that may matter for a unit."""
        mass = differing(self.game.population)
        return self.game.n_players if mass is None else float(mass.sum())

    @property
    def usual_price(self) -> float:
        return max(2 * (self.moving - (not self.game.noisy)), 0.1) * self.game.price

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
        elif allowance < self.chain_price:
            return None
        else:
            affordable = allowance / self.usual_price
            count = self.count(evidence, posterior, affordable)
            # A run that dear chains could end within its even start must not skip that start.
            fewest = allowance // self.chain_price
            sure = min(affordable if fewest > EVEN_CHAINS else fewest, count)
            units, ranks = self.draw(evidence, posterior, count, rng, int(sure))
        walks = game.walks(units, ranks).within(allowance // game.price)
        # Where nearly all chains are free they are repeats of exact ones, and spend no budget.
        if 8 * walks.size < len(walks) and len(evidence) > 64 * game.n_units:
            return None
        return game.ask_walks(walks).then(
            lambda found: evidence.extended(walks.units, ranks[: len(walks)], found)
        )

    def count(self, evidence: Chains, posterior: Posterior | None, affordable: float) -> int:
        """The chains to propose. Some too many, where the budget is to end the round."""
        rule, shortfall = self.settings.rule, None
        if rule is not None and posterior is not None and posterior.trusted:
            shortfall = rule._shortfall(posterior)
        count = next_count(evidence, self.game.population, self.testing, shortfall)
        last = affordable < count * (1 if self.testing else 2)
        return int(1.15 * affordable) + 8 if last else count

    def draw(
        self,
        evidence: Chains,
        posterior: Posterior | None,
        count: int,
        rng: np.random.Generator,
        sure: int | None = None,
    ) -> tuple[Ints, Ints]:
        active = self.settings.sampler == "active"
        return propose_chains(evidence, self.game.population, posterior, count, rng, active, sure)

    def fit(self, evidence: Chains, previous: Posterior | None, seed: int) -> Posterior:
        if self.one_pass is not None:
            units, first = np.unique(evidence.units, return_index=True)
            if len(units) == self.game.n_units:
                values = evidence.contributions[first]
                return Posterior.certain(np.average(values, axis=0, weights=self.game.weights))
        return self.engine._fit_chains(evidence, self.game.population, previous, seed)
