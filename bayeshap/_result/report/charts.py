"""Bar charts and waterfalls as markup, which reflows on a phone and can be searched and copied."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from bayeshap._core.pooled import Pooled
from bayeshap._core.types import Floats
from bayeshap._plots import words
from bayeshap._plots.view import Estimates, View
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


@dataclass(frozen=True)
class Chart:
    lines: list[Line]
    zero: float  # where the bars start from, in percent of the axis

    @property
    def tones(self) -> set[str]:
        return {line.tone for line in self.lines}

    @property
    def has_intervals(self) -> bool:
        return any(line.interval for line in self.lines)

    def with_cells(self, cells: Sequence[str]) -> Chart:
        lines = [replace(line, cell=cell) for line, cell in zip(self.lines, cells, strict=True)]
        return Chart(lines, self.zero)


def bars(names: Sequence[str], values: Estimates, *, signed: bool = True) -> Chart:
    tones = _tones(values) if signed else ["plain"] * len(names)
    texts = names, [""] * len(names), words.readings(values, signed=signed), tones
    return _chart(texts, np.zeros(len(names)), values)


def waterfall(view: View, subject: Subject, most: int) -> Chart:
    """For a view of one row: down from the base value, by the largest values first."""
    shown, rest = view.split(most)
    values, cells = view.folded(shown, rest)[0], view.cells
    names = [view.names[j] for j in shown] + [f"{len(rest):,} other features"] * bool(len(rest))
    own = [words.short(words.cell(cells[0][j]), 60) if cells else "" for j in shown]
    base, prediction = view.joint.base[0, view.output], view.joint.prediction[0, view.output]
    starts = base + np.cumsum(values.mean) - values.mean
    first, last = _ends(view, subject, np.array([base, prediction]), values)
    texts = (
        [subject.start, *names, subject.end],
        [first[1], *own, *[""] * bool(len(rest)), last[1]],
        [first[0], *words.readings(values), last[0]],
        ["end", *_tones(values), "end"],
    )
    padded = Estimates(*(np.r_[0, each, 0] for each in (values.mean, values.low, values.high)))
    return _chart(texts, np.r_[base, starts, prediction], padded)


def _ends(view: View, subject: Subject, ends: Floats, values: Estimates) -> list[tuple[str, str]]:
    """The reading of each end, to the values' decimal place, and its probability if it has one."""
    step = float(np.abs(values.mean).max())
    scale = max(float(np.abs(ends).max()), step)
    digits = 3 + (min(math.floor(math.log10(scale / step)), 9) if step else 0)
    texts = [words.number(end, scale, digits=digits) for end in ends]
    if isinstance(view.joint, Pooled):
        for place, spread in enumerate((view.joint.bases, view.joint.predictions)):
            low, high = (
                words.number(bound[0, view.output], scale, digits=digits)
                for bound in spread.interval(view.level)
            )
            texts[place] += f" [{low}, {high}]" * (low != high)
    chances = [f"probability {100 * expit(end):.3g}%" * subject.log_odds for end in ends]
    return list(zip(texts, chances, strict=True))


def _tones(values: Estimates) -> list[str]:
    signs = np.where(values.mean > 0, "up", "down")
    return list(np.where(values.in_doubt | (values.mean == 0), "doubt", signs).tolist())


def _chart(texts: Sequence[Sequence[str]], starts: Floats, values: Estimates) -> Chart:
    points = starts + np.stack([0 * starts, values.mean, values.low, values.high])
    start, end, low, high = 100 * (points - points.min()) / (np.ptp(points) or 1)

    def spans(first: Floats, second: Floats) -> list[Span]:
        left, width = np.minimum(first, second).round(1), np.abs(second - first).round(1)
        return list(zip(left.tolist(), width.tolist(), strict=True))

    wide = values.high > values.low
    intervals = [span if own else None for span, own in zip(spans(low, high), wide, strict=True)]
    lines = [Line(*each) for each in zip(*texts, spans(start, end), intervals, strict=True)]
    return Chart(lines, round(float(start[0]), 1))
