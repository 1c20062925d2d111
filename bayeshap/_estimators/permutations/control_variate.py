"""The part of the permutation estimator that evaluates permutations, and any control beside them.

A control variate is a second game whose Shapley values are known, and whose contributions along a
permutation are close to the model's. Only the difference between the two then has to be sampled.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayeshap._core.evidence import Permutations
from bayeshap._core.posterior import Posterior
from bayeshap._core.query import Cells, Step
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.permutations.sampler import Plan, Sampler
from bayeshap._estimators.permutations.two_stage import Control
from bayeshap._games.base import Game, Sides
from bayeshap._games.prefixes import Prefixes

Fit = Callable[[Permutations], Posterior]

MANY_OUTPUTS, MOST_UNPACKED = 4, 2**20  # past both, contributions are kept in half precision


class ControlVariate:
    """This base class has no control: it asks the model, and leaves the fit to the engine."""

    cheap = False  # whether a small round's evaluations take less time than its fit

    def __init__(self, game: Game) -> None:
        self.game = game

    def start(self) -> Control | None:
        """What it records in the evidence, before the first round."""
        return None

    def propose(
        self, sampler: Sampler, evidence: Permutations, plan: Plan, rng: np.random.Generator
    ) -> Step[Permutations] | None:
        """The sampler's next round, with anything that the control variate buys for itself."""
        return sampler.propose(evidence, plan, rng, self)

    def along(
        self, evidence: Permutations, prefixes: Prefixes, ranks: Ints, exact: bool
    ) -> Step[Permutations]:
        """The evidence with these permutations. `exact`: they must be kept in full precision."""
        game = self.game.remembering(evidence.known)

        def extended(sides: Sides) -> Permutations:
            k, size = evidence.contributions.shape[2], evidence.contributions.size + sides[0].size
            large = k >= MANY_OUTPUTS and size > MOST_UNPACKED and not exact
            large &= evidence.control is None and evidence.differences is None
            more = (evidence.packed() if large else evidence).extended(
                prefixes.rows, ranks, sides[0], None if large else sides[1]
            )
            return replace(more, known=game.known)

        return game.ask_prefixes(prefixes).then(extended)

    def can_flip(self, evidence: Permutations) -> bool:
        """Whether single players may be measured: a control must then serve `at` too."""
        return evidence.control is None

    def at(self, evidence: Permutations, size: int, cells: Cells) -> Step[Floats]:
        """(size, k or 2k) the model's values of those cells, and then any control's."""
        return self.game.ask(size, cells)

    def fit(self, evidence: Permutations, plain: Fit, has_priors: bool) -> Posterior:
        """The posterior of the values. `plain` is the engine's fit."""
        return plain(evidence)
