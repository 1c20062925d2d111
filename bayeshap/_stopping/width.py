"""Stop when the intervals are narrow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeshap._checks import probability
from bayeshap._posterior import Posterior
from bayeshap._stopping.rule import Rule, Verdict
from bayeshap._types import Floats


@dataclass(frozen=True)
class Width(Rule):
    """Stop when every interval is narrow enough."""

    absolute: float | None = None
    relative: float | None = None
    level: float = 0.95

    def __post_init__(self) -> None:
        probability("level", self.level)
        if self.absolute is None and self.relative is None:
            raise ValueError("Width needs absolute= or relative=, such as Width(relative=0.05).")

    def _threshold(self, mean: Floats) -> Floats:
        """(k,) the widest that an interval of each output may be."""
        largest: Floats = np.abs(mean).max(axis=0)
        return np.maximum(self.absolute or 0.0, (self.relative or 0.0) * largest)

    def _test(self, posterior: Posterior, names: Sequence[str], look: int) -> Verdict:
        low, high = posterior.interval(self.level)
        return "met" if (high - low <= self._threshold(posterior.mean)).all() else None
