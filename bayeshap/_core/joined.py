"""The answers of several results, as those of one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.answer import Answer, Reason
from bayeshap._core.answers import Answers
from bayeshap._core.types import Floats, Ints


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
