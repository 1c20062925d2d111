"""Columns of numpy arrays that hold objects, strings or times."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.types import Floats, Ints
from bayeshap._tables.given import Given
from bayeshap._tables.library import Field, Library, factorize, mismatch, object_scale, time_scale


class NumpyLibrary(Library):
    def column(self, given: Given, place: int) -> Any:
        return given.cells[:, place]

    def join(self, background: Any, rows: Any, loose: tuple[bool, bool], label: Any) -> Any:
        kinds = {background.dtype.kind, rows.dtype.kind}
        if len(kinds) > 1 and "O" not in kinds and kinds != {"U", "T"}:
            raise mismatch(label, background.dtype, rows.dtype)
        if loose[1] and background.dtype.kind in "UT" and all(isinstance(c, str) for c in rows):
            rows = rows.astype(str)
        return np.concatenate([background, rows])

    def encode(self, column: Any, label: Any) -> tuple[NDArray[Any], Field]:
        if column.dtype.kind in "OT":
            codes, values = factorize(column.astype(object, copy=False))
            values = values.astype(column.dtype, copy=False)
        else:
            values, codes = np.unique(column, return_inverse=True)
        return codes, Field(label, column.dtype, values)

    def decode(self, field: Field, cells: NDArray[Any], dtype: Any = None) -> Any:
        return field.cells(cells).astype(dtype or field.dtype, copy=False)

    def may_hold_text(self, field: Field) -> bool:
        return field.dtype.kind in "OUT"

    def build(self, cells: Floats, fields: Sequence[Field], index: Any = None) -> Any:
        batch = np.empty(cells.shape, np.result_type(*{field.dtype for field in fields}))
        for j, field in enumerate(fields):
            column = cells[:, j]
            batch[:, j] = column if field.values is None else field.cells(column)
        return batch

    def python(self, field: Field, cells: Floats) -> list[Any]:
        values = field.cells(cells)
        return list(values if values.dtype.kind in "Mm" else values.tolist())

    def scale(self, field: Field, known: Ints) -> Floats | None:
        if field.dtype.kind in "Mm":
            return time_scale(field.values)
        return object_scale(field.values, known) if field.dtype.kind == "O" else None

    def floating(self, field: Field) -> Field:
        return replace(field, values=None)
