"""The permutation estimator: each sampled row gets its own orders, and their errors average out.

It is made of three parts. The `Sampler` chooses the rows and the orders. The `ControlVariate`
evaluates them, beside a surrogate or a margin if it has one. The `Estimand` says what is
estimated: the values, or their pairs too.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayeshap._core.answers import Outlook
from bayeshap._core.evidence import Permutations
from bayeshap._core.posterior import Posterior
from bayeshap._core.query import Step
from bayeshap._estimators.base import Estimator, exact_cost, left_to_enumerate
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.permutations.control_variate import ControlVariate
from bayeshap._estimators.permutations.sampler import Plan, Sampler
from bayeshap._estimators.permutations.screen import (
    FEWEST_SCREENED,
    SCREEN_SHARE,
    stratified_by,
    with_screen,
)
from bayeshap._estimators.settings import Settings

ForValues = Callable[[Permutations, Plan], Step[Permutations] | None]


class Estimand:
    """This base class is the Shapley values alone."""

    def __init__(self, sampler: Sampler, n_features: int) -> None:
        self.sampler, self.game, self.n_features = sampler, sampler.game, n_features

    @property
    def least(self) -> int:
        return self.sampler.least

    def outlook(self, sampled: Outlook) -> Outlook:
        """`sampled` is the sampler's own, for the values."""
        return sampled

    def propose(
        self, evidence: Permutations, plan: Plan, rng: np.random.Generator, values: ForValues
    ) -> Step[Permutations] | None:
        """The next round. `values` gives the part of it that is for the Shapley values."""
        return values(evidence, plan)

    def fit(self, evidence: Permutations, values: Posterior) -> Posterior:
        return values


class PermutationEstimator(Estimator[Permutations]):
    def __init__(
        self,
        control: ControlVariate,
        estimand: type[Estimand],
        settings: Settings,
        n_features: int,
        engine: Engine,
    ) -> None:
        super().__init__(control.game, settings, n_features, engine)
        self.sampler, self.control = Sampler(self.game, settings), control
        self.estimand = estimand(self.sampler, n_features)

    @property
    def least(self) -> int:
        return self.estimand.least

    def to_exact(self, evidence: Permutations) -> float:
        return left_to_enumerate(self.game, evidence)

    def outlook(self, evidence: Permutations, posterior: Posterior) -> Outlook:
        return self.estimand.outlook(self.sampler.outlook(evidence, posterior, self.control))

    def start(self) -> Permutations:
        return replace(self.sampler.start(), control=self.control.start())

    def propose(
        self,
        evidence: Permutations,
        posterior: Posterior | None,
        allowance: int,
        rng: np.random.Generator,
    ) -> Step[Permutations] | None:
        def values(evidence: Permutations, plan: Plan) -> Step[Permutations] | None:
            return self.control.propose(self.sampler, evidence, plan, rng)

        guidance = self.guidance
        shared = guidance.shared_design and not self.game.generalises
        aims = self.testing, self.own_rule, shared, guidance.shortfalls, guidance.mean_initial
        plan = Plan(allowance, self.round_size, posterior, *aims)
        if guidance.screen is not None and evidence.screen is None:
            evidence = stratified_by(guidance.screen, evidence, self.game.population)
        screened = self._to_screen(evidence, allowance)
        plan = replace(plan, allowance=allowance - 2 * screened)
        step = self.estimand.propose(evidence, plan, rng, values)
        if step is None or not screened:
            return step
        # A member that remembered its screen would have smaller rounds than the others.
        may_enumerate = not shared and exact_cost(self.game) <= allowance
        return with_screen(step, self.game, screened, rng, once=may_enumerate)

    def aside(self, evidence: Permutations) -> int:
        return 0 if evidence.screen is None else 2 * len(evidence.screen.rows)

    def _to_screen(self, evidence: Permutations, allowance: int) -> int:
        """The rows to screen: once in a run, if a rule may end it after a few permutations."""
        if self.own_rule is None and not self.guidance.screens:
            return 0
        count = self.sampler.unscreened(evidence, self.control)
        count = min(count, int(SCREEN_SHARE * allowance / 2))
        return count if count > FEWEST_SCREENED and allowance - 2 * count >= self.least else 0

    def fit(self, evidence: Permutations, previous: Posterior | None, seed: int) -> Posterior:
        def plain(evidence: Permutations) -> Posterior:
            return self.engine._fit_permutations(evidence, self.game.population, previous, seed)

        values = self._after_one_pass(evidence)
        if values is None:
            values = self.control.fit(evidence, plain, self.engine._has_options)
        return self.estimand.fit(evidence, values)

    def _after_one_pass(self, evidence: Permutations) -> Posterior | None:
        """The exact values, if one permutation of each row gives them, and each has had one."""
        if self.sampler.one_pass is None:
            return None
        rows, first = np.unique(evidence.rows, return_index=True)
        if len(rows) < self.game.n_rows:
            return None
        values = evidence.contributions[first]
        return Posterior.certain(np.average(values, axis=0, weights=self.game.weights))
