"""Parts of a result: by position or name in brackets, and by label in `sel`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from bayeshap._core.checks import listing
from bayeshap._core.selected import FEATURES, OUTPUTS, selected
from bayeshap._core.types import Ints
from bayeshap._io.stripped import reported
from bayeshap._result.exports.to_shap import feature_table
from bayeshap._run.record import Record

Places = dict[str, Ints]  # by axis; an array of no dimension drops that axis
NO_ROWS = "This result has no rows to pick from. Name a feature, or index its `values`."


def has_one_feature(record: Record) -> bool:
    """Whether the result's arrays lack the axis of features."""
    return record.features is not None and record.features.ndim == 0


def by_index(record: Record, has_rows: bool, key: Any) -> Places:
    """The axes are those of `values`. Each entry picks along its own axis, as in xarray."""
    has = has_rows, not has_one_feature(record), record.answers.shape[2] > 1
    axes = [axis for axis, there in zip(("row", "feature", "output"), has, strict=True) if there]
    if not has_rows and not isinstance(key, tuple) and np.asarray(key).dtype.kind != "U":
        raise TypeError(NO_ROWS)
    keys = list(key) if isinstance(key, tuple) else [key]
    if gaps := [place for place, each in enumerate(keys) if each is Ellipsis]:
        keys[gaps[0] : gaps[0] + 1] = [slice(None)] * (len(axes) - len(keys) + 1)
    if len(keys) > len(axes):
        raise IndexError(f"{key!r} has too many entries: this result's axes are {listing(axes)}.")
    return {
        axis: indexed(record, axis, each)
        for axis, each in zip(axes, keys, strict=False)
        if not (isinstance(each, slice) and each == slice(None))
    }


def by_label(record: Record, has_rows: bool, labels: dict[str, Any]) -> Places:
    if labels["row"] is not None and not has_rows:
        raise TypeError("This result has no rows to pick from. Leave out row=.")
    return {
        axis: _row_places(record, wanted) if axis == "row" else _named(record, axis, wanted)
        for axis, wanted in labels.items()
        if wanted is not None
    }


def part_of(record: Record, has_rows: bool, places: Places) -> tuple[Record, bool]:
    """The record of that part, and whether it has an axis of rows."""
    for axis, picked in places.items():
        if picked.size == 0:
            raise IndexError(f"That selects no {axis}, and a result has at least one.")
        if axis != "row" and len(np.unique(picked)) < picked.size:
            raise IndexError(f"That selects the same {axis} twice. Name each once.")
    if (rows := places.get("row")) is not None:
        has_rows = rows.ndim > 0
        record = _of_rows(record, rows)
    outputs, features = places.get("output"), places.get("feature")
    if record.answers.shape[2] == 1:
        outputs = None
    if outputs is None and features is None:
        return record, has_rows
    return _of_columns(reported(record), features, outputs), has_rows


def _of_rows(record: Record, rows: Ints) -> Record:
    lacks_rows = record.lacks_rows or len(np.unique(rows)) < len(record.answers)
    taken, position = record.take(rows.ravel()), None if rows.ndim else int(rows)
    refits = taken.refits and replace(taken.refits, position=position, lacks_rows=lacks_rows)
    return replace(taken, position=position, lacks_rows=lacks_rows, refits=refits)


def _of_columns(record: Record, features: Ints | None, outputs: Ints | None) -> Record:
    """Some features or outputs of a record that has no evidence."""
    refits = record.refits and _of_columns(record.refits, features, outputs)
    if record.features is not None:
        features = record.features if features is None else np.asarray(record.features[features])
    record = record.with_all_features()
    if outputs is not None:
        record = _of_outputs(record, outputs.ravel())
    if features is not None:
        found = selected(record.answers, FEATURES, features.ravel())
        record = replace(record, found=found, features=features)
    return replace(record, refits=refits)


def selected_data(record: Record) -> Any:
    """What was explained. A selection of columns keeps its type, and any other is an array."""
    description = record.description
    data = description.data
    if record.features is None or not description.has_cells:
        return data
    columns = {str(column): column for column in getattr(data, "columns", ())}
    if tuple(columns) == description.feature_names:
        return data[columns.popitem()[1]] if has_one_feature(record) else data
    cells = feature_table(record)
    return cells[:, 0] if has_one_feature(record) else cells


def _of_outputs(record: Record, places: Ints) -> Record:
    columns = tuple(record.outputs.columns[place] for place in places)
    names = tuple(record.outputs.names[column] for column in columns)
    wanted, column = (names, columns) if len(places) > 1 else (names[0], columns[0])
    return replace(
        record,
        described=record.description.of_outputs(places),
        outputs=replace(record.outputs, wanted=wanted, column=column),
        found=selected(record.answers, OUTPUTS, places),
    )


def _names(record: Record, axis: str) -> Sequence[str]:
    if axis == "feature":
        return record.description.feature_names
    names = record.description.output_names
    return names or [str(place) for place in range(record.answers.shape[2])]


def indexed(record: Record, axis: str, key: Any) -> Ints:
    """Numbers are positions, and strings are names."""
    count = len(record.answers) if axis == "row" else len(_names(record, axis))
    given: Any = key if isinstance(key, slice) else np.asarray(key)
    if not isinstance(key, slice) and any(isinstance(each, str) for each in given.flat):
        if axis != "row":
            return _named(record, axis, key, IndexError)
        raise IndexError(
            f"In brackets, rows go by position, not by {key!r}. For a row's label use "
            f"sel(row=...), and for a feature result[:, name]."
        )
    hint = (
        f"Can't take {key!r} from a result of {count:,} {axis}{'s' * (count > 1)}. Give a "
        f"position, a slice, a list of positions, or a mask with one entry for each {axis}. "
        f"Labels go in sel({axis}=...)."
    )
    try:
        picked = np.asarray(np.arange(count)[given])
    except (IndexError, TypeError) as error:
        raise IndexError(hint) from error
    if picked.ndim > 1 or (picked.ndim == 0 and not isinstance(given[()], Integral)):
        raise IndexError(hint)
    return picked


def _named(record: Record, axis: str, wanted: Any, error: type[LookupError] = KeyError) -> Ints:
    names = _names(record, axis)
    places = {name: place for place, name in enumerate(names)}

    def place(label: Any) -> int:
        if str(label) not in places:
            raise error(f"Unknown {axis} {label!r}. The valid ones are {listing(names)}.")
        return places[str(label)]

    if isinstance(wanted, slice):  # with both its ends, as in pandas
        start = None if wanted.start is None else place(wanted.start)
        stop = None if wanted.stop is None else place(wanted.stop) + 1
        return np.arange(len(names))[start : stop : wanted.step]
    return np.array([place(each) for each in wanted] if np.ndim(wanted) else place(wanted), int)


def _row_places(record: Record, wanted: Any) -> Ints:
    """As pandas's `loc` finds them, so a label that several rows have gives them all."""
    import pandas as pd

    index = record.description.index
    index = pd.RangeIndex(len(record.answers)) if index is None else index
    try:
        return np.asarray(pd.Series(range(len(index)), index).loc[wanted], int)
    except (KeyError, TypeError, pd.errors.IndexingError) as error:
        raise KeyError(
            f"Can't find row={wanted!r}. The rows' labels are {listing(index.tolist(), 8)}. "
            f"For a position, use result[i]."
        ) from error
