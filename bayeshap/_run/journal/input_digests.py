"""Digests of the inputs that a model is given. They rest on the cells alone, in every release."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterable, Iterator
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.nested import field_values, is_record
from bayeshap._tables.base import Table
from bayeshap._tables.library import factorize

KEY = np.dtype("S16")
Keys = NDArray[np.bytes_]


def input_digests(batch: Any) -> Keys:
    """(m,) one for each input of the batch."""
    return np.array([hashlib.sha256(data).digest() for data in _serialised(batch)], KEY)


def background_digest(table: Table) -> str:
    hasher, width = hashlib.sha256(), len(table.columns)
    for start in range(0, table.n_background, table.batch_size):
        rows = np.arange(start, min(start + table.batch_size, table.n_background))
        batch = table.assemble([table.mix(0, rows, np.zeros((len(rows), width), bool))])
        hasher.update(b"".join(_serialised(batch)))
    return hasher.hexdigest()[:32]


def _serialised(batch: Any) -> Iterable[Any]:
    """Each input's bytes."""
    if isinstance(batch, list):
        return (repr(text).encode() for text in batch)
    if is_record(batch):  # a compiled model's, which holds positions in the table
        return _rows(np.column_stack([*field_values(batch).values()]).astype("<i8"))
    if hasattr(batch, "columns"):
        columns = [column for _, column in batch.items()] if hasattr(batch, "iloc") else batch
        return _rows(np.column_stack([_words(column) for column in columns]))
    if hasattr(batch, "tocsr"):
        return _sparse_rows(batch.tocsr().sorted_indices())
    if hasattr(batch, "detach"):  # numpy has no bfloat16
        batch = (batch.double() if batch.is_floating_point() else batch).numpy(force=True)
    cells = batch.reshape(len(batch), -1)
    if cells.dtype.kind not in "biuf":
        cells = np.column_stack([_words(column) for column in cells.T])
    return _rows(cells)


def _rows(cells: NDArray[Any]) -> list[bytes]:
    cells = np.ascontiguousarray(cells, cells.dtype.newbyteorder("<"))
    return list(cells.view(f"V{cells.shape[1] * cells.itemsize}").ravel().tolist())


def _sparse_rows(matrix: Any) -> Iterator[bytes]:
    columns, ends = matrix.indices.astype("<i8"), matrix.indptr.tolist()
    for start, stop in pairwise(ends):
        yield columns[start:stop].tobytes() + matrix.data[start:stop].tobytes()


def _words(column: Any) -> NDArray[np.uint64]:
    """(m,) eight bytes for each cell, whatever cells stand beside it.

    A number in a numeric column is its float. Anything else is a digest of its text.
    """
    dtype, plain = column.dtype, isinstance(column.dtype, np.dtype)
    if plain and dtype.kind in "Mm":
        return np.asarray(column).astype("<i8").view("<u8")
    polars = hasattr(dtype, "is_float")
    numeric = dtype.is_float() or dtype.is_integer() if polars else dtype.kind in "biuf"
    if numeric and (plain or (polars and not column.null_count())):
        numbers = np.asarray(column.cast(float) if polars else column, "<f8")
        if not (np.abs(numbers) >= 2**53).any():
            return np.where(np.isnan(numbers), np.nan, numbers).view("<u8")
    cells = column.to_list() if polars else column.tolist()
    codes, distinct = factorize(np.fromiter(cells, object, len(cells)))
    return np.frombuffer(b"".join(_word(cell, numeric) for cell in distinct), "<u8")[codes]


def _word(cell: Any, numeric: bool) -> bytes:
    if numeric and isinstance(cell, Real) and not abs(float(cell)) >= 2**53:
        return struct.pack("<d", cell if cell == cell else np.nan)
    text = repr(cell.tolist() if isinstance(cell, np.ndarray) else cell)
    return hashlib.sha256(text.encode()).digest()[:8]
