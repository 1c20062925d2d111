"""The weights of the background rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeshap._core.types import Floats
from bayeshap._tables.given import Given
from bayeshap._tables.tensors import untensored


def read_weights(weights: Any, background: Given) -> Floats:
    """(background rows,) weights that add to 1. Some may be 0."""
    n = background.shape[0]
    try:
        values = np.array(untensored(weights), float)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"background_weights must hold a number for each background row: {error}"
        ) from error
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"background_weights has shape {values.shape}, and background has {n} rows. Give one "
            f"weight for each row."
        )
    values = values.ravel()
    wrong = np.flatnonzero(~np.isfinite(values) | (values < 0))
    if wrong.size:
        raise ValueError(
            f"background_weights must be finite and not negative, and the one at position "
            f"{wrong[0]} is {values[wrong[0]]:g}."
        )
    if not values.any():
        raise ValueError("background_weights are all zero. Give some row a positive weight.")
    if background.kind == "pandas" and hasattr(weights, "iloc"):
        values = values[
            aligned("background_weights", weights.index, "background", background.index)
        ]
    values /= values.max()  # their sum may overflow
    shares: Floats = values / values.sum()
    return shares


def aligned(option: str, ours: Any, table: str, theirs: Any) -> Any:
    """By label, as in pandas; by position where the option has no labels of its own."""
    if ours.equals(theirs):
        return slice(None)
    if ours.is_unique and theirs.is_unique and (found := ours.get_indexer(theirs)).min() >= 0:
        return found
    if ours.tolist() == list(range(len(ours))):
        return slice(None)
    raise ValueError(
        f"The index of {option} does not match that of {table}. Align them, or pass "
        f"{option}.to_numpy() to match them by position."
    )
