"""Values as bars: signed for one row, and mean absolute values for many."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayeshap._core.answers import Answers
from bayeshap._core.checks import whole
from bayeshap._plots import canvas, others, words
from bayeshap._plots.view import Estimates, View
from bayeshap._run.cohorts import cohorts, whom
from bayeshap._stats.row_mean import RowMean


def bar(
    view: View,
    *,
    ax: Axes | None = None,
    max_features: int | None = 15,
    population: bool = False,
    by: Any = None,
) -> Axes:
    about = whom(view.record, population)
    if len(view.rows) == 1 and by is None:
        return _one_row(view, ax, max_features)
    overall = _importance(view, view.joint, population)
    order = np.argsort(-overall.mean, kind="stable")
    count = len(order) if max_features is None else whole("max_features", max_features)
    shown, rest = order[:count], order[count:]
    names = words.labels(view, shown)
    if by is None:
        ax = canvas.lined_axes(ax, names, words.readings(overall[shown], signed=False))
        ax.barh(range(len(names)), overall.mean[shown], 0.62, color=canvas.PLAIN)
        canvas.whiskers(ax, overall.low[shown], overall.high[shown])
    else:
        found = {
            f"{label} ({len(own):,})": _importance(view, view.record.answers.take(own), population)
            for label, rows in cohorts(view.record, by).items()
            if len(own := np.intersect1d(rows, view.rows))
        }
        ax = _cohorts(ax, names, {label: values[shown] for label, values in found.items()})
    canvas.zero_line(ax)
    ax.set_xlabel("Mean absolute Shapley value")
    exact = view.exact and not population
    intervals = f"{'exact values' if exact else f'{100 * view.level:.6g}% intervals'} for {about}"
    notes = [note for note in view.notes if note not in about]
    canvas.title(ax, "Feature importance", [intervals, *notes, *words.top(shown, rest)])
    return ax


def _importance(view: View, answers: Answers, population: bool) -> Estimates:
    mean = RowMean(answers)
    return Estimates(mean.mean, *mean.interval(view.level, population))[:, view.output]


def _one_row(view: View, ax: Axes | None, max_features: int | None) -> Axes:
    shown, rest = view.split(max_features)
    values, names = view.folded(shown, rest)[0], words.labels(view, shown, rest)
    ax = canvas.lined_axes(ax, names, words.readings(values))
    ax.use_sticky_edges = False
    ax.barh(range(len(names)), values.mean, 0.62, color=canvas.colours(values))
    canvas.whiskers(ax, values.low, values.high)
    canvas.zero_line(ax)
    ax.set_xlabel("Shapley value")
    notes = [view.intervals, *view.notes] + ["grey: sign in doubt"] * bool(values.in_doubt.any())
    canvas.title(ax, "Shapley values", notes + others.fit_to_named(ax, values, len(shown)))
    return ax


def _cohorts(ax: Axes | None, names: list[str], found: dict[str, Estimates]) -> Axes:
    count = len(found)
    if count > len(canvas.SERIES):
        raise ValueError(
            f"by gives {count} cohorts, and a plot tells at most {len(canvas.SERIES)} apart. Join "
            f"some, or read the table: importance(by=...)."
        )
    ax, bars = canvas.lined_axes(ax, names, pitch=0.16 + 0.11 * count), []
    for place, (values, colour) in enumerate(zip(found.values(), canvas.SERIES, strict=False)):
        lines = np.arange(len(names)) + 0.8 * ((place + 0.5) / count - 0.5)
        bars.append(ax.barh(lines, values.mean, 0.8 / count, color=colour, alpha=0.8)[0])
        ax.hlines(lines, values.low, values.high, color=canvas.ink(), lw=1.1, gid="intervals")
    canvas.side_legend(ax, bars, [words.short(label, 26) for label in found], "Cohort (rows)")
    return ax
