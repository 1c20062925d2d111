"""polars' columns as plain data."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import polars as pl

from bayeshap._io.tables.base import Tree, Unstorable
from bayeshap._io.tables.cells import restore_cell, store_cell
from bayeshap._tables.polars_columns import FAILURES, NUMPY

SIMPLE = (
    *(str(dtype) for dtype in NUMPY),
    *("Int128", "UInt128", "Float16", "String", "Binary", "Date", "Time", "Null", "Object"),
)


def empty(dtype: Any) -> Any:
    return pl.Series([], dtype=dtype)


def store(values: Any) -> Tree:
    tree: Tree = {"type": _store_dtype(values.dtype)}
    if values.dtype.base_type() in NUMPY or values.dtype.is_temporal():
        numbers = values.to_physical().fill_null(strategy="zero").to_numpy()
        return {**tree, "values": numbers, "missing": values.is_null().to_numpy()}
    tree["cells"] = [store_cell(cell) for cell in values.to_list()]
    if not values.dtype.is_nested():
        return tree
    with suppress(*FAILURES):  # a list's nanoseconds, for one, don't survive Python's times
        if restore(tree).equals(values):
            return tree
    raise Unstorable(f"values of dtype {values.dtype}")


def restore(tree: Tree) -> Any:
    dtype = _restore_dtype(tree["type"])
    if "cells" in tree:
        return pl.Series([restore_cell(cell) for cell in tree["cells"]], dtype=dtype)
    values = pl.Series(tree["values"])
    return values.set(pl.Series(tree["missing"]), None).cast(dtype)


def _store_dtype(dtype: Any) -> list[Any]:
    name = dtype.base_type().__name__
    match name:
        case "Datetime":
            return [name, dtype.time_unit, dtype.time_zone or ""]
        case "Duration":
            return [name, dtype.time_unit]
        case "Decimal":
            return [name, dtype.precision or 38, dtype.scale]
        case "Enum":
            return [name, *dtype.categories.to_list()]
        case "Categorical":
            pool = getattr(dtype, "categories", None)
            if pool is None or pool.is_global():
                return [name]
            return [name, pool.name(), pool.namespace(), _store_dtype(pool.physical())]
        case "List":
            return [name, _store_dtype(dtype.inner)]
        case "Array":
            return [name, _store_dtype(dtype.inner), dtype.size]
        case "Struct":
            return [name, *([field.name, _store_dtype(field.dtype)] for field in dtype.fields)]
    if name not in SIMPLE:
        raise Unstorable(f"values of dtype {dtype}")
    return [name]


def _restore_dtype(tree: Any) -> Any:
    match list(tree):
        case ["Datetime", unit, zone]:
            return pl.Datetime(unit, zone or None)
        case ["Duration", unit]:
            return pl.Duration(unit)
        case ["Decimal", precision, scale]:
            return pl.Decimal(precision, scale)
        case ["Enum", *categories]:
            return pl.Enum(categories)
        case ["Categorical"]:
            return pl.Categorical()
        case ["Categorical", name, namespace, physical]:
            return pl.Categorical(pl.Categories(name, namespace, _restore_dtype(physical)))
        case ["List", inner]:
            return pl.List(_restore_dtype(inner))
        case ["Array", inner, size]:
            return pl.Array(_restore_dtype(inner), size)
        case ["Struct", *fields]:
            return pl.Struct({name: _restore_dtype(inner) for name, inner in fields})
        case [name] if name in SIMPLE:
            return getattr(pl, name)()
    raise ValueError(f"Unknown polars dtype {tree[0]!r}. Upgrade bayeshap to read it.")
