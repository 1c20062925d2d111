"""A result as plain data frames for programs. Each column has one type, as Parquet needs."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeshap._games.description import Description
from bayeshap._result.frame import of_one_type
from bayeshap._run.record import Record

_NUMBERS = (Real, np.bool_)


def long_frame(
    description: Description, axes: Mapping[str, pd.Index], numbers: Mapping[str, NDArray[Any]]
) -> pd.DataFrame:
    """A line for each value. It takes over the arrays in `numbers`, (row, feature, output)."""
    n, d, k = numbers["value"].shape
    columns: dict[str, Any] = {}
    if "row" in axes:
        columns["row"] = of_one_type(pd.Series(axes["row"])).array.repeat(d * k)
    columns["feature"] = axes["feature"].array.take(np.tile(np.arange(d).repeat(k), n))
    if "output" in axes:
        columns["output"] = axes["output"].array.take(np.tile(np.arange(k), n * d))
    if description.has_cells:
        cells = _cells(description)
        columns["data"] = cells if k == 1 else cells.repeat(k)
    columns |= {name: array.ravel() for name, array in numbers.items()}
    return pd.DataFrame(columns, copy=False)


def wide_frame(record: Record) -> pd.DataFrame:
    """A line for each row, under the row's label."""
    answers, description = record.answers, record.description
    n, _, k = answers.shape
    suffixes = [f"[{name}]" for name in description.output_names or range(k)] if k > 1 else [""]
    names = [feature + suffix for feature in description.feature_names for suffix in suffixes]
    index = description.index.copy() if description.index is not None else record.labels
    frame = pd.DataFrame(answers.mean.reshape(n, -1), index, names, copy=False)

    others: dict[str, Any] = {}
    for name, ends in (("base_value", answers.base), ("prediction", answers.prediction)):
        others |= {name + suffix: column for suffix, column in zip(suffixes, ends.T, strict=True)}
    if description.targets is not None:
        others["output"] = list(description.targets)
    for name, column in others.items():
        while name in frame:  # a feature has that name
            name += "_"
        frame[name] = column
    return frame


def _cells(description: Description) -> Any:
    """(rows * features,) numbers if every cell is one or is missing, and else text."""
    assert description.rows is not None
    if (numbers := description.rows.numbers()) is not None:
        return numbers.ravel()
    features = range(len(description.feature_names))
    columns = [np.fromiter(description.feature_cells(j), object) for j in features]
    known = [~pd.isna(column) for column in columns]
    types = [set(map(type, column[held])) for column, held in zip(columns, known, strict=True)]
    if all(issubclass(kind, _NUMBERS) for own in types for kind in own):
        cells = np.where(np.stack(known, axis=1), np.stack(columns, axis=1), np.nan)
        return pd.to_numeric(cells.ravel() * 1)

    # Each distinct cell of a column is turned into text once.
    texts: list[str | None] = [None]
    places = np.zeros((len(columns), len(description)), np.intp)
    for j, (column, held, own) in enumerate(zip(columns, known, types, strict=True)):
        distinct, codes = column[held], np.arange(held.sum())
        if own in ({float}, {int}, {bool}):
            codes, distinct = pd.factorize(distinct)
        places[j, held] = len(texts) + codes
        texts += [", ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in distinct]
    return pd.Series(texts).array.take(places.T.ravel())
