"""Tables whose columns have dtypes of their own: frames, and arrays of objects or strings.

Every cell is held as one float: a number as itself, anything else as its place among the column's
distinct values. So cells are compared and mixed as fast as in an array, whatever they hold.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._tables.dense import MatrixTable, batch_rows, joined, pick
from bayeshap._tables.given import Given
from bayeshap._tables.library import Field, Library, first_places
from bayeshap._tables.mistakes import check_new_cells
from bayeshap._tables.names import places, require_same_width
from bayeshap._tables.numpy_columns import NumpyLibrary

FEW_ROWS = 32  # up to these, cells are looked up one by one, which spares a frame's overheads


@dataclass(frozen=True)
class Lookup:
    """What `numbers` gives for each of a column's distinct values."""

    numbers: Floats
    levels: int  # 0 where they are numbers or times
    known: Ints  # the values in the background: by level, or else in order of size


@dataclass(frozen=True)
class CodedTable(MatrixTable):
    kind: str  # "pandas", "polars" or "numpy"
    fields: tuple[Field, ...]
    order: tuple[int, ...]  # the columns as the model gets them
    index: Any = None  # pandas' row labels

    @classmethod
    def of(
        cls,
        kind: str,
        columns: tuple[str, ...],
        labels: Sequence[Any],
        order: Sequence[int],
        rows: Given,
        background: Given,
    ) -> Self:
        """A table with the columns `labels`. A side that has no labels has them in that order."""
        tools, fields, dtypes = library(kind), [], []
        ours, theirs = _places(labels, rows), _places(labels, background)
        loose = _is_loose(kind, background), _is_loose(kind, rows)
        # Filled a column at a time, so that a long table is never held twice.
        own, cells = np.empty(rows.shape), np.empty(background.shape)
        for j, label in enumerate(labels):
            pair = tools.column(background, theirs[j]), tools.column(rows, ours[j])
            cells[:, j], own[:, j], field = encode_together(tools, *pair, loose, label)
            fields.append(field)
            dtypes.append(pair[0].dtype)
        index = tools.index(rows.index, len(own))
        table = cls(columns, own, cells, kind, tuple(fields), tuple(order), index)
        vars(table)["_as_given"] = dtypes, loose[0]
        return table

    @cached_property
    def _as_given(self) -> tuple[list[Any], bool]:
        """The background's own dtypes, which rows may have widened, and whether they were loose."""
        return [field.dtype for field in self.fields], False

    @cached_property
    def _alone(self) -> tuple[Self, list[KnownColumn]]:
        """The background with no rows, so that earlier rows leave no trace in later tables."""
        tools, cells, (dtypes, loose), fields = self._library, self.background, self._as_given, []
        for j, (field, dtype) in enumerate(zip(self.fields, dtypes, strict=True)):
            numbers, alone = tools.encode(tools.decode(field, cells[:, j], dtype), field.label)
            if not np.array_equal(numbers, cells[:, j], equal_nan=True):
                cells = cells.copy() if cells is self.background else cells
                cells[:, j] = numbers
            fields.append(alone)
        table = replace(self, rows=cells[:0], background=cells, fields=tuple(fields), index=None)
        return table, [KnownColumn(tools, f, cells[:, j], loose) for j, f in enumerate(fields)]

    def with_rows(self, rows: Any) -> Self:
        given, tools, (alone, known) = self._matched(rows), self._library, self._alone
        where, loose = _places(self._labels, given), _is_loose(self.kind, given)
        # A few rows whose cells the background's fields already serve need no joining.
        few = given.shape[0] <= FEW_ROWS and self.kind != "numpy" and not known[0].loose
        few &= given.is_frame or given.cells.dtype.kind in "biufOU"
        dtypes = list(given.cells.dtypes) if few and given.is_frame else None
        own, cells, fields = np.empty(given.shape), alone.background, list(alone.fields)
        if given.kind == "pandas" and dtypes and [dtypes[j] for j in where] == alone._plain_dtypes:
            own[:] = given.cells.to_numpy(float)[:, where]
            if not (np.abs(own) >= 2**53).any():  # all the columns are done
                known, where, few = [], [], False
        python = tools.by_column(given) if few else []
        for j, (column, place) in enumerate(zip(known, where, strict=True)):
            alike = few and (dtypes is None or dtypes[place] == column.field.dtype)
            if alike and (found := column.look_up(python[place])) is not None:
                own[:, j] = found
                continue
            changed, own[:, j], fields[j] = column.join(tools.column(given, place), loose)
            if changed is not None:
                cells = cells.copy() if cells is alone.background else cells
                cells[:, j] = changed
        index = tools.index(given.index, len(own))
        table = replace(self, rows=own, background=cells, fields=tuple(fields), index=index)
        lookups = {
            j: alone._lookups[j] if field is alone.fields[j] else table._lookup(j)
            for j, field in enumerate(fields)
            if field.values is not None
        }
        vars(table).update(_alone=self._alone, _uneven=alone._uneven, _lookups=lookups)
        return table

    @cached_property
    def _plain_dtypes(self) -> list[Any] | None:
        """The columns' dtypes, if every cell is held as its own number."""
        plain = all(field.values is None and not field.nullable for field in self.fields)
        return [field.dtype for field in self.fields] if plain else None

    @property
    def _labels(self) -> list[Any]:
        return [field.label for field in self.fields]

    def _matched(self, rows: Any) -> Given:
        given = Given.of("X", rows, SimpleNamespace(columns=self._labels)).dense()
        if given.is_frame and self.kind == "numpy":
            given = Given.of("X", given.cells.to_numpy())
        require_same_library(given, self.kind)
        if given.labels is None or self.kind == "numpy":
            require_same_width(given.shape[1], len(self.fields))
            return replace(given, labels=None)
        places(given.labels, self._labels)
        return given

    @property
    def _library(self) -> Library:
        return library(self.kind)

    @property
    def data(self) -> Any:
        index = self._library.index(self.index, self.n_rows)
        return self._library.build(self.rows.copy(), self.fields, index)

    @property
    def batch_size(self) -> int:
        # A model of frames has a high cost for each call, so batches are larger than for arrays.
        return batch_rows(len(self.columns), 2**20, 2**15)

    def take(self, rows: Ints) -> Self:
        index = None if self.index is None else self.index[rows]
        return replace(self, rows=self.rows[rows], index=index)

    def cells(self, row: int) -> list[Any]:
        return [column[row] for column in self._python]

    def column(self, column: int) -> list[Any]:
        return self._library.python(self.fields[column], self.rows[:, column])

    def plain_numbers(self) -> NDArray[Any] | None:
        if any(field.values is not None for field in self.fields):
            return None
        whole = all(self._library.number_dtype(field).kind in "biu" for field in self.fields)
        return self.rows.astype(np.int64 if whole and not np.isnan(self.rows).any() else float)

    @cached_property
    def _python(self) -> list[list[Any]]:
        return [self.column(j) for j in range(len(self.fields))]

    def assemble(self, parts: Sequence[Floats]) -> Any:
        return self._batch(joined(parts), self.fields)

    def _batch(self, cells: Floats, fields: Sequence[Field]) -> Any:
        if self.order != tuple(range(len(fields))):
            cells, fields = cells.take(self.order, axis=1), [fields[j] for j in self.order]
        return self._library.build(cells, fields)

    def by_column(self, values: Floats) -> Floats:
        return values.take(np.argsort(self.order), axis=1)

    @cached_property
    def _lookups(self) -> dict[int, Lookup]:
        return {j: self._lookup(j) for j, f in enumerate(self.fields) if f.values is not None}

    def _lookup(self, column: int) -> Lookup:
        field, codes = self.fields[column], self.background[:, column].astype(np.intp)
        counts = np.bincount(codes)
        known = np.flatnonzero(counts)
        scale = self._library.scale(field, known)
        if scale is not None:
            return Lookup(scale, 0, known[np.argsort(scale[known])])
        known = known[np.lexsort((first_places(codes)[known], -counts[known]))]
        numbers = np.full(len(field.values), -1.0)
        numbers[known] = np.arange(len(known))
        return Lookup(numbers, len(known), known)

    @property
    def levels(self) -> Ints:
        levels = np.zeros(len(self.columns), int)
        levels[list(self._lookups)] = [lookup.levels for lookup in self._lookups.values()]
        return levels

    def numbers(self, background_rows: Ints | slice) -> Floats:
        return self._as_numbers(pick(self.background, background_rows))

    def row_numbers(self, rows: Ints | slice) -> Floats:
        return self._as_numbers(self.rows[rows])

    def _as_numbers(self, cells: Floats) -> Floats:
        numbers = cells if cells.base is None else cells.copy()
        for j, lookup in self._lookups.items():
            numbers[:, j] = lookup.numbers[numbers[:, j].astype(np.intp)]
        return numbers

    def from_numbers(self, numbers: Floats, rows: int | Ints = 0, keep: Bools | None = None) -> Any:
        cells, fields = np.array(numbers, float, order="C"), list(self.fields)
        own = self.rows[np.atleast_1d(rows)]
        for j, field in enumerate(self.fields):
            lookup = self._lookups.get(j)
            if lookup is None:
                fields[j] = self._library.floating(field)
            elif j in self._free:
                fields[j] = self._library.floating(field)
                own[:, j] = lookup.numbers[own[:, j].astype(np.intp)]
            else:
                drawn = slice(None) if keep is None else ~keep[:, j]
                cells[drawn, j] = self._codes(j, cells[drawn, j])
        return self._batch(cells if keep is None else np.where(keep, own, cells), fields)

    @cached_property
    def _free(self) -> set[int]:
        """The columns of Python numbers, which can hold any float."""
        return {
            j
            for j, lookup in self._lookups.items()
            if not lookup.levels
            and isinstance(values := self.fields[j].values, np.ndarray)
            and values.dtype == object
            and not any(isinstance(value, Decimal | str) for value in values)
        }

    def _codes(self, column: int, numbers: Floats) -> Ints:
        lookup = self._lookups[column]
        if lookup.levels:
            if not np.isin(numbers, np.arange(lookup.levels)).all():
                raise ValueError(
                    f"The column {self.columns[column]!r} is not numeric, so it takes only the "
                    f"level codes 0 to {lookup.levels - 1}."
                )
            return lookup.known[numbers.astype(np.intp)]
        sizes = lookup.numbers[lookup.known]
        sizes = sizes[~np.isnan(sizes)]  # a missing value sorts last
        nearest = np.searchsorted(sizes[:-1] + np.diff(sizes) / 2, numbers)
        return lookup.known[np.where(np.isnan(numbers), -1, nearest)]


