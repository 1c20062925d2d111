"""Columns of pandas frames. Imported only when the user gives one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeshap._core.checks import listing, warn
from bayeshap._core.types import Floats, Ints
from bayeshap._tables.given import Given
from bayeshap._tables.library import (
    Field,
    Library,
    factorize,
    first_places,
    mismatch,
    object_scale,
    time_scale,
)
from bayeshap._tables.numeric import NUMERIC, common_dtype, fits, float_dtype

try:
    from pandas.api.internals import create_dataframe_from_blocks
except ImportError:  # pandas 2
    create_dataframe_from_blocks = None

MASKED = {
    "b": pd.arrays.BooleanArray,
    "i": pd.arrays.IntegerArray,
    "u": pd.arrays.IntegerArray,
    "f": pd.arrays.FloatingArray,
}


class PandasLibrary(Library):
    def column(self, given: Given, place: int) -> Any:
        if given.is_frame:
            return given.cells.iloc[:, place]
        cells = given.cells[:, place]
        return pd.Series(cells, dtype=object if cells.dtype == object else None)

    def join(self, background: Any, rows: Any, loose: tuple[bool, bool], label: Any) -> Any:
        if all(loose):
            return _objects_of(background, rows).infer_objects()
        if isinstance(rows.dtype, pd.ArrowDtype) and not isinstance(
            background.dtype, pd.ArrowDtype
        ):
            rows, loose = _without_arrow(rows), (loose[0], not loose[0])
        if loose[0]:  # the side whose dtype counts comes first
            rows, background = _unified(rows, background, True, label, swapped=True)
        else:
            background, rows = _unified(background, rows, loose[1], label)
        return pd.concat([background, rows], ignore_index=True)

    def encode(self, column: Any, label: Any) -> tuple[NDArray[Any], Field]:
        dtype, array = column.dtype, column.array
        if _is_plain(dtype) and fits(column.to_numpy(), float):
            return column.to_numpy(), Field(label, dtype)
        if type(array) in MASKED.values():
            known = array.dropna().to_numpy(dtype.numpy_dtype)
            if fits(known, float) and (known == known).all():
                return array.to_numpy(float, na_value=np.nan), Field(label, dtype, nullable=True)
        if _is_object(dtype):
            codes, values = factorize(column.to_numpy())
            return codes, Field(label, dtype, values)
        codes = _codes(column)
        source = column.to_numpy() if isinstance(dtype, np.dtype) else array
        return codes, Field(label, dtype, source.take(first_places(codes)))

    def decode(self, field: Field, cells: NDArray[Any], dtype: Any = None) -> Any:
        column = pd.Series(_decoded(field, cells), dtype=field.dtype, copy=False)
        return column if dtype is None else column.astype(dtype)

    def may_hold_text(self, field: Field) -> bool:
        return field.dtype.kind in "OU"

    def by_column(self, given: Given) -> list[list[Any]]:
        if not given.is_frame:
            return super().by_column(given)
        return list(given.cells.to_numpy(object).T.tolist())

    def build(self, cells: Floats, fields: Sequence[Field], index: Any = None) -> Any:
        index = pd.RangeIndex(len(cells)) if index is None else index
        labels = pd.Index([field.label for field in fields])
        if create_dataframe_from_blocks is None:
            columns = {j: self.decode(field, cells[:, j]) for j, field in enumerate(fields)}
            return pd.DataFrame(columns).set_axis(labels, axis=1).set_axis(index)
        # The numbers of one dtype share a block, which costs the model less than many would.
        alike, blocks = defaultdict(list), []
        for j, field in enumerate(fields):
            if field.values is None and not field.nullable:
                alike[field.dtype].append(j)
            else:
                blocks.append((_block(_decoded(field, cells[:, j])), np.array([j])))
        for dtype, places in alike.items():
            block = cells.T if len(places) == len(fields) else cells.T[places]
            blocks.append((block.astype(dtype, copy=False), np.array(places)))
        return create_dataframe_from_blocks(blocks, index, labels)

    def python(self, field: Field, cells: Floats) -> list[Any]:
        decoded = _decoded(field, cells)
        if isinstance(decoded, pd.Categorical):  # its own list turns to floats beside a NaN
            names = [*decoded.categories.tolist(), None]
            return [names[code] for code in decoded.codes]
        plain = isinstance(decoded, np.ndarray) and decoded.dtype.kind not in "Mm"
        values = (decoded if plain else pd.Series(decoded)).tolist()
        return [None if value is pd.NA or value is pd.NaT else value for value in values]

    def scale(self, field: Field, known: Ints) -> Floats | None:
        if _is_object(field.dtype):
            return object_scale(field.values, known)
        values = pd.Series(field.values)
        if field.dtype.kind in NUMERIC:
            return np.asarray(values.to_numpy(float, na_value=np.nan))
        if field.dtype.kind in "Mm":
            unit = getattr(values.dt, "unit", "s") if _is_timed(field.dtype) else "us"
            as_numpy = f"{field.dtype.kind}8[{unit}]"
            return time_scale(values.to_numpy(as_numpy, na_value=np.array("NaT", as_numpy)[()]))
        return None

    def floating(self, field: Field) -> Field:
        if field.nullable:
            return field if field.dtype.kind == "f" else replace(field, dtype=pd.Float64Dtype())
        dtype = field.dtype if _is_object(field.dtype) else float_dtype(field.dtype)
        return replace(field, dtype=dtype, values=None)

    def index(self, labels: Any, size: int) -> Any:
        if isinstance(labels, pd.Index):
            return labels.copy(deep=True)
        return pd.RangeIndex(size) if labels is None else pd.Index(labels)


def _codes(column: Any) -> Ints:
    """0, 1, ... for the distinct cells, a missing one included."""
    # pandas would end Python's strings at a NUL, and it can't factorize Arrow's lists.
    if getattr(column.dtype, "storage", "") != "python":
        with suppress(TypeError, NotImplementedError):
            codes: Ints = pd.factorize(column)[0]
            return np.where(codes < 0, codes.max() + 1, codes)
    return factorize(column.to_numpy(object))[0]


def _decoded(field: Field, cells: Floats) -> Any:
    if field.values is not None:
        return field.cells(cells)
    if not field.nullable:
        return cells.astype(field.dtype)
    missing = np.isnan(cells)
    numbers = np.where(missing, 0, cells).astype(field.dtype.numpy_dtype)
    return MASKED[field.dtype.kind](numbers, missing)


def _block(array: Any) -> Any:
    """pandas keeps numpy's dtypes, zoned times and periods in blocks of two dimensions."""
    wide = np.ndarray | pd.arrays.DatetimeArray | pd.arrays.PeriodArray
    return array.reshape(1, -1) if isinstance(array, wide) else array


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in NUMERIC


