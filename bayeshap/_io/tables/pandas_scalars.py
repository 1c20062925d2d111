"""pandas' own scalars (times, periods, intervals), singly and in columns, as plain data."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from bayeshap._io.tables.base import Tree, Unstorable, restore_zone, store_zone


def store(values: Any) -> Tree:
    dtype, values = values.dtype, getattr(values, "array", values)
    if isinstance(dtype, pd.DatetimeTZDtype):
        utc = np.asarray(values.tz_convert(None))
        return {"type": "zoned", "values": utc, "zone": store_zone(dtype.tz)}
    if isinstance(dtype, pd.PeriodDtype):
        return {"type": "period", "values": values.asi8, "frequency": values.freqstr}
    if isinstance(dtype, pd.IntervalDtype):
        parts = {"left": store(values.left), "right": store(values.right)}
        return {"type": "interval", "closed": values.closed, **parts}
    return {"type": "numpy", "values": np.asarray(values)}


def restore(tree: Tree) -> Any:
    match tree["type"]:
        case "zoned":
            times = pd.DatetimeIndex(tree["values"]).tz_localize("UTC")
            return times.tz_convert(restore_zone(tree["zone"])).array
        case "period":
            return pd.PeriodIndex.from_ordinals(tree["values"], freq=tree["frequency"]).array
        case "interval":
            ends = restore(tree["left"]), restore(tree["right"])
            return pd.arrays.IntervalArray.from_arrays(*ends, tree["closed"])
    return tree["values"]


def store_scalar(cell: Any) -> list[Any]:
    if cell is pd.NA or cell is pd.NaT:
        return ["pandas.NA" if cell is pd.NA else "pandas.NaT"]
    if isinstance(cell, pd.Timestamp | pd.Timedelta | pd.Period | pd.Interval):
        return ["pandas", store(pd.array([cell]))]
    raise Unstorable(f"a {type(cell).__name__}")


def restore_scalar(tree: Any) -> Any:
    match list(tree):
        case ["pandas.NA"]:
            return pd.NA
        case ["pandas.NaT"]:
            return pd.NaT
        case ["pandas", column]:
            return pd.Index(restore(column))[0]
    raise ValueError(f"Unknown kind of cell {tree[0]!r}. Upgrade bayeshap to read it.")
