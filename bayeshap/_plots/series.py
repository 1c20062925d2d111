"""One row's series along time, shaded by the values of its steps or of its channels."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeshap._core.checks import whole
from bayeshap._core.types import Floats, Ints
from bayeshap._plots import canvas, words
from bayeshap._plots.view import Estimates, View
from bayeshap._tables.players import FIXED

MOST_CHANNELS = 64


def series(view: View, *, time: int | None = None) -> Figure:
    view = view.one_row()
    cells, owners = _by_channel(view, time)
    channels, steps = cells.shape
    values = view.estimates[0]
    by_step, by_channel = (owners == owners[:1]).all(), (owners == owners[:, :1]).all()
    tall = float(np.clip(0.5 * channels, 1.2, 9))
    figure = canvas.figure(8, 1.2 + tall + 1.8 * by_step)
    panels = figure.subplots(
        1 + by_step, squeeze=False, sharex=True, height_ratios=[tall, 1.8][: 1 + by_step]
    )[:, 0]
    ax, shades = canvas.tidy(panels[0]), canvas.shades(values)
    settled = np.append(np.where(values.in_doubt, 0, values.mean), 0)  # FIXED takes the last
    tints = shades.to_rgba(settled[owners], alpha=0.7)
    ax.imshow(tints, aspect="auto", interpolation="nearest")
    ax.plot(_lanes(cells).T, color=canvas.ink(), linewidth=0.9)
    ax.hlines(np.arange(1, channels) - 0.5, -0.5, steps - 0.5, color=canvas.GREY, linewidth=0.4)
    ax.set_yticks(range(channels))
    ax.set_ylabel("Channel")
    if by_step:
        _along_time(canvas.tidy(panels[1]), values, owners[0])
        panels[1].set_ylabel(view.on_scale("Shapley value"))
    elif by_channel:
        names, readings = [*words.short_names(view.names), "fixed"], [*words.readings(values), ""]
        ax.set_yticks(range(channels), [words.literal(names[j]) for j in owners[:, 0]])
        ax.set_ylabel("")
        right = ax.secondary_yaxis("right")
        right.set_yticks(range(channels), [readings[j] for j in owners[:, 0]])
        right.tick_params(length=0, labelsize=canvas.FONT)
    else:
        figure.colorbar(shades, ax=ax, alpha=0.7, label=view.on_scale("Shapley value"))
    panels[-1].set_xlabel("Time step")
    panels[-1].xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    canvas.shaded_title(ax, "What each part of the series adds", view, "unshaded")
    return figure


def _by_channel(view: View, time: int | None) -> tuple[Floats, Ints]:
    """(channels, steps) the row's cells, and the feature that each belongs to."""
    description = view.record.description
    if description.kind != "prediction" or description.rows is None:
        raise TypeError("plot.series() needs a result of explain. Use plot.forest() here.")
    part, place = description.rows.locate(view.rows[0])
    table = part.table
    shape = table.sliced.shape if table.sliced else (len(table.columns),)
    axis = int(np.argmax(shape)) if time is None else whole("time", time, -len(shape))
    if time is not None:
        if not 0 < abs(axis) <= len(shape):
            raise ValueError(f"time must be an axis of X from 1 to {len(shape)}, not {time}.")
        axis -= axis > 0
    try:
        row = np.array(table.cells(place), float)
    except (TypeError, ValueError) as error:
        raise TypeError("plot.series() needs rows of numbers. Use plot.forest() here.") from error
    cells, owners = (
        np.moveaxis(flat.reshape(shape), axis, -1).reshape(-1, shape[axis])
        for flat in (row, part.players.owners)
    )
    if len(cells) > MOST_CHANNELS:
        raise ValueError(
            f"plot.series() draws at most {MOST_CHANNELS} channels, and this row has "
            f"{len(cells):,}. Name the axis of time with time=, or use plot.forest()."
        )
    return cells.astype(float), owners.astype(int)


def _lanes(cells: Floats) -> Floats:
    """Each channel on its own scale, about its own line. The y axis points down."""
    known = np.ma.masked_invalid(cells)
    low, high = known.min(axis=1, keepdims=True), known.max(axis=1, keepdims=True)
    scaled = (known - (low + high) / 2) / np.where(high > low, high - low, 1)
    lanes: Floats = np.arange(len(cells))[:, None] - 0.8 * scaled.filled(np.nan)
    return lanes


def _along_time(ax: Axes, values: Estimates, owners: Ints) -> None:
    """A bar for each stretch of steps that make one feature."""
    starts = np.flatnonzero(np.diff(owners, prepend=FIXED - 1))
    widths = np.diff(starts, append=len(owners))
    plays = owners[starts] != FIXED
    middles, widths = (starts + (widths - 1) / 2)[plays], widths[plays]
    shown = values[owners[starts][plays]]
    ax.bar(middles, shown.mean, widths - 0.15, color=canvas.colours(shown))
    ax.vlines(middles, shown.low, shown.high, color=canvas.ink(), linewidth=0.9, gid="intervals")
    ax.axhline(0, color=canvas.GREY, linewidth=0.8)
