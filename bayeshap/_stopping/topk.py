"""Stop when the leading features are settled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeshap._core.checks import one_of, probability, whole
from bayeshap._core.feature_pairs import n_pairs
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats, Ints
from bayeshap._stats.claims import Claims, Term
from bayeshap._stats.ranks import ORDERS, scores
from bayeshap._stopping.rule import (
    Rule,
    Verdict,
    can_judge,
    checked_estimand,
    checked_tolerance,
    reach,
    shortfalls,
)


def require_top(k: int, count: int, what: str = "features") -> None:
    if k > count:
        raise ValueError(f"There is no top {k} of {count} {what}. Lower k.")


@dataclass(frozen=True, repr=False)
class TopK(Rule):
    """Stop when the top k features are settled, or those left in doubt are tied.

    The stop reason is `"met"` in the first case and `"tied"` in the second.

    Parameters
    ----------
    k : int
        How many features, or pairs.
    by : {"magnitude", "positive", "negative"}
        Whether the top has the largest absolute, the highest or the lowest values. The highest
        need not be above zero: for features that raise the output, read `result.reasons(k)`.
    ordered : bool
        Whether the order within the top must be settled too.
    tolerance : float
        Values closer than this share of the largest absolute value are tied. 0 allows no tie.
    alpha : float
        The most chance that any part of the verdict is wrong, over all the looks of the run.
    of : {"values", "interactions"}
        What is judged: the Shapley values or, with `order=2`, the index of every pair.

    Examples
    --------
    >>> import bayeshap as bs
    >>> game = lambda s: (s @ range(1, 13)) ** 1.5
    >>> result = bs.explain_game(game, 12, until=bs.TopK(3))
    >>> result.stop_reason, result.top(3).index.tolist()
    ('met', ['x11', 'x10', 'x9'])
    """

    k: int
    by: str = "magnitude"
    ordered: bool = False
    tolerance: float = 0.01
    alpha: float = 0.05
    of: str = "values"

    def __post_init__(self) -> None:
        one_of("by", self.by, ORDERS)
        checked_estimand(self.of)
        one_of("ordered", self.ordered, (True, False))
        object.__setattr__(self, "k", whole("k", self.k))
        object.__setattr__(self, "ordered", bool(self.ordered))
        object.__setattr__(self, "tolerance", checked_tolerance(self.tolerance))
        object.__setattr__(self, "alpha", probability("alpha", self.alpha))

    def _check(self, names: Sequence[str]) -> None:
        require_top(self.k, self._count(names), "features" if self.of == "values" else "pairs")

    def _count(self, names: Sequence[str]) -> int:
        return len(names) if self.of == "values" else n_pairs(len(names))

    def _room(self, mean: Floats, names: Sequence[str]) -> Floats:
        """(d, k) how far each value may move against its nearest rival before the verdict is
        wrong. A rival that is near enough can be shown to be tied instead."""
        own, margin = scores(mean, self.by), self.tolerance * np.abs(mean).max(axis=0)
        ranked = np.vstack([-np.sort(-own, axis=0), np.full(len(margin), -np.inf)])
        last, rival = ranked[self.k - 1], ranked[self.k]
        gaps = np.where(own >= last, own - rival, last - own)
        if self.ordered:
            others = np.abs(own[:, None] - ranked[: self.k])
            gaps = np.minimum(gaps, np.where(others > 0, others, np.inf).min(axis=1))
        return np.asarray(np.maximum(gaps, margin - gaps))

    def _shortfalls(self, posterior: Posterior, names: Sequence[str]) -> Floats:
        if self.of != "values":
            return np.zeros(len(names))
        # A gap has the errors of two values, so each may have half of the variance.
        needed = np.sqrt(2) * reach(posterior, self.alpha)
        return shortfalls(needed, self._room(posterior.mean, names))

    def _judge(self, posterior: Posterior, names: Sequence[str], share: float) -> Verdict:
        if not can_judge(posterior, self.of):
            return None
        first_rival = np.arange(1, self.k + 1) if self.ordered else np.full(self.k, self.k)
        above, below = np.nonzero(np.arange(self._count(names)) >= first_rival[:, None])
        settled = settled_or_tied = 0.0
        for claims in Claims.of(posterior, self.of):
            order = np.argsort(-scores(claims.mean, self.by), kind="stable")
            i, j = order[above], order[below]
            apart = self._behind(claims, i, j)
            margin = claims.margin(self.tolerance)
            close = self._behind(claims, i, j, margin) + self._behind(claims, j, i, margin)
            settled += apart.sum()
            settled_or_tied += np.minimum(apart, close).sum()
        if settled <= share * self.alpha:
            return "met"
        return "tied" if self.tolerance and settled_or_tied <= share * self.alpha else None

    def _behind(self, claims: Claims, i: Ints, j: Ints, *margin: Term) -> Floats:
        """The chance that i's score, plus any margin, does not pass j's."""
        strict = not margin
        if self.by != "magnitude":
            sign = 1.0 if self.by == "positive" else -1.0
            return claims.risk((sign, i), (-sign, j), *margin, strict=strict)
        lead = (claims.signs[i], i)
        either = [claims.risk(lead, (sign, j), *margin, strict=strict) for sign in (1.0, -1.0)]
        return either[0] + either[1]
