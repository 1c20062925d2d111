"""The state of one game's run, between rounds and at its end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.answers import Answer, Reason
from bayeshap._core.spill import MaybeSpilled, Spill
from bayeshap._core.types import Bools, Floats, Ints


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
class Evaluations:
    """Coalitions of all the features and their values, whatever an estimator made of them."""

    packed: NDArray[np.uint8]  # (n, bytes) the coalitions, eight features to a byte
    values: Floats  # (n, k)

    MOST: ClassVar[int] = 2**20  # that a run keeps, since an enumeration's memory is bounded

    @classmethod
    def of_ends(cls, n_features: int, empty: Floats, full: Floats) -> Self:
        ends = np.repeat([[False], [True]], n_features, axis=1)
        return cls(np.packbits(ends, axis=1), np.concatenate([empty, full]))

    def coalitions(self, n_features: int) -> Bools:
        return np.unpackbits(self.packed, axis=1, count=n_features).view(bool)

    def extended(self, coalitions: Bools, values: Floats) -> Self:
        packed = np.concatenate([self.packed, np.packbits(coalitions, axis=1)])
        return type(self)(packed, np.concatenate([self.values, values]))


@dataclass(frozen=True, kw_only=True)
class Run(Answer):
    """An answer, with everything needed to go on with it."""

    initial: Floats  # (inputs, k) the model's answers to this game's own initial query
    evidence: Any = MaybeSpilled()  # noqa: RUF009  (the estimator's own frozen record, or None)
    evaluations: Evaluations | None = None  # kept for a game, a text or an image
    fingerprint: Fingerprint | None = None
    suspects: Fingerprint | None = None  # to be asked again before an enumeration is called exact
    pending: tuple[Receipt, ...] = ()  # of the round that was interrupted; not yet in `spent`
    checks: int = 0  # the part of `spent` that went on checking the model
    owed: int = 0  # such checks, to be charged with the next round
    jitter: float = 0.0  # the sd of one answer, where a model proved random without `noisy`
    renewed: int = 0  # `spent` when the default budget was last granted anew

    def but(self, **changes: Any) -> Self:
        """As `dataclasses.replace`, but evidence that is on disk stays there."""
        held = vars(self)
        return type(self)(**{name: held[name] for name in self.__dataclass_fields__} | changes)

    def ended(self, reason: Reason) -> Self:
        return self.but(reason=reason, pending=(), owed=0)

    def spilled(self, spill: Spill) -> Self:
        return self.but(evidence=spill.keep(vars(self)["evidence"]))
