"""What the estimators ask of an engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Self

from bayeshap._core.evidence import Pairs, Permutations
from bayeshap._core.population import Population
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Ints


class Engine(ABC):
    """Holds priors, and turns evidence into a posterior. Every fit is a pure function."""

    @property
    def _has_options(self) -> bool:
        """Whether it differs from the default engine."""
        return True

    @property
    def _takes_singles(self) -> bool:
        """Whether it can fit coalitions without their complements, however few."""
        return False

    def _draft(self, testing: bool) -> Engine | None:
        """A much quicker engine for rounds that are not the last. `testing`: a rule is looking."""
        return None

    @abstractmethod
    def _for_players(self, players: Ints, n_players: int) -> Self:
        """This engine for a game cut down to `players`. Raises if its priors don't fit."""

    @abstractmethod
    def _fit_pairs(self, evidence: Pairs, previous: Posterior | None, seed: int) -> Posterior:
        """The coalition estimator's posterior. `previous` is the last round's, for a warm start."""

    @abstractmethod
    def _fit_permutations(
        self, evidence: Permutations, population: Population, previous: Posterior | None, seed: int
    ) -> Posterior:
        """The permutation estimator's posterior."""
