"""From the columns of the user's two tables to the floats and fields of a coded table."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.types import Floats
from bayeshap._tables.library import Field, Library
from bayeshap._tables.mistakes import check_new_cells
from bayeshap._tables.numpy_columns import NumpyLibrary


def library(name: str) -> Library:
    """pandas and polars are imported only when the user gives one of their frames."""
    if name == "pandas":
        from bayeshap._tables.pandas_columns import PandasLibrary

        return PandasLibrary()
    if name == "polars":
        from bayeshap._tables.polars_columns import PolarsLibrary

        return PolarsLibrary()
    return NumpyLibrary()


def encode_together(
    tools: Library, background: Any, rows: Any, loose: tuple[bool, bool], label: Any
) -> tuple[NDArray[Any], NDArray[Any], Field]:
    """The numbers that stand for one column's cells in the background and in the rows."""
    numbers, field = tools.encode(tools.join(background, rows, loose, label), label)
    theirs, ours = numbers[: len(background)], numbers[len(background) :]
    if field.values is not None:
        known, used = (
            np.bincount(side, minlength=len(field.values)) > 0 for side in (theirs, ours)
        )
        if (used & ~known).any() and tools.may_hold_text(field):
            old, new, own = (
                tools.python(field, np.flatnonzero(side)) for side in (known, used & ~known, used)
            )
            check_new_cells(label, old, new, own, typed=not isinstance(tools, NumpyLibrary))
    return theirs, ours, field


@dataclass(frozen=True)
class KnownColumn:
    """A column of the background, encoded by itself, to which new rows are joined."""

    tools: Library
    field: Field
    numbers: Floats  # (background rows,)
    loose: bool

    def look_up(self, cells: list[Any]) -> list[Any] | None:
        """The numbers for Python values, if the field serves them as it is."""
        if self.field.values is not None:
            codes = [self._codes.get(cell) if type(cell) is str else None for cell in cells]
            return None if None in codes else codes
        return cells if all(map(self._holds, cells)) else None

    def join(self, rows: Any, loose: bool) -> tuple[NDArray[Any] | None, NDArray[Any], Field]:
        """As `encode_together`, with None for a background whose numbers stay as they are."""
        field, coded = self.field, self.field.values is not None
        before = np.arange(len(field.values)) if coded else self.numbers  # each value once
        column = self.tools.decode(field, before)
        after, ours, field = encode_together(
            self.tools, column, rows, (self.loose, loose), field.label
        )
        if np.array_equal(after, before, equal_nan=True):
            return None, ours, field
        return (after[self.numbers.astype(np.intp)] if coded else after), ours, field

    @cached_property
    def _codes(self) -> dict[str, int]:
        if not self.tools.may_hold_text(self.field):
            return {}
        cells = self.tools.python(self.field, np.arange(len(self.field.values)))
        return {cell: code for code, cell in enumerate(cells) if type(cell) is str}

    @cached_property
    def _dtype(self) -> np.dtype[Any]:
        return self.tools.number_dtype(self.field)

    def _holds(self, cell: Any) -> bool:
        if not isinstance(cell, int | float | np.integer | np.floating | np.bool_):
            return False
        number = cell.item() if isinstance(cell, np.generic) else cell
        if number != number:
            return self._dtype.kind == "f" and not self.field.nullable
        if not abs(number) < 2**53:
            return False
        with np.errstate(all="ignore"):
            return bool(np.float64(number).astype(self._dtype).item() == number)
