"""A result as shap's own type."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeshap._run.record import Record


def shap_type() -> Any:
    try:
        import shap
    except ImportError as error:
        raise ImportError("to_shap() needs the shap package: pip install shap") from error
    return shap.Explanation


def feature_table(record: Record) -> Any:
    """(rows, features) own values: floats where all are numbers. None where there are none."""
    rows = [record.problem.feature_values(i) for i in range(len(record.answers))]
    if rows[0] is None:
        return None
    table = np.empty((len(rows), len(rows[0])), object)
    for i, row in enumerate(rows):
        for j, cell in enumerate(row or ()):
            table[i, j] = ", ".join(map(str, cell)) if isinstance(cell, tuple) else cell
    numeric = all(isinstance(cell, int | float | np.number | None) for cell in table.flat)
    return table.astype(float) if numeric else table
