"""Stop when the intervals are narrow, or when only more data could narrow them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np

from bayeshap._core.checks import probability
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats
from bayeshap._stats.claims import NEGLIGIBLE, pair_marginals
from bayeshap._stopping.rule import Either, Rule, Verdict, can_judge, checked_estimand, shortfalls


@dataclass(frozen=True, repr=False)
class Width(Rule):
    """Stop when every interval is narrow enough.

    Parameters
    ----------
    absolute : float, optional
        The widest that an interval may be, from end to end, in the model's units.
    relative : float, optional
        The same, as a share of the largest absolute value (or index) of that row and output.
        Where both are given, either one is enough.
    level : float
        The level of the intervals.
    of : {"values", "interactions"}
        What is judged: the Shapley values or, with `order=2`, the index of every pair.

    Examples
    --------
    >>> import bayeshap as bs
    >>> game = lambda s: (s @ range(1, 13)) ** 1.5
    >>> bs.explain_game(game, 12, until=bs.Width(relative=0.1)).stop_reason
    'met'
    """

    absolute: float | None = None
    relative: float | None = None
    level: float = 0.95
    of: str = "values"

    _makes_claims: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", probability("level", self.level))
        checked_estimand(self.of)
        if self.absolute is None and self.relative is None:
            raise ValueError("Width needs absolute= or relative=, such as Width(relative=0.05).")
        for name in ("absolute", "relative"):
            width = getattr(self, name)
            if width is not None:
                if not isinstance(width, Real) or not 0 < float(width) < math.inf:
                    raise ValueError(f"{name} must be a positive number, not {width!r}.")
                object.__setattr__(self, name, float(width))

    def _threshold(self, mean: Floats) -> Floats:
        """(k,) the widest that an interval of each output may be."""
        largest: Floats = np.abs(mean).max(axis=0)
        return np.maximum(self.absolute or 0.0, (self.relative or 0.0) * largest)

    def _widths(self, posterior: Posterior) -> tuple[Floats, Floats]:
        """The intervals' widths, and the threshold for each output."""
        judged = posterior if self.of == "values" else pair_marginals(posterior)
        low, high = judged.interval(self.level)
        threshold = self._threshold(judged.mean)
        if self.of == "interactions" and self.relative:  # the largest may be mere rounding
            threshold = np.maximum(threshold, NEGLIGIBLE * np.abs(posterior.mean).sum(axis=0))
        return high - low, threshold

    def _shortfall(self, posterior: Posterior) -> float | None:
        widths, threshold = self._widths(posterior)
        return float((widths / threshold).max()) if threshold.all() else None

    def _room(self, mean: Floats, names: Sequence[str]) -> Floats:
        """(d, k) the widest that each interval may be."""
        return np.broadcast_to(self._threshold(mean), mean.shape)

    def _shortfalls(self, posterior: Posterior, names: Sequence[str]) -> Floats:
        if self.of != "values":
            return np.zeros(len(names))
        return shortfalls(self._widths(posterior)[0], self._room(posterior.mean, names))

    def _judge(self, posterior: Posterior, names: Sequence[str], share: float) -> Verdict:
        widths, threshold = self._widths(posterior)
        return "met" if can_judge(posterior, self.of) and (widths <= threshold).all() else None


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
