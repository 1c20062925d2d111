"""Tables cut down to the cells of the rows that they hold, for files and pickles.

A coded table's slice shares the whole table's distinct values, which are other people's data.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from bayeshap._core.types import Ints
from bayeshap._tables.coded import CodedTable
from bayeshap._tables.library import Field

T = TypeVar("T")

MOST_LEVELS = 16  # more unused categories than this may be a list of people


def without_background(table: T) -> T:
    cut: Any = table
    return cast(T, compacted(replace(cut, background=cut.background[:0], weighted=None)))


def background_alone(table: T) -> T:
    """With the background's first row as the one row, since inputs are built around a row."""
    cut: Any = table
    labels = {"index": None} if isinstance(table, CodedTable) else {}
    return cast(T, compacted(replace(cut, rows=cut.background[:1], **labels)))


def compacted(table: T) -> T:
    """The table without the distinct values that none of its rows has. Anything else as it is."""
    if not isinstance(table, CodedTable):
        return table
    cells, fields, n = None, list(table.fields), table.n_rows
    for j, field in enumerate(fields):
        if field.values is None:
            continue
        codes = np.concatenate([table.rows[:, j], table.background[:, j]]).astype(np.intp)
        held = np.bincount(codes, minlength=len(field.values)) > 0
        used = np.flatnonzero(held)
        if not held.all():
            cells = np.vstack([table.rows, table.background]) if cells is None else cells
            cells[:, j] = (np.cumsum(held) - 1)[codes]
        fields[j] = _taken(field, used, table.kind, codes[n:])
    sides: dict[str, Any] = {} if cells is None else {"rows": cells[:n], "background": cells[n:]}
    return cast(T, replace(table, fields=tuple(fields), index=_labels(table.index), **sides))


def _taken(field: Field, used: Ints, library: str, background: Ints) -> Field:
    """The field with only the values `used`.

    A categorical dtype lists its categories too, and a model may rely on the list. So unused ones
    are masked, each keeping its code, only where they look like identifiers: many rows that are
    gone had their own, and the background repeats none.
    """
    values = field.values[used]
    names = getattr(field.dtype, "categories", None)
    if library == "polars" and not hasattr(names, "to_list"):
        # A gathered series shares its buffers of text with the whole one.
        shared = field.dtype.base_type().__name__ in ("String", "Binary", "Categorical")
        values = type(values)(values.to_list(), dtype=field.dtype) if shared else values
    elif names is not None:
        many = (len(names) if len(background) == 0 else len(field.values)) - len(used) > MOST_LEVELS
        if many and len(np.unique(background)) == len(background):
            values = _masked(values, names.to_list(), library)
    return replace(field, values=values, dtype=field.dtype if names is None else values.dtype)


def _masked(values: Any, names: list[Any], library: str) -> Any:
    cells = values.to_list() if library == "polars" else values.tolist()
    kept = set(cells)
    masked = [name if name in kept else f"(left out {code})" for code, name in enumerate(names)]
    if library == "polars":
        return type(values)(cells, dtype=type(values.dtype)(masked))
    return values.rename_categories(masked)


def _labels(index: Any) -> Any:
    """pandas' row labels, without the levels and categories of rows that are gone."""
    if hasattr(index, "levels"):
        levels = [_labels(index.get_level_values(level)) for level in range(index.nlevels)]
        return type(index).from_arrays(levels, names=index.names)
    return index.remove_unused_categories() if hasattr(index, "categories") else index
