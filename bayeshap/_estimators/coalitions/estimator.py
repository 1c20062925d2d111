"""The coalition estimator: regression on pairs of coalitions of the mean game."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from bayeshap._core.answers import Outlook
from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import Posterior
from bayeshap._core.query import Step
from bayeshap._core.types import Bools
from bayeshap._estimators.base import MOST_HELD, Estimator, exact_cost
from bayeshap._estimators.coalitions.fit import widened_if_constant
from bayeshap._estimators.coalitions.models import WarmStart, capacity
from bayeshap._estimators.coalitions.sampler import (
    least_pairs,
    next_count,
    propose_pairs,
    tested_count,
)
from bayeshap._estimators.coalitions.sparse import sampler as singly
from bayeshap._estimators.coalitions.sparse.fit import (
    SparseStart,
    paired_process_fails,
    paired_process_serves,
    paired_view,
)
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Game
from bayeshap._stopping.forecast import FURTHEST

# With neither budget nor rule, a game of this many pairs or fewer is enumerated at once.
FEW_PAIRS = 127


class Estimand(Protocol):
    """A quantity that is estimated beside the Shapley values, from the same evaluations."""

    def sample(
        self,
        evidence: Pairs,
        posterior: Posterior,
        count: int,
        rng: np.random.Generator,
        others: Callable[[int], Bools],
    ) -> Bools:
        """A round's `count` pairs. `others(m)` chooses m of them for the other estimands."""

    def fit(self, evidence: Pairs, values: Posterior, previous: Posterior | None) -> Posterior:
        """The posterior `values` with this estimand's added."""


class CoalitionEstimator(Estimator[Pairs]):
    whole = True

    def __init__(
        self,
        game: Game,
        settings: Settings,
        n_features: int,
        engine: Engine,
        estimands: tuple[Estimand, ...] = (),
    ) -> None:
        super().__init__(game, settings, n_features, engine)
        self.estimands = estimands

    @property
    def takes_singles(self) -> bool:
        """Whether it can use coalitions without their complements, and so any budget."""
        plain = self.settings.method == "bayes" and self.pair_price == 2 and not self.estimands
        return plain and not self.game.noisy and self.engine._takes_singles

    @property
    def least(self) -> int:
        d = self.game.n_players
        return least_pairs(d) * self.pair_price if d > 1 and not self.takes_singles else 0

    def to_exact(self, evidence: Pairs) -> float:
        return exact_cost(self.game) - evidence.n_evaluated * self.pair_price // 2

    def outlook(self, evidence: Pairs, posterior: Posterior) -> Outlook:
        sizes = [max(evidence.n_evaluated // 2, 1)]
        while sizes[-1] < FURTHEST * sizes[0]:
            sizes.append(sizes[-1] + tested_count(sizes[-1]))
        # Uncertain hyperparameters keep the tails heavy however many pairs there are.
        plain = Outlook(seen=None, sizes=tuple(sizes), gains_dof=False)
        if isinstance(posterior.state, SparseStart):
            return replace(plain, power=0.8, log_sd=0.4)
        if not isinstance(posterior.state, WarmStart):
            return plain
        # Pairs past a surrogate's capacity teach it nothing. They only average out its error.
        room = max(capacity(evidence.n_players) / len(evidence), 1)
        if not posterior.state.fitted_at.any():  # a vote, which may be solved outright
            return replace(plain, power=2.6, log_sd=0.4, room=room)
        distinct = len(np.unique([evidence.inside[:, 0], evidence.outside[:, 0]]))
        power = 0.85 if 2 * distinct < len(evidence) else 1.1
        return replace(plain, power=power, log_sd=0.25, room=room)

    def start(self) -> Pairs:
        return Pairs.none(self.game.n_players, *self.game.ends)

    def propose(
        self,
        evidence: Pairs,
        posterior: Posterior | None,
        allowance: int,
        rng: np.random.Generator,
    ) -> Step[Pairs] | None:
        if self.game.n_players < 2:
            return Step((), lambda answers: evidence)
        d = self.game.n_players
        if not self.takes_singles:  # but it may have taken over a run that did
            if singly.lacks_pairs(evidence, wanted := least_pairs(d)):
                least = 2 * wanted - evidence.n_evaluated
                return singly.step(self, evidence, posterior, allowance, rng, wanted, least)
        else:
            thin = posterior is None and singly.is_thin(d, allowance, self.settings.until)
            if thin or (posterior is not None and paired_process_fails(posterior)):
                evidence = singly.opened(evidence)
            wanted = singly.most_singles(d)
            if singly.lacks_pairs(evidence, wanted) or not paired_process_serves(evidence):
                return singly.step(self, evidence, posterior, allowance, rng, wanted)
        affordable, posterior = allowance // self.pair_price, paired_view(posterior)
        if affordable < 1:
            return None
        # A round holds all its answers until it takes their means over the background.
        most = max(MOST_HELD // self.pair_price, len(evidence) // 8, 2 * self.game.n_players)
        if evidence.unseen <= min(affordable, most) and self.enumerates(evidence):
            coalitions = unseen_pairs(evidence)
        else:
            rule = self.own_rule
            shortfall = rule._shortfall(posterior) if rule is not None and posterior else None
            count = next_count(evidence, self.testing, shortfall)
            count = max(count, self.round_size // self.pair_price)
            if 4 * affordable < 5 * count:  # a sliver of a round is not worth its fit
                count = affordable
            coalitions = self.sample(evidence, posterior, min(count, most, evidence.unseen), rng)
        step = self.game.ask_mean(np.concatenate([coalitions, ~coalitions]))
        return step.then(lambda values: evidence.extended(coalitions, *np.split(values, 2)))

    def enumerates(self, evidence: Pairs) -> bool:
        """Whether to take all the pairs left, given that the budget allows it."""
        if not self.testing or (self.settings.until is None and evidence.unseen <= FEW_PAIRS):
            return True
        return 2 * evidence.unseen <= 3 * next_count(evidence, self.testing)

    def sample(
        self, evidence: Pairs, posterior: Posterior | None, count: int, rng: np.random.Generator
    ) -> Bools:
        sampler = self.settings.sampler
        choose: Callable[[int], Bools]
        choose = partial(propose_pairs, evidence, posterior, rng=rng, sampler=sampler)
        if posterior is not None and sampler == "active":
            for estimand in self.estimands:
                choose = partial(estimand.sample, evidence, posterior, rng=rng, others=choose)
        return choose(count)

    def fit(self, evidence: Pairs, previous: Posterior | None, seed: int) -> Posterior:
        if self.game.n_players < 2:
            posterior = Posterior.certain(np.tile(evidence.total, (self.game.n_players, 1)))
        else:
            posterior = self.engine._fit_pairs(evidence, previous, seed)
            posterior = self.with_cautions(widened_if_constant(posterior, evidence), previous)
        for estimand in self.estimands:
            posterior = estimand.fit(evidence, posterior, previous)
        return posterior


def unseen_pairs(evidence: Pairs) -> Bools:
    """Each pair that is not in the evidence, as its member without the last player."""
    d = evidence.n_players
    seen = (evidence.coalitions ^ evidence.coalitions[:, -1:]) @ (1 << np.arange(d))
    wanted = np.ones(1 << (d - 1), bool)
    wanted[0] = wanted[seen] = False
    codes = np.flatnonzero(wanted).astype("<u8").view(np.uint8).reshape(-1, 8)
    return np.unpackbits(codes, axis=1, count=d, bitorder="little").view(bool)
