"""Pictures of the interactions between two features."""

from __future__ import annotations

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path

from bayeshap._core.checks import position
from bayeshap._core.feature_pairs import pair_members, pair_place
from bayeshap._plots import canvas, words
from bayeshap._plots.dependence import dependence, require_cells
from bayeshap._plots.view import PairView

MOST_WRITTEN = 10  # features, beyond which the cells are too small for their numbers
MOST_HATCHED = 30  # beyond which hatching would hide the settled cells, so the others are blank
SIGNED = LinearSegmentedColormap.from_list("signed", [canvas.NEGATIVE, "#F7F7F7", canvas.POSITIVE])
ABSOLUTE = LinearSegmentedColormap.from_list("absolute", ["#F7F7F7", canvas.SERIES[2]])
WIDEST = 7.0  # in points: the line of the largest pair
DASHES = (0, (2, 1.5))


def forest(pairs: PairView, *, ax: Axes | None = None, max_pairs: int | None = 15) -> Axes:
    shown, names = pairs.strongest_pairs(max_pairs), words.short_names(pairs.view.names, 24)
    values, (first, second) = pairs.overall[shown], pair_members(pairs.d)
    labels = [f"{names[first[pair]]} & {names[second[pair]]}" for pair in shown]
    ax = canvas.lined_axes(ax, labels, words.readings(values, signed=pairs.signed))
    lines, colours = np.arange(len(shown)), canvas.colours(values)
    if not pairs.signed:
        colours = [each if each == canvas.GREY else canvas.SERIES[2] for each in colours]
    faces = [
        ax.get_facecolor() if doubt else colour
        for doubt, colour in zip(values.in_doubt, colours, strict=True)
    ]
    ax.hlines(lines, values.low, values.high, colors=colours, linewidth=2, gid="intervals")
    ax.scatter(values.mean, lines, s=22, facecolors=faces, edgecolors=colours, zorder=3)
    canvas.zero_line(ax)
    ax.set_xlabel(pairs.view.on_scale(pairs.label))
    cut = [f"top {len(shown):,} of {len(first):,} pairs"] * (len(shown) < len(first))
    canvas.title(ax, "Interactions", [pairs.view.intervals, *pairs.notes("hollow", values, *cut)])
    return ax


def heatmap(pairs: PairView, *, ax: Axes | None = None, max_features: int | None = 15) -> Axes:
    shown = pairs.strongest_features(max_features)
    count, names = len(shown) - 1, words.short_names(pairs.view.names, 24)
    y, x = np.tril_indices(count)
    values = pairs.between(shown[y + 1], shown[x])
    largest, doubt = float(np.abs(values.mean).max()), values.in_doubt
    hatched, table = len(shown) <= MOST_HATCHED, np.full((count, count), np.nan)
    table[y, x] = values.mean

    side = float(np.clip(0.55 * count, 2.8, max(4.8, 0.14 * count)))
    letters = 0.07 * max(len(names[j]) for j in shown)
    ax = canvas.axes(ax, side + letters + 1.9, side + 0.75 * letters + 1.2)
    edges, top = np.arange(count + 1) - 0.5, largest or 1.0
    mesh = ax.pcolormesh(
        edges, edges, table, cmap=SIGNED if pairs.signed else ABSOLUTE,
        vmin=-top * pairs.signed, vmax=top,
    )  # fmt: skip
    frames = [Rectangle((i - 0.5, j - 0.5), 1, 1) for i, j in zip(x, y, strict=True)]
    doubtful = [frame for frame, each in zip(frames, doubt, strict=True) if each]
    marks = PatchCollection(doubtful, linewidth=0, edgecolor="#B5B5B5", gid="in doubt")
    marks.set(facecolor=(1, 1, 1, 0.55) if hatched else "#D4D4D4", hatch="////" * hatched)
    ax.add_collection(marks)
    ax.add_collection(PatchCollection(frames, facecolor="none", edgecolor="white", linewidth=0.6))
    if len(shown) <= MOST_WRITTEN:
        for i, j, value, unsure in zip(x.tolist(), y.tolist(), values.mean, doubt, strict=True):
            dark = abs(value) > 0.7 * top and not unsure
            text = words.number(value, largest, digits=2) if value else "0"
            colour = "white" if dark else "#555555" if unsure else "black"
            ax.text(i, j, text, ha="center", va="center", color=colour, fontsize=canvas.FONT - 1)

    labels, size = [words.literal(names[j]) for j in shown], canvas.FONT - 2 * (count > 25)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(count), labels[:-1], **(slant if count <= 25 else {"rotation": 90}))
    ax.set_yticks(range(count), labels[1:])
    ax.tick_params(length=0, labelsize=size)
    ax.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    ax.spines[:].set_visible(False)
    ax.grid(False)
    canvas.colour_key(ax, mesh, pairs.view.on_scale(pairs.label))
    cut = [f"the {len(shown)} of {pairs.d} features that interact most"] * (len(shown) < pairs.d)
    canvas.title(ax, "Interactions", pairs.notes("hatched" if hatched else "grey", values, *cut))
    return ax


