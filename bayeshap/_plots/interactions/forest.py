"""The largest pairs, each as a point on its interval."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from bayeshap._core.feature_pairs import pair_members
from bayeshap._plots import canvas, words
from bayeshap._plots.interactions.pairs import PairView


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
    ax.set_xlabel(pairs.label)
    cut = [f"top {len(shown):,} of {len(first):,} pairs"] * (len(shown) < len(first))
    canvas.title(ax, "Interactions", [pairs.view.intervals, *pairs.notes("hollow", values, *cut)])
    return ax
