"""The look that all plots share. It is set on each axes, and never in rcParams."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from bayeshap._core.types import Floats
from bayeshap._plots.view import Estimates, View
from bayeshap._plots.words import literal

if TYPE_CHECKING:
    import xarray as xr

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
POSITIVE, NEGATIVE, GREY = "#D55E00", "#0072B2", "#8C8C8C"
SERIES = (NEGATIVE, POSITIVE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MISSING = "#E8338B"  # stands out from every colour of SHADES
BAND = "#AEB9C9"  # for the range over refits
PLAIN = "#56B4E9"  # for bars that have no sign
SHADES = "viridis"  # for a feature's own value
MARKERS = "osD^vP"
FONT = 9
ROOM = 0.25  # of the named features' range: how far the sum may stretch the axis on each side


def ink() -> str:
    """The colour of text, which a dark style changes."""
    return str(plt.rcParams["text.color"])


def axes(ax: Axes | None, width: float = 7.0, height: float = 4.2) -> Axes:
    """The user's axes, or those of a new figure of this size in inches."""
    if ax is None:
        ax = figure(width, height).add_subplot()
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return tidy(ax)


def figure(width: float, height: float) -> Figure:
    layout = ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.08)
    return plt.figure(figsize=(width, height), layout=layout)


def tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=FONT)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set_fontsize(FONT)
        axis.label.set_fontsize(FONT + 1)
    ax.set_axisbelow(True)
    return ax


