"""Columns of every dtype that the input layer takes, and ways to compare tables exactly."""

import datetime as dt
import itertools
import math
import zlib
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl

BIG = 2**60
PARIS = ZoneInfo("Europe/Paris")
# The second and the third are the same wall time, on either side of the end of summer time.
NANOSECONDS = [1, 1729989000 * 10**9, 1729992600 * 10**9, None]
OBJECTS = [
    *("a", "", None, np.nan, True, 1, 1.0, BIG + 1, np.float32(0.1), np.str_("a"), b"\x00"),
    *(Decimal("1.10"), Decimal("1.1"), dt.date(2020, 1, 2), dt.time(1, 2), dt.timedelta(-1, 2, 3)),
    *(dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=PARIS), dt.datetime(2020, 1, 1)),
    *(pd.NA, pd.NaT, pd.Timestamp(1, tz="UTC"), pd.Timedelta(1), (1, "a"), [1, None], {"k": 2.5}),
]


def objects(cells):
    return np.fromiter(cells, object, len(cells))


PANDAS = {
    "float64": pd.Series([1e-9, 2e-9, np.nan, np.inf]),
    "float32": pd.Series([0.1, 0.2, np.nan], dtype="float32"),
    "int8": pd.Series([-128, 0, 127], dtype="int8"),
    "int64": pd.Series([BIG, BIG + 1, -3]),
    "uint64": pd.Series([2**64 - 1, 2**64 - 2, 0], dtype="uint64"),
    "bool": pd.Series([True, False]),
    "Int32": pd.Series([1, 2, None], dtype="Int32"),
    "Int64": pd.Series([BIG, BIG + 1, None], dtype="Int64"),
    "Float32": pd.Series([0.1, None, 3], dtype="Float32"),
    "boolean": pd.Series([True, False, None], dtype="boolean"),
    "str": pd.Series(["a", "é\x00", "é", "", None]),
    "string": pd.Series(["a", "nan", None], dtype="string"),
    "object strings": pd.Series(["a", "b", None, np.nan], dtype=object),
    "objects": pd.Series(objects(OBJECTS), dtype=object),
    "category": pd.Series(pd.Categorical(["b", "a", None], ["z", "b", "a"])),
    "ordered": pd.Series(pd.Categorical([3, 1, 2], [3, 2, 1], ordered=True)),
    "bins": pd.cut(pd.Series([0.5, 1.5, 9]), [0.0, 1.0, 2.0]),
    "naive": pd.Series(np.array([0, 86400, "NaT"], "M8[s]")),
    "zoned": pd.Series(np.array(NANOSECONDS, "M8[ns]")).dt.tz_localize("UTC").dt.tz_convert(PARIS),
    "offset": pd.Series(pd.to_datetime(["2020-01-01T00:00+05:30", "2021-01-01T00:00+05:30"])),
    "duration": pd.Series(np.array([1, 2, "NaT"], "m8[ms]")),
    "period": pd.Series(pd.PeriodIndex(["2020-01", "2021-05", None], freq="M")),
    "interval": pd.Series(pd.interval_range(0, 3)),
    "sparse": pd.Series(pd.arrays.SparseArray([0.0, 1.5, np.nan], fill_value=0.0)),
}
POLARS = {
    "Float64": pl.Series([1e-9, float("nan"), 2.0]),
    "Float64 with both": pl.Series([1e-9, float("nan"), None]),
    "Float32": pl.Series([0.1, 0.2, None], dtype=pl.Float32),
    "Int8": pl.Series([-128, 1, None], dtype=pl.Int8),
    "UInt32": pl.Series([0, 2**32 - 1], dtype=pl.UInt32),
    "Int64": pl.Series([BIG, BIG + 1, None]),
    "Int128": pl.Series([2**100, 2**100 + 1, None], dtype=pl.Int128),
    "Boolean": pl.Series([True, False]),
    "Boolean with nulls": pl.Series([True, False, None]),
    "String": pl.Series(["a", "", None]),
    "Binary": pl.Series([b"a", b"\x00", None]),
    "Categorical": pl.Series(["b", "a", None], dtype=pl.Categorical),
    "Enum": pl.Series(["b", "a", None], dtype=pl.Enum(["z", "b", "a"])),
    "Date": pl.Series([dt.date(2020, 1, 1), dt.date(1, 1, 1), None]),
    "Time": pl.Series([dt.time(1), dt.time(2), None]),
    "Datetime": pl.Series(NANOSECONDS).cast(pl.Datetime("ns", "Europe/Paris")),
    "Duration": pl.Series([1, 2, None]).cast(pl.Duration("ms")),
    "Decimal": pl.Series([Decimal("1.10"), Decimal("2.25"), None]),
    "List": pl.Series([[1], [1, None], [], None]),
    "Array": pl.Series([[1.0, 2.0], [3.0, 4.0]], dtype=pl.Array(pl.Float64, 2)),
    "Struct": pl.Series([{"a": 1, "b": "x"}, {"a": 1, "b": None}]),
    "Null": pl.Series([None, None]),
}


