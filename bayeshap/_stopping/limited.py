"""Stop when only more data could narrow the intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from bayeshap._core.posterior import Posterior
from bayeshap._stopping.rule import Either, Rule, Verdict


@dataclass(frozen=True, repr=False)
class LimitedByData(Rule):
    """Holds when evaluations could remove at most `share` of the variance: 5% of the width."""

    share: float = 0.1

    _makes_claims: ClassVar[bool] = False

    def _judge(self, posterior: Posterior, names: Sequence[str], share: float) -> Verdict:
        pairs = posterior.interactions.reducible_share if posterior.interactions else 0.0
        return "met" if max(posterior.reducible_share, pairs) <= self.share else None


def in_words(rule: Rule) -> str:
    """The rule as it would be typed, but for `LimitedByData`, which has no public name."""
    if isinstance(rule, Either) and isinstance(rule.second, LimitedByData):
        return f"{rule.first!r}, or until only more data would help"
    return repr(rule)


def as_subject(rule: Rule) -> str:
    """`in_words`, set off so that a verb can follow it."""
    words = in_words(rule)
    return words if words == repr(rule) else f'"{words}"'
