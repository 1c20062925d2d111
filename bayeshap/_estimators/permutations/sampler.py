"""The sampler: how large each round is, and which coalitions it asks for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from bayeshap._core.evidence import Permutations
from bayeshap._core.population import Population
from bayeshap._core.posterior import Posterior
from bayeshap._core.query import Step
from bayeshap._core.types import Ints
from bayeshap._estimators.base import with_memo
from bayeshap._estimators.permutations.allocation import propose_permutations
from bayeshap._estimators.permutations.strata import EVEN_PERMUTATIONS, differing, with_design
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Game
from bayeshap._games.prefixes import Prefixes
from bayeshap._stopping.rule import Rule
from bayeshap._stopping.width import Width

MOST_CELLS = 2**23  # permutations times players in one round
MOST_ANSWERS = 2**21  # numbers in one round, unless it would add less than a half to the run
FIRST_PERMUTATIONS, FIRST_EVALUATIONS = 640, 2**15  # at most, where evaluations are cheap


@dataclass(frozen=True)
class Plan:
    """What the next round may spend, and what it aims at."""

    allowance: int  # evaluations, at most
    size: int  # evaluations, at least, within the allowance
    posterior: Posterior | None
    testing: bool  # whether a stopping rule looks at each round
    rule: Rule | None  # that rule, if it is judged on this run alone
    shared: bool  # whether an ensemble's members must all take the same rows and permutations


class Meter(Protocol):
    """What evaluates the sampler's choices: a `ControlVariate`."""

    cheap: bool

    def along(
        self, evidence: Permutations, prefixes: Prefixes, ranks: Ints, exact: bool
    ) -> Step[Permutations]: ...


class Sampler:
    """The part of the permutation estimator that chooses each round's rows and orders."""

    def __init__(self, game: Game, settings: Settings) -> None:
        self.game, self.settings = game, settings

    @property
    def permutation_price(self) -> int:
        """The most that one permutation costs."""
        return 2 * (self.game.n_players - (not self.game.noisy)) * self.game.price

    @cached_property
    def usual_price(self) -> float:
        """Its mean cost: a player whose cell is the background row's costs nothing."""
        mass = differing(self.game.population)
        moving = self.game.n_players if mass is None else float(mass.sum())
        return max(2 * (moving - (not self.game.noisy)), 0.1) * self.game.price

    @property
    def least(self) -> int:
        return least_permutations(self.game.population) * self.permutation_price

    @cached_property
    def one_pass(self) -> int | None:
        """The cost of one permutation for each row, if that gives the exact answer. It does where
        no background row differs from the explained row in more than two players."""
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

    @cached_property
    def _without_totals(self) -> Population:
        whole = self.game.population
        return replace(whole, totals=np.ones((len(whole), 1)))

    def frame(self, plan: Plan) -> Population:
        """The population to sample from. A shared design must not depend on the model's answers."""
        return self._without_totals if plan.shared else self.game.population

    def start(self) -> Permutations:
        return Permutations.none(self.game.n_players, self.game.empty.shape[1])

    def propose(
        self, evidence: Permutations, plan: Plan, rng: np.random.Generator, meter: Meter
    ) -> Step[Permutations] | None:
        game, allowance = self.game, plan.allowance
        evidence = with_memo(evidence, game, self.settings, allowance)
        ranks: Ints
        rows: Ints
        if self.one_pass is not None and self.one_pass <= allowance:
            rows = np.setdiff1d(np.arange(game.n_rows), evidence.rows)
            ranks = np.tile(np.arange(game.n_players), (len(rows), 1))
        elif allowance < self.permutation_price:
            return None
        else:
            count = self.count(evidence, plan, meter.cheap)
            # Stay unstratified if the budget may buy 16 permutations or fewer.
            fewest = allowance // self.permutation_price
            sure = allowance / self.usual_price if fewest > EVEN_PERMUTATIONS else fewest
            rows, ranks = self.draw(evidence, plan, count, rng, int(min(sure, count)))
        prefixes = game.prefixes(rows, ranks).within(allowance // game.price)
        # Where nearly all permutations are free they repeat exact ones, and spend no budget.
        if 8 * prefixes.size < len(prefixes) and len(evidence) > 64 * game.n_rows:
            return None
        step = meter.along(evidence, prefixes, ranks[: len(prefixes)], self.one_pass is not None)
        return step.then(lambda more: with_design(more, self.frame(plan)))

    def count(self, evidence: Permutations, plan: Plan, cheap: bool = False) -> int:
        """The permutations to propose. Some too many, where the budget is to end the round."""
        rule, posterior, shortfall = plan.rule, plan.posterior, None
        if rule is not None and posterior is not None and posterior.trusted:
            shortfall = rule._shortfall(posterior)
        count = next_count(evidence, self.game.population, plan.testing, shortfall)
        if plan.shared and not len(evidence):
            count = min(count, EVEN_PERMUTATIONS)
        if plan.testing:
            most = int(MOST_ANSWERS / (self.usual_price * self.game.empty.shape[1]))
            count = min(count, max(most, len(evidence) // 2, 32))
        count = max(count, int(plan.size / self.usual_price))
        affordable = plan.allowance / self.usual_price
        if affordable < count * (1 if plan.testing else 2):
            count = int(1.15 * affordable) + 8
        # Cheap evaluations get a large first round, to save fits. That suits only a width: a few
        # permutations often settle the other rules.
        if cheap and not len(evidence) and not self.settings.budget and isinstance(rule, Width):
            first = FIRST_PERMUTATIONS, self.game.n_rows // 4, FIRST_EVALUATIONS / self.usual_price
            count = max(count, int(min(first)))
        return count

    def draw(
        self,
        evidence: Permutations,
        plan: Plan,
        count: int,
        rng: np.random.Generator,
        sure: int | None = None,
    ) -> tuple[Ints, Ints]:
        active, posterior = self.settings.sampler == "active", plan.posterior
        # Under a rule it is the widths that end a run, and they take no credit for balance.
        return propose_permutations(
            evidence,
            self.frame(plan),
            None if plan.shared else posterior,
            count,
            rng,
            active,
            sure,
            balance=not plan.testing,
        )


def least_permutations(population: Population) -> int:
    """The fewest permutations that give honest intervals."""
    return 8


def next_count(
    evidence: Permutations, population: Population, testing: bool, shortfall: float | None = None
) -> int:
    """How many permutations the next round asks for.

    `testing`: a stopping rule looks at each round. If it needs intervals `shortfall` times
    narrower, the round aims there, which saves fits on the way and evaluations at the end.
    """
    n = len(evidence)
    wanted = max(n // 2, 16 if n else 32) if testing else max(5 * n, 64)
    if shortfall is not None:
        # Widths fall about as 1 / n at first and as n^-0.6 later. Most of a long stride's errors
        # should fall short, which costs a fit, where going too far would cost evaluations.
        growth = min(1.1 * min(shortfall, 100) ** np.interp(np.log2(n), [5, 10], [0.8, 1.6]), 16)
        wanted = max(int(n * (round(8 * growth) / 8 - 1)), n // 4, 16)
    return min(wanted, max(MOST_CELLS // evidence.n_players, n // 4))
