"""Stop when only more data could narrow the intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from bayeshap._core.posterior import Posterior
from bayeshap._stopping.rule import Rule, Verdict


@dataclass(frozen=True, repr=False)
class LimitedByData(Rule):
    """Holds when evaluations could remove at most `share` of the variance: 5% of the width."""

    share: float = 0.1

    _makes_claims: ClassVar[bool] = False

    def _judge(self, posterior: Posterior, names: Sequence[str], share: float) -> Verdict:
        pairs = posterior.interactions.reducible_share if posterior.interactions else 0.0
        return "met" if max(posterior.reducible_share, pairs) <= self.share else None
