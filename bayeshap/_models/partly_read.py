"""Keeping the good answers of a batch in which a few can't be read."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from bayeshap._core.types import Floats, Ints

_KEPT = "_bayeshap_kept"


def read_keeping_the_rest(read: Callable[[Any, int], Floats], returned: Any, size: int) -> Floats:
    """`read(returned, size)`. Its ValueError carries whatever can be read one answer at a time."""
    try:
        return read(returned, size)
    except ValueError as error:
        good = {}
        with suppress(TypeError, KeyError):  # it has no rows to take
            for row in range(size) if len(returned) == size else ():
                with suppress(ValueError):
                    if np.isfinite(values := read(returned[row : row + 1], 1)).all():
                        good[row] = values
        # Where most are bad, the model is at fault, and its other answers are not to be kept.
        if 2 * len(good) > size:
            setattr(error, _KEPT, [(np.array(list(good)), np.concatenate(list(good.values())))])
        raise


def kept_by(error: ValueError) -> list[tuple[Ints, Floats]]:
    """The rows that could be read and their answers, if there are any."""
    kept: list[tuple[Ints, Floats]] = vars(error).pop(_KEPT, [])
    return kept
