"""The rows that a report lists, each with its waterfall and its reasons."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any, Self

import numpy as np

from bayeshap._core.checks import is_missing
from bayeshap._core.types import Ints
from bayeshap._plots import words
from bayeshap._plots.view import Estimates, View
from bayeshap._result.diagnosis.stability import REASONS, is_stable
from bayeshap._result.reasons import (
    Wording,
    allowed_features,
    find_reasons,
    members_of,
    output_labels,
    percent,
)
from bayeshap._result.report.charts import Chart, waterfall
from bayeshap._result.report.opening import Subject
from bayeshap._result.report.page import data_uri
from bayeshap._result.selection import part_of
from bayeshap._run.record import Record
from bayeshap._stats.reasons import SETTLED, support

LINES, LINES_OF_ONE = 10, 25  # features named in each of many waterfalls, and in a lone one
FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # and full-width


@dataclass(frozen=True)
class Reason:
    feature: str
    wording: str
    data: Any  # the row's own value of the feature
    cell: str  # the same as text; empty where features have no values
    numbers: tuple[float, float, float]  # the value, and the ends of its interval
    reading: str
    chance: float
    support: float  # the share of the refits or members that list it; with none, its chance

    @property
    def doubtful(self) -> bool:
        return not (is_stable(self.support) or np.isnan(self.support))

    @property
    def evidence(self) -> str:
        """What a reader needs to find the reason in the waterfall, and to check its wording."""
        name = self.feature * (self.wording != self.feature)
        return " = ".join(filter(None, [name, self.cell]))


@dataclass(frozen=True)
class Row:
    label: Any
    output: str
    prediction: float
    reading: str  # of the prediction
    state: str
    reasons: list[Reason]
    rival: str  # where the list is not settled: the feature that is nearest to joining it
    waterfall: Chart | None  # None where the run ended before the row had values

    @property
    def has_chances(self) -> bool:
        """Exact values that do not tie leave nothing to chance."""
        return any(each.chance < 1 or each.numbers[1] < each.numbers[2] for each in self.reasons)


def listed_rows(
    record: Record,
    rows: Ints,
    output: int,
    subject: Subject,
    wording: Wording,
    excluded: Sequence[str],
) -> list[Row]:
    if not len(rows):
        return []
    labels, outputs, part = record.labels, output_labels(record), record.take(rows)
    part, _ = part_of(part, True, {"output": np.array([output])})
    found, names = find_reasons(part, REASONS, excluded), part.description.feature_names
    supports = found.chances
    if (members := members_of(part)) is not None and part.description.kind == "prediction":
        supports = support(members, found.features, allowed_features(part, excluded))
    whole = View(part, 0, 0.95, tuple(range(len(rows))))
    values, predictions = whole.estimates, part.answers.prediction[:, 0]
    scale, whole = _scale(values, predictions), whole.with_all_features()
    lines, listed = LINES if len(labels) > 1 else LINES_OF_ONE, []
    for place, row in enumerate(rows):
        features = found.features[place, found.given[place, :, 0], 0]
        top, cells = values[place, features], part.description.feature_values(place)
        readings = words.readings(top, scale=scale)
        reasons = [
            Reason(
                names[j],
                wording.at(j, cells),
                cells and cells[j],
                words.short(words.cell(cells[j]), 40) if cells else "",
                (float(top.mean[rank]), float(top.low[rank]), float(top.high[rank])),
                readings[rank],
                float(found.chances[place, rank, 0]),
                float(supports[place, rank, 0]),
            )
            for rank, j in enumerate(features)
        ]
        prediction, state = float(predictions[place]), found.states[place, 0]
        rival, chance = found.rivals[place, 0], found.rival_chances[place, 0]
        close = chance > 0 or all(reason.chance > 0.99 for reason in reasons)
        has_values = not np.isnan(values.mean[place, 0])
        view = replace(whole, rows=(place,))
        listed.append(
            Row(
                labels[row],
                "" if outputs is None else outputs[row, output],
                prediction,
                "not known" if np.isnan(prediction) else words.number(prediction, scale),
                state,
                reasons,
                f"{names[rival]}, with a chance of {percent(max(chance, 1e-3))}"
                * bool(has_values and state != SETTLED and rival >= 0 and close),
                waterfall(view, subject, lines, features, scale) if has_values else None,
            )
        )
    return listed


def _scale(values: Estimates, predictions: Any) -> float:
    """What sets the decimal place of every row's figures: a typical row's largest value."""
    largest = np.abs(values.mean).max(axis=1)
    largest = largest[largest > 0]
    return float(np.median(largest) if len(largest) else np.abs(np.nan_to_num(predictions)).max())


@dataclass(frozen=True)
class Download:
    """The reasons as CSV: a line for each, and one for a row that has none."""

    uri: str
    bytes: list[tuple[int, int]]  # where each row's lines start and stop, for the page to filter

    @classmethod
    def of(cls, rows: Sequence[Row], scale: str, with_refits: bool) -> Self:
        about = ["row", "output", "prediction", "scale", "state"]
        own = ["rank", "feature", "reason", "data", "value", "lower", "upper", "p_top"]
        own += ["p_refit"] * with_refits
        parts = ["\ufeff" + _csv([about + own])]  # without the mark, Excel does not read UTF-8
        for row in rows:
            start = [row.label, row.output, row.prediction, scale, row.state]
            lines = [
                [rank, x.feature, x.wording, x.data, *x.numbers, x.chance, x.support][: len(own)]
                for rank, x in enumerate(row.reasons, 1)
            ]
            parts.append(_csv([start + line for line in lines or [[""] * len(own)]]))
        ends = accumulate(len(part.encode("utf-8", "replace")) for part in parts)
        return cls(data_uri("".join(parts), "text/csv;charset=utf-8"), list(pairwise(ends)))


def _csv(lines: Sequence[Sequence[Any]]) -> str:
    file = io.StringIO()
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, line) for line in lines)
    return file.getvalue()


def _inert(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula. A missing cell is empty."""
    if isinstance(cell, tuple):
        cell = ", ".join(map(str, cell))
    if is_missing(cell):
        return ""
    if isinstance(cell, Real):
        return cell
    text = str(cell)
    return "'" * (text.lstrip().startswith(FORMULA_STARTS) or text[:1] in ("\t", "\r")) + text
