"""The features' importance for every class or output, in one bar plot."""

from __future__ import annotations

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from bayeshap._plots import canvas, words
from bayeshap._plots.outputs import importances, leading, notes_of, output_names
from bayeshap._plots.view import View
from bayeshap._run.cohorts import whom

MOST_STACKED = 9  # outputs with a colour of their own


def class_bars(
    view: View, *, ax: Axes | None = None, max_features: int | None = 15, population: bool = False
) -> Axes:
    """A few outputs lie side by side with their intervals. More are stacked, as in shap."""
    about, values = whom(view.record, population), importances(view, population)
    shown, rest = leading(values, max_features)
    values, names, outputs = values[shown], words.labels(view, shown), output_names(view)
    lines, count = np.arange(len(shown)), len(outputs)
    if count <= len(canvas.SERIES):
        ax = canvas.lined_axes(ax, names, pitch=0.16 + 0.09 * count)
        bars = []
        for place, colour in enumerate(canvas.SERIES[:count]):
            own, y = values[:, place], lines + 0.8 * ((place + 0.5) / count - 0.5)
            bars.append(ax.barh(y, own.mean, 0.8 / count, color=colour, alpha=0.8)[0])
            ax.hlines(y, own.low, own.high, color=canvas.ink(), linewidth=1.1, gid="intervals")
        exact = view.exact and not population
        note = f"{'exact values' if exact else f'{100 * view.level:.6g}% intervals'} for {about}"
    else:
        ax = canvas.lined_axes(ax, names)
        order = np.argsort(-values.mean.sum(axis=0), kind="stable")
        kept, others = np.split(order, [MOST_STACKED + (count == MOST_STACKED + 1)])
        parts, outputs = list(values.mean.T[kept]), [outputs[place] for place in kept]
        colours = list(colormaps["tab10"]([0, 1, 2, 3, 4, 5, 6, 8, 9, 7]))  # grey comes last
        if len(others):
            parts.append(values.mean[:, others].sum(axis=1))
            outputs.append(f"{len(others):,} others")
        stacked = zip(parts, np.cumsum(parts, axis=0) - parts, colours, strict=False)
        bars = [ax.barh(lines, part, 0.62, left, color=c)[0] for part, left, c in stacked]
        note = f"summed over outputs, for {about}" + "; output= shows intervals" * (
            population or not view.exact
        )
    canvas.side_legend(ax, bars, outputs, "Output")
    ax.set_xlabel("Mean absolute Shapley value")
    notes = [note, *(each for each in notes_of(view) if each not in about)]
    canvas.title(ax, "Feature importance", notes + words.top(shown, rest))
    return ax
