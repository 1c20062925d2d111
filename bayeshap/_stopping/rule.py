"""What every stopping rule offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

from bayeshap._posterior import Posterior

Verdict = Literal["met", "tied"] | None


class Rule(ABC):
    """A stateless test on the joint posterior, repeated each round."""

    def _check(self, names: Sequence[str]) -> None:  # noqa: B027
        """Raise if the rule can't apply to these features."""

    @abstractmethod
    def _test(self, posterior: Posterior, names: Sequence[str], look: int) -> Verdict:
        """The verdict at a run's `look`-th trusted posterior, from 0. None: go on."""
