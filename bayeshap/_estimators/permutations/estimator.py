"""The permutation estimator: each sampled row gets its own, and their errors average out."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeshap._core.answer import Outlook
from bayeshap._core.evidence import Permutations
from bayeshap._core.population import Population
from bayeshap._core.posterior import Posterior
from bayeshap._core.query import Step
from bayeshap._core.types import Ints
from bayeshap._estimators.base import Estimator
from bayeshap._estimators.permutations.reuse import left_to_enumerate, with_memo
from bayeshap._estimators.permutations.sampler import (
    least_permutations,
    next_count,
    propose_permutations,
)
from bayeshap._estimators.permutations.state import share_seen
from bayeshap._estimators.permutations.strata import EVEN_PERMUTATIONS, differing, with_design
from bayeshap._games.base import Sides
from bayeshap._games.prefixes import Prefixes

MANY_OUTPUTS, MOST_UNPACKED = 4, 2**20  # past both, contributions are kept in half precision
MOST_ANSWERS = 2**21  # numbers in one round, unless it would add less than a half to the run


class PermutationEstimator(Estimator[Permutations]):
    @property
    def permutation_price(self) -> int:
        """The most that one permutation costs."""
        return 2 * (self.game.n_players - (not self.game.noisy)) * self.game.price

    @cached_property
    def moving(self) -> float:
        """The mean number of players that may matter for a row."""
        mass = differing(self.game.population)
        return self.game.n_players if mass is None else float(mass.sum())

    @property
    def shares_design(self) -> bool:
        """Whether an ensemble's members all take the same rows and permutations."""
        plain = type(self) is PermutationEstimator and not self.game.generalises
        return plain and self.guidance.shared_design

    @cached_property
    def frame(self) -> Population:
        """The population as the sampler sees it: for a shared design, without the model."""
        whole = self.game.population
        return replace(whole, totals=np.ones((len(whole), 1))) if self.shares_design else whole

    @property
    def usual_price(self) -> float:
        return max(2 * (self.moving - (not self.game.noisy)), 0.1) * self.game.price

    @property
    def least(self) -> int:
        return least_permutations(self.game.population) * self.permutation_price

    @cached_property
    def one_pass(self) -> int | None:
        """The cost of one permutation a row, where that is exact: none has three players."""
        differs = self.game.population.differs
        if differs is None or self.game.noisy:
            return None
        cost = 0
        for start in range(0, self.game.n_rows, 256):
            moving = differs(slice(start, start + 256)).sum(axis=1)
            if moving.max() > 2:
                return None
            cost += 2 * int((moving == 2).sum()) * self.game.price
        return cost

    def to_exact(self, evidence: Permutations) -> float:
        return left_to_enumerate(self.game, evidence)

    @classmethod
    def outlook(cls, evidence: Permutations, posterior: Posterior) -> Outlook:
        return Outlook(seen=share_seen(posterior), aims=True)

    def start(self) -> Permutations:
        return Permutations.none(self.game.n_players, self.game.empty.shape[1])

    def propose(
        self,
        evidence: Permutations,
        posterior: Posterior | None,
        allowance: int,
        rng: np.random.Generator,
    ) -> Step[Permutations] | None:
        game = self.game
        evidence = with_memo(evidence, game, self.settings, allowance)
        ranks: Ints
        rows: Ints
        if self.one_pass is not None and self.one_pass <= allowance:
            rows = np.setdiff1d(np.arange(game.n_rows), evidence.rows)
            ranks = np.tile(np.arange(game.n_players), (len(rows), 1))
        elif allowance < self.permutation_price:
            return None
        else:
            affordable = allowance / self.usual_price
            count = self.count(evidence, posterior, affordable)
            # Stay unstratified if the budget may buy 16 permutations or fewer.
            fewest = allowance // self.permutation_price
            sure = min(affordable if fewest > EVEN_PERMUTATIONS else fewest, count)
            rows, ranks = self.draw(evidence, posterior, count, rng, int(sure))
        prefixes = game.prefixes(rows, ranks).within(allowance // game.price)
        # Where nearly all permutations are free they repeat exact ones, and spend no budget.
        if 8 * prefixes.size < len(prefixes) and len(evidence) > 64 * game.n_rows:
            return None
        step = self.extend(evidence, prefixes, ranks[: len(prefixes)])
        return step.then(lambda more: with_design(more, self.frame))

    def extend(self, evidence: Permutations, prefixes: Prefixes, ranks: Ints) -> Step[Permutations]:
        game = self.game.remembering(evidence.known)

        def extended(sides: Sides) -> Permutations:
            k, size = evidence.contributions.shape[2], evidence.contributions.size + sides[0].size
            large = k >= MANY_OUTPUTS and size > MOST_UNPACKED and type(evidence) is Permutations
            large &= self.one_pass is None  # that answer is exact
            more = (evidence.packed() if large else evidence).extended(
                prefixes.rows, ranks, sides[0], None if large else sides[1]
            )
            return replace(more, known=game.known)

        return game.ask_prefixes(prefixes).then(extended)

    def count(self, evidence: Permutations, posterior: Posterior | None, affordable: float) -> int:
        """The permutations to propose. Some too many, where the budget is to end the round."""
        rule, shortfall = self.own_rule, None
        if rule is not None and posterior is not None and posterior.trusted:
            shortfall = rule._shortfall(posterior)
        count = next_count(evidence, self.game.population, self.testing, shortfall)
        if self.shares_design and not len(evidence):
            count = min(count, EVEN_PERMUTATIONS)
        if self.testing:
            most = int(MOST_ANSWERS / (self.usual_price * self.game.empty.shape[1]))
            count = min(count, max(most, len(evidence) // 2, 32))
        count = max(count, int(self.round_size / self.usual_price))
        last = affordable < count * (1 if self.testing else 2)
        return int(1.15 * affordable) + 8 if last else count

    def draw(
        self,
        evidence: Permutations,
        posterior: Posterior | None,
        count: int,
        rng: np.random.Generator,
        sure: int | None = None,
    ) -> tuple[Ints, Ints]:
        active, population = self.settings.sampler == "active", self.frame
        posterior = None if self.shares_design else posterior
        # Under a rule it is the widths that end a run, and they take no credit for balance.
        return propose_permutations(
            evidence, population, posterior, count, rng, active, sure, balance=not self.testing
        )

    def fit(self, evidence: Permutations, previous: Posterior | None, seed: int) -> Posterior:
        if self.one_pass is not None:
            rows, first = np.unique(evidence.rows, return_index=True)
            if len(rows) == self.game.n_rows:
                values = evidence.contributions[first]
                return Posterior.certain(np.average(values, axis=0, weights=self.game.weights))
        return self.engine._fit_permutations(evidence, self.game.population, previous, seed)
