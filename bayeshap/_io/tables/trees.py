"""Tables as trees of dicts, lists, strings, numbers and plain arrays, and back.

The tree is part of every file format, and of checkpoints' digests: add to it, and change nothing.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeshap._io.tables import cells
from bayeshap._io.tables.base import Tree, Unstorable
from bayeshap._io.tables.cells import restore_cell, store_cell
from bayeshap._tables.base import Table
from bayeshap._tables.coded import CodedTable
from bayeshap._tables.dense import DenseTable
from bayeshap._tables.library import Field
from bayeshap._tables.slices import Slices
from bayeshap._tables.tensors import TensorType


def to_plain(table: Table) -> Tree:
    """The tree shares the table's arrays. A TypeError names any column that can't be stored."""
    tree: Tree = {"columns": list(table.columns)}
    if table.weighted is not None:
        tree["weighted"] = table.weighted
    if isinstance(table, DenseTable):
        kind = "tensor" if table.tensor else "dense"
        if table.tensor and table.tensor != TensorType():
            tree |= {"device": table.tensor.device, "bfloat16": int(table.tensor.bfloat16)}
        if table.slices:
            tree |= {"shape": list(table.slices.shape), "axes": list(table.slices.axes)}
        return {"kind": kind, **tree, "rows": table.rows, "background": table.background}
    if isinstance(table, CodedTable):
        return {"kind": table.kind, **tree, **_store_coded(table)}
    return {"kind": "sparse", **tree, **_store_sparse(table)}


def from_plain(tree: Tree) -> Table:
    kind, columns, weighted = tree["kind"], tuple(tree["columns"]), tree.get("weighted")
    if kind == "sparse":
        return _restore_sparse(tree, columns)
    rows, background = np.ascontiguousarray(tree["rows"]), np.ascontiguousarray(tree["background"])
    if kind in ("dense", "tensor"):
        held = TensorType(tree.get("device", "cpu"), bool(tree.get("bfloat16")))
        tensor = held if kind == "tensor" else None
        slices = Slices(tuple(tree["shape"]), tuple(tree["axes"])) if "axes" in tree else None
        return DenseTable(columns, rows, background, tensor, slices, weighted=weighted)
    codec = _codec(kind)
    fields = []
    for field in tree["fields"]:
        values, label = codec.restore(field["values"]), restore_cell(field["label"])
        coded = values if len(values) else None
        fields.append(Field(label, values.dtype, coded, bool(field["nullable"])))
    index = codec.restore_index(tree["index"]) if "index" in tree else None
    order = tuple(int(place) for place in tree["order"])
    return CodedTable(
        columns, rows, background, kind, tuple(fields), order, index, weighted=weighted
    )


def _codec(kind: str) -> Any:
    if kind == "numpy":
        return cells
    if kind == "pandas":
        from bayeshap._io.tables import pandas_columns

        return pandas_columns
    if kind != "polars":
        raise ValueError(f"Unknown kind of table {kind!r}. Upgrade bayeshap to read it.")
    try:
        from bayeshap._io.tables import polars_columns
    except ModuleNotFoundError as error:
        raise ImportError("This result holds a polars frame. Install polars to read it.") from error
    return polars_columns


def _store_coded(table: CodedTable) -> Tree:
    codec, fields, where = _codec(table.kind), [], ""
    tree: Tree = {"rows": table.rows, "background": table.background, "order": list(table.order)}
    try:
        for name, field in zip(table.columns, table.fields, strict=True):
            where = f"The column {name!r}"
            values = codec.store(codec.empty(field.dtype) if field.values is None else field.values)
            label = store_cell(field.label)
            fields.append({"label": label, "values": values, "nullable": int(field.nullable)})
        if table.index is not None:
            where = "The index of X"
            tree["index"] = codec.store_index(table.index)
    except Unstorable as error:
        raise TypeError(
            f"{where} holds {error}, which can't be stored without pickle. Use strings or numbers "
            f"there, and convert them inside the model function."
        ) from None
    return {**tree, "fields": fields}


def _store_sparse(table: Any) -> Tree:
    sides = {
        side: {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
        for side, matrix in (("rows", table.rows), ("background", table.background))
    }
    return {"container": table.container, **sides}


def _restore_sparse(tree: Tree, columns: tuple[str, ...]) -> Table:
    from scipy.sparse import csr_array

    from bayeshap._tables.sparse import CONTAINERS, SparseTable

    if tree["container"] not in CONTAINERS:
        raise ValueError(f"Unknown sparse container {tree['container']!r}.")
    sides = []
    for side in (tree["rows"], tree["background"]):
        parts = side["data"], side["indices"], side["indptr"]
        sides.append(csr_array(parts, shape=(len(side["indptr"]) - 1, len(columns))))
        sides[-1].check_format()
    return SparseTable(columns, sides[0], sides[1], tree["container"], tree.get("weighted"))
