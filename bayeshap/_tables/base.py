"""What games need of a table, whatever holds its cells."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np

from bayeshap._types import Bools, Floats, Ints


class Table(ABC):
    """The rows to explain and the background, with the same columns and types.

    Subclasses are frozen dataclasses whose fields are all that a saved file must hold.
    """

    columns: tuple[str, ...]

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
    def differs(self, row: int, units: Ints | slice) -> Bools:
        """(units, columns) where those background rows differ from the row. NaN equals NaN."""

    @abstractmethod
    def varies(self, row: int) -> Bools:
        """(columns,) where any background row differs from the row. Quick for a long table."""

    @abstractmethod
    def mix(self, rows: int | Ints, units: Ints, keep: Bools) -> Any:
        """A part of a batch: the `keep` cells (m, columns) from `rows`, the rest from `units`."""

    @abstractmethod
    def assemble(self, parts: Sequence[Any]) -> Any:
        """One batch for the model, of the type that the user gave."""

    @property
    @abstractmethod
    def levels(self) -> Ints:
        """(columns,) a column's number of levels in the background, or 0 where it is numeric."""

    @abstractmethod
    def numbers(self, units: Ints | slice) -> Floats:
        """(units, columns) a new array of background cells: numbers or NaN, or level codes.

        Codes count from 0 in order of frequency, and do not depend on the rows to explain.
        """

    @abstractmethod
    def row_numbers(self, rows: Ints | slice) -> Floats:
        """As `numbers`, for the rows to explain. A level not in the background is -1."""

    def key(self, row: int) -> int:
        """A number that depends on the row's content alone, not on its place or its dtypes."""
        text = repr([_canonical(cell) for cell in self.cells(row)])
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _canonical(cell: Any) -> float | str:
    if cell is None:
        return np.nan
    return float(cell) if isinstance(cell, Real) else str(cell)
