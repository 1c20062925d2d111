"""Mixing cells that were transformed once, in place of transforming every mix."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayeshap._backends.additive import Unreadable
from bayeshap._backends.check import (
    MIXES,
    NOT_BY_COLUMN,
    function_of,
    ranges,
    separating_masks,
    table_columns,
)
from bayeshap._backends.pipeline import sources_of, transformed
from bayeshap._core.types import Bools, Ints
from bayeshap._games.base import Backend
from bayeshap._models.model import Model
from bayeshap._tables.base import Table
from bayeshap._tables.read import read_table


@dataclass(frozen=True)
class Transformed(Backend):
    """Mixes a transformed copy of the table, for a Pipeline's final estimator."""

    model: Model
    table: Table
    sources: Ints  # for each of its columns, the one of the user's table that it is made from

    def part(self, rows: int | Ints, background_rows: Ints, keep: Bools) -> Any:
        return self.table.mix(rows, background_rows, keep.take(self.sources, axis=1))

    def assemble(self, parts: Sequence[Any]) -> Any:
        return self.table.assemble(parts)


def through_steps(model: Model, table: Table, background: Any = None) -> tuple[Transformed, Any]:
    """The backend, checked against the steps on mixed rows; and the transformed background."""
    steps, width = partial(transformed, model.steps), len(table.columns)
    columns = table_columns(table, partial(sources_of, model.steps))
    m, n = table.n_rows, table.n_background * (background is None)
    # The rows and the background go together, so that both get the same dtypes and sparsity.
    parts = [table.mix(np.arange(m), np.zeros(m, int), np.ones((m, width), bool))]
    parts += [table.mix(0, np.arange(n), np.zeros((n, width), bool))] if n else []
    whole = steps(table.assemble(parts))
    lines = whole.tocsr() if hasattr(whole, "tocsr") else getattr(whole, "iloc", whole)
    background = lines[m:] if n else background
    final = copy.copy(model)
    final.function = function_of(model, model.final, model.method)
    backend = Transformed(final, read_table(lines[:m], background)[0], columns)

    pairs, rng = _telling_pairs(backend.table), np.random.default_rng(0)
    places, keep = separating_masks(np.arange(len(pairs)), width)
    anywhere = rng.integers([m, table.n_background], size=(4 * MIXES, 2))
    own, others = np.concatenate([pairs[places], anywhere]).T
    keep = np.concatenate([keep, rng.integers(2, size=(len(anywhere), width), dtype=bool)])
    ours = backend.assemble([backend.part(own, others, keep)])
    theirs = steps(table.assemble([table.mix(own, others, keep)]))
    theirs = theirs.tocsr() if hasattr(theirs, "tocsr") else theirs
    if type(ours) is not type(theirs) or not read_table(ours, theirs)[0].rows_are_background():
        raise Unreadable(NOT_BY_COLUMN)
    return backend, background


def _telling_pairs(table: Table) -> Ints:
    """(pairs, 2) rows and background rows, among which every column that varies at all differs."""
    pairs, left = [np.zeros((0, 2), int)], np.ones(len(table.columns), bool)
    for row in range(table.n_rows):
        if (left & table.varies(row)).any():
            for others in ranges(table.n_background, table.batch_size):
                differs = table.differs(row, others)[:, left]
                found = others[np.unique(differs.argmax(axis=0)[differs.any(axis=0)])]
                pairs.append(np.column_stack([np.full(len(found), row), found]))
                left[left] = ~differs.any(axis=0)
        if not left.any():
            break
    return np.concatenate(pairs)
