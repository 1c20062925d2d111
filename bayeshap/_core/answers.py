"""The answers for all the rows of a result, and their joint posterior.

Arrays have the axes (row, feature, output). A row that has no posterior yet is NaN.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeshap._core.answer import Answer, Reason
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats, Ints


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
