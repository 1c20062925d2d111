"""Tables held in numpy arrays of numbers, and the loops that compare and mix their cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.checks import warn
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._tables.base import Table
from bayeshap._tables.given import Given
from bayeshap._tables.names import require_same_width
from bayeshap._tables.numeric import common_dtype, fits, float_dtype, widest_dtype
from bayeshap._tables.slices import Slices
from bayeshap._tables.tensors import TensorType


@dataclass(frozen=True)
class MatrixTable(Table):
    """Cells, or numbers that stand for them, in two C-ordered matrices of one dtype."""

    columns: tuple[str, ...]
    rows: NDArray[Any]
    background: NDArray[Any]
    weighted: Bools | None = field(default=None, kw_only=True)

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def n_background(self) -> int:
        return len(self.background)

    def take(self, rows: Ints) -> Self:
        return replace(self, rows=self.rows[rows])

    def differs(self, row: int, background_rows: Ints | slice) -> Bools:
        return differ(pick(self.background, background_rows), self.rows[row])

    @cached_property
    def _uneven(self) -> Bools:
        first, step = self.background[0], max(2**18 // len(self.columns), 1)
        uneven = np.zeros(len(self.columns), bool)
        for start in range(0, self.n_background, step):
            uneven |= differ(self.background[start : start + step], first).any(axis=0)
            if uneven.all():
                break
        return uneven

    def varies(self, row: int) -> Bools:
        return self._uneven | differ(self.background[0], self.rows[row])

    def mix(self, rows: int | Ints, background_rows: Ints, keep: Bools) -> NDArray[Any]:
        return blend(self.rows, rows, self.background, background_rows, keep)

    def gather(self, rows: int | Ints, background_rows: Ints, keep: Bools) -> NDArray[Any]:
        return np.where(
            keep, self.rows[rows], self.background[background_rows, np.arange(keep.shape[1])]
        )

    def rows_are_background(self) -> bool:
        return self.n_rows == self.n_background and not differ(self.rows, self.background).any()


@dataclass(frozen=True)
class DenseTable(MatrixTable):
    tensor: TensorType | None = None  # if the model takes torch tensors
    slices: Slices | None = None

    @classmethod
    def of(
        cls, columns: tuple[str, ...], rows: Given, background: Given, slices: Slices | None = None
    ) -> Self:
        tensor = rows.tensor or background.tensor
        ours, theirs = rows.cells, background.cells
        if rows.tensor is not None:
            theirs = _for_tensors(background, rows)
        elif background.tensor is not None:
            ours = _for_tensors(rows, background)
        dtype = common_dtype(theirs, ours, background.loose, rows.loose)
        ours, theirs = (np.array(cells, dtype, order="C") for cells in (ours, theirs))
        return cls(columns, ours, theirs, tensor, slices)

    def with_rows(self, rows: Any) -> Self:
        flat = rows if self.slices is None else self.slices.flattened("X", rows)
        given = Given.of("X", flat).as_numbers()
        require_same_width(given.shape[1], len(self.columns))
        ours = given.cells
        if self.tensor is not None and given.tensor is None:
            ours = _for_tensors(
                given, Given("background", "array", self.background, tensor=self.tensor)
            )
        dtype = common_dtype(self.background, ours, False, given.loose)
        background = self.background.astype(dtype, copy=False)
        table = replace(self, rows=np.array(ours, dtype, order="C"), background=background)
        vars(table)["_uneven"] = self._uneven
        return table

    @property
    def sliced(self) -> Slices | None:
        return self.slices

    @property
    def data(self) -> NDArray[Any]:
        return self._shaped(self.rows.copy())

    def _shaped(self, cells: NDArray[Any]) -> NDArray[Any]:
        return cells if self.slices is None else cells.reshape(-1, *self.slices.shape)

    @property
    def batch_size(self) -> int:
        return batch_rows(len(self.columns), 2**19, 2**14)

    def cells(self, row: int) -> list[Any]:
        return list(self.rows[row].tolist())

    def column(self, column: int) -> list[Any]:
        return list(self.rows[:, column].tolist())

    def plain_numbers(self) -> NDArray[Any]:
        return self.rows.astype(widest_dtype(self.rows.dtype))

    def assemble(self, parts: Sequence[NDArray[Any]]) -> Any:
        batch = self._shaped(joined(parts))
        return batch if self.tensor is None else self.tensor.tensor(batch)

    @property
    def levels(self) -> Ints:
        return np.zeros(len(self.columns), int)

    def numbers(self, background_rows: Ints | slice) -> Floats:
        return pick(self.background, background_rows).astype(
            float, copy=isinstance(background_rows, slice)
        )

    def row_numbers(self, rows: Ints | slice) -> Floats:
        return self.rows[rows].astype(float)

    def from_numbers(self, numbers: Floats, rows: int | Ints = 0, keep: Bools | None = None) -> Any:
        cells = numbers if keep is None else np.where(keep, self.rows[rows], numbers)
        return self.assemble([np.array(cells, float_dtype(self.rows.dtype), order="C")])


def _for_tensors(other: Given, tensors: Given) -> NDArray[Any]:
    """The other table's cells in the tensors' dtype, since a network takes only its own."""
    assert tensors.tensor is not None
    cells: NDArray[Any] = other.cells
    dtype = tensors.cells.dtype
    name = "bfloat16" if tensors.tensor.bfloat16 else dtype
    if dtype.kind != "f":
        if fits(cells, dtype):
            return cells.astype(dtype, copy=False)
        warn(
            f"The dtype of {tensors.name}, {name}, does not hold the cells of {other.name}, so the "
            f"model gets a wider one. If it needs {name}, give {other.name} that dtype."
        )
        return cells
    rounded = tensors.tensor.rounded(cells, dtype)
    if not np.array_equal(rounded, cells, equal_nan=True):
        warn(
            f"The cells of {other.name} were rounded to the dtype of {tensors.name}, {name}, which "
            f"is what the model gets. Give both that dtype to avoid this warning."
        )
    return rounded


def batch_rows(columns: int, cells: int, most: int) -> int:
    """Rows in a batch of about that many cells. A wide table gets more, to spare model calls."""
    return min(max(cells // columns, min(256, 2**22 // columns), 1), most)


def joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def pick(matrix: NDArray[Any], rows: Ints | slice) -> NDArray[Any]:
    return matrix[rows] if isinstance(rows, slice) else matrix.take(rows, axis=0)


IN_CACHE = 2**15  # cells worked on at once


def blend(
    own: NDArray[Any],
    rows: int | Ints,
    background: NDArray[Any],
    background_rows: Ints,
    keep: Bools,
) -> NDArray[Any]:
    """`np.where(keep, own[rows], background[background_rows])`, with no branch to mispredict.

    On the cells' bits, ((b ^ x) & mask) ^ x is b where the mask is all ones, and x where it is 0.
    """
    if background.itemsize > 8 or not len(background_rows):
        return np.where(keep, own[rows], background[background_rows])
    bits = f"i{background.itemsize}"
    own, source, step = own.view(bits), background.view(bits), max(IN_CACHE // own.shape[1], 1)
    several = isinstance(rows, np.ndarray) and rows.ndim > 0
    if several:
        ours = own.take(rows, axis=0)
        mixed = source.take(background_rows, axis=0) ^ ours
    else:
        # A repeated row lets numpy run one long loop, where broadcasting would run many short ones.
        ours = own[rows][None].repeat(min(step, len(background_rows)), axis=0)
        # A background row mostly serves a run of inputs, so b ^ x is worked out once for each run.
        edges = np.flatnonzero(
            np.concatenate([[True], background_rows[1:] != background_rows[:-1], [True]])
        )
        mixed = source.take(background_rows[edges[:-1]], axis=0)
        mixed ^= own[rows]
        if len(mixed) < len(background_rows):
            mixed = mixed.repeat(edges[1:] - edges[:-1], axis=0)
    mask = keep.view(np.int8) - np.int8(1)
    for start in range(0, len(background_rows), step):
        part = mixed[start : start + step]
        part &= mask[start : start + step]
        part ^= ours[start : start + step] if several else ours[: len(part)]
    return np.asarray(mixed.view(background.dtype))


def differ(cells: NDArray[Any], others: NDArray[Any]) -> Bools:
    """Where the cells are not equal. NaN equals NaN."""
    unequal: Bools = cells != others
    missing = others != others
    if missing.any():
        unequal &= ~(missing & (cells != cells))
    return unequal
