"""A table as the user gave it, and the largest that is taken."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.checks import require_few_players
from bayeshap._tables.mistakes import require_one_table
from bayeshap._tables.names import places, require_distinct
from bayeshap._tables.numeric import NUMERIC, fits
from bayeshap._tables.tensors import TensorType, is_tensor

MOST_ROWS = 10**7
MOST_COLUMNS = 10**5
MOST_CELLS = 2 * 10**9  # stored ones: a copy of them takes up to 16 GB


def require_within_limits(name: str, table: Any, columns_are_features: bool = False) -> None:
    """For whatever the user gave. What has no evident shape passes."""
    shape = getattr(table, "shape", None)
    if isinstance(table, list | tuple | range) and len(table):
        first: Any = table[0]
        listed = isinstance(first, list | tuple | range | dict)
        shape = (len(table), *((len(first),) if listed else getattr(first, "shape", ())))
    if not isinstance(shape, tuple) or not shape or not all(isinstance(n, int) for n in shape):
        return
    if len(shape) == 1:
        if not hasattr(table, "to_frame"):  # a Series may be a column
            require_size(name, 1, shape[0])
        return
    stored = table.nnz if hasattr(type(table), "nnz") else None
    require_size(name, shape[0], math.prod(shape[1:]), stored)
    if columns_are_features and len(shape) == 2:
        require_few_players(shape[1])


def require_size(name: str, rows: int, columns: int, stored: int | None = None) -> None:
    if rows == 0 or columns == 0:
        raise ValueError(f"{name} is empty. It needs at least one row and one column.")
    fewer = "Pass fewer rows at a time." if name == "X" else "Pass a random sample of it."
    for count, what, most, remedy in (
        (rows, "rows", MOST_ROWS, fewer),
        (columns, "columns", MOST_COLUMNS, "Explain the inputs that they are made from."),
        (rows * columns if stored is None else stored, "cells", MOST_CELLS, fewer),
    ):
        if count > most:
            raise ValueError(
                f"{name} has {count:,} {what}, more than the limit of {most:,}. {remedy}"
            )


@dataclass(frozen=True)
class Given:
    name: str  # of the argument
    kind: Literal["array", "sparse", "pandas", "polars"]
    cells: Any  # two-dimensional
    labels: tuple[Any, ...] | None = None
    loose: bool = False  # the dtypes are guesses, as for a list or a Series
    index: Any = None  # pandas' row labels
    tensor: TensorType | None = None  # if it was a torch tensor

    @classmethod
    def of(cls, name: str, table: Any, other: Any = None) -> Given:
        """`other` has the other table's `columns`, which tell a frame's only column from a row."""
        require_within_limits(name, table)
        given = _recognise(name, table, other)
        require_size(name, *given.shape, given.cells.nnz if given.kind == "sparse" else None)
        if given.labels is not None:
            require_distinct(name, given.labels)
        if isinstance(given.cells, np.ma.MaskedArray):
            return replace(given, cells=_unmasked(given.cells))
        return given

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape[0], self.cells.shape[1]

    @property
    def is_frame(self) -> bool:
        return self.kind in ("pandas", "polars")

    @property
    def is_numeric(self) -> bool:
        return not self.is_frame and self.cells.dtype.kind in NUMERIC

    def take(self, rows: NDArray[Any]) -> Self:
        if self.kind == "pandas":
            return replace(self, cells=self.cells.take(rows))
        cells = self.cells.tocsr() if self.kind == "sparse" else self.cells
        return replace(self, cells=cells[rows])

    def dense(self) -> Self:
        if self.kind != "sparse":
            return self
        return replace(self, kind="array", cells=self.cells.toarray())

    def as_numbers(self) -> Self:
        """As an array of numbers, to go with one."""
        given = self.dense()
        cells = given.cells.to_numpy() if given.is_frame else given.cells
        cells = _narrowed(cells) if cells.dtype == object else cells
        if cells.dtype.kind not in NUMERIC:
            raise ValueError(
                f"{self.name} holds cells that are not numbers of one dtype, and the other table "
                f"holds only numbers. Give both the same columns and dtypes."
            )
        return replace(given, kind="array", cells=cells)


def _recognise(name: str, table: Any, other: Any) -> Given:
    if type(table) is np.ndarray:
        return Given(name, "array", _matrix(name, table))
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(table):
        return Given(name, "sparse", _matrix(name, table))
    if isinstance(table, Mapping):
        return _records(name, [table])
    if isinstance(table, list | tuple | range):
        return _listed(name, table)
    frame = _frame(name, table, other)
    if frame is not None:
        return frame
    if is_tensor(table):
        cells, tensor = TensorType.split(table)
        return Given(name, "array", _matrix(name, cells), tensor=tensor)
    if not hasattr(table, "__array__"):
        raise TypeError(
            f"{name} must be an array, a list of rows, a pandas or polars frame or a sparse "
            f"matrix, not {type(table).__name__}."
        )
    masked = isinstance(table, np.ma.MaskedArray)
    return Given(name, "array", _matrix(name, table if masked else np.asarray(table)))


def _frame(name: str, table: Any, other: Any) -> Given | None:
    import narwhals as nw

    knows = nw.dependencies
    if knows.is_pandas_series(table) or knows.is_polars_series(table):
        if table.name is not None and list(getattr(other, "columns", ())) == [table.name]:
            return _frame(name, table.to_frame(), None)
        if knows.is_polars_series(table):
            return _listed(name, table.to_list())
        # A Series has one dtype for all its cells, so it tells little of each column's.
        cells = table.to_numpy() if isinstance(table.dtype, np.dtype) else _objects(list(table))
        label = [0 if table.name is None else table.name]
        return Given(name, "array", cells[None], tuple(table.index), True, label)
    if knows.is_pandas_dataframe(table):
        return Given(name, "pandas", table, tuple(table.columns.tolist()), index=table.index)
    if knows.is_polars_dataframe(table):
        return Given(name, "polars", table, tuple(table.columns))
    found = nw.from_native(table, pass_through=True)
    if isinstance(found, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame. Load it first, with .collect() or .compute().")
    if isinstance(found, nw.DataFrame):
        raise TypeError(
            f"{name} is a {found.implementation} table. Convert it to pandas or polars, and "
            f"convert each batch back inside the model function if the model needs that."
        )
    return None


def _listed(name: str, rows: Any) -> Given:
    require_one_table(name, rows)
    if len(rows) and all(hasattr(row, "keys") for row in rows):
        return _records(name, rows)
    try:
        if len(rows) and all(is_tensor(row) and row.ndim for row in rows):
            parts, types = zip(*map(TensorType.split, rows), strict=True)
            return Given(name, "array", _matrix(name, np.stack(parts)), tensor=types[0])
        cells = np.array(rows)
    except ValueError as error:
        raise ValueError(
            f"The rows of {name} differ in length. Give each row one cell for each column."
        ) from error
    # numpy would turn numbers among strings into strings, and round large integers among floats.
    if cells.dtype.kind in "US" or (cells.dtype.kind == "f" and (abs(cells) >= 2**53).any()):
        cells = np.array(rows, object)
    if cells.dtype == object:
        cells = _narrowed(cells, missing=False)
    return Given(name, "array", _matrix(name, cells), loose=True)


def _records(name: str, rows: Any) -> Given:
    labels = tuple(rows[0].keys())
    cells = np.empty((len(rows), len(labels)), object)
    for i, row in enumerate(rows):
        if set(row.keys()) != set(labels):
            raise ValueError(f"The rows of {name} have different keys. Give each the same ones.")
        values = [value for _, value in row.items()]
        if any(not isinstance(value, str | int | float) and np.ndim(value) for value in values):
            require_one_table(name, values, list(row.keys()))
            raise ValueError(
                f"{name} is a mapping, which is read as one row, but it holds lists. Make a "
                f"frame of it first."
            )
        cells[i] = _objects([values[j] for j in places(labels, list(row.keys()))])
    return Given(name, "array", cells, labels, True)


def _objects(values: list[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def _narrowed(cells: NDArray[Any], missing: bool = True) -> NDArray[Any]:
    """Objects as numbers, where that changes none. With `missing`, None may become NaN."""
    plain = [cell.item() if isinstance(cell, np.number | np.bool_) else cell for cell in cells.flat]
    plain = [np.nan if missing and cell is None else cell for cell in plain]
    if not all(isinstance(cell, int | float) for cell in plain):
        return cells
    for dtype in (None, np.int64, np.uint64):
        with suppress(OverflowError, ValueError):
            numbers = np.array(plain, dtype)
            if all(a == b or a != a for a, b in zip(plain, numbers.tolist(), strict=True)):
                return numbers.reshape(cells.shape)
    return cells


def _matrix(name: str, cells: Any) -> Any:
    if cells.dtype.names is not None:
        raise TypeError(f"{name} is a structured array. Pass pandas.DataFrame({name}).")
    if cells.dtype.kind == "c":
        raise TypeError(f"{name} is complex. Give the real and imaginary parts as columns.")
    if cells.ndim > 2:
        raise ValueError(
            f"{name} has {cells.ndim} dimensions, shape {cells.shape}, and a table has 2. Say "
            f"which axis holds the features with explain(..., axis=), or use explain_image for an "
            f"image. Else pass {name}.reshape(len({name}), -1), and reshape each batch back."
        )
    return cells if cells.ndim == 2 else cells.reshape(1, cells.shape[0] if cells.ndim else 1)


def _unmasked(cells: np.ma.MaskedArray[Any, Any]) -> NDArray[Any]:
    """Masked cells as missing ones: most models would read the number that a mask hides."""
    mask, data = np.ma.getmaskarray(cells), np.asarray(cells)
    if not mask.any():
        return data
    if data.dtype.kind == "f" or (data.dtype.kind in NUMERIC and fits(data[~mask], float)):
        return np.where(mask, np.nan, data)
    objects = data.astype(object)
    objects[mask] = None
    return objects
