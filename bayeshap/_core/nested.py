"""Traversals of records: frozen dataclasses and tuples, nested to any depth."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, TypeVar, cast

import numpy as np

T = TypeVar("T")


def is_record(value: object) -> bool:
    return is_dataclass(value) and not isinstance(value, type)


def field_values(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def changed_fields(record: Any) -> dict[str, Any]:
    """The fields that do not have their defaults."""
    found = {}
    for field in fields(record):
        value = getattr(record, field.name)
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if value.__class__ is not type(default) or value != default:
            found[field.name] = value
    return found


def find(value: Any, kind: type[T]) -> Iterator[T]:
    """Every `kind` that `value` holds."""
    if isinstance(value, kind):
        yield value
    elif is_record(value) or isinstance(value, tuple):
        for item in value if isinstance(value, tuple) else field_values(value).values():
            yield from find(item, kind)


def n_bytes(value: Any) -> int:
    return sum(array.nbytes for array in find(value, np.ndarray))


def rebuilt(value: T, swap: Callable[[Any], Any] = lambda record: record) -> T:
    """A copy without cached properties, with each record in it put through `swap`.

    Arrays are shared, and so is whatever the user's functions refer to.
    """
    if type(value) is tuple:
        return cast(T, tuple(rebuilt(item, swap) for item in cast(Any, value)))
    if not is_record(value) or not value.__class__.__module__.startswith("bayeshap."):
        return value
    copy = object.__new__(value.__class__)
    for name, item in field_values(value).items():
        object.__setattr__(copy, name, rebuilt(item, swap))
    return cast(T, swap(copy))
