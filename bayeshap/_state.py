"""The state of one game's run, between rounds and at its end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from bayeshap._posterior import Posterior
from bayeshap._types import Floats, Ints

Reason = Literal["exact", "met", "tied", "budget", "interrupted"]


@dataclass(frozen=True)
class Round:
    """A round's posterior in brief, over all features."""

    spent: int  # evaluations so far
    mean: Floats  # (d, k)
    spread: Floats  # (d, k)
    dof: Floats  # (d, k)
    trusted: bool


@dataclass(frozen=True)
class Run:
    """Everything needed to report on one game, or to go on with it."""

    opening: Floats  # (inputs, k) the model's answers to this game's own opening query
    base: Floats  # (k,) value of no player
    prediction: Floats  # (k,) value of all players
    n_features: int
    players: Ints  # the features that are not known to be null; evidence and fit cover these
    key: int  # the game's, which keys the randomness
    route: str
    upfront: int  # evaluations charged before the first round
    spent: int  # all evaluations charged, those included
    exact_at: float  # `spent` at which the answer would be exact; infinite where it never is
    evidence: Any = None  # the route's own frozen record
    fit: Posterior | None = None  # None until a first round has ended
    history: tuple[Round, ...] = ()
    reason: Reason = "interrupted"

    @property
    def posterior(self) -> Posterior:
        """Over all features."""
        if self.fit is None:
            raise ValueError("This run ended before its first round. Go on with refine(model).")
        return self.fit.embedded(self.players, self.n_features)

    @property
    def looks(self) -> int:
        """How many posteriors a rule could have judged before the present one."""
        return sum(past.trusted for past in self.history[:-1])