def require_same_library(rows: Given, kind: str) -> None:
    """`kind` is the background's."""
    if rows.is_frame and kind in ("pandas", "polars") and rows.kind != kind:
        raise TypeError(
            f"X is a {rows.kind} frame and background is a {kind} frame. Convert one, so that "
            f"both are the kind that the model takes."
        )


def _places(labels: Sequence[Any], side: Given) -> Sequence[int]:
    return range(len(labels)) if side.labels is None else places(labels, side.labels)


def _is_loose(kind: str, side: Given) -> bool:
    return side.loose or (kind != "numpy" and not side.is_frame)


def library(name: str) -> Library:
    """pandas and polars are imported only when the user gives one of their frames."""
    if name == "pandas":
        from bayeshap._tables.pandas_columns import PandasLibrary

        return PandasLibrary()
    if name == "polars":
        from bayeshap._tables.polars_columns import PolarsLibrary

        return PolarsLibrary()
    return NumpyLibrary()


def encode_together(
    tools: Library, background: Any, rows: Any, loose: tuple[bool, bool], label: Any
) -> tuple[NDArray[Any], NDArray[Any], Field]:
    """The numbers that stand for one column's cells in the background and in the rows."""
    numbers, field = tools.encode(tools.join(background, rows, loose, label), label)
    theirs, ours = numbers[: len(background)], numbers[len(background) :]
    if field.values is not None:
        known, used = (
            np.bincount(side, minlength=len(field.values)) > 0 for side in (theirs, ours)
        )
        if (used & ~known).any() and tools.may_hold_text(field):
            old, new, own = (
                tools.python(field, np.flatnonzero(side)) for side in (known, used & ~known, used)
            )
            check_new_cells(label, old, new, own, typed=not isinstance(tools, NumpyLibrary))
    return theirs, ours, field


