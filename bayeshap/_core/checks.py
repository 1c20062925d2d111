"""Checks of options, each with an error that names the cause and the remedy."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, cast

import numpy as np

MOST_PLAYERS = 5000  # the posterior's scale matrix has the square of this many entries


def whole(name: str, value: object, least: int = 1) -> int:
    """`value` as an int. A float such as 1e5 passes where it is whole."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not isinstance(value, Integral) and not float(value).is_integer():
        raise ValueError(f"{name} must be a whole number, not {value!r}.")
    number = int(cast(float, value))
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}.")
    return number


def probability(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, not {value!r}.")
    return float(value)


def one_of(name: str, value: object, valid: Sequence[object]) -> None:
    if not isinstance(value, Hashable) or value not in valid:
        raise ValueError(f"{name} must be one of {listing(valid)}, not {value!r}.")


def position(what: str, wanted: object, names: Sequence[object]) -> int:
    """Where `wanted` stands among `names`. A name comes before a position."""
    texts = [str(name) for name in names]
    if str(wanted) in texts:
        return texts.index(str(wanted))
    if isinstance(wanted, Integral) and -len(names) <= int(wanted) < len(names):
        return int(wanted) % len(names)
    raise ValueError(f"Unknown {what} {wanted!r}. The valid ones are {listing(names)}.")


def listing(items: Iterable[object], most: int = 40) -> str:
    texts = [repr(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def warn(message: str) -> None:
    """A UserWarning that points at the user's own line."""
    package, frame, level = str(Path(__file__).parents[1]), sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def require_few_players(count: int) -> None:
    if count > MOST_PLAYERS:
        raise ValueError(
            f"{count:,} features are more than the limit of {MOST_PLAYERS:,}. Join some into "
            f"groups, or hold some fixed."
        )


def is_missing(cell: Any) -> bool:
    """Whether a table's cell is None, NaN, or one of pandas' missing values."""
    if isinstance(cell, float | int):
        return cell != cell
    return cell is None or str(cell) in ("<NA>", "NaT") or bool(np.any(cell != cell))
