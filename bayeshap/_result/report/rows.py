"""The rows that a report lists, each with its waterfall and its reasons."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from bayeshap._core.selected import OUTPUTS, selected
from bayeshap._core.types import Ints
from bayeshap._plots import words
from bayeshap._plots.view import Estimates, View
from bayeshap._result.reasons import find_reasons, output_labels
from bayeshap._result.report.charts import Chart, waterfall
from bayeshap._result.report.opening import Subject
from bayeshap._run.record import Record

REASONS = 4
LINES, LINES_OF_ONE = 10, 25  # features named in each of many waterfalls, and in a lone one
FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # and full-width


@dataclass(frozen=True)
class Reason:
    feature: str
    wording: str
    numbers: tuple[float, float, float]  # the value, and the ends of its interval
    reading: str
    chance: float

    @property
    def shown_chance(self) -> float:
        """An estimate is not certain, though every draw may agree."""
        return self.chance if self.numbers[1] == self.numbers[2] else min(self.chance, 0.999)


@dataclass(frozen=True)
class Row:
    label: Any
    output: str
    prediction: float
    reading: str  # of the prediction
    state: str
    reasons: list[Reason]
    waterfall: Chart | None  # None where the run ended before the row had values


def listed_rows(
    record: Record, rows: Ints, output: int, subject: Subject, wording: Sequence[str], exclude: Any
) -> list[Row]:
    if not len(rows):
        return []
    labels, outputs, part = record.labels, output_labels(record), record.take(rows)
    own, every = (
        answers if answers.shape[2] == 1 else selected(answers, OUTPUTS, np.array([output]))
        for answers in (part.answers, part.with_all_features().answers)
    )
    found = find_reasons(own, every, record, REASONS, exclude)
    values = Estimates(own.mean, *own.interval(0.95))[..., 0]
    predictions, names = own.prediction[:, 0], record.description.feature_names
    scale = float(np.abs(np.nan_to_num(predictions)).max())
    whole = View(part, output, 0.95, ()).with_all_features()
    listed = []
    for place, row in enumerate(rows):
        features = found.features[place, found.given[place, :, 0], 0]
        top, has_values = values[place, features], not np.isnan(values.mean[place, 0])
        readings = words.readings(top) if len(features) else []
        numbers = zip(top.mean.tolist(), top.low.tolist(), top.high.tolist(), strict=True)
        each = zip(numbers, readings, found.chances[place, :, 0].tolist(), strict=False)
        view, lines = replace(whole, rows=(place,)), LINES if len(labels) > 1 else LINES_OF_ONE
        prediction = float(predictions[place])
        listed.append(
            Row(
                labels[row],
                "" if outputs is None else outputs[row, output],
                prediction,
                "not known" if np.isnan(prediction) else words.number(prediction, scale),
                found.states[place, 0],
                [
                    Reason(names[j], wording[j], *rest)
                    for j, rest in zip(features, each, strict=True)
                ],
                waterfall(view, subject, lines) if has_values else None,
            )
        )
    return listed


def reasons_csv(rows: Sequence[Row]) -> str:
    """A line for each reason, and one for a row that has none."""
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    about = ("row", "output", "prediction", "state")
    writer.writerow((*about, "rank", "feature", "reason", "value", "lower", "upper", "p_top"))
    for row in rows:
        lines: list[tuple[Any, ...]] = [
            (rank, reason.feature, reason.wording, *reason.numbers, reason.chance)
            for rank, reason in enumerate(row.reasons, 1)
        ]
        for line in lines or [("",) * 7]:
            writer.writerow(map(_inert, (row.label, row.output, row.prediction, row.state, *line)))
    return "\ufeff" + file.getvalue()  # without the mark, Excel does not read UTF-8


def _inert(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, Real):
        return cell
    text = str(cell)
    return "'" * (text.lstrip().startswith(FORMULA_STARTS) or text[:1] in ("\t", "\r")) + text
