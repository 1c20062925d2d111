"""A line for each feature: the forest, the waterfall, and the differences of two results."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from bayeshap._core.checks import whole
from bayeshap._core.pooled import Pooled
from bayeshap._core.types import Bools, Floats
from bayeshap._plots import canvas, words
from bayeshap._plots.view import Estimates, View

FEW_ROWS = 4  # each has a colour and a marker of its own
MOST_ROWS = 500  # in a forest; of more, it draws a sample
ERROR_NOTE = "thick: the estimator's error"


def forest(view: View, *, ax: Axes | None = None, max_features: int | None = 20) -> Axes:
    shown, rest = view.split(max_features)
    view = view.sample(MOST_ROWS, shown)
    values, names = view.folded(shown, rest), words.labels(view, shown, rest)
    ranges, errors = view.refit_ranges(shown, rest), None
    notes = [view.intervals, *view.notes, *view.band_notes]
    if len(view.rows) <= FEW_ROWS and (errors := view.errors(shown, rest)) is not None:
        notes.append(ERROR_NOTE)
    if len(view.rows) == 1:
        ax = canvas.lined_axes(ax, names, words.readings(values[0]))
        points(ax, values[0], values[0].in_doubt, None if errors is None else errors[0])
        canvas.bands(ax, ranges, height=0.62)
        notes += ["hollow: sign in doubt"] * bool(values.in_doubt.any())
    elif len(view.rows) <= FEW_ROWS:
        ax = canvas.lined_axes(ax, names, pitch=0.2 + 0.07 * len(view.rows))
        _few_rows(ax, values, errors, ranges, [view.record.name_rows([i]) for i in view.rows])
    else:
        ax = canvas.lined_axes(ax, names, pitch=0.38)
        _many_rows(ax, values, ranges)
        notes.append("each feature's rows in order of value")
    canvas.zero_line(ax)
    notes += canvas.fit_to_named(ax, values, len(shown), ranges)
    ax.set_xlabel(view.on_scale("Shapley value"))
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


def _few_rows(
    ax: Axes, values: Estimates, errors: Floats | None, ranges: Estimates | None, rows: list[str]
) -> None:
    for i, row in enumerate(rows):
        own, colour = values[i], canvas.SERIES[i]
        lines = np.arange(len(own.mean)) + 0.8 * ((i + 0.5) / len(rows) - 0.5)
        ax.hlines(lines, own.low, own.high, color=colour, linewidth=1.5, gid="intervals")
        canvas.bands(ax, ranges and ranges[i], lines, 0.7 / len(rows))
        if errors is not None:
            inner = own.mean - errors[i], own.mean + errors[i]
            ax.hlines(lines, *inner, color=colour, linewidth=4.5, alpha=0.55, gid="errors")
        ax.scatter(
            own.mean, lines, s=14, color=colour, marker=canvas.MARKERS[i], label=words.literal(row)
        )
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=canvas.FONT)


def _many_rows(ax: Axes, values: Estimates, ranges: Estimates | None) -> None:
    n, d = values.mean.shape
    places = values.mean.argsort(axis=0).argsort(axis=0)
    lines = (np.arange(d) + 0.8 * (0.5 - (places + 0.5) / n)).ravel()
    colours, size = canvas.colours(values), float(np.clip(35 / n, 0.4, 1.3))
    low, high = values.low.ravel(), values.high.ravel()
    ax.hlines(lines, low, high, colors=colours, linewidth=size, alpha=0.6, gid="intervals")
    canvas.bands(ax, ranges, lines, 0.8 / n)
    ax.scatter(values.mean.ravel(), lines, s=7 * size, c=colours, linewidths=0, zorder=3)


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
    notes = [view.intervals, *view.notes, *view.band_notes]
    notes += ["grey: sign in doubt"] * bool(values.in_doubt.any())
    if (ranges := view.refit_ranges(shown, rest)) is not None:
        ranges = ranges[0]
        canvas.bands(ax, Estimates(ends, starts + ranges.low, starts + ranges.high))
    if (errors := view.errors(shown, rest)) is not None:
        inner = ends - errors[0], ends + errors[0]
        ax.hlines(lines, *inner, color=canvas.ink(), linewidth=4, zorder=4, gid="errors")
        notes.append(ERROR_NOTE)
    if len(rest):
        reach = np.vstack([starts, starts + values.reach(ranges)])
        notes += canvas.keep_off(ax, reach[:, :-1], reach[:, -1], len(shown))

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
    description = view.record.description
    if description.kind in ("loss", "global"):
        return "no features", "all features", "Negative loss"
    if description.kind in ("game", "gap"):
        return "no features", "all features", "Value"
    scales = {"logit": ", in log odds", "log": ", as a logarithm", "margin": ", as a raw score"}
    link = scales.get(description.link or "", "")
    return "base value", "prediction", f"Model output{link}"


def comparison(
    names: Sequence[str],
    table: Mapping[str, NDArray[Any]],
    quantity: str,
    notes: Sequence[str],
    ax: Axes | None,
    max_features: int | None,
) -> Axes:
    order = np.lexsort((-np.abs(table["difference"]), ~table["differs"]))
    count = len(order) if max_features is None else whole("max_features", max_features)
    shown, rest = order[:count], order[count:]
    values = Estimates(table["difference"], table["lower"], table["upper"])[shown]
    scale, labels = float(np.abs([table["a"], table["b"]]).max()), words.short_names(names)
    readings = [" → ".join(words.number(table[side][j], scale) for side in "ab") for j in shown]
    ax = canvas.lined_axes(ax, [labels[j] for j in shown], readings)
    points(ax, values, ~table["differs"][shown])
    canvas.zero_line(ax)
    ax.set_xlabel(words.literal(f"{quantity}: b {words.MINUS} a"))
    heading = f"Features that differ: {table['differs'].sum():,} of {len(names):,}"
    hollow = ["hollow: no difference shown"] * (not table["differs"][shown].all())
    canvas.title(ax, heading, [*notes, *hollow, *words.top(shown, rest)])
    return ax