def fingerprint(table):
    """Equal for two tables only if their classes, names, dtypes and cells are."""
    if isinstance(table, pd.DataFrame):
        dtypes = [
            (repr(d.categories.tolist()), d.ordered) if d == "category" else repr(d)
            for d in table.dtypes
        ]
        cells = [repr(table.iloc[:, j].tolist()) for j in range(table.shape[1])]
        return repr(list(table.columns)), dtypes, cells
    if isinstance(table, pl.DataFrame):
        exact = [c.to_physical() if c.dtype.is_temporal() else c for c in table]
        return list(table.schema.items()), [repr(column.to_list()) for column in exact]
    cells = table.toarray() if hasattr(table, "toarray") else table
    return type(table), table.dtype, repr(cells.tolist())


def spliced(rows, row, background, keep):
    """The background, with the cells of one row in the `keep` columns, by the plainest means."""
    n = background.shape[0]
    if isinstance(background, pd.DataFrame):
        mixed, own = background.reset_index(drop=True), rows.iloc[[row] * n].reset_index(drop=True)
        return pd.DataFrame({c: (own if k else mixed)[c] for c, k in zip(rows, keep, strict=True)})
    if isinstance(background, pl.DataFrame):
        own = rows[[row] * n]
        return background.with_columns(c for c, k in zip(own, keep, strict=True) if k)
    return np.where(keep, rows[row], background)


def brute_force(model, rows, background, weights=None):
    """(rows, features) Shapley values from the definition."""
    n, d = rows.shape
    values = np.zeros((n, d))
    for row, keep in itertools.product(range(n), itertools.product([False, True], repeat=d)):
        answers = np.asarray(model(spliced(rows, row, background, keep)), float)
        worth, size = np.average(answers, weights=weights), sum(keep)
        for j in range(d):
            share = 1 / (d * math.comb(d - 1, size - keep[j]))
            values[row, j] += worth * share * (1 if keep[j] else -1)
    return values


def assert_exact(result, expected):
    assert set(result.stop_reason.tolist()) == {"exact"}
    np.testing.assert_allclose(result.values, expected, rtol=0, atol=1e-9)


def cell_model(table):
    """A model in which all columns interact, and every bit of every cell and dtype matters."""
    if isinstance(table, pd.DataFrame | pl.DataFrame):
        columns = [table[name] for name in sorted(table.columns, key=str)]
        if isinstance(table, pl.DataFrame):
            columns = [c.to_physical() if c.dtype.is_temporal() else c for c in columns]
        texts = [[f"{c.dtype} {cell!r}" for cell in c.to_list()] for c in columns]
        rows = list(zip(*texts, strict=True))
    else:
        cells = table.toarray() if hasattr(table, "toarray") else table
        rows = [(str(table.dtype), row) for row in cells.tolist()]
    return np.array([zlib.crc32(repr(row).encode()) / 2**32 for row in rows])
