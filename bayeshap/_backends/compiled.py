"""Our own evaluation of a model that has been read, in place of calls to it."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeshap._backends.additive import Mixer
from bayeshap._backends.read import Read
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.base import Backend, Game
from bayeshap._models.links import linked
from bayeshap._models.model import Model


@dataclass(frozen=True)
class Mixes:
    """A batch, as the cells that it would be made of."""

    rows: Ints  # (m,)
    background_rows: Ints  # (m,)
    keep: Bools  # (m, columns)


class CompiledModel(Backend):
    """`model` is the user's, with this object's evaluation as its function."""

    def __init__(self, seen: Read, model: Model, local: bool) -> None:
        """`local`: whether permutations may be spent on the rows' own predictions."""
        reading = seen.reading
        if "mixer" not in reading.cache:
            reading.cache["mixer"] = reading.additive.mixer(reading.background.cells)
        self.mixer: Mixer = reading.cache["mixer"]
        self.rows, self.margins = self.mixer.prepare(seen.rows.cells), seen.rows.margins
        self.background_margins, self.owners = reading.background.margins, seen.owners
        self._columns, self._link = reading.columns, reading.link
        self._selected = replace(reading.link, matrix=seen.matrix)
        self.model = copy.copy(model)
        self.model.function = self
        self.control: Any = None  # the permutation estimator's control variate, where it has one
        self.leaves = None  # for the exact values against single background rows
        if local and seen.has_exact and seen.marginal().has_each:
            self.leaves, self.cells = seen.marginal(), seen.rows.cells
            self.matrix = seen.matrix[seen.margins]

    def part(self, rows: int | Ints, background_rows: Ints, keep: Bools) -> Mixes:
        return Mixes(np.full(len(keep), rows, np.intp), background_rows.astype(np.intp), keep)

    def assemble(self, parts: Sequence[Mixes]) -> Mixes:
        columns = zip(*((p.rows, p.background_rows, p.keep) for p in parts), strict=True)
        return parts[0] if len(parts) == 1 else Mixes(*map(np.concatenate, columns))

    def __call__(self, batch: Mixes) -> Floats:
        return self._link(self.mixed(batch.rows, batch.background_rows, batch.keep))

    def mixed(self, rows: Ints, background_rows: Ints, keep: Bools) -> Floats:
        """(m, margins). The reading already has those of the background's own rows."""
        if not keep.any():
            return self.background_margins[background_rows]
        return self.mixer.mixed(self.rows[rows], background_rows, keep.take(self._columns, axis=1))

    def outputs(self, margins: Floats, counts: bool = True) -> Floats:
        """The explained ones, on their link's scale. `counts`: whether a clip is to be told of."""
        if self._link.is_elementwise:
            values = self._selected(margins)
        else:
            values = self.model.select(self._link(margins))
        values, clipped = linked(values, self.model.outputs.link)
        self.model.clipped |= clipped and counts
        return values


def compiled_of(game: Game) -> CompiledModel | None:
    return game.backend if isinstance(game.backend, CompiledModel) else None
