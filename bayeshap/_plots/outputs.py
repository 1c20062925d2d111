"""Each feature's value along ordered outputs, such as a forecast's horizons."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from bayeshap._core.checks import whole
from bayeshap._core.types import Ints
from bayeshap._plots import canvas, words
from bayeshap._plots.view import Estimates, View
from bayeshap._stats.row_mean import RowMean

MOST_TICKS = 12
DASHES = ("-", "--", ":", "-.")


def outputs(
    view: View,
    *,
    features: Sequence[str | int] | None = None,
    ax: Axes | None = None,
    max_features: int | None = 6,
) -> Axes:
    if view.joint.shape[2] < 2:
        raise ValueError("plot.outputs() needs several outputs, and this has one. Use plot.bar().")
    if len(view.rows) == 1:
        values = Estimates(*np.stack([view.joint.mean, *view.joint.interval(view.level)])[:, 0])
    else:
        values = importances(view)
    shown, rest = leading(values, max_features)
    notes = [view.intervals, *notes_of(view)] + words.top(shown, rest) * (features is None)
    shown = shown if features is None else view.positions(features)
    names = output_names(view)
    ax, x, lines = canvas.axes(ax, 7.6), np.arange(len(names)), []
    for place, j in enumerate(shown):
        lap, turn = divmod(place, len(canvas.SERIES))
        colour, marker = canvas.SERIES[turn], canvas.MARKERS[turn] * (len(x) <= 30)
        dashes = DASHES[lap % len(DASHES)]
        lines += ax.plot(x, values.mean[j], color=colour, ls=dashes, marker=marker, markersize=4)
        ax.fill_between(x, values.low[j], values.high[j], color=colour, alpha=0.2, linewidth=0)
    ticks = x[:: -(-len(x) // MOST_TICKS)]
    ax.set_xticks(ticks, [words.literal(names[place]) for place in ticks])
    if len(ticks) * max(map(len, names)) > 60:
        for label in ax.get_xticklabels():
            label.set(rotation=40, ha="right", rotation_mode="anchor")
    ax.axhline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
    ax.set(xlabel="Output", ylabel="Mean absolute " * (len(view.rows) > 1) + "Shapley value")
    canvas.side_legend(ax, lines, words.labels(view, shown))
    canvas.title(ax, "Shapley values along the outputs", notes)
    return ax


def importances(view: View, population: bool = False) -> Estimates:
    """(features, outputs)."""
    mean = RowMean(view.joint)
    return Estimates(mean.mean, *mean.interval(view.level, population))


def leading(values: Estimates, most: int | None) -> tuple[Ints, Ints]:
    """The features that are largest over all outputs, and the rest."""
    order = np.argsort(-np.abs(values.mean).sum(axis=1), kind="stable")
    count = len(order) if most is None else whole("max_features", most)
    return order[:count], order[count:]


def output_names(view: View) -> list[str]:
    names = view.record.problem.output_names(view.record.outputs)
    return words.short_names(names or list(map(str, range(view.joint.shape[2]))), 24)


def notes_of(view: View) -> list[str]:
    """Those of the view, less the one that names a single output."""
    return view.notes[view.record.problem.output_names(view.record.outputs) is not None :]
