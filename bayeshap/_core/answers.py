"""What a result reports: one game's answer, and the answers for all its rows.

Arrays have the axes (row, feature, output). A row that has no posterior yet is NaN.
"""

from __future__ import annotations

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Literal, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Bools, Floats, Ints

Reason = Literal["exact", "met", "tied", "budget", "time", "interrupted"]


@dataclass(frozen=True)
class Round:
    """A round's posterior in brief, over all features."""

    spent: int  # evaluations so far
    mean: Floats  # (d, k)
    spread: Floats  # (d, k)
    dof: Floats  # (d, k)
    trusted: bool


@dataclass(frozen=True)
class Outlook:
    """How an estimator expects its widths to fall, which is all that the forecast knows of it.

    The powers were measured on real models' games and on generated ones. The fall over a run's
    own few rounds is too noisy to improve on them.
    """

    power: float = 0.56  # widths fall as evaluations ** -power
    log_sd: float = 0.12  # of that power, between runs
    room: float = math.inf  # the growth past which widths fall only as evaluations ** -0.5
    # The share of the background rows sampled so far. None where it is coalitions that run out.
    seen: float | None = 0.0
    # The size of the evidence now and after each later round. Empty: it grows by half each round.
    sizes: tuple[int, ...] = ()
    aims: bool = False  # whether rounds are cut to what a rule on the width still lacks
    gains_dof: bool = True  # whether the degrees of freedom grow with the evaluations
    # Each player's share of the evaluations so far. What is left went on a screen, and won't grow.
    shares: tuple[float, ...] = ()
    # Where values can be measured singly, the least share of an even sample that each one keeps.
    floor: float | None = None
    setup: int = 0  # the evaluations of a screen that a rule would still ask for


@dataclass(frozen=True)
class Diagnostics:
    """What `diagnose` reads from a run's evaluations, for an answer that is kept without them."""

    held_out: tuple[int, int] | None  # observations within their 95% prediction, and all of them
    game_cautions: tuple[str, ...]  # those of the posterior's that are about what is explained


@dataclass(frozen=True, kw_only=True)
class Answer:
    base: Floats  # (k,) value of no player
    prediction: Floats  # (k,) value of all players
    n_features: int
    players: Ints  # the features that are not known to be null; `fit` covers these
    key: int  # the game's, which keys the randomness
    estimator: str
    upfront: int  # evaluations charged before the first round
    spent: int  # all evaluations charged, those included
    exact_at: float = math.inf  # `spent` at which the answer would be exact
    fit: Posterior | None = None  # None until a first round has ended
    history: tuple[Round, ...] = ()
    reason: Reason = "interrupted"
    outlook: Outlook | None = None  # None where no rounds led to the answer
    untested: bool = False  # whether the budget had no room to test the model for randomness
    diagnostics: Diagnostics | None = None  # set where the evaluations were left out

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

    def rng(self, seed: int) -> np.random.Generator:
        """For draws. It is keyed by the estimate too, so that those of two results for the same
        row are independent. Its last digits, which may depend on the batch, have no say."""
        mean = self.posterior.mean
        largest = np.abs(mean).max() or 1.0
        coarse = np.append(np.round(mean / largest, 5), np.round(np.log(largest), 5)) + 0.0
        estimate = hashlib.blake2b(coarse.astype("<f8").tobytes(), digest_size=8)
        return np.random.default_rng([seed, self.key, int.from_bytes(estimate.digest())])


