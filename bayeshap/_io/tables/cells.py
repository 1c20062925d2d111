"""Single cells and numpy columns as plain data. A string is itself; all else is [tag, ...]."""

from __future__ import annotations

import datetime as dt
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from bayeshap._io.tables.base import Tree, Unstorable, restore_zone, store_zone

# Types that come back from their str(): tag -> (type, reader)
TEXTUAL: dict[str, tuple[type, Callable[[str], Any]]] = {
    "bool": (bool, lambda text: text == "True"),
    "int": (int, int),
    "float": (float, float),
    "decimal": (Decimal, Decimal),
    "date": (dt.date, dt.date.fromisoformat),
    "time": (dt.time, dt.time.fromisoformat),
    "uuid": (UUID, UUID),
    "numpy.str": (np.str_, np.str_),
}
TAGS = {kind: tag for tag, (kind, _) in TEXTUAL.items()}


def store_cell(cell: Any) -> Any:
    kind = type(cell)
    if kind is str:
        return cell
    if cell is None:
        return ["none"]
    if kind in TAGS:
        return [TAGS[kind], str(cell)]
    if kind is bytes:
        return ["bytes", cell.hex()]
    if kind is dt.datetime:
        zone = [] if cell.tzinfo is None else [store_zone(cell.tzinfo)]
        return ["datetime", cell.replace(tzinfo=None).isoformat(), cell.fold, *zone]
    if kind is dt.timedelta:
        return ["timedelta", cell.days, cell.seconds, cell.microseconds]
    if kind in (tuple, list):
        return [kind.__name__, *map(store_cell, cell)]
    if kind is dict:
        return ["dict", *map(store_cell, cell.items())]
    if isinstance(cell, np.generic) and cell.dtype.kind in "biufMm":
        return ["numpy", cell.dtype.str, cell.tobytes().hex()]
    if kind is np.ndarray and cell.ndim == 1:
        return ["array", store(cell)]
    if "pandas" in sys.modules:
        from bayeshap._io.tables.pandas_scalars import store_scalar

        return store_scalar(cell)
    raise Unstorable(f"a {kind.__name__}")


def restore_cell(tree: Any) -> Any:
    if isinstance(tree, str):
        return tree
    match list(tree):
        case ["none"]:
            return None
        case [tag, text] if tag in TEXTUAL:
            return TEXTUAL[tag][1](text)
        case ["bytes", text]:
            return bytes.fromhex(text)
        case ["datetime", text, fold, *zone]:
            found = restore_zone(zone[0]) if zone else None
            return dt.datetime.fromisoformat(text).replace(tzinfo=found, fold=fold)
        case ["timedelta", days, seconds, microseconds]:
            return dt.timedelta(days, seconds, microseconds)
        case ["tuple", *items]:
            return tuple(map(restore_cell, items))
        case ["list", *items]:
            return list(map(restore_cell, items))
        case ["dict", *items]:
            return dict(map(restore_cell, items))
        case ["numpy", dtype, text]:
            return np.frombuffer(bytes.fromhex(text), dtype)[0]
        case ["array", column]:
            return restore(column)
    from bayeshap._io.tables.pandas_scalars import restore_scalar

    return restore_scalar(tree)


def empty(dtype: Any) -> NDArray[Any]:
    return np.empty(0, dtype)


def store(values: NDArray[Any]) -> Tree:
    if values.dtype.kind not in "OT":
        return {"type": "numpy", "values": values}
    kind = "object" if values.dtype.kind == "O" else "numpy.string"
    tree = {"type": kind, "cells": [store_cell(cell) for cell in values]}
    if hasattr(values.dtype, "na_object"):
        tree["missing"] = store_cell(values.dtype.na_object)
    return tree


def restore(tree: Tree) -> NDArray[Any]:
    if tree["type"] == "numpy":
        return np.asarray(tree["values"])
    if tree["type"] not in ("object", "numpy.string"):
        raise ValueError(f"Unknown type of column {tree['type']!r}. Upgrade bayeshap to read it.")
    cells = np.fromiter(map(restore_cell, tree["cells"]), object, len(tree["cells"]))
    if tree["type"] == "object":
        return cells
    missing = {"na_object": restore_cell(tree["missing"])} if "missing" in tree else {}
    return cells.astype(np.dtypes.StringDType(**missing))
