"""What a run has paid for, in the two forms that the engines read."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from bayeshap._core.algebra import pair_keys
from bayeshap._core.known import Known
from bayeshap._core.types import Bools, Floats, Ints


@dataclass(frozen=True)
class Pairs:
    """Distinct coalitions of one game, with their complements or without. `len` counts pairs."""

    empty: Floats  # (k,) value of no player
    full: Floats  # (k,) value of all players
    coalitions: Bools  # (n, d) one member of each pair, never the empty or full one
    inside: Floats  # (n, k) value of that member
    outside: Floats  # (n, k) value of its complement
    rounds: Ints  # (n,) the round that chose the pair, from 0
    _: KW_ONLY
    # The coalitions whose complements have no value yet. None if there never was one.
    unpaired: Bools | None = None  # (m, d)
    alone: Floats | None = None  # (m, k) their values

    @classmethod
    def none(cls, n_players: int, empty: Floats, full: Floats) -> Self:
        values = np.empty((0, len(empty)))
        return cls(empty, full, np.empty((0, n_players), bool), values, values, np.empty(0, int))

    def __len__(self) -> int:
        return len(self.coalitions)

    @property
    def n_players(self) -> int:
        return int(self.coalitions.shape[1])

    @property
    def total(self) -> Floats:
        return self.full - self.empty

    @property
    def odd(self) -> Floats:
        """(n, k): the only part of a pair that bears on Shapley values."""
        return (self.inside - self.outside) / 2

    @property
    def singles(self) -> tuple[Bools, Floats]:
        """The unpaired coalitions and their values."""
        if self.unpaired is None or self.alone is None:
            return self.coalitions[:0], self.inside[:0]
        return self.unpaired, self.alone

    def at(self, places: Ints) -> tuple[Bools, Floats, Floats]:
        """Coalitions, their values and their complements' values, which are NaN where unknown.

        `places` count through the unpaired coalitions, and then through the pairs.
        """
        singles, alone = self.singles
        return (
            np.concatenate([singles, self.coalitions])[places],
            np.concatenate([alone, self.inside])[places],
            np.concatenate([np.full(alone.shape, np.nan), self.outside])[places],
        )

    @property
    def n_evaluated(self) -> int:
        """How many coalitions have a value, beside the empty and the full one."""
        return 2 * len(self) + len(self.singles[0])

    @property
    def unseen(self) -> int:
        """How many pairs are not complete."""
        return (1 << (self.n_players - 1)) - 1 - len(self)

    def extended(self, coalitions: Bools, inside: Floats, outside: Floats) -> Self:
        return replace(
            self,
            coalitions=np.concatenate([self.coalitions, coalitions]),
            inside=np.concatenate([self.inside, inside]),
            outside=np.concatenate([self.outside, outside]),
            rounds=_next_round(self.rounds, len(coalitions)),
        )

    def including(self, coalitions: Bools, values: Floats) -> Self:
        """With any coalitions (m, d) and their values (m, k), sorted into pairs and unpaired ones.

        A coalition that has a value already keeps it, and so do the empty and the full one.
        """
        singles, alone = self.singles
        coalitions, values = np.concatenate([singles, coalitions]), np.concatenate([alone, values])
        complete = {*pair_keys(self.coalitions), *pair_keys(np.ones((1, self.n_players), bool))}
        first: dict[bytes, int] = {}  # the line of each incomplete pair's member
        members, complements = list[int](), list[int]()
        for line, key in enumerate(pair_keys(coalitions)):
            if key in complete:
                continue
            if coalitions[first.setdefault(key, line), 0] != coalitions[line, 0]:
                members.append(first.pop(key))
                complements.append(line)
                complete.add(key)
        more = self.extended(coalitions[members], values[members], values[complements])
        if not first and self.unpaired is None:
            return more
        lines = list(first.values())
        return replace(more, unpaired=coalitions[lines], alone=values[lines])


@dataclass(frozen=True)
class Flips:
    """Estimates of some players' values, from a sequence of draws.

    A draw is a row and a coalition. Flipping one player in that coalition and in its complement
    gives what an antithetic permutation would give for that player. Player j has been flipped in
    the first `counts[j]` draws. A last axis holds the k outputs, and then any control variate's.
    """

    rows: Ints  # (n,)
    coalitions: Ints  # (n, bytes) as packed bits
    bases: Floats  # (n, 2, k or 2k) the values of each coalition and of its complement
    curvatures: Floats  # (n, k) as in `Screen`
    counts: Ints  # (d,)
    contributions: Floats  # (sum of counts, k or 2k) each player's in turn

    @classmethod
    def none(cls, d: int, k: int) -> Self:
        rows, bits = np.empty(0, np.int32), np.empty((0, -(-d // 8)), np.uint8)
        bases, counts = np.empty((0, 2, 2 * k)), np.zeros(d, np.intp)
        return cls(rows, bits, bases, np.empty((0, k)), counts, np.empty((0, 2 * k)))

    def first(self, n: int, players: Ints) -> Floats:
        """(n, players, k or 2k) the contributions in the first n draws."""
        starts = self.counts.cumsum() - self.counts
        taken: Floats = self.contributions.take(np.arange(n)[:, None] + starts[players], axis=0)
        return taken


@dataclass(frozen=True)
class Screen:
    """One mix and its complement for each of many rows, which show where the model interacts."""

    rows: Ints  # (n,)
    weights: Floats  # (n,) the weight of the rows that each stands for
    curvatures: Floats  # (n, k) the mean of the two values, less that of the row's two ends


@dataclass(frozen=True)
class Permutations:
    """Unbiased estimates of the Shapley values of single rows of a population.

    A row is a background row or, for a loss, a data row. An antithetic permutation's estimate is
    the mean of the marginal contributions along an order and along its reverse.
    """

    rows: Ints  # (n,) the row that each estimate is for
    ranks: Ints  # (n, d) each player's position in the order
    contributions: Floats  # (n, d, k)
    rounds: Ints  # (n,) the round that chose the permutation, from 0
    _: KW_ONLY
    # (n, d, k) the order's contributions less their mean with the reverse's, so both sides can be
    # had again. None unless that is known of every permutation.
    half_gaps: Floats | None = None
    # The design. Where it is None, as in files of format 1, it is derived from the population.
    strata: Ints | None = None  # (the population's rows,) the stratum of each; empty at first
    inclusion: Floats | None = None  # (n,) the row's chance to be in the sample as it now stands
    known: Known | None = None  # every answer, where the run may go on to enumerate
    units: Floats | None = None  # (n, 1, k) once `packed`, what `contributions` are multiples of
    flips: Flips | None = None  # further estimates, of the players that were in doubt
    screen: Screen | None = None
    control: Any = None  # what the control variate has recorded; None without one
    differences: Any = None  # the second differences that estimate the pairs, under order=2

    @classmethod
    def none(cls, n_players: int, n_outputs: int) -> Self:
        ranks = np.empty((0, n_players), np.min_scalar_type(n_players))
        contributions = np.empty((0, n_players, n_outputs))
        rows, rounds = np.empty(0, np.int32), np.empty(0, np.int16)
        return cls(rows, ranks, contributions, rounds, strata=np.empty(0, np.uint8))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n_players(self) -> int:
        return int(self.ranks.shape[1])

    def of_output(self, output: int) -> Floats:
        """(n, d) that output's contributions."""
        found = self.contributions[..., output]
        return found if self.units is None else found * self.units[..., output].astype(float)

    def packed(self) -> Self:
        """In an eighth of the memory: one side only, in half precision. Rounding then adds noise of
        under 0.05% to a contribution, which the residuals take in like any other."""
        if self.units is not None:
            return self
        contributions, units = _packed(self.contributions)
        return replace(self, contributions=contributions, units=units, half_gaps=None)

    def extended(
        self, rows: Ints, ranks: Ints, contributions: Floats, half_gaps: Floats | None = None
    ) -> Self:
        units = None
        if self.units is not None:
            contributions, units = _packed(contributions)
            units = np.concatenate([self.units, units])
        if len(self) and half_gaps is not None:
            old = self.half_gaps
            half_gaps = None if old is None else np.concatenate([old, half_gaps])
        return replace(
            self,
            half_gaps=half_gaps,
            inclusion=None,
            units=units,
            rows=np.concatenate([self.rows, rows.astype(self.rows.dtype)]),
            ranks=np.concatenate([self.ranks, ranks.astype(self.ranks.dtype)]),
            contributions=np.concatenate([self.contributions, contributions]),
            rounds=_next_round(self.rounds, len(rows)),
        )


def _packed(contributions: Floats) -> tuple[Floats, Floats]:
    largest = np.maximum(contributions.max(axis=1), -contributions.min(axis=1))[:, None]
    units = np.where(largest > 0, largest / 1024, 1)
    packed = np.empty(contributions.shape, np.float16)
    return np.divide(contributions, units, out=packed, casting="unsafe"), units


def _next_round(rounds: Ints, count: int) -> Ints:
    number = rounds[-1] + 1 if len(rounds) else 0
    return np.concatenate([rounds, np.full(count, number, rounds.dtype)])
