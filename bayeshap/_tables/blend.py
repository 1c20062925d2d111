"""The two loops that every model row passes through: compare cells, and choose between them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._types import Bools, Ints

IN_CACHE = 2**15  # cells worked on at once


def blend(
    own: NDArray[Any], rows: int | Ints, background: NDArray[Any], units: Ints, keep: Bools
) -> NDArray[Any]:
    """`np.where(keep, own[rows], background[units])`, with no branch for the CPU to guess.

    On the cells' bits, (b ^ x) * dropped ^ x is b where a cell is dropped and x where it is kept.
    """
    if background.itemsize > 8:
        return np.where(keep, own[rows], background[units])
    bits = f"u{background.itemsize}"
    own, source = own.view(bits), background.view(bits)
    mixed = source.take(units, axis=0)
    step = max(IN_CACHE // own.shape[1], 1)
    # A repeated row lets numpy run one long loop, where broadcasting would run many short ones.
    one = None if isinstance(rows, np.ndarray) else own[[rows]].repeat(min(step, len(units)), 0)
    for start in range(0, len(units), step):
        span = slice(start, start + step)
        part = mixed[span]
        row = own.take(np.asarray(rows)[span], axis=0) if one is None else one[: len(part)]
        part ^= row
        part *= ~keep[span]
        part ^= row
    return mixed.view(background.dtype)


def differ(cells: NDArray[Any], others: NDArray[Any]) -> Bools:
    """Where the cells are not equal. NaN equals NaN."""
    unequal: Bools = cells != others
    missing = others != others
    if missing.any():
        unequal &= ~(missing & (cells != cells))
    return unequal
