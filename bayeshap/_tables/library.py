"""What a coded table needs of the library that the user's columns belong to."""

from __future__ import annotations

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.types import Floats, Ints
from bayeshap._tables.given import Given

EDITABLE = (list, dict, set, np.ndarray)


@dataclass(frozen=True)
class Field:
    """How the floats that stand for a column's cells are turned back into them."""

    label: Any
    dtype: Any  # the library's own
    values: Any = None  # the distinct cells, which the floats index; None if they are the cells
    nullable: bool = False  # whether a NaN among those floats stands for a null

    def cells(self, codes: Floats) -> Any:
        """The values at those places, in a new array that a model may edit at any depth."""
        places = codes.astype(np.intp)
        if not isinstance(self.values, np.ndarray):
            return self.values.take(places)
        return _unshared(self.values[places]) if self._editable else self.values[places]

    @cached_property
    def _editable(self) -> bool:
        return self.values.dtype == object and any(isinstance(v, EDITABLE) for v in self.values)


class Library(ABC):
    @abstractmethod
    def column(self, given: Given, place: int) -> Any:
        """One column, of a frame or of an array."""

    @abstractmethod
    def join(self, background: Any, rows: Any, loose: tuple[bool, bool], label: Any) -> Any:
        """One column after the other, in a dtype that changes no cell."""

    @abstractmethod
    def encode(self, column: Any, label: Any) -> tuple[NDArray[Any], Field]:
        """Numbers that a float holds exactly, and are equal where the cells are."""

    @abstractmethod
    def decode(self, field: Field, cells: NDArray[Any], dtype: Any = None) -> Any:
        """The column that those numbers stand for, in the field's dtype or else in `dtype`."""

    @abstractmethod
    def may_hold_text(self, field: Field) -> bool: ...

    def number_dtype(self, field: Field) -> np.dtype[Any]:
        """numpy's dtype for a field that has no values."""
        dtype: np.dtype[Any] = getattr(field.dtype, "numpy_dtype", field.dtype)
        return dtype

    def by_column(self, given: Given) -> list[list[Any]]:
        """A few rows as Python values, column by column."""
        return list(given.cells.T.tolist())

    @abstractmethod
    def build(self, cells: Floats, fields: Sequence[Field], index: Any = None) -> Any:
        """The user's kind of table. It may keep `cells`, and shares nothing with the fields."""

    @abstractmethod
    def python(self, field: Field, cells: NDArray[Any]) -> list[Any]:
        """Those cells as Python values."""

    @abstractmethod
    def scale(self, field: Field, known: Ints) -> Floats | None:
        """A number for each of the field's values, if the `known` ones are numbers or times."""

    @abstractmethod
    def floating(self, field: Field) -> Field:
        """For a field that has no values, one that holds fractions."""

    def index(self, labels: Any, size: int) -> Any:
        """The rows' labels, where the library has them."""
        return None


def mismatch(label: Any, background: Any, rows: Any) -> ValueError:
    return ValueError(
        f"The column {label!r} is {rows} in X and {background} in background, and no dtype holds "
        f"both exactly. Give it the same dtype in both, the one that the model was fitted on."
    )


def factorize(cells: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    """Codes and distinct objects. 1, 1.0 and True stay apart, as do None and NaN."""
    seen: dict[Any, int] = {}
    keys = (cell if type(cell) is str else _identity(cell) for cell in cells)
    codes = np.fromiter((seen.setdefault(key, len(seen)) for key in keys), np.intp, len(cells))
    values = cells[first_places(codes)]
    return codes, _unshared(values)


def _unshared(cells: NDArray[Any]) -> NDArray[Any]:
    for place, cell in enumerate(cells):
        if isinstance(cell, EDITABLE):
            cells[place] = deepcopy(cell)
    return cells


def _identity(cell: Any) -> Any:
    kind = type(cell)
    if isinstance(cell, int | float | np.number | str):
        return kind, cell if cell == cell else None
    if isinstance(cell, np.ndarray):
        return kind, cell.dtype, _identity(cell.tolist())
    if isinstance(cell, tuple | list | dict | set | frozenset):
        return kind, *map(_identity, cell.items() if isinstance(cell, dict) else cell)
    # Equal values of these types may still differ, in a time zone or in trailing zeros.
    if isinstance(cell, dt.date | dt.time | dt.timedelta | Decimal | np.generic):
        return kind, repr(cell)
    if isinstance(cell, Hashable):
        return kind, cell
    return kind, id(cell)


def first_places(codes: Ints) -> Ints:
    """Where each of the codes 0, 1, ... first occurs, or their number if it does not."""
    first = np.full(int(codes.max()) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first


def object_scale(values: NDArray[Any], known: Ints) -> Floats | None:
    def number(cell: Any) -> bool:
        return isinstance(cell, Real | Decimal | np.bool_)

    if not all(number(cell) or cell is None for cell in values[known]):
        return None
    return np.array([float(cell) if number(cell) else np.nan for cell in values])


def time_scale(values: NDArray[Any]) -> Floats:
    """Seconds, with NaN for NaT."""
    since = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
    return np.asarray(since / np.timedelta64(1, "s"), float)