def network(
    pairs: PairView,
    *,
    ax: Axes | None = None,
    max_features: int | None = 12,
    max_pairs: int | None = 20,
) -> Axes:
    shown = np.sort(pairs.strongest_features(max_features))
    edges = pairs.strongest_pairs(max_pairs, among=shown)
    edges = edges[pairs.overall.mean[edges] != 0][::-1]  # the largest on top
    values, names = pairs.overall[edges], words.short_names(pairs.view.names, 20)
    largest = float(np.abs(values.mean).max(initial=0))
    angles = np.zeros(pairs.d)
    angles[shown] = np.pi / 2 - 2 * np.pi * (np.arange(len(shown)) + 0.5) / len(shown)
    places = np.column_stack([np.cos(angles), np.sin(angles)])

    radius, letters = max(1.7, 0.035 * len(shown)), 0.07 * max(len(names[j]) for j in shown)
    crowded = len(shown) > 16
    across, up = 1.2 + letters / radius, 1.2 + crowded * letters / radius
    ax = canvas.axes(ax, 2 * radius * across + 1.7, 2 * radius * up + 0.9)
    colours = canvas.colours(values)
    if not pairs.signed:
        colours = [each if each == canvas.GREY else canvas.SERIES[2] for each in colours]
    ends = np.column_stack(pair_members(pairs.d))[edges]
    for (i, j), value, doubt, colour in zip(
        ends, values.mean, values.in_doubt, colours, strict=True
    ):
        bend = 0.25 * (places[i] + places[j])
        curve = Path([places[i], bend, places[j]], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        line = PathPatch(curve, fill=False, color=colour, alpha=0.85)
        line.set(linewidth=max(WIDEST * abs(value) / largest, 0.5))
        line.set(linestyle=DASHES if doubt else "-", gid="in doubt" if doubt else "settled")
        ax.add_patch(line)

    sizes = np.abs(pairs.view.estimates.mean).mean(axis=0)[shown]
    areas = 12 + (90 if crowded else 260) * sizes / (sizes.max() or 1)
    ax.scatter(
        places[shown, 0], places[shown, 1], s=areas, color=canvas.ink(), linewidths=0, zorder=3
    )
    for j in shown:
        left, turn = places[j, 0] < 0, np.degrees(angles[j])
        ax.text(
            1.11 * places[j, 0], 1.11 * places[j, 1], words.literal(names[j]),
            fontsize=canvas.FONT - crowded, ha="right" if left else "left", va="center",
            rotation=(turn + 180 * left) * crowded, rotation_mode="anchor",
        )  # fmt: skip
    ax.set(xlim=(-across, across), ylim=(-up, up), aspect="equal")
    ax.set_axis_off()
    if largest:
        _legend(ax, pairs, largest)
    counts = (
        f"{len(edges)} of {len(pairs.overall.mean):,} pairs" if largest else "no pair interacts"
    )
    cut = [f"{len(shown)} of {pairs.d} features"] * (len(shown) < pairs.d)
    notes = pairs.notes("dashed", values, counts, *cut, "dots: the size of the Shapley values")
    canvas.title(ax, "Interactions", notes)
    return ax


def _legend(ax: Axes, pairs: PairView, largest: float) -> None:
    shares = (1, 0.3, -0.3, -1) if pairs.signed else (1, 0.5, 0.2)
    above = canvas.POSITIVE if pairs.signed else canvas.SERIES[2]
    handles: list[Artist] = [
        Line2D(
            [], [], color=above if share > 0 else canvas.NEGATIVE,
            linewidth=WIDEST * abs(share), solid_capstyle="butt",
        )
        for share in shares
    ]  # fmt: skip
    texts = [words.number(s * largest, largest, signed=pairs.signed, digits=2) for s in shares]
    canvas.side_legend(ax, handles, texts, "Index" if pairs.signed else "Mean |index|")


def scatter(
    pairs: PairView,
    *,
    a: str | int | None = None,
    b: str | int | None = None,
    ax: Axes | None = None,
) -> Axes:
    view = pairs.view
    require_cells(view, "plot.forest() or plot.heatmap()")
    i, j = (None if each is None else position("feature", each, view.names) for each in (a, b))
    if i is None:
        i = int(pairs.strongest_features(2)[0]) if j is None else pairs.partner(j)
    j = pairs.partner(i) if j is None else j
    if i == j:
        raise ValueError(f"A pair is of two different features, and both are {view.names[i]!r}.")
    values = pairs.estimates[:, pair_place(i, j, pairs.d)]
    ax, marks = dependence(view, values, i, j, ax, hollow=values.in_doubt)
    ax.set_ylabel(view.on_scale("Interaction index"))
    names = " and ".join(words.short(view.names[each], 24) for each in (i, j))
    notes = [view.intervals, *pairs.notes("hollow", values, *marks)]
    canvas.title(ax, f"Interaction of {names}", notes)
    return ax
