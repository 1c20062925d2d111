"""Stop when the signs are settled."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from bayeshap._core.checks import position, probability
from bayeshap._core.feature_pairs import n_pairs, pair_place, partners
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats, Ints
from bayeshap._stats.claims import Claims
from bayeshap._stopping.rule import (
    Rule,
    Verdict,
    can_judge,
    checked_estimand,
    checked_tolerance,
    reach,
    shortfalls,
)


@dataclass(frozen=True, repr=False)
class Sign(Rule):
    """Stop when each value is shown to be positive, negative, or close to zero.

    Parameters
    ----------
    features : name, position, or a list of them, optional
        The features to settle. By default, all. Of interactions: the pairs among these features,
        or every pair of a lone one; or give a list of pairs, such as `[("age", "income")]`.
    tolerance : float
        How close to zero is close, as a share of the largest absolute value.
    alpha : float
        The most chance that any part of the verdict is wrong, over all the looks of the run.
    of : {"values", "interactions"}
        What is judged: the Shapley values or, with `order=2`, the index of every pair.

    Examples
    --------
    >>> import bayeshap as bs
    >>> game = lambda s: (s @ range(1, 13)) ** 1.5
    >>> bs.explain_game(game, 12, until=bs.Sign(features=["x0", "x1"])).stop_reason
    'met'
    """

    features: Sequence[Any] | str | int | None = None
    tolerance: float = 0.01
    alpha: float = 0.05
    of: str = "values"

    def __post_init__(self) -> None:
        object.__setattr__(self, "tolerance", checked_tolerance(self.tolerance))
        object.__setattr__(self, "alpha", probability("alpha", self.alpha))
        checked_estimand(self.of)
        if self.features is None:
            return
        given = self.features
        many = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        features = tuple(self._plain(feature) for feature in many)
        if not features:
            raise ValueError("features is empty. Name some, or leave it out to settle all.")
        object.__setattr__(self, "features", features)

    def _plain(self, feature: Any) -> Any:
        if self.of == "interactions" and isinstance(feature, tuple | list):
            return tuple(map(self._plain, feature))
        return int(feature) if isinstance(feature, Integral) else str(feature)

    def _positions(self, names: Sequence[str]) -> Ints:
        d, given = len(names), self.features
        if not isinstance(given, tuple):
            return np.arange(d if self.of == "values" else n_pairs(d))
        if self.of == "values":
            return np.unique([position("feature", feature, names) for feature in given])
        lone = {position("feature", each, names) for each in given if not isinstance(each, tuple)}
        found = [*partners(d)[lone.pop()]] if len(lone) == 1 else []
        found += [pair_place(i, j, d) for i, j in combinations(lone, 2)]
        for pair in (each for each in given if isinstance(each, tuple)):
            members = [position("feature", feature, names) for feature in pair]
            if len(members) != 2 or members[0] == members[1]:
                raise ValueError(f"A pair is of two different features, not {pair!r}.")
            found.append(pair_place(members[0], members[1], d))
        return np.unique(found)

    def _check(self, names: Sequence[str]) -> None:
        self._positions(names)

    def _room(self, mean: Floats, names: Sequence[str]) -> Floats:
        """(d, k) how far each value may be from its estimate before the verdict is wrong."""
        sizes, room, judged = np.abs(mean), np.full(mean.shape, np.inf), self._positions(names)
        room[judged] = np.maximum(sizes, self.tolerance * sizes.max(axis=0) - sizes)[judged]
        return room

    def _shortfalls(self, posterior: Posterior, names: Sequence[str]) -> Floats:
        if self.of != "values":
            return np.zeros(len(names))
        return shortfalls(reach(posterior, self.alpha), self._room(posterior.mean, names))

    def _judge(self, posterior: Posterior, names: Sequence[str], share: float) -> Verdict:
        if not can_judge(posterior, self.of):
            return None
        j, risk = self._positions(names), 0.0
        for claims in Claims.of(posterior, self.of):
            margin = claims.margin(self.tolerance)
            signed = claims.risk((claims.signs[j], j), strict=True)
            small = claims.risk(margin, (1.0, j)) + claims.risk(margin, (-1.0, j))
            risk += np.minimum(signed, small).sum()
        return "met" if risk <= share * self.alpha else None
