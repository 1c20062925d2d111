"""Bar charts and waterfalls as markup, which reflows on a phone and can be searched and copied."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from bayeshap._core.pooled import Pooled
from bayeshap._core.types import Floats, Ints
from bayeshap._plots import words
from bayeshap._plots.view import Estimates, View
from bayeshap._result.reasons import percent
from bayeshap._result.report.opening import Subject

Span = tuple[float, float]  # its left end and its width, in percent of the axis


@dataclass(frozen=True)
class Line:
    name: str
    cell: str  # the feature's own value
    reading: str
    tone: str  # "up", "down", "doubt" or "plain"; "end" for a waterfall's first and last line
    bar: Span
    interval: Span | None
    band: Span | None  # the range over the refits


@dataclass(frozen=True)
class Chart:
    lines: list[Line]
    zero: float  # where the bars start from, in percent of the axis

    @property
    def has_intervals(self) -> bool:
        return any(line.interval for line in self.lines)

    def with_cells(self, cells: Sequence[str]) -> Chart:
        lines = [replace(line, cell=cell) for line, cell in zip(self.lines, cells, strict=True)]
        return Chart(lines, self.zero)


def bars(
    names: Sequence[str], values: Estimates, ranges: Estimates | None = None, *, signed: bool = True
) -> Chart:
    tones = _tones(values) if signed else ["plain"] * len(names)
    texts = names, [""] * len(names), words.readings(values, signed=signed), tones
    return _chart(texts, np.zeros(len(names)), values, ranges)


def shares(names: Sequence[str], parts: Floats) -> Chart:
    """Bars on an axis from 0 to 100%."""
    lines = [
        Line(name, "", percent(part), "plain", (0, round(100 * part, 1)), None, None)
        for name, part in zip(names, parts.tolist(), strict=True)
    ]
    return Chart(lines, 0)


def waterfall(view: View, subject: Subject, most: int, reasons: Ints, scale: float) -> Chart:
    """For a view of one row: down from the base value, by the largest values first.

    The `reasons` have lines of their own, however small they are, and zeros have none.
    """
    largest, minor = view.split(most)
    order = np.r_[largest, minor]
    named = np.isin(order, [*largest, *reasons]) & ~view.zeros[order]
    shown, rest = order[named], order[~named]
    if len(rest) == 1:  # "1 other feature" would take as much room as its name
        shown, rest = order, rest[:0]
    values, ranges, cells = view.folded(shown, rest)[0], view.refit_ranges(shown, rest), view.cells
    others = [words.counted(view.count(rest), f"other {subject.part}")] * bool(len(rest))
    held = [words.short(words.cell(cells[0][j]), 60) if cells else "" for j in shown]
    base, prediction = view.joint.base[0, view.output], view.joint.prediction[0, view.output]
    starts = base + np.cumsum(values.mean) - values.mean
    first, last = _ends(view, np.array([base, prediction]), scale)
    # The base value is a mean of log odds, and so stands for no mean probability.
    chance = f"probability {_probability(float(expit(prediction)))}" * subject.log_odds
    texts = (
        [subject.start, *(view.names[j] for j in shown), *others, subject.end],
        ["", *held, *[""] * len(others), chance],
        [first, *words.readings(values, scale=scale), last],
        ["end", *_tones(values), "end"],
    )
    starts = np.r_[base, starts, prediction]
    return _chart(texts, starts, _padded(values), ranges and _padded(ranges[0]))


def _probability(chance: float) -> str:
    """Finer than `percent`, since a decision may turn on a cut-off such as 0.5% or 50%."""
    return "<0.1%" if chance < 0.001 else ">99.9%" if chance > 0.999 else f"{chance:.1%}"


def _padded(values: Estimates) -> Estimates:
    return Estimates(*(np.r_[0, each, 0] for each in (values.mean, values.low, values.high)))


def _ends(view: View, ends: Floats, scale: float) -> list[str]:
    """The readings of the base value and the prediction, to the values' decimal place."""
    texts = [words.number(end, scale) for end in ends]
    if isinstance(view.joint, Pooled):
        for place, spread in enumerate((view.joint.bases, view.joint.predictions)):
            low, high = (
                words.number(bound[0, view.output], scale) for bound in spread.interval(view.level)
            )
            texts[place] += f" [{low}, {high}]" * (low != high)
    return texts


def _tones(values: Estimates) -> list[str]:
    signs = np.where(values.mean > 0, "up", "down")
    return list(np.where(values.in_doubt | (values.mean == 0), "doubt", signs).tolist())


def _chart(
    texts: Sequence[Sequence[str]], starts: Floats, values: Estimates, ranges: Estimates | None
) -> Chart:
    ranges = ranges or Estimates(values.mean, values.mean, values.mean)
    # Refits that were cut short have no range, and get no band.
    band = np.where(np.isnan(ranges.low), values.mean, [ranges.low, ranges.high])
    offsets = [0 * starts, values.mean, values.low, values.high, *band]
    points = starts + np.stack(offsets)
    start, end, low, high, least, most = 100 * (points - points.min()) / (np.ptp(points) or 1)

    def spans(first: Floats, second: Floats) -> list[Span]:
        left, width = np.minimum(first, second).round(1), np.abs(second - first).round(1)
        return list(zip(left.tolist(), width.tolist(), strict=True))

    def if_wide(first: Floats, second: Floats) -> list[Span | None]:
        each = zip(spans(first, second), second > first, strict=True)
        return [span if wide else None for span, wide in each]

    marks = spans(start, end), if_wide(low, high), if_wide(least, most)
    return Chart(
        [Line(*each) for each in zip(*texts, *marks, strict=True)], round(float(start[0]), 1)
    )
