"""Answer queries by calling the model on bounded batches."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from bayeshap._core.checks import listing, warn
from bayeshap._core.query import Query
from bayeshap._core.run import Receipt
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._models.answers import kept_by
from bayeshap._models.each import Each, stacked
from bayeshap._models.model import Model, Outputs
from bayeshap._run.digest import digest
from bayeshap._run.journal.database import Answered, Entry, Journal, Place
from bayeshap._run.journal.input_digests import Keys, input_digests
from bayeshap._run.workers import NotPortable, Workers

Arrival = tuple[Ints, Floats]  # some rows of a batch, ascending, and their answers


class Request:
    """A query with the answers that it has so far, which may come in any order."""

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
    workers: Workers | None = None  # that share out each round
    deadline: float | None = None  # the `time.time()` after which no batch is started

    def sharing(self, n_workers: int) -> Evaluator:
        """This evaluator, with each round shared out among so many workers."""
        if n_workers == 1 or self.workers is not None:
            return self
        return replace(self, workers=Workers(n_workers, (self.model,)))

    def requests(
        self, queries: Sequence[Query], place: Place, pending: Iterable[Receipt] = ()
    ) -> list[Request]:
        """One for each query of a round, with the answers that are already paid for."""
        requests = [Request(query, place, number) for number, query in enumerate(queries)]
        if self.journal:
            _accept(requests, self.journal.receipts(place))
            self._recall(self.journal, requests, place)
        _accept(requests, pending)
        return requests

    def _recall(self, journal: Journal, requests: Sequence[Request], place: Place) -> None:
        stocks = journal.stocks(place)
        for request in requests:
            stock, missing = stocks.get(request.query.function is not None), ~request.known
            if stock and missing.any():
                batches = _batches([request], self.batch_size)
                keys = np.concatenate([batch.keys for batch in batches])
                found, values = stock.serve(keys, place[1])
                if len(found):
                    request.write(np.flatnonzero(missing)[found], values)

    def receipts(self, requests: Iterable[Request]) -> tuple[Receipt, ...]:
        return tuple(
            request.receipt(start, stop)
            for request in requests
            for start, stop in ranges(request.known, self.batch_size)
        )

    def fill(self, requests: Sequence[Request]) -> None:
        """Ask for what is missing, until the deadline. Small queries of one kind share a call."""
        if self.workers is not None and self.workers.portable:
            self._share_out([one for one in requests if one.query.function is None], self.workers)
        for batch in _batches(requests, self.batch_size):
            if self._late():
                break
            self._ask(batch)
        for request in requests:
            if not request.query.size:
                request.values = np.empty((0, len(self.model.outputs.explained)))

    def adopt(self, own: Request, predicted: Floats) -> None:
        """Take predictions that are paid for. Each is the first of its game's own inputs."""
        starts = range(0, own.query.size, own.query.size // len(predicted))
        new = [row for row, start in enumerate(starts) if not own.known[start]]
        pieces = [(own, starts[row], starts[row] + 1) for row in new]
        if len(new) == own.query.size:
            pieces = [(own, 0, len(new))]
        if new:
            self._keep(Batch(pieces), np.arange(len(new)), predicted[new])

    def _late(self) -> bool:
        return self.deadline is not None and time.time() >= self.deadline

    def _ask(self, batch: Batch) -> None:
        inputs, missing = batch.inputs(), batch.size
        if (function := batch.query.function) is not None:
            return self._keep(batch, np.arange(missing), function(inputs))
        with closing(arrivals(self.model, inputs, missing)) as coming:
            for rows, values in coming:
                self._keep(batch, rows, values)
                missing -= len(rows)
                if missing and self._late():
                    break
        return None

    def _share_out(self, requests: Sequence[Request], workers: Workers) -> None:
        """Two batches for each worker, so that a slow one holds the others up less."""
        missing = sum(int((~request.known).sum()) for request in requests)
        size = min(self.batch_size, -(-missing // (2 * workers.count)))
        if isinstance(self.model.given, Each):  # whose answers should come home as they arrive
            size = min(self.batch_size, self.model.given.concurrency)
        batches = list(_batches(requests, size)) if missing else []

        def keep(call: ModelCall) -> None:
            for rows, values in call.arrived:
                self.model.clipped |= call.clipped
                self._agree(call.outputs)
                self._keep(batches[call.number], rows, values)

        calls = (ModelCall(n, batch.inputs(), batch.size) for n, batch in enumerate(batches))
        try:
            workers.run(takewhile(lambda call: not self._late(), calls), keep)
        except NotPortable as error:
            workers.portable = False
            warn(f"The work is not shared out. {error}")

    def _agree(self, outputs: Outputs) -> None:
        """Each worker's copy of the model learns the outputs' names from its own first answer."""
        if self.model.outputs.names not in ((), outputs.names):
            raise ValueError(
                f"The model gave the outputs {listing(outputs.names)} on one worker, and "
                f"{listing(self.model.outputs.names)} on another. It must give the same ones, in "
                f"the same order, for every batch."
            )
        self.model.outputs = outputs

    def _keep(self, batch: Batch, rows: Ints, values: Floats) -> None:
        """Store the answers to some of a batch's inputs. A bad one raises after that."""
        if not np.isfinite(values).all():
            good = np.isfinite(values).all(axis=1)
            self._keep(batch, rows[good], values[good])
            request, positions, _ = next(batch.locate(rows[~good]))
            raise ValueError(_not_finite(request.query, int(positions[0]), values[~good][0]))
        located = list(batch.locate(rows))
        for request, positions, part in located:
            unbroken = positions[-1] - positions[0] < len(positions)  # a slice is written sooner
            where = slice(positions[0], positions[-1] + 1) if unbroken else positions
            request.write(where, values[part])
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


def arrivals(model: Model, inputs: Any, size: int) -> Generator[Arrival, None, None]:
    """The answers as they come. Bad ones come last, so that refusing them loses no other."""
    if not isinstance(model.given, Each):
        try:
            values = model(inputs, size)
        except ValueError as error:
            if model.ensemble is None:  # one member's answers are not the mean's
                yield from kept_by(error)
            raise
        yield np.arange(size), values
        return
    not_finite, unreadable = [], []
    with closing(model.given.stream(inputs)) as answers:
        for row, answer in answers:
            try:
                values = model.read(stacked([answer]), 1)
            except ValueError as error:
                unreadable.append(error)
                continue
            if np.isfinite(values).all():
                yield np.array([row]), values
            else:
                not_finite.append((np.array([row]), values))
    yield from not_finite
    if unreadable:
        raise unreadable[0]


@dataclass
class ModelCall:
    """A worker's job: one batch. It also brings back the outputs' names, and any clipping."""

    number: int
    inputs: Any
    size: int
    arrived: list[Arrival] = field(default_factory=list)
    outputs: Outputs = field(default_factory=Outputs)
    clipped: bool = False

    def __call__(self, payload: tuple[Model]) -> None:
        (model,), inputs, self.inputs = payload, self.inputs, None  # they need not travel back
        try:
            for arrival in arrivals(model, inputs, self.size):
                self.arrived.append(arrival)
        finally:
            self.outputs, self.clipped = model.outputs, model.clipped


def _accept(requests: Sequence[Request], receipts: Iterable[Receipt]) -> None:
    for receipt in receipts:
        if receipt.query < len(requests):
            requests[receipt.query].accept(receipt)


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
