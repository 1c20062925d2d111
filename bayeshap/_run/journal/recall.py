"""Matching a checkpoint's answers to the inputs that a call asks about, by their digests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeshap._core.types import Floats, Ints
from bayeshap._run.journal.input_digests import Keys

_FREE = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Answered:
    """Some inputs of one query, and the answers to them."""

    keys: Keys  # (m,)
    values: Floats  # (m, width)


class Stock:
    """One game's stored answers from one function, each of which is served once.

    So the k-th asking of an input gets its k-th answer, and a noisy model's stay independent.
    """

    def __init__(self, stored: Sequence[Answered]) -> None:
        keys = np.concatenate([one.keys for one in stored])
        order = np.argsort(keys, kind="stable")
        self._keys = keys[order]
        self._values = np.concatenate([one.values for one in stored])[order]
        self._served_in = np.full(len(keys), _FREE)

    def begin(self, round_: int) -> None:
        """What earlier rounds took is gone. What this one took before is served again."""
        left = self._served_in >= round_
        self._keys, self._values = self._keys[left], self._values[left]
        self._served_in = np.full(len(self._keys), _FREE)

    def __len__(self) -> int:
        return len(self._keys)

    def serve(self, keys: Keys, round_: int) -> tuple[Ints, Floats]:
        """The positions among `keys` that have an answer, and those answers."""
        free = np.flatnonzero(self._served_in == _FREE)
        held, order = self._keys[free], np.argsort(keys, kind="stable")
        asked = keys[order]
        places = held.searchsorted(asked) + np.arange(len(asked)) - asked.searchsorted(asked)
        found = places < held.searchsorted(asked, "right")
        taken = free[places[found]]
        self._served_in[taken] = round_
        return order[found], self._values[taken]
