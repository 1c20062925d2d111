"""Mean absolute values: as bars, by cohort or class, and along ordered outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from bayeshap._core.checks import whole
from bayeshap._core.types import Ints
from bayeshap._plots import canvas, words
from bayeshap._plots.view import Estimates, View
from bayeshap._stats.cohorts import cohorts, whom
from bayeshap._stats.row_mean import RowMean

MOST_STACKED = 9  # outputs with a colour of their own
MOST_TICKS = 12
DASHES = ("-", "--", ":", "-.")


def bar(
    view: View,
    *,
    ax: Axes | None = None,
    max_features: int | None = 15,
    population: bool = False,
    by: Any = None,
) -> Axes:
    about = whom(view.record.description, view.record.answers, population)
    if len(view.rows) == 1 and by is None:
        return _one_row(view, ax, max_features)
    overall, ranges = importances(view, population)[:, view.output], view.importance_ranges()
    order = np.argsort(-overall.mean, kind="stable")
    count = len(order) if max_features is None else whole("max_features", max_features)
    shown, rest = order[:count], order[count:]
    names = words.labels(view, shown)
    if by is None:
        ax = canvas.lined_axes(ax, names, words.readings(overall[shown], signed=False))
        ax.barh(range(len(names)), overall.mean[shown], 0.62, color=canvas.PLAIN)
        canvas.whiskers(ax, overall.low[shown], overall.high[shown])
        canvas.bands(ax, ranges and ranges[shown, view.output])
    else:
        found = {
            f"{label} ({len(own):,})": replace(view, rows=tuple(own.tolist()))
            for label, rows in cohorts(view.record.with_all_features().description, by).items()
            if len(own := np.intersect1d(rows, view.rows))
        }
        ax = _cohorts(ax, names, found, shown, population)
    canvas.zero_line(ax)
    ax.set_xlabel(view.on_scale("Mean absolute Shapley value"))
    exact = view.exact and not population
    intervals = f"{'exact values' if exact else f'{100 * view.level:.6g}% intervals'} for {about}"
    notes = [note for note in view.notes if note not in about] + view.band_notes
    canvas.title(ax, "Feature importance", [intervals, *notes, *words.top(shown, rest)])
    return ax


def _one_row(view: View, ax: Axes | None, max_features: int | None) -> Axes:
    shown, rest = view.split(max_features)
    values, names = view.folded(shown, rest)[0], words.labels(view, shown, rest)
    ax = canvas.lined_axes(ax, names, words.readings(values))
    ax.use_sticky_edges = False
    ax.barh(range(len(names)), values.mean, 0.62, color=canvas.colours(values))
    canvas.whiskers(ax, values.low, values.high)
    ranges = view.refit_ranges(shown, rest)
    canvas.bands(ax, ranges)
    canvas.zero_line(ax)
    ax.set_xlabel(view.on_scale("Shapley value"))
    notes = [view.intervals, *view.notes, *view.band_notes]
    notes += ["grey: sign in doubt"] * bool(values.in_doubt.any())
    notes += canvas.fit_to_named(ax, values, len(shown), ranges and ranges[0])
    canvas.title(ax, "Shapley values", notes)
    return ax


def _cohorts(
    ax: Axes | None, names: list[str], found: dict[str, View], shown: Ints, population: bool
) -> Axes:
    count = len(found)
    if count > len(canvas.SERIES):
        raise ValueError(
            f"by gives {count} cohorts, and a plot tells at most {len(canvas.SERIES)} apart. Join "
            f"some, or read the table: importance(by=...)."
        )
    ax, bars = canvas.lined_axes(ax, names, pitch=0.16 + 0.11 * count), []
    for place, view in enumerate(found.values()):
        values, ranges = importances(view, population), view.importance_ranges()
        own = shown, view.output
        bars.append(_beside(ax, values[own], ranges and ranges[own], place, count))
    canvas.side_legend(ax, bars, [words.short(label, 26) for label in found], "Cohort (rows)")
    return ax


def _beside(
    ax: Axes, values: Estimates, ranges: Estimates | None, place: int, count: int
) -> Artist:
    """One of `count` sets of bars that lie side by side. Returns a bar, for the legend."""
    lines = np.arange(len(values.mean)) + 0.8 * ((place + 0.5) / count - 0.5)
    thickness = (0.8 if ranges is None else 0.55) / count
    bars = ax.barh(lines, values.mean, thickness, color=canvas.SERIES[place], alpha=0.8)
    ax.hlines(lines, values.low, values.high, color=canvas.ink(), linewidth=1.1, gid="intervals")
    canvas.bands(ax, ranges, lines, 0.76 / count)
    return bars.patches[0]


def class_bars(
    view: View, *, ax: Axes | None = None, max_features: int | None = 15, population: bool = False
) -> Axes:
    """A few outputs lie side by side with their intervals. More are stacked, as in shap."""
    about, values = (
        whom(view.record.description, view.record.answers, population),
        importances(view, population),
    )
    shown, rest = leading(values, max_features)
    values, names, outputs = values[shown], words.labels(view, shown), output_names(view)
    lines, count = np.arange(len(shown)), len(outputs)
    if count <= len(canvas.SERIES):
        ax = canvas.lined_axes(ax, names, pitch=0.16 + 0.09 * count)
        ranges, band_notes = view.importance_ranges(), view.band_notes
        bars = [
            _beside(ax, values[:, place], ranges and ranges[shown, place], place, count)
            for place in range(count)
        ]
        exact = view.exact and not population
        note = f"{'exact values' if exact else f'{100 * view.level:.6g}% intervals'} for {about}"
    else:
        ax, band_notes = canvas.lined_axes(ax, names), []
        order = np.argsort(-values.mean.sum(axis=0), kind="stable")
        kept, minor = np.split(order, [MOST_STACKED + (count == MOST_STACKED + 1)])
        parts, outputs = list(values.mean.T[kept]), [outputs[place] for place in kept]
        colours = list(colormaps["tab10"]([0, 1, 2, 3, 4, 5, 6, 8, 9, 7]))  # grey comes last
        if len(minor):
            parts.append(values.mean[:, minor].sum(axis=1))
            outputs.append(f"{len(minor):,} others")
        stacked = zip(parts, np.cumsum(parts, axis=0) - parts, colours, strict=False)
        bars = [ax.barh(lines, part, 0.62, left, color=c)[0] for part, left, c in stacked]
        note = f"summed over outputs, for {about}" + "; output= shows intervals" * (
            population or not view.exact
        )
    canvas.side_legend(ax, bars, outputs, "Output")
    ax.set_xlabel(view.on_scale("Mean absolute Shapley value"))
    notes = [note, *(each for each in notes_of(view) if each not in about), *band_notes]
    canvas.title(ax, "Feature importance", notes + words.top(shown, rest))
    return ax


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
        canvas.slant_ticks(ax)
    ax.axhline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
    ax.set(
        xlabel="Output",
        ylabel=view.on_scale("Mean absolute " * (len(view.rows) > 1) + "Shapley value"),
    )
    canvas.side_legend(ax, lines, words.labels(view, shown))
    canvas.title(ax, "Shapley values along the outputs", notes)
    return ax


def importances(view: View, population: bool = False) -> Estimates:
    """(features, outputs)."""
    mean = RowMean(view.joint)
    found = Estimates(mean.mean, *mean.interval(view.level, population))
    return found.without_rounding(view.rounding.mean(axis=0))


def leading(values: Estimates, most: int | None) -> tuple[Ints, Ints]:
    """The features that are largest over all outputs, and the rest."""
    order = np.argsort(-np.abs(values.mean).sum(axis=1), kind="stable")
    count = len(order) if most is None else whole("max_features", most)
    return order[:count], order[count:]


def output_names(view: View) -> list[str]:
    names = view.record.description.output_names
    return words.short_names(names or list(map(str, range(view.joint.shape[2]))), 24)


def notes_of(view: View) -> list[str]:
    """Those of the view, less the one that names a single output."""
    return view.notes[view.record.description.output_names is not None :]
