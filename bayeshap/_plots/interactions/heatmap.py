"""A cell for each pair."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle

from bayeshap._plots import canvas, words
from bayeshap._plots.interactions.pairs import PairView

MOST_WRITTEN = 10  # features, beyond which the cells are too small for their numbers
MOST_HATCHED = 30  # beyond which hatching would hide the settled cells, so the others are blank
SIGNED = LinearSegmentedColormap.from_list("signed", [canvas.NEGATIVE, "#F7F7F7", canvas.POSITIVE])
ABSOLUTE = LinearSegmentedColormap.from_list("absolute", ["#F7F7F7", canvas.SERIES[2]])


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
    canvas.colour_key(ax, mesh, pairs.label)
    cut = [f"the {len(shown)} of {pairs.d} features that interact most"] * (len(shown) < pairs.d)
    canvas.title(ax, "Interactions", pairs.notes("hatched" if hatched else "grey", values, *cut))
    return ax