def _is_object(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind == "O"


def _is_timed(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype | pd.DatetimeTZDtype) and dtype.kind in "Mm"


def _without_arrow(column: Any) -> Any:
    """A model that was fitted on numpy's dtypes may well refuse Arrow's, and pandas.NA."""
    if column.dtype.kind in NUMERIC and not column.hasnans:
        return column.astype(column.dtype.numpy_dtype)
    cells = pd.Series(column.to_numpy(object, na_value=np.nan), dtype=object)
    if column.dtype.kind in NUMERIC:
        exact = fits(column.dropna().to_numpy(column.dtype.numpy_dtype), float)
        return cells.astype(float) if exact else cells
    return cells.infer_objects() if column.dtype.kind in "Mm" else cells


def _objects_of(*columns: Any) -> Any:
    return pd.concat([column.astype(object) for column in columns], ignore_index=True)


def _unified(
    first: Any, second: Any, loose: bool, label: Any, swapped: bool = False
) -> tuple[Any, Any]:
    """Both in one dtype: that of `first` if it can be."""
    if isinstance(first.dtype, pd.CategoricalDtype):
        return _categories(first, second, label)
    if isinstance(second.dtype, pd.CategoricalDtype):
        return _categories(second, first, label)[::-1]
    if first.dtype == second.dtype:
        return first, second
    if _is_object(first.dtype):
        return first, second.astype(object)
    given = second.dtype
    if _is_object(given) or second.isna().all():
        loose, second = True, _inferred(second, first.dtype)
    if _is_plain(first.dtype) and _is_plain(second.dtype):
        where = f"the column {label!r}"
        pair = [first.to_numpy(), second.to_numpy()][:: -1 if swapped else 1]
        dtype = common_dtype(pair[0], pair[1], loose and swapped, loose and not swapped, where)
        return first.astype(dtype), second.astype(dtype)
    wider = pd.concat([first.iloc[:1], second.iloc[:1]]).dtype
    options = [first.dtype, wider] if loose else [wider, first.dtype]
    if first.dtype.kind in NUMERIC and second.dtype.kind in NUMERIC:
        options += [second.dtype, pd.Float64Dtype()]
    elif first.dtype.kind == second.dtype.kind == "M":
        options.append(second.dtype)
    for dtype in options:
        if not _is_object(dtype):
            pair = [_cast(first, dtype), _cast(second, dtype)]
            if pair[0] is not None and pair[1] is not None:
                return pair[0], pair[1]
    raise mismatch(label, *[first.dtype, given][:: -1 if swapped else 1])


def _inferred(column: Any, like: Any) -> Any:
    """Objects, or cells that are all missing, in the dtype that they would have beside `like`."""
    if _is_plain(like):
        cells = [np.nan if gone else cell for cell, gone in zip(column, column.isna(), strict=True)]
        for dtype in (None, float):
            with suppress(TypeError, ValueError):
                found = _cast(column.astype(object), pd.Series(cells, dtype=dtype).dtype)
                if found is not None and _is_plain(found.dtype):
                    return found
        return column
    exact = _cast(column.astype(object), like)
    return column.infer_objects() if exact is None else exact


def _cast(column: Any, dtype: Any) -> Any:
    """The column in that dtype, or None if a cell would change."""
    if column.dtype == dtype:
        return column
    missing = column.isna().to_numpy()
    cells = column.to_numpy(object, copy=True)
    cells[missing] = None
    try:
        cast = pd.Series(cells, dtype=object).astype(dtype)
        same = cast.to_numpy(object)[~missing] == cells[~missing]
    except (TypeError, ValueError, OverflowError, NotImplementedError):
        return None
    return cast if same.all() and (cast.isna().to_numpy() == missing).all() else None


def _categories(first: Any, second: Any, label: Any) -> tuple[Any, Any]:
    """The categories of `first` keep their codes, and new ones follow them."""
    dtype, known = first.dtype, first.cat.categories
    listed = isinstance(second.dtype, pd.CategoricalDtype)
    codes, offered = (second.cat.codes, second.cat.categories) if listed else pd.factorize(second)
    codes, found = np.asarray(codes), _places(offered, known)
    if (found[codes[codes >= 0]] < 0).any():
        new = pd.Index(offered[found < 0].tolist(), tupleize_cols=False)
        kinds = {known.inferred_type, new.inferred_type}
        if "string" in kinds and kinds & {"integer", "floating", "boolean"} and len(known):
            raise ValueError(
                f"The column {label!r} has categories such as {known.tolist()[0]!r} in one table "
                f"and holds {new.tolist()[0]!r} in the other. Give it the same dtype in X and "
                f"background."
            )
        dtype = pd.CategoricalDtype(known.append(new), dtype.ordered)
        if dtype.ordered and listed and found[found >= 0].tolist() == [*range(len(known))]:
            dtype = pd.CategoricalDtype(offered, True)  # it tells where the new ones stand
        elif dtype.ordered:
            warn(
                f"The ordered column {label!r} has the categories {listing(new)} in only one of X "
                f"and background. They were ranked last. Give both the same dtype to avoid that."
            )
    codes = np.append(_places(offered, dtype.categories), -1)[codes]
    second = pd.Series(pd.Categorical.from_codes(codes, dtype=dtype))
    return first.cat.set_categories(dtype.categories), second


def _places(cells: Any, categories: Any) -> Ints:
    """-1 for no category. pandas' own search would take a date for a string that spells it."""
    places = {category: place for place, category in enumerate(categories)}
    return np.array([places.get(cell, -1) for cell in cells], np.intp)