class Answers(ABC):
    """A subclass gives each row's answer. It overrides whatever it can do for all rows at once,
    and `draws` if its rows err together."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, row: int) -> Answer: ...

    @abstractmethod
    def take(self, rows: Ints) -> Self: ...

    def __iter__(self) -> Iterator[Answer]:
        return (self[row] for row in range(len(self)))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self[0].n_features, len(self[0].base)

    @property
    def independent(self) -> bool:
        """Whether the rows' errors are."""
        return True

    @property
    def certain(self) -> bool:
        """Whether every value is exact, and its interval has no width."""
        return all(a.fit is not None and a.fit.exact and not a.fit.scale.any() for a in self)

    @property
    def base(self) -> Floats:
        """(row, output)."""
        return np.stack([answer.base for answer in self])

    @property
    def prediction(self) -> Floats:
        """(row, output)."""
        return np.stack([answer.prediction for answer in self])

    @property
    def spent(self) -> list[int]:
        return [answer.spent for answer in self]

    @property
    def reasons(self) -> list[Reason]:
        return [answer.reason for answer in self]

    @property
    def mean(self) -> Floats:
        return self._each(lambda posterior: posterior.mean)

    @property
    def std(self) -> Floats:
        return self._each(lambda posterior: posterior.std)

    def interval(self, level: float) -> tuple[Floats, Floats]:
        low, high = np.full((2, *self.shape), np.nan)
        for row, answer in enumerate(self):
            if answer.fit is not None:
                low[row], high[row] = answer.posterior.interval(level)
        return low, high

    def probability_positive(self) -> Floats:
        return self._each(lambda posterior: posterior.probability_positive())

    def draws(self, n: int, seed: int, *, efficient: bool = True) -> Floats:
        """(draw, row, feature, output). `efficient` is that of `Posterior.draws`."""
        found = np.full((n, *self.shape), np.nan)
        for row, answer in enumerate(self):
            if answer.fit is not None:
                found[:, row] = answer.posterior.draws(n, answer.rng(seed), efficient=efficient)
        return found

    def _each(self, read: Callable[[Posterior], Floats]) -> Floats:
        found = np.full(self.shape, np.nan)
        for row, answer in enumerate(self):
            if answer.fit is not None:
                found[row] = read(answer.posterior)
        return found


@dataclass(frozen=True)
class Listed(Answers):
    """Answers that were found one by one."""

    rows: tuple[Answer, ...]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> Answer:
        return self.rows[row]

    def __iter__(self) -> Iterator[Answer]:
        return iter(self.rows)

    def take(self, rows: Ints) -> Self:
        return type(self)(tuple(self.rows[row] for row in rows))

    @property
    def independent(self) -> bool:
        """They are not where one network gave them all."""
        return all(answer.estimator != "amortized" for answer in self.rows)


@dataclass(frozen=True)
class ExactAnswers(Answers):
    values: Floats  # (row, feature, output); NaN in the rows that a time limit left out
    bases: Floats  # (row, output)
    predictions: Floats  # (row, output)
    cost: int  # evaluations for each row
    estimator: str

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, row: int) -> Answer:
        fit = Posterior.certain(self.values[row].copy())
        answer = Answer(
            base=self.bases[row].copy(),
            prediction=self.predictions[row].copy(),
            n_features=len(fit.mean),
            players=np.arange(len(fit.mean)),
            key=0,
            estimator=self.estimator,
            upfront=self.cost,
            spent=self.cost,
            exact_at=self.cost,
            fit=fit,
            history=(Round(self.cost, fit.mean, np.zeros_like(fit.mean), fit.dof, True),),
            reason="exact",
        )
        late = np.isnan(fit.mean[0, 0])
        return replace(answer, fit=None, history=(), reason="time") if late else answer

    def take(self, rows: Ints) -> Self:
        ends = {"bases": self.bases[rows], "predictions": self.predictions[rows]}
        return replace(self, values=self.values[rows], **ends)  # type: ignore[arg-type]

    @property
    def shape(self) -> tuple[int, int, int]:
        n, d, k = self.values.shape
        return n, d, k

    @property
    def late(self) -> Bools:
        late: Bools = np.isnan(self.values[:, 0, 0])
        return late

    @property
    def certain(self) -> bool:
        return not self.late.any()

    @property
    def base(self) -> Floats:
        return self.bases.copy()

    @property
    def prediction(self) -> Floats:
        return self.predictions.copy()

    @property
    def spent(self) -> list[int]:
        return [self.cost] * len(self)

    @property
    def reasons(self) -> list[Reason]:
        return ["time" if late else "exact" for late in self.late.tolist()]

    @property
    def mean(self) -> Floats:
        return self.values.copy()

    @property
    def std(self) -> Floats:
        std = np.zeros(self.shape)
        std[self.late] = np.nan
        return std

    def interval(self, level: float) -> tuple[Floats, Floats]:
        return self.mean, self.mean

    def probability_positive(self) -> Floats:
        chances = (self.values > 0).astype(float)
        chances[self.late] = np.nan
        return chances

    def draws(self, n: int, seed: int, *, efficient: bool = True) -> Floats:
        return np.repeat(self.values[None], n, axis=0)


