"""Tables cut down to the cells of the rows that they hold, for files and pickles.

A coded table's slice shares the whole table's distinct values, which are other people's data.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from bayeshap._core.checks import listing
from bayeshap._core.nested import find
from bayeshap._core.types import Ints
from bayeshap._tables.base import Table
from bayeshap._tables.coded import CodedTable

T = TypeVar("T")

PLACEHOLDER = "(left out {})"  # for the name of the category that has this code


def without_background(table: T) -> T:
    """The rows alone. No model is asked again, so a dtype loses its unused categories."""
    cut: Any = table
    cut = compacted(replace(cut, background=cut.background[:0].copy(), weighted=None))
    return cast(T, _with_values(cut, _without_unused))


def of_columns(table: Table, columns: Ints) -> Table:
    """Those columns of the rows, and no background.

    An array of three or more dimensions keeps its shape, with zeros in the other cells.
    """
    cut: Any = table
    if table.sliced is not None:
        rows = np.zeros_like(cut.rows)
        rows[:, columns] = cut.rows[:, columns]
        names = tuple(f"x{j}" for j in range(rows.shape[1]))
    else:
        rows, names = cut.rows[:, columns], tuple(table.columns[j] for j in columns)
    changes: dict[str, Any] = {}
    if isinstance(table, CodedTable):
        changes = {"fields": tuple(table.fields[j] for j in columns)}
        changes["order"] = tuple(range(len(columns)))
    cut = replace(cut, columns=names, rows=rows, background=rows[:0], weighted=None, **changes)
    return cast(Table, cut)


def background_alone(table: T) -> T:
    """With the background's first row as the one row, since inputs are built around a row.

    Categorical dtypes stay whole, because the rows to come may have any category.
    """
    cut: Any = table
    labels = {"index": None} if isinstance(table, CodedTable) else {}
    return cast(T, compacted(replace(cut, rows=cut.background[:1], **labels)))


def compacted(table: T, mask: bool = False) -> T:
    """The table without the distinct values that none of its rows has. Anything else as it is.

    With `mask`, a categorical dtype loses the names of its unused categories too.
    """
    if not isinstance(table, CodedTable):
        return table
    cells, fields, n = None, list(table.fields), table.n_rows
    for j, field in enumerate(fields):
        if field.values is None:
            continue
        codes = np.concatenate([table.rows[:, j], table.background[:, j]]).astype(np.intp)
        held = np.bincount(codes, minlength=len(field.values)) > 0
        if not held.all():
            cells = np.vstack([table.rows, table.background]) if cells is None else cells
            cells[:, j] = (np.cumsum(held) - 1)[codes]
            values = _unshared(field.values[np.flatnonzero(held)], table.kind == "polars")
            fields[j] = replace(field, values=values)
    sides: dict[str, Any] = {} if cells is None else {"rows": cells[:n], "background": cells[n:]}
    cut = replace(table, fields=tuple(fields), index=_labels(table.index), **sides)
    return cast(T, _with_values(cut, _masked) if mask else cut)


def unmasked(table: T, background: Any) -> T:
    """With the names of masked categories, from the dtypes of the user's background frame."""
    if not isinstance(table, CodedTable) or not hasattr(background, "columns"):
        return table
    fields = list(table.fields)
    for j, field in enumerate(fields):
        if _is_masked(field.dtype) and field.label in background.columns:
            dtype = background[field.label].dtype
            names, used = _categories(dtype), set(field.values)
            if names and _placeholders(names, used) == _categories(field.dtype):
                values = _in_dtype(field.values, dtype, table.kind == "polars")
                fields[j] = replace(field, values=values, dtype=dtype)
    return cast(T, replace(table, fields=tuple(fields)))


@contextmanager
def noting_masked_categories(problem: Any) -> Iterator[None]:
    """Adds the remedy to any error, since a model may refuse a placeholder, as XGBoost does."""
    try:
        yield
    except Exception as error:
        fields = (field for table in find(problem, CodedTable) for field in table.fields)
        if masked := [str(field.label) for field in fields if _is_masked(field.dtype)]:
            error.add_note(
                f"This result was saved as a part of another, so the unused categories of "
                f"{listing(masked)} have placeholders for names. If the model needs their names, "
                f"call refine(model, background=background)."
            )
        raise


def _with_values(table: T, change: Callable[[Any, bool], Any]) -> T:
    """With `change(values, polars)` in place of each categorical column's distinct values."""
    if not isinstance(table, CodedTable):
        return table
    fields, polars = list(table.fields), table.kind == "polars"
    for j, field in enumerate(fields):
        if field.values is not None:
            values = _unshared(field.values, polars)
            values = change(values, polars) if _categories(field.dtype) else values
            fields[j] = replace(field, values=values, dtype=values.dtype)
    return cast(T, replace(table, fields=tuple(fields)))


def _unshared(series: Any, polars: bool) -> Any:
    """Gathered Arrow data shares its text or its dictionary with the whole, and pickles that."""
    if not polars:
        coded = hasattr(getattr(series.dtype, "pyarrow_dtype", None), "index_type")
        return type(series)._from_sequence(series.tolist(), dtype=series.dtype) if coded else series
    if series.dtype.is_numeric() or series.dtype.is_temporal() or series.dtype.is_object():
        return series
    copy = type(series)(series.to_list(), dtype=series.dtype)
    return copy if copy.equals(series) else series


def _masked(values: Any, polars: bool) -> Any:
    """With a placeholder for each unused category, so that the others keep their codes."""
    names = _placeholders(_categories(values.dtype), set(values))
    if names == _categories(values.dtype):
        return values
    if polars:
        return _in_dtype(values, type(values.dtype)(names), polars)
    return values.rename_categories(names)


def _without_unused(values: Any, polars: bool) -> Any:
    if not polars:
        return values.remove_unused_categories()
    used = set(values)
    names = [name for name in _categories(values.dtype) if name in used]
    return _in_dtype(values, type(values.dtype)(names), polars)


def _placeholders(names: list[Any], used: set[Any]) -> list[Any]:
    return [name if name in used else PLACEHOLDER.format(code) for code, name in enumerate(names)]


def _is_masked(dtype: Any) -> bool:
    return any(name == PLACEHOLDER.format(code) for code, name in enumerate(_categories(dtype)))


def _categories(dtype: Any) -> list[Any]:
    """Those that pandas' Categorical or polars' Enum lists. Any other dtype has none."""
    listed: Any = getattr(dtype, "categories", None)
    return list(listed.to_list()) if hasattr(listed, "to_list") else []


def _in_dtype(values: Any, dtype: Any, polars: bool) -> Any:
    if polars:
        return type(values)(values.to_list(), dtype=dtype)
    return type(values).from_codes(values.codes, dtype=dtype)


def _labels(index: Any) -> Any:
    """pandas' row labels, without the levels and categories of rows that are gone."""
    if hasattr(index, "levels"):
        levels = [_labels(index.get_level_values(level)) for level in range(index.nlevels)]
        return type(index).from_arrays(levels, names=index.names)
    return index.remove_unused_categories() if hasattr(index, "categories") else index
