"""The state of one game's run, between rounds and at its end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, Self

from bayeshap._core.posterior import Posterior
from bayeshap._core.spill import MaybeSpilled, Spill
from bayeshap._core.types import Bools, Floats, Ints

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
class Fingerprint:
    """A few values that the game gave, by which to know its model again."""

    rows: Ints  # (n,)
    coalitions: Bools  # (n, players)
    values: Floats  # (n, k)


@dataclass(frozen=True)
class Receipt:
    """The model's answers to a stretch of one query."""

    query: int  # its place in the round
    start: int
    values: Floats  # (inputs, width)
    seal: str  # a digest of the inputs and the answers; those of other inputs are never used


@dataclass(frozen=True)
class Run:
    """Everything needed to report on one game, or to go on with it."""

    initial: Floats  # (inputs, k) the model's answers to this game's own initial query
    base: Floats  # (k,) value of no player
    prediction: Floats  # (k,) value of all players
    n_features: int
    players: Ints  # the features that are not known to be null; evidence and fit cover these
    key: int  # the game's, which keys the randomness
    estimator: str
    upfront: int  # evaluations charged before the first round
    spent: int  # all evaluations charged, those included
    exact_at: float  # `spent` at which the answer would be exact; infinite where it never is
    evidence: Any = MaybeSpilled()  # noqa: RUF009  (the estimator's own frozen record, or None)
    fit: Posterior | None = None  # None until a first round has ended
    history: tuple[Round, ...] = ()
    reason: Reason = "interrupted"
    fingerprint: Fingerprint | None = None
    pending: tuple[Receipt, ...] = ()  # of the round that was interrupted; not yet in `spent`
    checks: int = 0  # the part of `spent` that went on checking the model
    owed: int = 0  # such checks, to be charged with the next round
    renewed: int = 0  # `spent` when the default budget was last granted anew

    def but(self, **changes: Any) -> Self:
        """As `dataclasses.replace`, but evidence that is on disk stays there."""
        held = vars(self)
        return type(self)(**{name: held[name] for name in self.__dataclass_fields__} | changes)

    def ended(self, reason: Reason) -> Self:
        return self.but(reason=reason, pending=(), owed=0)

    def spilled(self, spill: Spill) -> Self:
        return self.but(evidence=spill.keep(vars(self)["evidence"]))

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
