"""Pairs of coalitions, some of them evaluated more than once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayeshap._core.evidence import Pairs
from bayeshap._core.nested import field_values
from bayeshap._core.types import Bools, Floats, Ints


@dataclass(frozen=True)
class Repeated(Pairs):
    """The fields of `Pairs` hold each pair's first evaluation.

    Pairs are numbered from 1 here. Pair 0 is the full coalition with the empty one.
    """

    repeated: Ints  # (m,) the pair of each later evaluation
    repeats: Floats  # (m, 2, k) the value of its member, and of the complement

    @classmethod
    def of(cls, pairs: Pairs) -> Self:
        if isinstance(pairs, cls):
            return pairs
        none = np.empty((0, 2, len(pairs.full)))
        return cls(**field_values(pairs), repeated=np.empty(0, int), repeats=none)

    def with_repeats(self, pairs: Ints, values: Floats) -> Self:
        repeated = np.concatenate([self.repeated, pairs])
        return replace(self, repeated=repeated, repeats=np.concatenate([self.repeats, values]))

    @cached_property
    def members(self) -> Bools:
        """(n + 1, d)."""
        return np.vstack([np.ones(self.n_players, bool), self.coalitions])

    @cached_property
    def counts(self) -> Ints:
        """(n + 1,) the evaluations of each pair."""
        return 1 + np.bincount(self.repeated, minlength=len(self) + 1)

    @cached_property
    def first(self) -> Floats:
        """(n + 1, 2, k)."""
        sides = (self.full, self.inside), (self.empty, self.outside)
        return np.stack([np.vstack(side) for side in sides], axis=1)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """(n + 1, 2, k) the means, and (n + 1, k) the sums of squares about them, of both sides.

        They are taken about the first evaluation, so that equal ones give it and exactly zero.
        """
        moves = self.repeats - self.first[self.repeated]
        sums, squares = np.zeros((2, *self.first.shape))
        np.add.at(sums, self.repeated, moves)
        np.add.at(squares, self.repeated, moves**2)
        shift = sums / self.counts[:, None, None]
        return self.first + shift, np.maximum(squares - shift * sums, 0).sum(axis=1)

    @cached_property
    def averaged(self) -> Pairs:
        inside, outside = self.moments[0].swapaxes(0, 1)
        pairs = Pairs(outside[0], inside[0], self.coalitions, inside[1:], outside[1:], self.rounds)
        return replace(pairs, unpaired=self.unpaired, alone=self.alone)
