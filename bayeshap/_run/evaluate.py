"""Answer queries by calling the model on bounded batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bayeshap._model import Model
from bayeshap._query import Query
from bayeshap._types import Floats

Piece = tuple[int, int, int]  # a query's place in the list, and a range of its inputs


def evaluate(model: Model, queries: Sequence[Query], batch_size: int) -> list[Floats]:
    """Each query's answers, (size, outputs). Small queries of one kind share a call."""
    answers: dict[int, Floats] = {}
    for pieces in _batches(queries, batch_size):
        first = queries[pieces[0][0]]
        batch = first.assemble([queries[q].part(start, stop) for q, start, stop in pieces])
        size = sum(stop - start for _, start, stop in pieces)
        values = model(batch, size) if first.function is None else first.function(batch)
        for q, start, stop in pieces:
            mine, values = values[: stop - start], values[stop - start :]
            _require_finite(mine, queries[q], start)
            if q not in answers:
                answers[q] = np.empty((queries[q].size, mine.shape[1]))
            answers[q][start:stop] = mine
    none = np.empty((0, len(model.outputs.explained)))
    return [answers.get(q, none) for q in range(len(queries))]


def _batches(queries: Sequence[Query], batch_size: int) -> Iterator[list[Piece]]:
    pieces: list[Piece] = []
    room, kind = batch_size, None
    for q, query in enumerate(queries):
        for start in range(0, query.size, batch_size):
            stop = min(start + batch_size, query.size)
            if pieces and (stop - start > room or kind != (query.assemble, query.function)):
                yield pieces
                pieces, room = [], batch_size
            pieces.append((q, start, stop))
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
    return repr(batch[0]) if isinstance(batch, np.ndarray | list) else str(batch)
