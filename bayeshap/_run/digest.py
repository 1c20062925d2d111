"""Digests of data, which are the same in every process. Files hold them, so none may change."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayeshap._core.answers import Answers
from bayeshap._core.nested import field_values, is_record
from bayeshap._core.query import UserFunction
from bayeshap._core.types import Floats

ENOUGH = 16  # predictions that tell two models apart


def digest(*things: Any) -> str:
    hasher = hashlib.sha256()
    _feed(things, hasher.update)
    return hasher.hexdigest()[:32]


def model_digest(shared: Floats, answers: Answers) -> str:
    """Of the background's predictions and, if those are few, of the rows' too.

    They are cut to single precision, which a batch's size seldom changes.
    """
    known = [shared] if len(shared) >= ENOUGH else [shared, answers.base, answers.prediction]
    parts = (np.frexp(part + 0.0) for part in known)
    return digest(
        [(mantissa.astype("<f4"), exponent.astype("<i4")) for mantissa, exponent in parts]
    )


def _feed(thing: Any, update: Callable[[Any], None]) -> None:
    if isinstance(thing, np.ndarray):
        update(f"{thing.dtype.str}{thing.shape}".encode())
        if thing.dtype.hasobject:
            update(repr(thing.tolist()).encode())
        else:
            update(np.ascontiguousarray(thing).reshape(-1).view(np.uint8))
    elif isinstance(thing, tuple | list):
        update(f"[{len(thing)}".encode())
        for item in thing:
            _feed(item, update)
    elif isinstance(thing, np.generic):
        _feed(thing.item(), update)
    elif isinstance(thing, str | int | float | bytes | slice | None):
        update(f"{thing!r},".encode())
    elif isinstance(thing, Mapping):
        _feed(list(thing.items()), update)
    elif isinstance(thing, UserFunction):
        _feed(thing.option, update)
    elif is_record(thing):
        _feed((type(thing).__name__, field_values(thing)), update)
    elif hasattr(thing, "columns"):  # a frame's pickle depends on its past
        _feed([np.asarray(thing[name]) for name in thing.columns], update)
    else:
        import joblib

        update(joblib.hash(thing).encode())
