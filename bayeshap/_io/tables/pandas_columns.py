"""pandas' columns and indexes as plain data."""

from __future__ import annotations

from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from bayeshap._io.tables import cells as numpy_columns
from bayeshap._io.tables import pandas_scalars
from bayeshap._io.tables.base import Tree, Unstorable
from bayeshap._io.tables.cells import restore_cell, store_cell
from bayeshap._tables.pandas_columns import MASKED


def empty(dtype: Any) -> Any:
    return np.empty(0, dtype) if isinstance(dtype, np.dtype) else pd.array([], dtype=dtype)


def store(values: Any) -> Tree:
    """`values` is an array of numpy's or of pandas', or an Index."""
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return numpy_columns.store(np.asarray(values))
    values = getattr(values, "array", values)
    if isinstance(dtype, pd.CategoricalDtype):
        parts = {"categories": store(dtype.categories), "ordered": int(dtype.ordered)}
        return {"type": "category", "codes": np.array(values.codes), **parts}
    if type(values) in MASKED.values():
        numbers = values.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return {"type": "nullable", "values": numbers, "missing": values.isna()}
    if isinstance(dtype, pd.StringDtype):
        parts = {"missing": store_cell(dtype.na_value), "storage": dtype.storage}
        return {"type": "string", "cells": [store_cell(cell) for cell in values], **parts}
    if isinstance(dtype, pd.DatetimeTZDtype | pd.PeriodDtype | pd.IntervalDtype):
        return pandas_scalars.store(values)
    if isinstance(dtype, pd.SparseDtype):
        dense = store(np.asarray(values).astype(dtype.subtype))
        return {"type": "sparse", "values": dense, "fill": store_cell(dtype.fill_value)}
    if isinstance(dtype, pd.ArrowDtype):
        cells = [store_cell(cell) for cell in values]
        tree = {"type": "arrow", "name": str(dtype.pyarrow_dtype), "cells": cells}
        with suppress(TypeError, ValueError, NotImplementedError):
            if restore(tree).equals(values):
                return tree
    raise Unstorable(f"values of dtype {dtype}")


def restore(tree: Tree) -> Any:
    match tree["type"]:
        case "category":
            dtype = pd.CategoricalDtype(_index(tree["categories"]), bool(tree["ordered"]))
            return pd.Categorical.from_codes(tree["codes"], dtype=dtype)
        case "nullable":
            return MASKED[tree["values"].dtype.kind](tree["values"], tree["missing"])
        case "string":
            return _strings(tree)
        case "zoned" | "period" | "interval":
            return pandas_scalars.restore(tree)
        case "sparse":
            values = restore(tree["values"])
            dtype = pd.SparseDtype(values.dtype, restore_cell(tree["fill"]))
            return pd.arrays.SparseArray(values, dtype=dtype)
        case "arrow":
            name = "utf8" if tree["name"] == "string" else tree["name"]
            return pd.array(list(map(restore_cell, tree["cells"])), dtype=f"{name}[pyarrow]")
    return numpy_columns.restore(tree)


def _strings(tree: Tree) -> Any:
    cells = np.array([restore_cell(cell) for cell in tree["cells"]], object)
    storage = "pyarrow" if tree["storage"] != "python" and find_spec("pyarrow") else "python"
    if restore_cell(tree["missing"]) is pd.NA:
        return pd.array(cells, dtype=pd.StringDtype(storage))
    try:
        return pd.array(cells, dtype=pd.StringDtype(storage, na_value=np.nan))
    except TypeError:  # before pandas 2.3, such strings are objects
        return cells


def _index(tree: Tree) -> Any:
    values = restore(tree)
    return pd.Index(values, dtype=values.dtype, tupleize_cols=False)


def store_index(index: Any) -> Tree:
    levels = [store(index.get_level_values(level)) for level in range(index.nlevels)]
    return {"names": [store_cell(name) for name in index.names], "levels": levels}


def restore_index(tree: Tree) -> Any:
    levels, names = list(map(_index, tree["levels"])), list(map(restore_cell, tree["names"]))
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    levels[0].name = names[0]
    return levels[0]
