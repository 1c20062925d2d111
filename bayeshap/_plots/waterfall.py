"""From the base value to the prediction, one feature at a time."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes

from bayeshap._core.pooled import Pooled
from bayeshap._games.joined import JoinedProblem
from bayeshap._games.loss import GlobalProblem, LossProblem
from bayeshap._plots import canvas, others, words
from bayeshap._plots.forest import ERROR_NOTE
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
    notes = [view.intervals, *view.notes] + ["grey: sign in doubt"] * bool(values.in_doubt.any())
    if (errors := view.errors(shown, rest)) is not None:
        inner = ends - errors[0], ends + errors[0]
        ax.hlines(lines, *inner, color=canvas.ink(), linewidth=4, zorder=4, gid="errors")
        notes.append(ERROR_NOTE)
    if len(rest):
        reach = np.stack([starts, starts + values.low, starts + values.high])
        notes += others.keep_off(ax, reach[:, :-1], reach[:, -1], len(shown))

    span = float(np.ptp([base, *ends])) or abs(base)
    scale = max(abs(base), abs(prediction), span)
    digits = 3 + (min(round(math.log10(scale / span)), 9) if span else 0)
    left, right = ax.get_xlim()
    ax.set_ylim(len(lines) + 0.3, -1.3)
    start_name, end_name, axis_name = _names(view)
    for end, (name, x, y, edge) in enumerate(
        (
            (start_name, base, len(lines) - 0.1, len(lines) + 0.3),
            (end_name, prediction, -0.9, -1.3),
        )
    ):
        ax.vlines(x, edge, np.clip(y, -0.31, len(lines) - 0.69), canvas.ink(), linewidth=0.8)
        text = f"{name} {words.number(x, scale, digits=digits)}"
        if isinstance(view.joint, Pooled):
            bounds = view.joint.end_intervals(view.level)[end, :, 0, view.output]
            text += " [{}, {}]".format(*(words.number(b, scale, digits=digits) for b in bounds))
        on_left = x > (left + right) / 2
        ax.annotate(
            text,
            (float(np.clip(x, left, right)), y),
            (-4 if on_left else 4, 0),
            textcoords="offset points",
            ha="right" if on_left else "left",
            va="center",
            fontsize=canvas.FONT,
            fontweight="bold",
        )
    ax.set_xlabel(axis_name)
    canvas.title(ax, "What each feature adds", notes)
    return ax


def _names(view: View) -> tuple[str, str, str]:
    """What to call the path's start, its end, and its axis."""
    problem = view.record.problem
    while isinstance(problem, JoinedProblem):
        problem = problem.parts[0]
    if isinstance(problem, LossProblem | GlobalProblem):
        return "no features", "all features", "Negative loss"
    if problem.data is None:
        return "no features", "all features", "Value"
    scales = {"logit": ", in log odds", "log": ", as a logarithm", "margin": ", as a raw score"}
    link = scales.get(view.record.outputs.link or "", "")
    return "base value", "prediction", f"Model output{link}"
