"""Both orders against a large background: permutations for the values, differences for pairs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeshap._core.answers import Outlook
from bayeshap._core.evidence import Permutations
from bayeshap._core.feature_pairs import n_pairs, pair_members, pair_place
from bayeshap._core.pair_posterior import PairPosterior
from bayeshap._core.posterior import Posterior
from bayeshap._core.query import Step
from bayeshap._core.types import Floats
from bayeshap._estimators.interactions.differences import (
    Differences,
    ask_differences,
    draw_price,
    rates_for,
)
from bayeshap._estimators.interactions.focus import focus
from bayeshap._estimators.interactions.gaps import Gaps
from bayeshap._estimators.interactions.survey import Doubt, fit_differences
from bayeshap._estimators.permutations.estimator import Estimand, ForValues
from bayeshap._estimators.permutations.sampler import Plan
from bayeshap._games.local import LocalGame
from bayeshap._games.plain import PlainGame
from bayeshap._stopping.rule import is_of_pairs
from bayeshap._stopping.sign import Sign
from bayeshap._stopping.topk import TopK
from bayeshap._stopping.width import Width

FEWEST_DRAWS, FIRST_DRAWS = 6, 12  # with every pair in them
MOST_INPUTS = 2**21  # in one round, until that is a small part of all


class WithPairs(Estimand):
    """The estimand of `order=2`. It divides each round between the values and the pairs."""

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.game.population, self.game.n_players)

    @property
    def least(self) -> int:
        most = int(self.gaps.moving.max())
        return super().least + (most > 1) * FEWEST_DRAWS * int(draw_price(most)) * self.game.price

    def outlook(self, sampled: Outlook) -> Outlook:
        """Widths fall faster than a mean's would, as the rates and the regression are learnt."""
        return Outlook(power=0.65, log_sd=0.15)

    def propose(
        self, evidence: Permutations, plan: Plan, rng: np.random.Generator, values: ForValues
    ) -> Step[Permutations] | None:
        def spending(allowance: int) -> Step[Permutations] | None:
            return values(evidence, replace(plan, allowance=allowance, size=3 * allowance))

        gaps, old, posterior = self.gaps, self._differences(evidence), plan.posterior
        if gaps.moving.max() < 2:
            return spending(plan.allowance)
        size, one_pass = self._round_size(evidence, plan), self.sampler.one_pass
        ours = int(size * self._share_for_values(posterior))
        if not len(evidence):
            spare = size - self.least + self.sampler.least
            ours = min(max(ours, 4 * self.sampler.least, one_pass or 0), spare)
        elif not len(old) or (posterior and one_pass is not None and not posterior.scale.any()):
            ours = 0
        first = spending(ours) if ours else None
        rates = rates_for(gaps, self._doubt(plan))
        pairs = ask_differences(self.game, gaps, rates, size - (first.cost if first else 0), rng)
        if pairs is None:
            return first
        before = first.queries if first else ()

        def finish(answers: Sequence[Floats]) -> Permutations:
            more = first.finish(answers[: len(before)]) if first else evidence
            return replace(more, differences=old.joined(pairs.finish(answers[len(before) :])))

        return Step((*before, *pairs.queries), finish) if 50 * pairs.cost > size else None

    def fit(self, evidence: Permutations, values: Posterior) -> Posterior:
        d = self.game.n_players
        if self.gaps.moving.max() < 2:
            none = np.zeros((n_pairs(d), values.mean.shape[1]))
            return replace(values, interactions=PairPosterior.certain(none, d))
        pairs = fit_differences(self._differences(evidence), self.gaps)
        return replace(values, exact=False, interactions=pairs)

    def _differences(self, evidence: Permutations) -> Differences:
        if isinstance(evidence.differences, Differences):
            return evidence.differences
        return Differences.none(self.game.n_players, self.game.empty.shape[1])

    def _doubt(self, plan: Plan) -> Floats | None:
        """(p,) the variance of each pair's differences, times the rule's interest in it."""
        pairs, game = plan.posterior and plan.posterior.interactions, self.game
        if not pairs or not isinstance(pairs.state, Doubt):
            return None
        if self.sampler.settings.sampler == "random":
            return np.ones(len(pairs.state.variances))
        assert isinstance(game, LocalGame | PlainGame)
        index = pairs.embedded(game.players, self.n_features).index
        weights = focus(plan.rule, index, game.problem.feature_names)
        first, second = (game.players[members] for members in pair_members(game.n_players))
        return pairs.state.variances * weights[pair_place(first, second, self.n_features)]

    def _round_size(self, evidence: Permutations, plan: Plan) -> int:
        """In evaluations. Rounds grow geometrically, and a sliver left over joins the last."""
        gaps, price = self.gaps, self.game.price
        first = FIRST_DRAWS * price * float(gaps.chances @ draw_price(gaps.moving))
        done = self._differences(evidence).cost + len(evidence) * self.sampler.usual_price
        size = max(first, self.least, 1024, done * (0.5 if plan.testing else 2))
        size = max(min(size, max(MOST_INPUTS * price, done / 4)), plan.size)
        return plan.allowance if plan.allowance < 1.5 * size else int(size)

    def _share_for_values(self, posterior: Posterior | None) -> float:
        """The pairs are far harder, so they get most of a round, unless only values are lacking."""
        rule = self.sampler.settings.rule
        if rule is None or posterior is None:
            return 0.15
        if posterior.interactions is None:
            return 0.0
        waiting = [leaf for leaf in rule._leaves() if (leaf._shortfall(posterior) or 2) > 1]
        of_pairs = [is_of_pairs(leaf) for leaf in waiting]
        if any(of_pairs):
            return 0.1 if all(of_pairs) else 0.3
        return 0.7 if all(isinstance(leaf, Width | Sign | TopK) for leaf in waiting) else 0.3
