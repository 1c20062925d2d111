"""Tables as plain data: every dtype comes back exactly, and an old tree still opens."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from input_cases import OBJECTS, PANDAS, POLARS, fingerprint, objects
from scipy import sparse

from bayeshap._io.tables.trees import from_plain, to_plain
from bayeshap._tables.base import same_background
from bayeshap._tables.compact import compacted, without_background
from bayeshap._tables.read import read_table

TABLES = {
    **{f"pandas {name}": pd.DataFrame({7: column}) for name, column in PANDAS.items()},
    **{f"polars {name}": pl.DataFrame({"a": column}) for name, column in POLARS.items()},
    "float32": np.array([[0.1, np.nan], [2, 3]], np.float32),
    "int64": np.array([[2**60 + 1], [2]]),
    "strings": np.array([["a", "bc"], ["", "d"]]),
    "long strings": np.array([["a"], [None]], np.dtypes.StringDType(na_object=None)),
    "times": np.array([[1], ["NaT"]], "M8[D]"),
    "objects": objects(OBJECTS)[:, None],
    "csc": sparse.csc_matrix(np.eye(3, dtype=np.float32)),
    "coo": sparse.coo_array(np.eye(3, dtype=int)),
}


def through_a_file(tree):
    """Strict JSON, with arrays set aside."""
    arrays = []

    def aside(array):
        assert isinstance(array, np.ndarray)
        assert array.dtype.kind in "biufMmUS"
        arrays.append(array.copy())
        return {"@": len(arrays) - 1}

    text = json.dumps(tree, default=aside, allow_nan=False)
    return json.loads(text, object_hook=lambda d: arrays[d["@"]] if "@" in d else d)


@pytest.mark.parametrize("name", TABLES)
def test_every_dtype_comes_back(name):
    given = TABLES[name]
    table, _ = read_table(given, given)
    n, d = given.shape
    for back in (from_plain(through_a_file(to_plain(table))), pickle.loads(pickle.dumps(table))):
        batch = back.assemble([back.mix(0, np.arange(n), np.zeros((n, d), bool))])
        assert fingerprint(batch) == fingerprint(back.data) == fingerprint(given)
        assert [back.key(i) for i in range(n)] == [table.key(i) for i in range(n)]
        np.testing.assert_array_equal(back.numbers(slice(None)), table.numbers(slice(None)))
        assert same_background(back, given)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["p", "q"], name="id"),
        pd.Index([(1, 2), "q"], dtype=object, tupleize_cols=False),
        pd.MultiIndex.from_tuples([(1, "a"), (2, "b")], names=["n", None]),
        pd.DatetimeIndex(["2020-01-01", "2020-03-01"], tz="Asia/Tokyo"),
        pd.RangeIndex(5, 7),
    ],
)
def test_the_index_the_order_and_dropped_rows_come_back(index):
    background = pd.DataFrame({"a": [1, 2, 3], ("b", 1): ["x", "y", "z"]})
    rows = background.iloc[:2, ::-1].set_axis(index)
    back = from_plain(through_a_file(to_plain(read_table(rows, background, [1, 0, 2])[0])))
    pd.testing.assert_frame_equal(back.data, rows)
    batch = back.assemble([back.mix(0, np.arange(2), np.zeros((2, 2), bool))])
    assert fingerprint(batch) == fingerprint(background.iloc[[0, 2]])
    assert same_background(back, background)


def test_a_cell_that_cannot_be_stored_is_named():
    frame = pd.DataFrame({"a": [1], "shape": [range(3)]})
    with pytest.raises(TypeError, match="column 'shape' holds a range"):
        to_plain(read_table(frame, frame)[0])


def test_a_tree_written_by_hand_opens():
    letters = {"type": "object", "cells": ["u", ["none"], ["decimal", "1.50"]]}
    counts = {"type": "nullable", "values": np.empty(0, "i4"), "missing": np.empty(0, bool)}
    tree = {
        "kind": "pandas",
        "columns": ["s", "3"],
        "rows": np.array([[2.0, np.nan], [1.0, 4.0]]),
        "background": np.array([[0.0, 1.0]]),
        "order": [0, 1],
        "fields": [
            {"label": "s", "values": letters, "nullable": 0},
            {"label": ["int", "3"], "values": counts, "nullable": 1},
        ],
        "index": {"names": [["none"]], "levels": [{"type": "numpy", "values": np.array([5, 9])}]},
    }
    data = from_plain(tree).data
    assert data.index.tolist() == [5, 9]
    assert fingerprint(data) == (
        "['s', 3]",
        ["dtype('O')", "Int32Dtype()"],
        ["[Decimal('1.50'), None]", "[<NA>, 4]"],
    )


@pytest.mark.parametrize("name", TABLES)
def test_a_compacted_slice_has_the_same_cells(name):
    given = TABLES[name]
    rows = given.tocsr() if name == "coo" else given
    last = read_table(rows, rows[:1])[0].take(np.array([given.shape[0] - 1]))
    cuts = compacted(last), without_background(last)
    whole, bare = (fingerprint(from_plain(through_a_file(to_plain(cut))).data) for cut in cuts)
    assert whole == fingerprint(last.data)
    # Without the background, a dtype loses its unused categories.
    assert bare[-1] == whole[-1]