def certain_ranks(scores: Floats) -> tuple[Ints, Ints]:
    """For exact scores (row, feature, output): how many are above each, and how many at least
    level with it. Equal ones share the ranks in between."""
    order = np.argsort(-scores, axis=1)
    ordered, d = np.take_along_axis(scores, order, axis=1), scores.shape[1]
    rounding = 1e-10 * np.abs(scores).max(axis=1, keepdims=True)
    steps = -np.diff(ordered, axis=1, prepend=np.inf, append=-np.inf) > rounding
    places = np.arange(d + 1)[:, None]
    starts = np.maximum.accumulate(np.where(steps, places, 0), axis=1)[:, :-1]
    ends = np.minimum.accumulate(np.where(steps, places, d)[:, ::-1], axis=1)[:, -2::-1]
    back = order.argsort(axis=1)
    return np.take_along_axis(starts, back, axis=1), np.take_along_axis(ends, back, axis=1)


class Rows(Protocol):
    def __len__(self) -> int: ...

    def take(self, rows: Ints, /) -> Self: ...


R = TypeVar("R", bound=Rows)


@dataclass(frozen=True)
class Parts(Generic[R]):
    """Rows that are held in parts."""

    parts: tuple[R, ...]
    order: Ints  # each row's position among the parts' rows, end to end. A lone part is in order.

    @classmethod
    def of(cls, parts: Sequence[R]) -> Self:
        return cls(tuple(parts), np.arange(sum(map(len, parts))))

    def __len__(self) -> int:
        return len(self.order)

    def take(self, rows: Ints) -> Self:
        """The parts keep only these rows."""
        if len(self.parts) == 1:
            return self.of([self.parts[0].take(self.order[rows])])
        kept, order = np.unique(self.order[rows], return_inverse=True)
        pieces = zip(self.parts, np.split(kept, kept.searchsorted(self._starts[1:])), strict=True)
        starts = zip(pieces, self._starts, strict=True)
        parts = tuple(part.take(own - at) for (part, own), at in starts if len(own))
        return type(self)(parts, order) if len(parts) != 1 else self.of([parts[0].take(order)])

    def locate(self, row: int) -> tuple[R, int]:
        """The part that holds a row, and its position there."""
        part = int(self._starts.searchsorted(self.order[row], "right")) - 1
        return self.parts[part], int(self.order[row] - self._starts[part])

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([0, *map(len, self.parts[:-1])])


@dataclass(frozen=True)
class Joined(Parts[Answers], Answers):
    def __getitem__(self, row: int) -> Answer:
        part, place = self.locate(row)
        return part[place]

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), *self.parts[0].shape[1:]

    @property
    def independent(self) -> bool:
        return all(part.independent for part in self.parts)

    @property
    def certain(self) -> bool:
        return all(part.certain for part in self.parts)

    @property
    def base(self) -> Floats:
        return self._joined(lambda part: part.base)

    @property
    def prediction(self) -> Floats:
        return self._joined(lambda part: part.prediction)

    @property
    def spent(self) -> list[int]:
        return list(self._joined(lambda part: part.spent).tolist())

    @property
    def reasons(self) -> list[Reason]:
        return list(self._joined(lambda part: part.reasons).tolist())

    @property
    def mean(self) -> Floats:
        return self._joined(lambda part: part.mean)

    @property
    def std(self) -> Floats:
        return self._joined(lambda part: part.std)

    def interval(self, level: float) -> tuple[Floats, Floats]:
        ends = self._joined(lambda part: np.stack(part.interval(level), axis=-1))
        return ends[..., 0], ends[..., 1]

    def probability_positive(self) -> Floats:
        return self._joined(lambda part: part.probability_positive())

    def draws(self, n: int, seed: int, *, efficient: bool = True) -> Floats:
        drawn = [part.draws(n, seed, efficient=efficient) for part in self.parts]
        return np.concatenate(drawn, axis=1).take(self.order, axis=1)

    def _joined(self, read: Callable[[Answers], Any]) -> NDArray[Any]:
        return np.concatenate([read(part) for part in self.parts]).take(self.order, axis=0)