@dataclass(frozen=True)
class KnownColumn:
    """A column of the background, encoded by itself, to which new rows are joined."""

    tools: Library
    field: Field
    numbers: Floats  # (background rows,)
    loose: bool

    def look_up(self, cells: list[Any]) -> list[Any] | None:
        """The numbers for Python values, if the field serves them as it is."""
        if self.field.values is not None:
            codes = [self._codes.get(cell) if type(cell) is str else None for cell in cells]
            return None if None in codes else codes
        return cells if all(map(self._holds, cells)) else None

    def join(self, rows: Any, loose: bool) -> tuple[NDArray[Any] | None, NDArray[Any], Field]:
        """As `encode_together`, with None for a background whose numbers stay as they are."""
        field, coded = self.field, self.field.values is not None
        before = np.arange(len(field.values)) if coded else self.numbers  # each value once
        column = self.tools.decode(field, before)
        after, ours, field = encode_together(
            self.tools, column, rows, (self.loose, loose), field.label
        )
        if np.array_equal(after, before, equal_nan=True):
            return None, ours, field
        return (after[self.numbers.astype(np.intp)] if coded else after), ours, field

    @cached_property
    def _codes(self) -> dict[str, int]:
        if not self.tools.may_hold_text(self.field):
            return {}
        cells = self.tools.python(self.field, np.arange(len(self.field.values)))
        return {cell: code for code, cell in enumerate(cells) if type(cell) is str}

    @cached_property
    def _dtype(self) -> np.dtype[Any]:
        return self.tools.number_dtype(self.field)

    def _holds(self, cell: Any) -> bool:
        if type(cell) is float and self._dtype.char == "d" and not self.field.nullable:
            return True
        if type(cell) is int and self._dtype == np.int64:
            return abs(cell) < 2**53
        if not isinstance(cell, int | float | np.integer | np.floating | np.bool_):
            return False
        number = cell.item() if isinstance(cell, np.generic) else cell
        if number != number:
            return self._dtype.kind == "f" and not self.field.nullable
        if not abs(number) < 2**53:
            return False
        with np.errstate(all="ignore"):
            return bool(np.float64(number).astype(self._dtype).item() == number)
