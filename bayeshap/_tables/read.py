"""The one place where the user's tables come in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeshap._tables.base import Table
from bayeshap._tables.dense import DenseTable
from bayeshap._types import Floats


def read_table(
    rows: Any,
    background: Any,
    weights: Any = None,
    feature_names: Sequence[str] | None = None,
    estimator: Any = None,
) -> tuple[Table, Floats | None]:
    """The table, and the background's weights: positive and adding to 1, or None if equal."""
    rows, background = np.atleast_2d(rows), np.atleast_2d(background)
    for name, cells in (("X", rows), ("background", background)):
        if cells.size == 0:
            raise ValueError(f"{name} is empty. It needs at least one row and one column.")
    if rows.shape[1] != background.shape[1]:
        raise ValueError(
            f"X has {rows.shape[1]} columns and background has {background.shape[1]}. "
            f"Give both the same columns."
        )
    if weights is not None:
        weights = np.asarray(weights, float)
        background, weights = background[weights > 0], weights[weights > 0] / weights.sum()
    dtype = np.result_type(rows, background)
    names = feature_names or [f"x{j}" for j in range(rows.shape[1])]
    return DenseTable(tuple(names), rows.astype(dtype), background.astype(dtype)), weights
