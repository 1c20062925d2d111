"""The classical estimators, each as a draw of coalitions that estimates one row's values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.types import Bools, Floats, Ints

Plans = NDArray[Any]  # (n, ...) the random choices of n draws


@dataclass(frozen=True)
class Design(ABC):
    d: int
    antithetic: bool

    @property
    @abstractmethod
    def size(self) -> int:
        """The coalitions in one draw."""

    @abstractmethod
    def plans(self, count: int, rng: np.random.Generator) -> Plans: ...

    @abstractmethod
    def coalitions(self, plans: Plans, draws: Ints, places: Ints) -> Bools:
        """(m, d) the coalition at each of those places, from 0, in those draws."""

    @abstractmethod
    def read(self, plans: Plans, values: Floats, empty: Floats, full: Floats) -> Floats:
        """(n, d, k) what each draw shows, from its values (n, size, k) and ends (n, 1, k)."""


class Castro(Design):
    """Castro's: the marginal contributions along a random order, and along its reverse."""

    @property
    def size(self) -> int:
        return (self.d - 1) * (1 + self.antithetic)

    def plans(self, count: int, rng: np.random.Generator) -> Plans:
        ranks = np.arange(self.d, dtype=np.min_scalar_type(self.d))
        return rng.permuted(np.tile(ranks, (count, 1)), axis=1)

    def coalitions(self, plans: Plans, draws: Ints, places: Ints) -> Bools:
        reverse, last = np.divmod(places, max(self.d - 1, 1))
        first: Bools = plans.take(draws, axis=0) <= last.astype(plans.dtype)[:, None]
        first ^= (reverse == 1)[:, None]
        return first

    def read(self, plans: Plans, values: Floats, empty: Floats, full: Floats) -> Floats:
        gains = np.diff(values[:, : self.d - 1], axis=1, prepend=empty, append=full)
        if self.antithetic:
            gains = (
                gains - np.diff(values[:, self.d - 1 :], axis=1, prepend=full, append=empty)
            ) / 2
        return np.take_along_axis(gains, plans[:, :, None], axis=1)


class Owen(Design):
    """Marginal contributions to coalitions that hold each player with probability q.

    A draw has one q in each quarter of [0, 1]. Antithetic, its upper two coalitions are the
    complements of its lower two.
    """

    STRATA = 4

    @property
    def size(self) -> int:
        return self.STRATA * (self.d + 1)

    def plans(self, count: int, rng: np.random.Generator) -> Plans:
        strata = self.STRATA // (1 + self.antithetic)
        q = (np.arange(strata) + rng.random((count, strata))) / self.STRATA
        members = rng.random((count, strata, self.d)) < q[:, :, None]
        return np.concatenate([members, ~members], axis=1) if self.antithetic else members

    def coalitions(self, plans: Plans, draws: Ints, places: Ints) -> Bools:
        stratum, flipped = np.divmod(places, self.d + 1)
        coalitions: Bools = plans[draws, stratum] ^ (flipped[:, None] == np.arange(self.d))
        return coalitions

    def read(self, plans: Plans, values: Floats, empty: Floats, full: Floats) -> Floats:
        values = values.reshape(len(plans), self.STRATA, self.d + 1, -1)
        change = values[:, :, :-1] - values[:, :, -1:]
        gains: Floats = np.where(plans[..., None], -change, change).mean(axis=1)
        return gains


class KernelPairs(Design):
    """As many pairs as players, drawn by the Shapley kernel. It reads the regression's response."""

    @property
    def size(self) -> int:
        return 2 * self.d

    def plans(self, count: int, rng: np.random.Generator) -> Plans:
        sizes = np.arange(1, self.d)
        mass = 1 / (sizes * (self.d - sizes))
        drawn = rng.choice(sizes, (count, self.d, 1), p=mass / mass.sum())
        return rng.permuted(np.arange(self.d) < drawn, axis=2)

    def coalitions(self, plans: Plans, draws: Ints, places: Ints) -> Bools:
        complement, pair = np.divmod(places, self.d)
        coalitions: Bools = plans[draws, pair] ^ (complement == 1)[:, None]
        return coalitions

    def read(self, plans: Plans, values: Floats, empty: Floats, full: Floats) -> Floats:
        odd = (values[:, : self.d] - values[:, self.d :]) / 2
        response: Floats = odd - (plans.mean(axis=2, keepdims=True) - 0.5) * (full - empty)
        return response


def design_of(method: str, d: int, antithetic: bool) -> Design:
    kinds = {"owen": Owen, "kernel": KernelPairs}
    return (kinds.get(method, Castro) if d > 1 else Castro)(d, antithetic)


def with_twins(rows: Ints, done: int, n_rows: int) -> Ints:
    """As many rows, some of them twice, where the run of `done` draws is in its first pass.

    Late in that pass little variance is left between rows, and only twins show how little.
    """
    number = done + np.arange(len(rows))
    if number[-1] >= 1.25 * n_rows:  # the second pass gives twins enough
        return rows
    twice = (number % max(n_rows // 50, 10) == 0) & (number > n_rows / 4)
    return np.repeat(rows, 1 + twice)[: len(rows)]