def lined_axes(
    ax: Axes | None, names: Sequence[str], readings: Sequence[str] = (), pitch: float = 0.3
) -> Axes:
    """Axes with line i at y = i, from the top: a name on its left and a reading on its right."""
    letters = max(map(len, names)) + max(map(len, readings), default=0)
    pitch *= 1 if len(names) <= 30 else 0.7
    ax = axes(ax, 5.4 + 0.07 * letters, 1.6 + pitch * max(len(names), 3))
    ax.set_yticks(range(len(names)), [literal(name) for name in names], usetex=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(False)
    for line in range(0, len(names), 2):
        ax.axhspan(line - 0.5, line + 0.5, color=GREY, alpha=0.08, linewidth=0, zorder=0)
    if readings:
        right = ax.secondary_yaxis("right")
        right.set_yticks(range(len(readings)), readings)
        right.tick_params(length=0, labelsize=FONT)
        right.spines["right"].set_visible(False)
    return ax


def subtitle(notes: Sequence[str], letters: int) -> str:
    """The notes in a row, on as many lines as they need."""
    lines = [""]
    for note in notes:
        if lines[-1] and len(lines[-1]) + len(note) + 3 > letters:
            lines.append("")
        lines[-1] += " · " * bool(lines[-1]) + textwrap.fill(note, letters)
    return literal("\n".join(lines))


def title(ax: Axes, heading: str, notes: Sequence[str] = (), most: int = 70) -> None:
    """A heading, over the notes that say what was chosen, such as `View.notes`.

    The notes wrap at the width of the axes, or at `most` letters.
    """
    letters = int(np.clip(13 * ax.get_window_extent().width / ax.figure.dpi, 38, most))
    below = f"\n{subtitle(notes, letters)}" if notes else ""
    ax.set_title(literal(heading) + below, loc="left", fontsize=FONT + 1)


def headline(figure: Figure, heading: str, notes: Sequence[str]) -> None:
    """The title of a figure of several panels."""
    text = subtitle([heading, *notes], int(11 * figure.get_figwidth()))
    figure.suptitle(text, x=0.01, ha="left", fontsize=FONT + 2)


def side_legend(
    ax: Axes, handles: Sequence[Artist], names: Sequence[str], heading: str | None = None
) -> None:
    """A legend beside the axes, where it hides nothing."""
    legend = ax.legend(
        handles,
        ["?"] * len(names),  # matplotlib drops a name that starts with an underscore
        title=heading,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=FONT,
        title_fontsize=FONT,
        handlelength=1.2,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(literal(name))


def colour_key(ax: Axes, coloured: ScalarMappable, label: str) -> Colorbar:
    """A thin colour bar beside the axes, at most two and a half inches long."""
    inches = np.divide(ax.get_window_extent().size, ax.figure.dpi)
    share = min(2.5 / inches[1], 1)
    slot = ax.inset_axes((1.02, 1 - share, 0.12 / inches[0], share))
    key = ax.figure.colorbar(coloured, cax=slot)
    key.set_label(label, fontsize=FONT)
    slot.tick_params(labelsize=FONT, length=0)
    slot.spines[:].set_visible(False)
    return key


def zero_line(ax: Axes) -> None:
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=1)


def colours(values: Estimates) -> list[str]:
    """By sign, and grey where the sign is in doubt or the value is zero."""
    signed = np.where(values.mean > 0, POSITIVE, NEGATIVE)
    return list(np.where(values.in_doubt | (values.mean == 0), GREY, signed).ravel())


def whiskers(
    ax: Axes, low: Sequence[float] | np.ndarray, high: Sequence[float] | np.ndarray
) -> None:
    """A capped interval on each line, but for those of no width."""
    low, high = np.asarray(low), np.asarray(high)
    lines = np.flatnonzero(high > low)
    ax.hlines(lines, low[lines], high[lines], color=ink(), linewidth=1.1, zorder=4, gid="intervals")
    for ends in (low, high):
        ax.vlines(ends[lines], lines - 0.14, lines + 0.14, color=ink(), linewidth=1.1, zorder=4)


def bands(ax: Axes, ranges: Estimates | None, lines: Any = None, height: float = 0.86) -> None:
    """The refits' ranges, if there are any, as light bands behind the model's own values."""
    if ranges is None:
        return
    low, high = ranges.low.ravel(), ranges.high.ravel()
    y = np.arange(len(low)) if lines is None else np.ravel(lines)
    top, bottom = y - height / 2, y + height / 2
    corners = np.array([[low, top], [high, top], [high, bottom], [low, bottom]]).transpose(2, 0, 1)
    style: dict[str, Any] = {"facecolors": BAND, "alpha": 0.5, "linewidths": 0, "zorder": 0.8}
    ax.add_collection(PolyCollection(list(corners[np.isfinite(low)]), gid="refits", **style))


def slant_ticks(ax: Axes) -> None:
    for label in ax.get_xticklabels():
        label.set(rotation=40, ha="right", rotation_mode="anchor")


def fit_to_named(
    ax: Axes, values: Estimates, count: int, ranges: Estimates | None = None
) -> list[str]:
    """`keep_off` for a plot whose line `count`, if it has one, is the other features' sum."""
    ends = values.reach(ranges)
    if ends.shape[-1] == count:
        return []
    return keep_off(ax, np.append(ends[..., :count], 0), ends[..., count], count)


def keep_off(ax: Axes, named: Floats, others: Floats, line: int) -> list[str]:
    """Fit the axis to the `named` points, where the `others` on that line lie far outside them.

    An arrowhead marks each side that is cut. The result is the title's note on that, if any.
    """
    low, high = float(named.min()), float(named.max())
    span, limits = high - low, list(ax.get_xlim())
    cuts = (others.min() < low - ROOM * span, others.max() > high + ROOM * span)
    if not span or not any(cuts):
        return []
    for side, sign, marker in ((0, -1, "<"), (1, 1, ">")):
        edge = (low, high)[side] if cuts[side] else sign * np.max(sign * np.append(named, others))
        limits[side] = edge + sign * (0.12 if cuts[side] else 0.05) * span
        if cuts[side]:
            place = ax.get_yaxis_transform()
            ax.plot(
                0.012 + 0.976 * side,
                line,
                marker,
                color=ink(),
                transform=place,
                clip_on=False,
                zorder=5,
            )
    ax.set_xlim(limits[0], limits[1])
    return ["the other features run off the scale"]


def shades(values: Estimates) -> ScalarMappable:
    """From blue through white to orange, the same distance either side of zero."""
    most = float(np.abs(values.mean).max()) or 1.0
    colours = [NEGATIVE, "white", POSITIVE]
    return ScalarMappable(Normalize(-most, most), LinearSegmentedColormap.from_list("", colours))


def doubt_notes(view: View, mark: str) -> list[str]:
    """`mark` is how a part whose sign is in doubt is drawn."""
    doubt = view.estimates[0].in_doubt
    if doubt.any():
        return [f"{mark}: sign in doubt ({doubt.sum()} of {len(doubt)})"]
    return [] if view.exact else ["every sign is settled"]


def shaded_title(ax: Axes, heading: str, view: View, mark: str) -> None:
    title(ax, heading, [view.intervals, *view.notes, *doubt_notes(view, mark)])


def arviz_collection(
    data: xr.Dataset, axes: Sequence[Axes], along: xr.DataArray, **aes: Any
) -> Any:
    """A PlotCollection with one of `axes` for each entry of the coordinate `along`."""
    import arviz_plots
    import xarray as xr

    targets = np.empty(len(axes), object)
    targets[:] = axes
    layout = xr.Dataset(
        {"figure": np.array(axes[0].figure, object), "plot": (along.dims, targets)},
        coords={along.dims[0]: along.values},
    )
    return arviz_plots.PlotCollection(data, xr.DataTree(layout), backend="matplotlib", **aes)
