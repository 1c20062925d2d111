"""What a task asks of an estimator, and the costs of sampling and of enumerating a game."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from bayeshap._core.answers import Outlook
from bayeshap._core.evidence import Permutations
from bayeshap._core.guidance import Guidance
from bayeshap._core.known import NOTHING, Known
from bayeshap._core.posterior import Posterior
from bayeshap._core.query import Step
from bayeshap._core.types import Floats
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Game, NestedGame
from bayeshap._stopping.rule import Rule

E = TypeVar("E")

MOST_EXACT = 10**9  # evaluations of one game, unless the user's budget allows more
MOST_HELD = 2**22  # answers that a round holds at once, where it reduces many to one


class Estimator(ABC, Generic[E]):
    """One way to estimate one game's values. All its state is in its evidence, of type E."""

    whole: ClassVar[bool] = False  # whether each coalition is asked of every unit
    round_size = 0  # the fewest evaluations that `propose` should take, within its allowance
    guidance = Guidance()  # the task sets it, before it asks for a round or a fit

    def __init__(self, game: Game, settings: Settings, n_features: int, engine: Engine) -> None:
        self.game, self.settings, self.n_features = game, settings, n_features
        self._engine = engine

    @cached_property
    def engine(self) -> Engine:
        return self._engine._for_players(self.game.players, self.n_features)

    @property
    def testing(self) -> bool:
        """Whether a stopping rule looks at each round."""
        return self.settings.rule is not None or self.guidance.shared_design

    @property
    def own_rule(self) -> Rule | None:
        """The rule that a round may aim at: none where it is judged on several runs together."""
        return self.settings.rule if self.guidance.alone else None

    @property
    def pair_price(self) -> int:
        """The cost of a coalition and its complement in every unit."""
        return 2 * self.game.n_rows * self.game.price

    @property
    @abstractmethod
    def least(self) -> int:
        """The fewest evaluations, beyond the initial ones, that give a posterior."""

    def to_exact(self, evidence: E) -> float:
        """The further evaluations that would make the answer exact."""
        return math.inf

    def aside(self, evidence: E) -> int:
        """The evaluations that went on a screen of the background, and not into the sample."""
        return 0

    def base(self, evidence: E) -> Floats | None:
        """(k,) the value of no player, where the evidence tells more than its first evaluation."""
        return None

    def outlook(self, evidence: E, posterior: Posterior) -> Outlook:
        """How the widths are likely to fall from here."""
        return Outlook()

    @abstractmethod
    def start(self) -> E:
        """Evidence before the first round."""

    @abstractmethod
    def propose(
        self, evidence: E, posterior: Posterior | None, allowance: int, rng: np.random.Generator
    ) -> Step[E] | None:
        """A round that costs at most `allowance` and extends the evidence, or None if none fits."""

    @abstractmethod
    def fit(self, evidence: E, previous: Posterior | None, seed: int) -> Posterior: ...

    def with_cautions(self, posterior: Posterior, previous: Posterior | None) -> Posterior:
        """Add the game's cautions, also those that it gave before the run was resumed."""
        earlier = () if previous is None else previous.cautions
        lasting = [text for text in earlier if text in self.game.possible_cautions]
        cautions = dict.fromkeys([*posterior.cautions, *lasting, *self.game.cautions])
        return replace(posterior, cautions=tuple(cautions))


def allowance(game: Game, settings: Settings, spent: int, upfront: int) -> int:
    """The evaluations left: of the user's budget, or else of the default one."""
    if settings.budget is not None:
        return settings.budget - spent
    if settings.method == "exact":
        return MOST_EXACT
    coalitions = max(4096, (128 if settings.method == "owen" else 32) * game.n_players)
    # A noisy model's loss needs many answers for each mean, however few the background rows.
    each = 400 if isinstance(game, NestedGame) and game.noisy else min(game.price, 400)
    return upfront + coalitions * min(min(game.n_rows, 100) * each, 10_000) - spent


def exact_cost(game: Game) -> float:
    """The evaluations, beyond the initial ones, of every coalition in every unit."""
    if game.noisy or game.n_players > 900:
        return math.inf
    return max(2.0**game.n_players - 2, 0) * game.n_rows * game.price


def with_memo(evidence: Permutations, game: Game, settings: Settings, left: int) -> Permutations:
    """A new run keeps its answers if it could afford to end in enumeration."""
    if len(evidence) or settings.method != "bayes" or exact_cost(game) > min(left, 2**62):
        return evidence
    return replace(evidence, known=NOTHING)


def known_in(evidence: Any) -> Known | None:
    """What any estimator's evidence remembers."""
    return getattr(evidence, "known", None)


def left_to_enumerate(game: Game, evidence: Any) -> float:
    return exact_cost(game) - len(known_in(evidence) or ())


def handed_over(sums: Any, evidence: Any) -> Any:
    """An enumeration's first evidence, with what the sampler's remembers."""
    return replace(sums, known=known_in(evidence) or None)
