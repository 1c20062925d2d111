"""Stop when the signs are settled."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from bayeshap._core.checks import position, probability
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Ints
from bayeshap._stopping.claims import Claims, checked_tolerance
from bayeshap._stopping.rule import Rule, Verdict


@dataclass(frozen=True, repr=False)
class Sign(Rule):
    """Stop when each value is shown to be positive, negative, or close to zero.

    Parameters
    ----------
    features : name, position, or a list of them, optional
        The features to settle. By default, all.
    tolerance : float
        How close to zero is close, as a share of the largest absolute value.
    alpha : float
        The most chance that any part of the verdict is wrong, over all the looks of the run.

    Examples
    --------
    >>> import bayeshap as bs
    >>> game = lambda s: (s @ range(1, 13)) ** 1.5
    >>> bs.explain_game(game, 12, until=bs.Sign(features=["x0", "x1"])).stop_reason
    'met'
    """

    features: Sequence[str | int] | str | int | None = None
    tolerance: float = 0.01
    alpha: float = 0.05

    def __post_init__(self) -> None:
        object.__setattr__(self, "tolerance", checked_tolerance(self.tolerance))
        object.__setattr__(self, "alpha", probability("alpha", self.alpha))
        if self.features is None:
            return
        given = self.features
        many = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        features = tuple(int(f) if isinstance(f, Integral) else str(f) for f in many)
        if not features:
            raise ValueError("features is empty. Name some, or leave it out to settle all.")
        object.__setattr__(self, "features", features)

    def _positions(self, names: Sequence[str]) -> Ints:
        if not isinstance(self.features, tuple):
            return np.arange(len(names))
        return np.unique([position("feature", feature, names) for feature in self.features])

    def _check(self, names: Sequence[str]) -> None:
        self._positions(names)

    def _judge(self, posterior: Posterior, names: Sequence[str], share: float) -> Verdict:
        j, risk = self._positions(names), 0.0
        for claims in Claims.of(posterior):
            margin = claims.margin(self.tolerance)
            signed = claims.risk((claims.signs[j], j), strict=True)
            small = claims.risk(margin, (1.0, j)) + claims.risk(margin, (-1.0, j))
            risk += np.minimum(signed, small).sum()
        return "met" if risk <= share * self.alpha else None
