"""Mixing cells that were transformed once, in place of transforming every mix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeshap._core.types import Bools, Ints
from bayeshap._estimators.additive import Unreadable
from bayeshap._estimators.reading.check import MIXES, batch_of, sources
from bayeshap._estimators.reading.pipeline import transformed
from bayeshap._games.substitute import Substitute
from bayeshap._models.model import Model
from bayeshap._tables.base import Table
from bayeshap._tables.read import read_table


@dataclass(frozen=True)
class Transformed(Substitute):
    """Marginal removal from a transformed copy of the table."""

    table: Table
    sources: Ints  # for each of its columns, the one of the user's table that it is made from

    def part(self, table: Table, rows: int | Ints, background_rows: Ints, keep: Bools) -> Any:
        return self.table.mix(rows, background_rows, keep.take(self.sources, axis=1))

    def assemble(self, table: Table, parts: Sequence[Any]) -> Any:
        return self.table.assemble(parts)


def transform_background(model: Model, table: Table) -> Any:
    sources(model, table)  # an unknown step is refused before it is run
    return transformed(model.steps, batch_of(table, 0, np.arange(table.n_background), False))


def through_steps(model: Model, table: Table, background: Any) -> Transformed:
    """For the model's final estimator. Checked against the steps' own output on mixed rows."""
    own, rng = np.arange(table.n_rows), np.random.default_rng(0)
    rows = transformed(model.steps, batch_of(table, own, 0 * own, True))
    removal = Transformed(read_table(rows, background)[0], sources(model, table))

    own = np.arange(min(len(own), table.batch_size) + 4 * MIXES) % len(own)
    others = rng.integers(table.n_background, size=len(own))
    keep = rng.integers(2, size=(len(own), len(table.columns)), dtype=bool)
    theirs = transformed(model.steps, table.assemble([table.mix(own, others, keep)]))
    ours = removal.assemble(table, [removal.part(table, own, others, keep)])
    if type(ours) is not type(theirs) or not read_table(ours, theirs)[0].rows_are_background():
        raise Unreadable("its steps do not work column by column")
    return removal
