"""Answer queries by calling the model on bounded batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeshap._core.query import Query
from bayeshap._core.run import Receipt
from bayeshap._core.types import Floats
from bayeshap._models.model import Model
from bayeshap._run.digest import digest
from bayeshap._run.journal import Journal, Place


class Sheet:
    """A query and its answers, which are filled in from the start."""

    def __init__(self, query: Query, place: Place, number: int) -> None:
        self.query, self.place, self.number = query, place, number
        self.values: Floats = np.empty((0, 0))
        self.done = 0

    def write(self, values: Floats) -> None:
        if not self.done:
            self.values = np.empty((self.query.size, values.shape[1]))
        self.values[self.done : self.done + len(values)] = values
        self.done += len(values)

    def accept(self, receipt: Receipt) -> None:
        """Take stored answers, if they come next and were given to these very inputs."""
        stop = receipt.start + len(receipt.values)
        if receipt.start == self.done < stop <= self.query.size:
            inputs = digest(self.query.part(receipt.start, stop))
            if digest(inputs, receipt.values) == receipt.seal:
                self.write(receipt.values)

    def receipt(self, start: int, stop: int, inputs: str | None = None) -> Receipt:
        values = self.values[start:stop].copy()
        seal = digest(inputs or digest(self.query.part(start, stop)), values)
        return Receipt(self.number, start, values, seal)


Piece = tuple[Sheet, int, int]  # a range of a query's inputs


@dataclass(frozen=True)
class Asker:
    """Gets answers from the model, but first from wherever they are already kept."""

    model: Model
    batch_size: int
    journal: Journal | None = None
    tick: Callable[[int], None] | None = None  # told the evaluations of each batch

    def sheets(
        self, queries: Sequence[Query], place: Place, pending: Iterable[Receipt] = ()
    ) -> list[Sheet]:
        """A sheet for each query of a round, with the answers that are already paid for."""
        sheets = [Sheet(query, place, number) for number, query in enumerate(queries)]
        for receipts in (pending, self.journal.recall(place) if self.journal else ()):
            for receipt in receipts:
                if receipt.query < len(sheets):
                    sheets[receipt.query].accept(receipt)
        return sheets

    def receipts(self, sheets: Iterable[Sheet]) -> tuple[Receipt, ...]:
        return tuple(
            sheet.receipt(start, min(start + self.batch_size, sheet.done))
            for sheet in sheets
            for start in range(0, sheet.done, self.batch_size)
        )

    def fill(self, sheets: Sequence[Sheet]) -> None:
        """Ask for all that is missing. Small queries of one kind share a call."""
        for pieces in _batches(sheets, self.batch_size):
            self._ask(pieces)
        for sheet in sheets:
            if not sheet.query.size:
                sheet.values = np.empty((0, len(self.model.outputs.explained)))

    def _ask(self, pieces: Sequence[Piece]) -> None:
        first = pieces[0][0].query
        parts = [sheet.query.part(start, stop) for sheet, start, stop in pieces]
        # Before the call, because a model may write to its input.
        inputs = [digest(part) for part in parts] if self.journal else []
        batch, size = first.assemble(parts), sum(stop - start for _, start, stop in pieces)
        del parts
        values = self.model(batch, size) if first.function is None else first.function(batch)
        finite = np.isfinite(values).all()
        for sheet, start, stop in pieces:
            mine, values = values[: stop - start], values[stop - start :]
            if not finite:
                _require_finite(mine, sheet.query, start)
            sheet.write(mine)
        if self.journal:
            self.journal.note(
                [
                    (sheet.place, sheet.receipt(start, stop, asked))
                    for (sheet, start, stop), asked in zip(pieces, inputs, strict=True)
                ],
                self.model.clipped,
            )
        if self.tick:
            self.tick(size * first.price)


def evaluate(model: Model, queries: Sequence[Query], batch_size: int) -> list[Floats]:
    """Each query's answers, (size, outputs)."""
    asker = Asker(model, batch_size)
    sheets = asker.sheets(queries, (0, 0))
    asker.fill(sheets)
    return [sheet.values for sheet in sheets]


def _batches(sheets: Sequence[Sheet], batch_size: int) -> Iterator[list[Piece]]:
    pieces: list[Piece] = []
    room, kind = batch_size, None
    for sheet in sheets:
        query = sheet.query
        for start in range(sheet.done, query.size, batch_size):
            stop = min(start + batch_size, query.size)
            if pieces and (stop - start > room or kind != (query.assemble, query.function)):
                yield pieces
                pieces, room = [], batch_size
            pieces.append((sheet, start, stop))
            room, kind = room - (stop - start), (query.assemble, query.function)
    if pieces:
        yield pieces


def _require_finite(values: Floats, query: Query, start: int) -> None:
    if np.isfinite(values).all():
        return
    place, output = np.argwhere(~np.isfinite(values))[0].tolist()
    culprit = query.assemble([query.part(start + place, start + place + 1)])
    what = "NaN" if np.isnan(values[place, output]) else "an infinite value"
    raise ValueError(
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
