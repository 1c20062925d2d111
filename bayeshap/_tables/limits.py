"""The largest tables. They are checked by shape, before any cell is copied."""

from __future__ import annotations

import math
from typing import Any

from bayeshap._core.checks import require_few_players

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
