"""From the base value to the prediction, one feature at a time."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes

from bayeshap._games.loss import GlobalProblem, LossProblem
from bayeshap._plots import canvas, words
from bayeshap._plots.view import View


def waterfall(view: View, *, ax: Axes | None = None, max_features: int | None = 10) -> Axes:
    view = view.one_row()
    shown, rest = view.split(max_features)
    values = view.folded(shown, rest)[0]
    base, prediction = view.answer.base[view.output], view.answer.prediction[view.output]
    # The path climbs from the bottom line, so that the largest value ends at the prediction.
    ends = base + np.cumsum(values.mean[::-1])[::-1]
    starts, lines = ends - values.mean, np.arange(len(ends))

    ax = canvas.lined_axes(ax, words.labels(view, shown, rest), words.readings(values), 0.34)
    ax.use_sticky_edges = False
    colours = canvas.colours(values)
    ax.barh(lines, values.mean, 0.62, starts, color=colours, edgecolor=colours, linewidth=0.5)
    ax.vlines(ends[1:], lines[1:] - 0.69, lines[1:] - 0.31, color=canvas.GREY, linewidth=0.8)
    canvas.whiskers(ax, starts + values.low, starts + values.high)

    span = float(np.ptp([base, *ends])) or abs(base)
    scale = max(abs(base), abs(prediction), span)
    digits = 3 + (min(round(math.log10(scale / span)), 9) if span else 0)
    left, right = ax.get_xlim()
    ax.set_ylim(len(lines) + 0.3, -1.3)
    start_name, end_name, axis_name = _names(view)
    for name, x, y, edge in (
        (start_name, base, len(lines) - 0.1, len(lines) + 0.3),
        (end_name, prediction, -0.9, -1.3),
    ):
        ax.vlines(x, edge, np.clip(y, -0.31, len(lines) - 0.69), canvas.ink(), linewidth=0.8)
        on_left = x > (left + right) / 2
        ax.annotate(
            f"{name} {words.number(x, scale, digits=digits)}",
            (x, y),
            (-4 if on_left else 4, 0),
            textcoords="offset points",
            ha="right" if on_left else "left",
            va="center",
            fontsize=canvas.FONT,
            fontweight="bold",
        )
    ax.set_xlabel(axis_name)
    notes = [view.intervals, *view.notes] + ["grey: sign in doubt"] * bool(values.in_doubt.any())
    canvas.title(ax, "What each feature adds", notes)
    return ax


def _names(view: View) -> tuple[str, str, str]:
    """What to call the path's start, its end, and its axis."""
    problem = view.record.problem
    if isinstance(problem, LossProblem | GlobalProblem):
        return "no features", "all features", "Negative loss"
    if problem.data is None:
        return "no features", "all features", "Value"
    link = ", in log odds" * (view.record.outputs.link == "logit")
    return "base value", "prediction", f"Model output{link}"
