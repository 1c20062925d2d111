"""Tables cut down to the cells of the rows that they hold, for files and pickles.

A coded table's slice shares the whole table's distinct values, which are other people's data.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from bayeshap._core.types import Ints
from bayeshap._tables.base import Table
from bayeshap._tables.coded import CodedTable
from bayeshap._tables.library import Field

T = TypeVar("T")

MOST_LEVELS = 16  # more unused categories than this may be a list of people


def without_background(table: T) -> T:
    """No model is asked again, so a slice keeps no category that only its dropped rows had."""
    cut: Any = compacted(table, _has_dropped_values)
    return cast(T, compacted(replace(cut, background=cut.background[:0], weighted=None)))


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
    return cast(T, compacted(replace(cut, rows=cut.background[:1], **labels), mask_if=None))


def _has_dropped_values(field: Field, n_used: int, background: Ints) -> bool:
    return len(field.values) > n_used


def _lists_identifiers(field: Field, n_used: int, background: Ints) -> bool:
    """Whether the field's categories look like other rows' identifiers.

    A model may rely on the list of categories, so it is kept unless many rows that are gone had
    their own, and the background repeats none or has a single one, as a baseline does.
    """
    gone = len(field.values if len(background) else field.dtype.categories) - n_used
    return gone > MOST_LEVELS and len(np.unique(background)) in (1, len(background))


def compacted(table: T, mask_if: Callable[..., bool] | None = _lists_identifiers) -> T:
    """The table without the distinct values that none of its rows has. Anything else as it is.

    `mask_if` says whether a categorical dtype loses the names of its unused categories too.
    """
    if not isinstance(table, CodedTable):
        return table
    cells, fields, n = None, list(table.fields), table.n_rows
    for j, field in enumerate(fields):
        if field.values is None:
            continue
        codes = np.concatenate([table.rows[:, j], table.background[:, j]]).astype(np.intp)
        held = np.bincount(codes, minlength=len(field.values)) > 0
        values, polars = field.values[np.flatnonzero(held)], table.kind == "polars"
        if not held.all():
            cells = np.vstack([table.rows, table.background]) if cells is None else cells
            cells[:, j] = (np.cumsum(held) - 1)[codes]
            values = _unshared(values, polars)
        fields[j] = replace(field, values=values)
        listed = hasattr(getattr(field.dtype, "categories", None), "to_list")
        if listed and mask_if and mask_if(field, len(values), codes[n:]):
            values = _masked(values, polars)
            fields[j] = replace(field, values=values, dtype=values.dtype)
    sides: dict[str, Any] = {} if cells is None else {"rows": cells[:n], "background": cells[n:]}
    return cast(T, replace(table, fields=tuple(fields), index=_labels(table.index), **sides))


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
    cells = values.to_list() if polars else values.tolist()
    kept, names = set(cells), values.dtype.categories.to_list()
    masked = [name if name in kept else f"(left out {code})" for code, name in enumerate(names)]
    if polars:
        return type(values)(cells, dtype=type(values.dtype)(masked))
    return values.rename_categories(masked)


def _labels(index: Any) -> Any:
    """pandas' row labels, without the levels and categories of rows that are gone."""
    if hasattr(index, "levels"):
        levels = [_labels(index.get_level_values(level)) for level in range(index.nlevels)]
        return type(index).from_arrays(levels, names=index.names)
    return index.remove_unused_categories() if hasattr(index, "categories") else index
