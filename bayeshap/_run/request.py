"""A query with the answers that it has so far, which may come in any order."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bayeshap._core.query import Query
from bayeshap._core.run import Receipt
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._run.digest import digest
from bayeshap._run.journal.database import Place


class Request:
    def __init__(self, query: Query, place: Place, number: int) -> None:
        self.query, self.place, self.number = query, place, number  # its number in the round
        self.values: Floats = np.empty((0, 0))  # (size, width) once there is an answer
        self.known: Bools = np.zeros(query.size, bool)

    def write(self, positions: slice | Ints, values: Floats) -> None:
        if self.values.shape != (self.query.size, values.shape[1]):
            self.values, self.known[:] = np.empty((self.query.size, values.shape[1])), False
        self.values[positions], self.known[positions] = values, True

    def missing(self, most: int) -> Iterator[tuple[int, int]]:
        """The (start, stop) of each range of at most `most` inputs that have no answer yet."""
        return ranges(~self.known, most)

    def accept(self, receipt: Receipt) -> None:
        """Take stored answers, if they were given to these very inputs."""
        start, stop = receipt.start, receipt.start + len(receipt.values)
        wanted = 0 <= start < stop <= self.query.size and not self.known[start:stop].all()
        if wanted and self._seal(start, receipt.values) == receipt.seal:
            self.write(slice(start, stop), receipt.values)

    def receipt(self, start: int, stop: int) -> Receipt:
        values = self.values[start:stop].copy()
        return Receipt(self.number, start, values, self._seal(start, values))

    def _seal(self, start: int, values: Floats) -> str:
        return digest(digest(self.query.part(start, start + len(values))), values)


def ranges(mask: Bools, most: int) -> Iterator[tuple[int, int]]:
    """The (start, stop) of each stretch where `mask` holds, cut to at most `most` long."""
    edges = [0, len(mask)]
    if not mask.all():
        edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    for first, last in zip(edges[::2], edges[1::2], strict=True):
        for start in range(first, last, most):
            yield start, min(start + most, last)
