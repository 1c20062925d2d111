"""Mixing cells that were transformed once, in place of transforming every mix."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeshap._backends.additive import Unreadable
from bayeshap._backends.check import MIXES, final_function, sources
from bayeshap._backends.pipeline import transformed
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
    """The backend for the model's final estimator, and the transformed background for next time.

    It is checked against the steps' own output on mixed rows. Those go through the steps with the
    rows and the background, since a small call of a ColumnTransformer costs as much as a large one.
    """
    columns, m, rng = sources(model, table), table.n_rows, np.random.default_rng(0)
    n, probes = table.n_background * (background is None), min(m, table.batch_size) + 4 * MIXES
    own, others = np.arange(m + probes) % m, rng.integers(table.n_background, size=m + probes)
    keep = rng.integers(2, size=(m + probes, len(table.columns)), dtype=bool)
    keep[:m] = True
    parts = [table.mix(own, others, keep)]
    parts += [table.mix(0, np.arange(n), np.zeros((n, len(table.columns)), bool))] if n else []
    whole = transformed(model.steps, table.assemble(parts))
    lines = whole.tocsr() if hasattr(whole, "tocsr") else getattr(whole, "iloc", whole)
    if n:
        background = lines[m + probes :]
    final = copy.copy(model)
    final.function = final_function(model)
    backend = Transformed(final, read_table(lines[:m], background)[0], columns)
    ours = backend.assemble([backend.part(own[m:], others[m:], keep[m:])])
    theirs = lines[m : m + probes]
    if type(ours) is not type(theirs) or not read_table(ours, theirs)[0].rows_are_background():
        raise Unreadable("its steps do not work column by column")
    return backend, background
