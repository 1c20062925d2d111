"""A model's outputs with the sensitive column averaged out, and then corrected."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeshap._core.query import Query
from bayeshap._core.types import Floats, Ints
from bayeshap._models.model import Model
from bayeshap._run.evaluate import evaluate
from bayeshap._tables.base import Table
from bayeshap.fairness._correction import Correction

MOST_VALUES = 32  # of the sensitive column; each costs a model call for each row


@dataclass(frozen=True)
class Blind:
    """Every row is scored as if it had each value of the column, so its own is never read."""

    model: Model
    table: Table  # its background gives the values, and the codes of levels
    column: int | None
    holders: Ints  # a background row for each value
    shares: Floats
    output: int  # the one that a correction shifts
    adds_to_one: bool  # whether the outputs are the probabilities of classes
    correction: Correction | None = None

    def __call__(self, table: Table) -> Floats:
        """(rows, outputs)."""
        return self.corrected(table, self.averaged(table))

    def averaged(self, table: Table) -> Floats:
        keep = np.arange(len(table.columns)) != self.column

        def part(start: int, stop: int) -> object:
            value, rows = np.divmod(np.arange(start, stop), table.n_rows)
            return table.mix(rows, self.holders[value], np.tile(keep, (len(rows), 1)))

        query = Query(table.n_rows * len(self.holders), part, table.assemble)
        (answers,) = evaluate(self.model, [query], table.batch_size)
        each = answers.reshape(len(self.holders), table.n_rows, -1)
        mean: Floats = each[0] + (self.shares[:, None, None] * (each - each[0])).sum(axis=0)
        return mean

    def corrected(self, table: Table, outputs: Floats) -> Floats:
        if self.correction is None:
            return outputs
        old = outputs[:, self.output]
        new, outputs = self.correction(table, old), outputs.copy()
        if self.adds_to_one:
            rest = np.delete(outputs, self.output, axis=1).sum(axis=1)
            outputs *= ((1 - new) / np.where(rest > 0, rest, 1))[:, None]
        outputs[:, self.output] = new
        return outputs


def values_of(table: Table, column: int | None) -> tuple[Ints, Floats]:
    """Background rows that hold the column's values, and their shares. Of many, quantiles."""
    if column is None:
        return np.zeros(1, int), np.ones(1)
    cells = table.numbers(slice(None))[:, column]
    _, holders, counts = np.unique(cells, return_index=True, return_counts=True)
    if len(holders) > MOST_VALUES:
        places = (np.arange(MOST_VALUES) + 0.5) * len(cells) / MOST_VALUES
        holders, counts = np.unique(
            holders[np.searchsorted(np.cumsum(counts), places)], return_counts=True
        )
    return holders, counts / counts.sum()
