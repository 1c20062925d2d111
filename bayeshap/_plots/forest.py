"""Each value as a point on its interval."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from bayeshap._plots import canvas, words
from bayeshap._plots.view import Estimates, View

FEW_ROWS = 4  # each has a colour and a marker of its own


def forest(view: View, *, ax: Axes | None = None, max_features: int | None = 20) -> Axes:
    shown, rest = view.split(max_features)
    values, names = view.folded(shown, rest), words.labels(view, shown, rest)
    notes = [view.intervals, *view.notes]
    if len(view.rows) == 1:
        ax = canvas.lined_axes(ax, names, words.readings(values[0]))
        _one_row(ax, values[0])
        notes += ["hollow: sign in doubt"] * bool(values.in_doubt.any())
    elif len(view.rows) <= FEW_ROWS:
        ax = canvas.lined_axes(ax, names, pitch=0.2 + 0.07 * len(view.rows))
        _few_rows(ax, values, [view.record.name_rows([row]) for row in view.rows])
    else:
        ax = canvas.lined_axes(ax, names, pitch=0.38)
        _many_rows(ax, values)
        notes.append("each feature's rows in order of value")
    canvas.zero_line(ax)
    ax.set_xlabel("Shapley value")
    canvas.title(ax, "Shapley values", notes)
    return ax


def _one_row(ax: Axes, values: Estimates) -> None:
    lines, colours = np.arange(len(values.mean)), canvas.colours(values)
    faces = [
        ax.get_facecolor() if doubt else colour
        for doubt, colour in zip(values.in_doubt, colours, strict=True)
    ]
    ax.hlines(lines, values.low, values.high, colors=colours, linewidth=2, gid="intervals")
    ax.scatter(values.mean, lines, s=22, facecolors=faces, edgecolors=colours, zorder=3)


def _few_rows(ax: Axes, values: Estimates, rows: list[str]) -> None:
    for i, row in enumerate(rows):
        own, colour = values[i], canvas.SERIES[i]
        lines = np.arange(len(own.mean)) + 0.8 * ((i + 0.5) / len(rows) - 0.5)
        ax.hlines(lines, own.low, own.high, color=colour, linewidth=1.5, gid="intervals")
        ax.scatter(
            own.mean, lines, s=14, color=colour, marker=canvas.MARKERS[i], label=words.literal(row)
        )
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=canvas.FONT)


def _many_rows(ax: Axes, values: Estimates) -> None:
    n, d = values.mean.shape
    places = values.mean.argsort(axis=0).argsort(axis=0)
    lines = (np.arange(d) + 0.8 * (0.5 - (places + 0.5) / n)).ravel()
    colours, size = canvas.colours(values), float(np.clip(35 / n, 0.4, 1.3))
    low, high = values.low.ravel(), values.high.ravel()
    ax.hlines(lines, low, high, colors=colours, linewidth=size, alpha=0.6, gid="intervals")
    ax.scatter(values.mean.ravel(), lines, s=7 * size, c=colours, linewidths=0, zorder=3)
