"""The features on a circle, joined by their largest pairs."""

from __future__ import annotations

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from bayeshap._core.feature_pairs import pair_members
from bayeshap._plots import canvas, words
from bayeshap._plots.interactions.pairs import PairView

WIDEST = 7.0  # in points: the line of the largest pair
DASHES = (0, (2, 1.5))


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
