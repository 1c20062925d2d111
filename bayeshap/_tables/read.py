"""From the user's rows, background and weights to a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayeshap._core.types import Floats
from bayeshap._tables.base import Table
from bayeshap._tables.coded import CodedTable, require_same_library
from bayeshap._tables.dense import DenseTable
from bayeshap._tables.given import Given, require_within_limits
from bayeshap._tables.mistakes import require_no_documents, require_no_listed_columns
from bayeshap._tables.names import column_names, model_order, places, require_same_width
from bayeshap._tables.players import Players
from bayeshap._tables.slices import Slices
from bayeshap._tables.tensors import untensored


@dataclass(frozen=True)
class Inputs:
    """The user's two tables, matched but not yet copied, so that options can be checked first."""

    rows: Given
    background: Given
    names: tuple[str, ...]  # of the columns, or of the slices
    slices: Slices | None
    estimator: Any

    @classmethod
    def of(
        cls,
        rows: Any,
        background: Any,
        feature_names: Sequence[str] | None = None,
        estimator: Any = None,
        axis: Any = None,
    ) -> Self:
        require_within_limits("X", rows)
        require_within_limits("background", background)
        require_no_documents(rows, background, estimator)
        require_no_listed_columns(rows, background)
        if (slices := Slices.of(axis, rows, background)) is not None:
            rows = slices.flattened("X", rows)
            background = slices.flattened("background", background)
        ours, theirs = Given.of("X", rows, background), Given.of("background", background, rows)
        require_same_library(ours, theirs.kind)
        if ours.labels is not None and theirs.labels is not None:
            places(ours.labels, theirs.labels)
        require_same_width(ours.shape[1], theirs.shape[1])
        labels = slices.labels if slices else ours.labels or theirs.labels
        names = column_names(feature_names, labels, len(labels) if labels else ours.shape[1])
        return cls(ours, theirs, names, slices, estimator)

    def players(self, groups: Mapping[Any, Any] | None, fixed: Any) -> Players:
        players = Players.of(self.names, groups, fixed)
        if self.slices is None:
            return players
        return replace(players, owners=players.owners[self.slices.owners])

    def read(self, weights: Any = None) -> tuple[Table, Floats | None]:
        """The table, and the background's weights: positive and adding to 1, or None if equal."""
        ours, theirs, weighted = self.rows, self.background, None
        like = (ours if ours.kind == "sparse" else theirs).cells
        if weights is not None:
            weights = read_weights(weights, theirs)
            if not weights.all():
                weighted = weights > 0
                theirs, weights = theirs.take(np.flatnonzero(weighted)), weights[weighted]
            if (weights == weights[0]).all():
                weights = None

        table: Table
        if self.slices is not None:
            columns = column_names(None, None, ours.shape[1])
            table = DenseTable.of(columns, ours.as_numbers(), theirs.as_numbers(), self.slices)
        elif "sparse" in (ours.kind, theirs.kind):
            table = _sparse(self.names, ours, theirs, like)
        elif ours.is_frame or theirs.is_frame or None not in (ours.labels, theirs.labels):
            table = _frame(self.names, ours, theirs, self.estimator)
        else:
            table = _array(self.names, ours, theirs)
        return (table if weighted is None else table.with_weighted(weighted)), weights


def read_table(
    rows: Any,
    background: Any,
    weights: Any = None,
    feature_names: Sequence[str] | None = None,
    estimator: Any = None,
) -> tuple[Table, Floats | None]:
    return Inputs.of(rows, background, feature_names, estimator).read(weights)


def _sparse(columns: tuple[str, ...], rows: Given, background: Given, like: Any) -> Table:
    from bayeshap._tables.sparse import SparseTable

    if rows.is_frame or background.is_frame:
        raise TypeError(
            "One of X and background is a frame and the other is sparse. Convert one, so that "
            "both are the kind that the model takes."
        )
    return SparseTable.of(columns, rows, background, like)


def _frame(columns: tuple[str, ...], rows: Given, background: Given, estimator: Any) -> Table:
    kind = "polars" if "polars" in (rows.kind, background.kind) else "pandas"
    ordered = rows.is_frame or rows.index is not None or not background.is_frame
    order = model_order(estimator, rows.labels, background.labels, ordered)
    labels = rows.labels or background.labels or ()
    return CodedTable.of(kind, columns, labels, order, rows, background)


def _array(columns: tuple[str, ...], rows: Given, background: Given) -> Table:
    rows, background = replace(rows, labels=None), replace(background, labels=None)
    if rows.is_numeric and background.is_numeric:
        return DenseTable.of(columns, rows, background)
    if (background.is_numeric and rows.loose) or (rows.is_numeric and background.loose):
        return DenseTable.of(columns, rows.as_numbers(), background.as_numbers())
    return CodedTable.of("numpy", columns, columns, range(len(columns)), rows, background)


def read_weights(weights: Any, background: Given) -> Floats:
    """(background rows,) weights that add to 1. Some may be 0."""
    n = background.shape[0]
    try:
        values = np.array(untensored(weights), float)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"background_weights must hold a number for each background row: {error}"
        ) from error
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"background_weights has shape {values.shape}, and background has {n} rows. Give one "
            f"weight for each row."
        )
    values = values.ravel()
    wrong = np.flatnonzero(~np.isfinite(values) | (values < 0))
    if wrong.size:
        raise ValueError(
            f"background_weights must be finite and not negative, and the one at position "
            f"{wrong[0]} is {values[wrong[0]]:g}."
        )
    if not values.any():
        raise ValueError("background_weights are all zero. Give some row a positive weight.")
    if background.kind == "pandas" and hasattr(weights, "iloc"):
        values = values[
            aligned("background_weights", weights.index, "background", background.index)
        ]
    values /= values.max()  # their sum may overflow
    shares: Floats = values / values.sum()
    return shares


def aligned(option: str, ours: Any, table: str, theirs: Any) -> Any:
    """By label, as in pandas; by position where the option has no labels of its own."""
    if ours.equals(theirs):
        return slice(None)
    if ours.is_unique and theirs.is_unique and (found := ours.get_indexer(theirs)).min() >= 0:
        return found
    if ours.tolist() == list(range(len(ours))):
        return slice(None)
    raise ValueError(
        f"The index of {option} does not match that of {table}. Align them, or pass "
        f"{option}.to_numpy() to match them by position."
    )
