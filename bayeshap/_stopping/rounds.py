"""Stop after so many rounds, for a caller that judges several runs together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from bayeshap._core.posterior import Posterior
from bayeshap._stopping.rule import Rule, Verdict


@dataclass(frozen=True, repr=False)
class Rounds(Rule):
    """Holds from a run's `count`-th trusted posterior on. No result keeps this rule."""

    count: int

    _makes_claims: ClassVar[bool] = False

    def _judge(self, posterior: Posterior, names: Sequence[str], share: float) -> Verdict:
        return None

    def _test(self, posterior: Posterior, names: Sequence[str], look: int) -> Verdict:
        return "met" if look + 1 >= self.count else None


@dataclass(frozen=True, repr=False)
class SharedRounds(Rounds):
    """For runs that are compared round by round. Every round counts, trusted or not, and the
    permutations and their rows do not depend on the model."""
