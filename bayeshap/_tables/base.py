"""What games need of a table, whatever holds its cells."""

from __future__ import annotations

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._tables.slices import Slices


class Table(ABC):
    """The rows to explain and the background, with the same columns and types.

    Subclasses are frozen dataclasses that own their cells.
    """

    columns: tuple[str, ...]
    # Which of the user's background rows are here, if some had no weight and were left out.
    weighted: Bools | None

    @property
    def sliced(self) -> Slices | None:
        """How the columns make up arrays, where a row has two or more dimensions."""
        return None

    @property
    @abstractmethod
    def n_rows(self) -> int: ...

    @property
    @abstractmethod
    def n_background(self) -> int: ...

    @property
    @abstractmethod
    def data(self) -> Any:
        """The rows, as a result shows them."""

    @property
    @abstractmethod
    def batch_size(self) -> int:
        """The default number of inputs in one model call."""

    @abstractmethod
    def take(self, rows: Ints) -> Self:
        """Those rows, with the same background."""

    @abstractmethod
    def cells(self, row: int) -> list[Any]:
        """A row as Python values."""

    @abstractmethod
    def column(self, column: int) -> list[Any]:
        """A column of the rows to explain, as Python values."""

    @abstractmethod
    def plain_numbers(self) -> NDArray[Any] | None:
        """(rows, columns) a new array of the rows to explain, if each cell is a plain number.

        Its dtype is int64 if every column holds whole numbers and none is missing, else float64.
        """

    @abstractmethod
    def differs(self, row: int, background_rows: Ints | slice) -> Bools:
        """(m, columns) where those background rows differ from the row. NaN equals NaN."""

    @abstractmethod
    def varies(self, row: int) -> Bools:
        """(columns,) where any background row differs from the row. Quick for a long table."""

    @abstractmethod
    def mix(self, rows: int | Ints, background_rows: Ints, keep: Bools) -> Any:
        """A part of a batch: `keep` cells (m, columns) from `rows`, others from the background."""

    @abstractmethod
    def gather(self, rows: int | Ints, background_rows: Ints, keep: Bools) -> Any:
        """As `mix`, but each cell has a background row of its own: those are (m, columns)."""

    @abstractmethod
    def assemble(self, parts: Sequence[Any]) -> Any:
        """One batch for the model, of the type that the user gave."""

    @property
    @abstractmethod
    def levels(self) -> Ints:
        """(columns,) a column's number of levels in the background, or 0 where it is numeric."""

    @abstractmethod
    def numbers(self, background_rows: Ints | slice) -> Floats:
        """(m, columns) a new array of background cells: numbers or NaN, or level codes.

        Codes count from 0 in order of frequency, and do not depend on the rows to explain.
        """

    @abstractmethod
    def row_numbers(self, rows: Ints | slice) -> Floats:
        """As `numbers`, for the rows to explain. A level not in the background is -1."""

    @abstractmethod
    def from_numbers(self, numbers: Floats, rows: int | Ints = 0, keep: Bools | None = None) -> Any:
        """A finished batch from a matrix like that of `numbers`, with the `keep` cells from `rows`.

        Integer and boolean columns become floats. Times, decimals and integers beyond 2^53 in a
        frame take the nearest value in the background. Levels that are not kept must be codes.
        """

    @abstractmethod
    def with_rows(self, rows: Any) -> Table:
        """The user's new rows, with this background and these columns in this order."""

    @abstractmethod
    def rows_are_background(self) -> bool:
        """Whether the rows equal the background, one by one."""

    def with_weighted(self, weighted: Bools) -> Self:
        table = copy.copy(self)  # with all that it has cached
        vars(table)["weighted"] = weighted
        return table

    def by_column(self, values: Floats) -> Floats:
        """`values` (m, columns), such as gradients, from a batch's column order to the table's."""
        return values

    def key(self, row: int) -> int:
        """A number that depends on the row's content alone, not on its place or its dtypes."""
        text = repr([_canonical(cell) for cell in self.cells(row)])
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _canonical(cell: Any) -> float | str:
    if cell is None:
        return np.nan
    return float(cell) + 0.0 if isinstance(cell, Real | np.bool_) else str(cell)


def same_background(table: Table, background: Any) -> bool:
    """Whether the user's `background` holds the table's background rows, in the same order."""
    try:
        other = table.with_rows(background)
    except (TypeError, ValueError):
        return False
    if table.weighted is not None and other.n_rows == len(table.weighted):
        other = other.take(np.flatnonzero(table.weighted))
    return other.rows_are_background()
