"""Each value as a point on its interval."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from bayeshap._core.types import Bools, Floats
from bayeshap._plots import canvas, others, words
from bayeshap._plots.view import Estimates, View

FEW_ROWS = 4  # each has a colour and a marker of its own
ERROR_NOTE = "thick: the estimator's error"


def forest(view: View, *, ax: Axes | None = None, max_features: int | None = 20) -> Axes:
    shown, rest = view.split(max_features)
    values, names = view.folded(shown, rest), words.labels(view, shown, rest)
    notes, errors = [view.intervals, *view.notes], None
    if len(view.rows) <= FEW_ROWS and (errors := view.errors(shown, rest)) is not None:
        notes.append(ERROR_NOTE)
    if len(view.rows) == 1:
        ax = canvas.lined_axes(ax, names, words.readings(values[0]))
        points(ax, values[0], values[0].in_doubt, None if errors is None else errors[0])
        notes += ["hollow: sign in doubt"] * bool(values.in_doubt.any())
    elif len(view.rows) <= FEW_ROWS:
        ax = canvas.lined_axes(ax, names, pitch=0.2 + 0.07 * len(view.rows))
        _few_rows(ax, values, errors, [view.record.name_rows([row]) for row in view.rows])
    else:
        ax = canvas.lined_axes(ax, names, pitch=0.38)
        _many_rows(ax, values)
        notes.append("each feature's rows in order of value")
    canvas.zero_line(ax)
    notes += others.fit_to_named(ax, values, len(shown))
    ax.set_xlabel("Shapley value")
    canvas.title(ax, "Shapley values", notes)
    return ax


def points(ax: Axes, values: Estimates, doubts: Bools, errors: Floats | None = None) -> None:
    """One on each line. Those in doubt are grey and hollow. `errors` are inner margins."""
    lines, colours = np.arange(len(values.mean)), canvas.colours(values)
    colours = list(np.where(doubts, canvas.GREY, colours))
    faces = [ax.get_facecolor() if doubt else c for doubt, c in zip(doubts, colours, strict=True)]
    width = 2 if errors is None else 1.3
    ax.hlines(lines, values.low, values.high, colors=colours, linewidth=width, gid="intervals")
    if errors is not None:
        inner = values.mean - errors, values.mean + errors
        ax.hlines(lines, *inner, colors=colours, linewidth=7, alpha=0.55, gid="errors")
    ax.scatter(values.mean, lines, s=22, facecolors=faces, edgecolors=colours, zorder=3)


def _few_rows(ax: Axes, values: Estimates, errors: Floats | None, rows: list[str]) -> None:
    for i, row in enumerate(rows):
        own, colour = values[i], canvas.SERIES[i]
        lines = np.arange(len(own.mean)) + 0.8 * ((i + 0.5) / len(rows) - 0.5)
        ax.hlines(lines, own.low, own.high, color=colour, linewidth=1.5, gid="intervals")
        if errors is not None:
            inner = own.mean - errors[i], own.mean + errors[i]
            ax.hlines(lines, *inner, color=colour, linewidth=4.5, alpha=0.55, gid="errors")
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
