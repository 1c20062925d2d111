"""A guess at a feature's strongest partner, from its Shapley values alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeshap._core.types import Floats
from bayeshap._plots.cells import Column

ROWS_A_TERM = 12  # for each term of a feature's own curve
MOST_KNOTS = 8


def likeliest_partner(values: Floats, columns: Sequence[Column], feature: int) -> int:
    """The column that best explains what the feature's own cells leave of its `values` (rows,).

    Without interactions a value is a function of its own cell. So the values are regressed on a
    curve in that cell, and then also on each other column and its product with the cell. The
    least residual variance wins.
    """
    own = _terms(columns[feature])
    knots = min(len(values) // ROWS_A_TERM, MOST_KNOTS)
    curve = [np.ones((len(values), 1)), own]
    if columns[feature].levels is None:
        cuts = np.quantile(own[:, 0], np.linspace(0, 1, knots + 2)[1:-1])
        curve.append(np.maximum(own[:, :1], cuts))
    variances = np.full(len(columns), np.inf)
    for other, column in enumerate(columns):
        if other != feature:
            terms = _terms(column)
            products = (own[:, :, None] * terms[:, None]).reshape(len(values), -1)
            design = np.hstack([*curve, terms, products])
            fit, _, rank, _ = np.linalg.lstsq(design, values)
            squares = ((values - design @ fit) ** 2).sum()
            variances[other] = squares / (len(values) - rank) if rank < len(values) else 1e300
    return int(variances.argmin())


def _terms(column: Column) -> Floats:
    """(rows, terms) a flag for each level, or else the number and a flag for a missing one."""
    if column.levels is not None:
        return np.asarray(column.numbers[:, None] == np.arange(len(column.levels)), float)
    return np.column_stack([np.nan_to_num(column.shades, nan=0.5), column.missing])
