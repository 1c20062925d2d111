"""The two loops that every model row passes through: compare cells, and choose between them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.types import Bools, Ints

IN_CACHE = 2**15  # cells worked on at once


def blend(
    own: NDArray[Any],
    rows: int | Ints,
    background: NDArray[Any],
    background_rows: Ints,
    keep: Bools,
) -> NDArray[Any]:
    """`np.where(keep, own[rows], background[background_rows])`, with no branch to mispredict.

    On the cells' bits, ((b ^ x) & mask) ^ x is b where the mask is all ones, and x where it is 0.
    """
    if background.itemsize > 8 or not len(background_rows):
        return np.where(keep, own[rows], background[background_rows])
    bits = f"i{background.itemsize}"
    own, source, step = own.view(bits), background.view(bits), max(IN_CACHE // own.shape[1], 1)
    several = isinstance(rows, np.ndarray) and rows.ndim > 0
    if several:
        ours = own.take(rows, axis=0)
        mixed = source.take(background_rows, axis=0) ^ ours
    else:
        # A repeated row lets numpy run one long loop, where broadcasting would run many short ones.
        ours = own[rows][None].repeat(min(step, len(background_rows)), axis=0)
        # A background row mostly serves a run of inputs, so b ^ x is worked out once for each run.
        edges = np.flatnonzero(
            np.concatenate([[True], background_rows[1:] != background_rows[:-1], [True]])
        )
        mixed = source.take(background_rows[edges[:-1]], axis=0)
        mixed ^= own[rows]
        if len(mixed) < len(background_rows):
            mixed = mixed.repeat(edges[1:] - edges[:-1], axis=0)
    mask = keep.view(np.int8) - np.int8(1)
    for start in range(0, len(background_rows), step):
        part = mixed[start : start + step]
        part &= mask[start : start + step]
        part ^= ours[start : start + step] if several else ours[: len(part)]
    return np.asarray(mixed.view(background.dtype))


def differ(cells: NDArray[Any], others: NDArray[Any]) -> Bools:
    """Where the cells are not equal. NaN equals NaN."""
    unequal: Bools = cells != others
    missing = others != others
    if missing.any():
        unequal &= ~(missing & (cells != cells))
    return unequal
