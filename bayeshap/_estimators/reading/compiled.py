"""Our own evaluation of a model that has been read, in place of calls to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.reading.check import Encoded, Reading
from bayeshap._games.substitute import Substitute
from bayeshap._tables.base import Table


@dataclass(frozen=True)
class Mixes:
    """A batch, as the cells that it would be made of."""

    rows: Ints  # (m,)
    background_rows: Ints  # (m,)
    keep: Bools  # (m, columns)


class Evaluator:
    """Returns what the model's function would."""

    def __init__(self, reading: Reading, rows: Encoded) -> None:
        self.reading, self.rows = reading, rows

    def __call__(self, batch: Mixes) -> Floats:
        reading = self.reading
        ours, theirs = self.rows.cells[batch.rows], reading.background.cells[batch.background_rows]
        cells = np.where(batch.keep[:, reading.columns], ours, theirs)
        return reading.link(reading.additive.margins(cells))


@dataclass(frozen=True)
class Compiled(Substitute):
    """Marginal removal that leaves the mixing to an evaluator."""

    evaluator: Evaluator

    def part(self, table: Table, rows: int | Ints, background_rows: Ints, keep: Bools) -> Mixes:
        return Mixes(np.full(len(keep), rows, np.intp), background_rows.astype(np.intp), keep)

    def assemble(self, table: Table, parts: Sequence[Mixes]) -> Mixes:
        columns = zip(*((p.rows, p.background_rows, p.keep) for p in parts), strict=True)
        return Mixes(*map(np.concatenate, columns))
