"""Answer queries by calling the model on bounded batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from bayeshap._core.query import Query
from bayeshap._core.run import Receipt
from bayeshap._core.types import Floats, Ints
from bayeshap._models.model import Model
from bayeshap._run.input_digests import Keys, input_digests
from bayeshap._run.journal import Entry, Journal, Place
from bayeshap._run.recall import Answered
from bayeshap._run.request import Request, ranges

Piece = tuple[Request, int, int]  # a range of a query's inputs


@dataclass(frozen=True)
class Batch:
    """The inputs of one call: ranges of queries that are alike but for their inputs."""

    pieces: Sequence[Piece]

    @property
    def query(self) -> Query:
        return self.pieces[0][0].query

    @property
    def size(self) -> int:
        return sum(stop - start for _, start, stop in self.pieces)

    def inputs(self) -> Any:
        return self.query.assemble([one.query.part(*bounds) for one, *bounds in self.pieces])

    @cached_property
    def keys(self) -> Keys:
        """Of inputs that are made anew, because a model may write to those that it gets."""
        return input_digests(self.inputs())

    def locate(self, rows: Ints) -> Iterator[tuple[Request, Ints, slice]]:
        """Each request among these ascending rows, its positions, and its slice of `rows`."""
        offset = 0
        for request, start, stop in self.pieces:
            low, high = rows.searchsorted([offset, offset + stop - start])
            if low < high:
                yield request, rows[low:high] + (start - offset), slice(low, high)
            offset += stop - start


@dataclass(frozen=True)
class Evaluator:
    """Gets answers from the model, but first from wherever they are already kept."""

    model: Model
    batch_size: int
    journal: Journal | None = None
    tick: Callable[[int], None] | None = None  # told the evaluations of each batch

    def requests(
        self, queries: Sequence[Query], place: Place, pending: Iterable[Receipt] = ()
    ) -> list[Request]:
        """One for each query of a round, with the answers that are already paid for."""
        requests = [Request(query, place, number) for number, query in enumerate(queries)]
        for receipt in chain(pending, self.journal.receipts(place) if self.journal else ()):
            if receipt.query < len(requests):
                requests[receipt.query].accept(receipt)
        if self.journal:
            self._recall(self.journal, requests, place)
        return requests

    def _recall(self, journal: Journal, requests: Sequence[Request], place: Place) -> None:
        stocks = journal.stocks(place)
        for request in requests:
            size, stock = request.query.size, stocks.get(request.query.function is not None)
            if size and stock:
                pieces = ((request, *ends) for ends in ranges(np.ones(size, bool), self.batch_size))
                keys = np.concatenate([Batch([piece]).keys for piece in pieces])
                positions, values = stock.serve(keys, place[1])
                if (new := ~request.known[positions]).any():
                    request.write(positions[new], values[new])

    def receipts(self, requests: Iterable[Request]) -> tuple[Receipt, ...]:
        return tuple(
            request.receipt(start, stop)
            for request in requests
            for start, stop in ranges(request.known, self.batch_size)
        )

    def fill(self, requests: Sequence[Request]) -> None:
        """Ask for all that is missing. Small queries of one kind share a call."""
        for batch in _batches(requests, self.batch_size):
            function, inputs = batch.query.function, batch.inputs()
            values = self.model(inputs, batch.size) if function is None else function(inputs)
            self._keep(batch, np.arange(batch.size), values)
        for request in requests:
            if not request.query.size:
                request.values = np.empty((0, len(self.model.outputs.explained)))

    def _keep(self, batch: Batch, rows: Ints, values: Floats) -> None:
        """Store the answers to some of a batch's inputs. A bad one raises after that."""
        if not np.isfinite(values).all():
            good = np.isfinite(values).all(axis=1)
            self._keep(batch, rows[good], values[good])
            request, positions, _ = next(batch.locate(rows[~good]))
            raise ValueError(_not_finite(request.query, int(positions[0]), values[~good][0]))
        located = list(batch.locate(rows))
        for request, positions, part in located:
            request.write(positions, values[part])
        if self.journal:
            gradient, keys = batch.query.function is not None, batch.keys[rows]
            entries = [
                Entry(one.place, one.number, int(at[0]), gradient, Answered(keys[s], values[s]))
                for one, at, s in located
            ]
            self.journal.note(entries, self.model.clipped)
        if self.tick:
            self.tick(len(rows) * batch.query.price)


def evaluate(model: Model, queries: Sequence[Query], batch_size: int) -> list[Floats]:
    """Each query's answers, (size, outputs)."""
    evaluator = Evaluator(model, batch_size)
    requests = evaluator.requests(queries, (0, 0))
    evaluator.fill(requests)
    return [request.values for request in requests]


def _batches(requests: Sequence[Request], batch_size: int) -> Iterator[Batch]:
    pieces: list[Piece] = []
    room, kind = batch_size, None
    for request in requests:
        query = request.query
        for start, stop in request.missing(batch_size):
            if pieces and (stop - start > room or kind != (query.assemble, query.function)):
                yield Batch(pieces)
                pieces, room = [], batch_size
            pieces.append((request, start, stop))
            room, kind = room - (stop - start), (query.assemble, query.function)
    if pieces:
        yield Batch(pieces)


def _not_finite(query: Query, position: int, answer: Floats) -> str:
    culprit = query.assemble([query.part(position, position + 1)])
    what = "NaN" if np.isnan(answer).any() else "an infinite value"
    return (
        f"The {'model' if query.function is None else 'gradient'} returned {what} for this "
        f"input:\n{_shown(culprit)}\nIt must return a finite number for every input, also for "
        f"those with some features removed."
    )


def _shown(batch: Any) -> str:
    if hasattr(batch, "columns"):
        return str({name: batch[name].to_list()[0] for name in batch.columns})
    if isinstance(batch, np.ndarray) and batch.ndim == 2:
        return str(batch[0].tolist())
    return repr(batch[0]) if isinstance(batch, np.ndarray | list) else str(batch)
