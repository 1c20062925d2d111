"""The answers that a run has paid for, kept where it may go on to enumerate its game.

With no input asked for twice, sampling and then enumerating costs no more than enumerating.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayeshap._core.query import Cells, Step
from bayeshap._core.types import Bools, Floats, Ints

MOST_ANSWERS = 2**22  # numbers. Further answers are not kept


@dataclass(frozen=True)
class Known:
    keys: Ints  # (n,) ascending: row * 2^d + the coalition's bits
    values: Floats  # (n, k)

    def __len__(self) -> int:
        return len(self.keys)

    def including(self, rows: Ints, coalitions: Bools, values: Floats) -> Known:
        keys, first = np.unique(np.append(self.keys, _keys(rows, coalitions)), return_index=True)
        return Known(keys, np.concatenate([self.values, values])[first])


NOTHING = Known(np.empty(0, np.int64), np.empty((0, 0)))


class Memo:
    """Serves one round. Once its step has finished, `known` holds that round's answers too."""

    def __init__(self, known: Known, n_players: int) -> None:
        self._before, self._added, self._d = known, NOTHING, n_players

    @property
    def known(self) -> Known:
        old, new = self._before, self._added
        if not len(new) or old.values.size + new.values.size > MOST_ANSWERS:
            return old
        if not len(old):
            return new
        at = old.keys.searchsorted(new.keys)
        return Known(np.insert(old.keys, at, new.keys), np.insert(old.values, at, new.values, 0))

    def ask(
        self, ask: Callable[[int, Cells], Step[Floats]], size: int, cells: Cells
    ) -> Step[Floats]:
        """As `ask(size, cells)`, but only for the distinct cells that are not known."""
        known, d = self._before, self._d
        if not size:
            return ask(size, cells)
        parts = (cells(start, min(start + 2**16, size)) for start in range(0, size, 2**16))
        keys, places = _distinct(np.concatenate([_keys(*part) for part in parts]))
        at = known.keys.searchsorted(keys)
        is_new = np.append(known.keys, -1)[at] != keys
        new = keys[is_new]

        def new_cells(start: int, stop: int) -> tuple[Ints, Bools]:
            octets = new[start:stop].astype("<i8").view(np.uint8).reshape(-1, 8)
            return new[start:stop] >> d, np.unpackbits(octets, 1, d, "little").view(bool)

        step = ask(len(new), new_cells) if len(new) else Step((), lambda _: known.values[:0])

        def finish(answers: Sequence[Floats]) -> Floats:
            self._added = Known(new, found := step.finish(answers))
            values = np.empty((len(keys), found.shape[1]))
            values[is_new] = found
            values[~is_new] = known.values[at[~is_new]].reshape(-1, found.shape[1])
            return values.take(places, axis=0)

        return Step(step.queries, finish)


def _keys(rows: Ints, coalitions: Bools) -> Ints:
    keys = rows.astype(np.int64)
    for members in coalitions.T[::-1]:
        keys <<= 1
        keys += members
    return keys


def _distinct(keys: Ints) -> tuple[Ints, Ints]:
    """`np.unique` with its inverse. Keys that are dense in their range need no sorting."""
    if (span := int(keys.max()) + 1) > 32 * len(keys):
        return np.unique(keys, return_inverse=True)
    present, places = np.zeros(span, bool), np.empty(span, np.int32)
    present[keys] = True
    distinct = np.flatnonzero(present)
    places[distinct] = np.arange(len(distinct))
    return distinct, places.take(keys)
