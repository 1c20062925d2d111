"""Numeric dtypes that lose nothing."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

NUMERIC = "biuf"


def common_dtype(
    background: NDArray[Any],
    rows: NDArray[Any],
    loose_background: bool = False,
    loose_rows: bool = False,
    where: str = "X and background",
) -> np.dtype[Any]:
    """A dtype that holds both exactly. A loose side, like a list, takes the other's if it can."""
    theirs, ours = background.dtype.newbyteorder("="), rows.dtype.newbyteorder("=")
    options = [np.result_type(theirs, ours), theirs, ours]
    if (theirs.kind == "f") != (ours.kind == "f"):
        options.insert(0, theirs if theirs.kind == "f" else ours)
    elif {theirs.kind, ours.kind} == {"i", "u"} and options[0].kind == "f":
        options.append(options.pop(0))
    if loose_rows != loose_background:
        options.insert(0, theirs if loose_rows else ours)
    for dtype in options:
        if fits(background, dtype) and fits(rows, dtype):
            return dtype
    raise ValueError(
        f"No dtype holds {where} exactly: the rows are {ours} and the background is {theirs}, "
        f"and integers beyond 2^53 would be rounded. Give both the same dtype."
    )


def fits(cells: NDArray[Any], dtype: Any) -> bool:
    """Whether the dtype holds every cell exactly."""
    if cells.dtype == dtype:
        return True
    with np.errstate(all="ignore"):
        cast = cells.astype(dtype)
        same = (cast.astype(cells.dtype) == cells) & (cast == cells)
    return bool((same | ((cells != cells) & (cast != cast))).all())


def float_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind == "f" else np.dtype(float)


def widest_dtype(dtype: np.dtype[Any]) -> type[np.number[Any]]:
    return np.int64 if np.can_cast(dtype, np.int64) else np.float64
