"""Columns of polars frames, with no need of pyarrow. Imported only when the user gives one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bayeshap._core.types import Floats, Ints
from bayeshap._tables.given import Given
from bayeshap._tables.library import Field, Library, factorize, first_places, mismatch
from bayeshap._tables.numeric import common_dtype, fits

NUMPY: dict[Any, str] = {
    pl.Boolean: "bool",
    **{getattr(pl, f"Int{bits}"): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(pl, f"UInt{bits}"): f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(pl, f"Float{bits}"): f"float{bits}" for bits in (32, 64)},
}
FAILURES = (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError)


class PolarsLibrary(Library):
    def column(self, given: Given, place: int) -> Any:
        if given.is_frame:
            return given.cells.to_series(place)
        cells = given.cells[:, place]
        if cells.dtype != object:
            return pl.Series(np.array(cells))
        values = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
        if any(isinstance(value, str) for value in values):  # among strings, NaN means missing
            values = [None if value != value else value for value in values]
        try:
            found = pl.Series(values, strict=False)
            exact = all(a == b or b != b for a, b in zip(found.to_list(), values, strict=True))
        except FAILURES:
            exact = False
        return found if exact else pl.Series(values, dtype=pl.Object)

    def join(self, background: Any, rows: Any, loose: tuple[bool, bool], label: Any) -> Any:
        for dtype in _options(background, rows, loose, label):
            pair = [_cast(background, dtype), _cast(rows, dtype)]
            if pair[0] is not None and pair[1] is not None:
                return pl.concat(pair, rechunk=True)
        raise mismatch(label, background.dtype, rows.dtype)

    def encode(self, column: Any, label: Any) -> tuple[NDArray[Any], Field]:
        dtype, nullable = column.dtype, column.null_count() > 0
        if dtype.base_type() in NUMPY:
            known = column.drop_nulls().to_numpy()
            if fits(known, float) and not (nullable and (known != known).any()):
                return column.cast(pl.Float64).to_numpy(), Field(label, dtype, nullable=nullable)
        if dtype == pl.Object:
            codes, _ = factorize(np.fromiter(column.to_list(), object, len(column)))
        elif dtype.is_nested() or dtype == pl.Null:
            codes, _ = factorize(np.array([repr(cell) for cell in column.to_list()], object))
        else:
            ranks = column.to_physical().rank("dense").fill_null(0).to_numpy().astype(np.intp)
            codes = ranks - ranks.min()
        return codes, Field(label, dtype, column.gather(first_places(codes)))

    def decode(self, field: Field, cells: NDArray[Any], dtype: Any = None) -> Any:
        column = _decoded(field, cells)
        cast = column if dtype is None else _cast(column, dtype)
        return column if cast is None else cast

    def may_hold_text(self, field: Field) -> bool:
        return field.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Object)

    def number_dtype(self, field: Field) -> np.dtype[Any]:
        return np.dtype(NUMPY[field.dtype.base_type()])

    def by_column(self, given: Given) -> list[list[Any]]:
        if not given.is_frame:
            return super().by_column(given)
        return [column.to_list() for column in given.cells.get_columns()]

    def build(self, cells: Floats, fields: Sequence[Field], index: Any = None) -> Any:
        return pl.DataFrame({f.label: _decoded(f, cells[:, j]) for j, f in enumerate(fields)})

    def python(self, field: Field, cells: Floats) -> list[Any]:
        return list(_decoded(field, cells).to_list())

    def scale(self, field: Field, known: Ints) -> Floats | None:
        if not field.dtype.is_numeric() and not field.dtype.is_temporal():
            return None
        values = field.values.to_physical() if field.dtype.is_temporal() else field.values
        return np.asarray(values.cast(pl.Float64).to_numpy())

    def floating(self, field: Field) -> Field:
        dtype = field.dtype if field.dtype.is_float() else pl.Float64()
        return replace(field, dtype=dtype, values=None)


def _decoded(field: Field, cells: Floats) -> Any:
    if field.values is not None:
        return field.values.gather(cells.astype(np.uint32))
    if field.nullable:
        return pl.Series(np.array(cells), nan_to_null=True).cast(field.dtype)
    return pl.Series(cells.astype(NUMPY[field.dtype.base_type()]))


def _options(background: Any, rows: Any, loose: tuple[bool, bool], label: Any) -> list[Any]:
    """The dtypes to try, the best first."""
    first, second = (rows, background) if loose[0] else (background, rows)
    if first.dtype == second.dtype:
        return [first.dtype]
    if first.dtype.base_type() in NUMPY and second.dtype.base_type() in NUMPY:
        known = background.drop_nulls().to_numpy(), rows.drop_nulls().to_numpy()
        dtype = common_dtype(*known, *loose, f"the column {label!r}")
        return [pl.Series(np.empty(0, dtype)).dtype]
    if first.dtype == pl.Enum and second.dtype in (pl.Enum, pl.Categorical, pl.String):
        # The first's categories keep their codes, and new ones follow them.
        offered = second.dtype.categories if second.dtype == pl.Enum else second.drop_nulls()
        names = [*first.dtype.categories.to_list(), *offered.to_list()]
        return [first.dtype, pl.Enum(list(dict.fromkeys(names)))]
    return [first.dtype, second.dtype]


def _cast(column: Any, dtype: Any) -> Any:
    """The column in that dtype, or None if a cell would change."""
    if column.dtype == dtype:
        return column
    if column.null_count() == len(column):
        return pl.Series([None] * len(column), dtype=dtype)
    worded = column.dtype in (pl.Enum, pl.Categorical)
    try:
        cast = (column.cast(pl.String) if worded else column).cast(dtype)
        if column.dtype.base_type() in NUMPY and dtype.base_type() in NUMPY:
            return cast  # `common_dtype` chose it
        same = cast.to_list() == column.to_list()
        if column.dtype.is_temporal():  # Python's times stop at microseconds
            same = same and cast.cast(column.dtype).equals(column)
    except FAILURES:
        return None
    return cast if same else None
