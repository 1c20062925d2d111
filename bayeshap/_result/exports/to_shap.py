"""A result as shap's own type."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from bayeshap._run.record import Record


def to_shap(record: Record, has_rows: bool, level: float) -> Any:
    try:
        from slicer import Alias

        from bayeshap._result.exports.shap_explanation import Explanation
    except ImportError as error:
        raise ImportError("to_shap() needs the shap package: pip install shap") from error
    answers, description = record.answers, record.description
    has_outputs, names = answers.shape[2] > 1, description.output_names

    def shaped(array: Any) -> Any:
        array = array if has_outputs else array[..., 0]
        return array if has_rows else array[0]

    data = feature_table(record)
    labels = description.index
    lower, upper = map(shaped, answers.interval(level))
    return Explanation(
        shaped(answers.mean),
        base_values=shaped(answers.base),
        data=data if data is None or has_rows else data[0],
        instance_names=list(labels) if has_rows and labels is not None else None,
        # Given a list, shap takes the first axis of that length, which may be the outputs'.
        feature_names=Alias(list(description.feature_names), int(has_rows)),
        output_names=list(names) if has_outputs and names else None,
        lower_bounds=lower,
        upper_bounds=upper,
        error_std=shaped(answers.std),
    )


def feature_table(record: Record) -> Any:
    """(rows, features) own values: floats where all are numbers. None where there are none."""
    if (text := record.description.text) is not None:
        # shap's text plot joins the tokens, so each takes what follows it along.
        cuts = [0, *text.spans[1:, 0].tolist(), None]
        return np.array([[text.text[start:stop] for start, stop in pairwise(cuts)]])
    description = record.description
    if description.rows is None or not description.has_cells:
        return None
    if (numbers := description.rows.numbers()) is not None:
        return numbers.astype(float, copy=False)
    table = np.empty((len(description), len(description.feature_names)), object)
    for j in range(table.shape[1]):
        cells = description.feature_cells(j)
        texts = (", ".join(map(str, cell)) if isinstance(cell, tuple) else cell for cell in cells)
        table[:, j] = np.fromiter(texts, object)
    numeric = all(isinstance(cell, int | float | np.number | None) for cell in table.flat)
    return table.astype(float) if numeric else table
