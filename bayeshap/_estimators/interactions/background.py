"""Both orders against a large background: permutations for the values, differences for pairs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from bayeshap._core.answer import Outlook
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
from bayeshap._estimators.permutations.estimator import PermutationEstimator
from bayeshap._games.local import LocalGame
from bayeshap._games.plain import PlainGame
from bayeshap._stopping.claims import is_of_pairs
from bayeshap._stopping.sign import Sign
from bayeshap._stopping.topk import TopK
from bayeshap._stopping.width import Width

FEWEST_DRAWS, FIRST_DRAWS = 6, 12  # with every pair in them
MOST_INPUTS = 2**21  # in one round, until that is a small part of all


@dataclass(frozen=True, kw_only=True)
class WithDifferences(Permutations):
    differences: Differences


class BackgroundInteractions(PermutationEstimator):
    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.game.population, self.game.n_players)

    @property
    def least(self) -> int:
        most = int(self.gaps.moving.max())
        return super().least + (most > 1) * FEWEST_DRAWS * int(draw_price(most)) * self.game.price

    @classmethod
    def outlook(cls, evidence: Permutations, posterior: Posterior) -> Outlook:
        """Widths fall faster than a mean's would, as the rates and the regression are learnt."""
        return Outlook(power=0.65, log_sd=0.15)

    def start(self) -> WithDifferences:
        return self.adopted(super().start())

    def adopted(self, evidence: Permutations) -> WithDifferences:
        """The evidence of a run for the values alone, with no differences yet."""
        none = Differences.none(self.game.n_players, self.game.empty.shape[1])
        held = {field.name: getattr(evidence, field.name) for field in fields(Permutations)}
        return WithDifferences(**held, differences=none)

    def propose(
        self,
        evidence: Permutations,
        posterior: Posterior | None,
        allowance: int,
        rng: np.random.Generator,
    ) -> Step[Permutations] | None:
        assert isinstance(evidence, WithDifferences)
        gaps, old = self.gaps, evidence.differences
        if gaps.moving.max() < 2:
            return super().propose(evidence, posterior, allowance, rng)
        size = self._round_size(evidence, allowance)
        ours = int(size * self._share_for_values(posterior))
        if not len(evidence):
            spare = size - self.least + super().least
            ours = min(max(ours, 4 * super().least, self.one_pass or 0), spare)
        elif not len(old) or (
            posterior and self.one_pass is not None and not posterior.scale.any()
        ):
            ours = 0
        values = super().propose(evidence, posterior, ours, rng) if ours else None
        rates = rates_for(gaps, self._doubt(posterior))
        pairs = ask_differences(self.game, gaps, rates, size - (values.cost if values else 0), rng)
        if pairs is None:
            return values
        before = values.queries if values else ()

        def finish(answers: Sequence[Floats]) -> Permutations:
            more = values.finish(answers[: len(before)]) if values else evidence
            assert isinstance(more, WithDifferences)
            return replace(more, differences=old.joined(pairs.finish(answers[len(before) :])))

        return Step((*before, *pairs.queries), finish) if 50 * pairs.cost > size else None

    def count(self, evidence: Permutations, posterior: Posterior | None, affordable: float) -> int:
        return int(1.15 * affordable) + 8

    def fit(self, evidence: Permutations, previous: Posterior | None, seed: int) -> Posterior:
        assert isinstance(evidence, WithDifferences)
        values, d = super().fit(evidence, previous, seed), self.game.n_players
        if self.gaps.moving.max() < 2:
            none = np.zeros((n_pairs(d), values.mean.shape[1]))
            return replace(values, interactions=PairPosterior.certain(none, d))
        pairs = fit_differences(evidence.differences, self.gaps)
        return replace(values, exact=False, interactions=pairs)

    def _doubt(self, posterior: Posterior | None) -> Floats | None:
        """(p,) the variance of each pair's differences, times the rule's interest in it."""
        pairs, game = posterior and posterior.interactions, self.game
        if not pairs or not isinstance(pairs.state, Doubt):
            return None
        if self.settings.sampler == "random":
            return np.ones(len(pairs.state.variances))
        assert isinstance(game, LocalGame | PlainGame)
        index = pairs.embedded(game.players, self.n_features).index
        weights = focus(self.own_rule, index, game.problem.feature_names)
        first, second = (game.players[members] for members in pair_members(game.n_players))
        return pairs.state.variances * weights[pair_place(first, second, self.n_features)]

    def _round_size(self, evidence: WithDifferences, allowance: int) -> int:
        """In evaluations. Rounds grow geometrically, and a sliver left over joins the last."""
        gaps, price = self.gaps, self.game.price
        first = FIRST_DRAWS * price * float(gaps.chances @ draw_price(gaps.moving))
        done = evidence.differences.cost + len(evidence) * self.usual_price
        size = max(first, self.least, 1024, done * (0.5 if self.testing else 2))
        size = min(size, max(MOST_INPUTS * price, done / 4))
        size = max(size, self.round_size)
        return allowance if allowance < 1.5 * size else int(size)

    def _share_for_values(self, posterior: Posterior | None) -> float:
        """The pairs are far harder, so they get most of a round, unless only values are lacking."""
        rule = self.settings.rule
        if rule is None or posterior is None:
            return 0.15
        if posterior.interactions is None:
            return 0.0
        waiting = [leaf for leaf in rule._leaves() if (leaf._shortfall(posterior) or 2) > 1]
        of_pairs = [is_of_pairs(leaf) for leaf in waiting]
        if any(of_pairs):
            return 0.1 if all(of_pairs) else 0.3
        return 0.7 if all(isinstance(leaf, Width | Sign | TopK) for leaf in waiting) else 0.3
