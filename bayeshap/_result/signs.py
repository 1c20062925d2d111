"""The chance that a value is positive, and the notes on signs that tables print."""

from __future__ import annotations

import numpy as np

from bayeshap._core.answers import Answers
from bayeshap._core.checks import listing
from bayeshap._core.types import Floats, Ints
from bayeshap._run.record import Record

ROUNDING = 1e-13  # of a row's largest value: what the arithmetic leaves of an exact zero


def chance_positive(answers: Answers, whole: Answers) -> Floats:
    """The mid-p value, P(above zero) + P(zero) / 2, so that only a negative value has 0.

    `whole` has every feature's value. It sets the size of rounding, where `answers` are pairs, or
    only some of the features, and may all be zero.
    """
    sizes = answers.mean
    largest = np.abs(sizes, out=sizes).max(axis=1, keepdims=True)
    if whole is not answers:
        largest = np.maximum(largest, np.abs(whole.mean).max(axis=1, keepdims=True))
    if not answers.certain:  # an ensemble's members differ by rounding, so its zeros have a spread
        sizes = np.maximum(sizes, answers.std)
    chances = answers.probability_positive()
    np.putmask(chances, sizes <= ROUNDING * largest, 0.5)
    return chances


def harm_note(record: Record, shown: Ints) -> str:
    """For global values, of which `shown` (1, line, 1) are listed: those that raise the loss."""
    if record.description.kind != "global":
        return ""
    values, names = record.answers.mean[0, :, 0], record.description.feature_names
    harmful = [names[j] for j in shown.ravel() if values[j] < -ROUNDING * np.abs(values).max()]
    return f"A negative value is harmful, as it raises the loss: {listing(harmful, 8)}." * bool(
        harmful
    )


def wrong_side_note(record: Record, shown: Ints, by: str) -> str:
    """For a top, `shown` (row, rank, output), whose highest values are not all above zero."""
    values = np.take_along_axis(record.answers.mean, shown, axis=1)
    wrong = values <= 0 if by == "positive" else values >= 0
    if by == "magnitude" or not wrong.any():
        return ""
    rows = np.flatnonzero(wrong.any(axis=(1, 2))).tolist()
    where = f" in {record.name_rows(rows)}" * (len(values) > 1)
    if by == "positive":
        return f"Not all of these raise the output{where}. reasons() lists only those that do."
    return f"Not all of these lower the output{where}."
