"""The one place where the user's tables come in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeshap._core.types import Floats
from bayeshap._tables.base import Table
from bayeshap._tables.coded import CodedTable, require_same_library
from bayeshap._tables.dense import DenseTable
from bayeshap._tables.given import Given
from bayeshap._tables.names import column_names, places, require_same_width, trained_order
from bayeshap._tables.weights import read_weights


def read_table(
    rows: Any,
    background: Any,
    weights: Any = None,
    feature_names: Sequence[str] | None = None,
    estimator: Any = None,
) -> tuple[Table, Floats | None]:
    """The table, and the background's weights: positive and adding to 1, or None if equal."""
    ours, theirs = Given.of("X", rows, background), Given.of("background", background, rows)
    require_same_library(ours, theirs)
    if ours.labels is not None and theirs.labels is not None:
        places(ours.labels, theirs.labels)
    require_same_width(ours.shape[1], theirs.shape[1])
    labels = theirs.labels if ours.labels is None else ours.labels
    columns = column_names(feature_names, labels, ours.shape[1])
    like = (ours if ours.kind == "sparse" else theirs).cells

    weighted = None
    if weights is not None:
        weights = read_weights(weights, theirs)
        if not weights.all():
            weighted = weights > 0
            theirs, weights = theirs.take(np.flatnonzero(weighted)), weights[weighted]
        if (weights == weights[0]).all():
            weights = None

    table: Any
    if "sparse" in (ours.kind, theirs.kind):
        table = _sparse(columns, ours, theirs, like)
    elif ours.is_frame or theirs.is_frame or None not in (ours.labels, theirs.labels):
        table = _frame(columns, labels or (), ours, theirs, estimator)
    else:
        table = _array(columns, ours, theirs)
    return replace(table, weighted=weighted), weights


def _sparse(columns: tuple[str, ...], rows: Given, background: Given, like: Any) -> Table:
    from bayeshap._tables.sparse import SparseTable

    if rows.is_frame or background.is_frame:
        raise TypeError(
            "One of X and background is a frame and the other is sparse. Convert one, so that "
            "both are the kind that the model takes."
        )
    return SparseTable.of(columns, rows, background, like)


def _frame(
    columns: tuple[str, ...], labels: Sequence[Any], rows: Given, background: Given, estimator: Any
) -> Table:
    kind = "polars" if "polars" in (rows.kind, background.kind) else "pandas"
    order = trained_order(estimator, labels)
    if order is None:
        order = places(background.labels or labels, labels)
    elif order != sorted(order) and None in (rows.labels, background.labels):
        bare, named = (rows, background) if rows.labels is None else (background, rows)
        raise ValueError(
            f"{bare.name} has no column names, and the columns of {named.name} are not in the "
            f"order that the model was fitted on, so it is unclear which is which. Pass both as "
            f"frames."
        )
    return CodedTable.of(kind, columns, labels, order, rows, background)


def _array(columns: tuple[str, ...], rows: Given, background: Given) -> Table:
    rows, background = replace(rows, labels=None), replace(background, labels=None)
    if rows.is_numeric and background.is_numeric:
        return DenseTable.of(columns, rows, background)
    if (background.is_numeric and rows.loose) or (rows.is_numeric and background.loose):
        return DenseTable.of(columns, rows.as_numbers(), background.as_numbers())
    return CodedTable.of("numpy", columns, columns, range(len(columns)), rows, background)
