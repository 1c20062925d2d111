"""The parts of a context against the words of a language model's answer."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from bayeshap._plots import canvas, words
from bayeshap._plots.view import Estimates, View

COLUMN = 0.5  # inches
MOST_NUMBERS = 20  # columns that have room for the values as text


def sources(
    view: View, *, columns: list[str], ax: Axes | None = None, max_features: int | None = 12
) -> Axes:
    """`view` has an output for each of `columns`, which are the answer's words."""
    answers, generation = view.joint, view.record.description.generation
    assert generation is not None
    every = Estimates(answers.mean[0], *(end[0] for end in answers.interval(view.level)))
    count = len(view.split(max_features, fold=False)[0])
    order = np.argsort(-np.abs(every.mean).max(axis=1), kind="stable")
    shown = np.sort(order[:count])  # in the order of the context
    values, width = every[shown], len(columns)
    names = words.short_names(view.names, 48)
    labels = [words.literal(names[part]) for part in shown]
    inches = 1.8 + 0.07 * max(map(len, labels)) + min(COLUMN * width, 11)
    ax = canvas.axes(ax, max(inches, 6.5), 2.1 + 0.34 * count)
    shades = canvas.shades(values)
    colours = shades.to_rgba(np.where(values.in_doubt, 0, values.mean))
    ax.imshow(colours, aspect="auto", interpolation="nearest")
    largest = np.abs(values.mean).max()
    for (row, column), mean in np.ndenumerate(values.mean):
        if abs(mean) <= 0.05 * largest:
            continue
        if doubt := values.in_doubt[row, column]:
            corner = (column - 0.46, row - 0.44)
            style: dict[str, Any] = {"linestyle": "--", "linewidth": 0.8, "edgecolor": "black"}
            ax.add_patch(Rectangle(corner, 0.92, 0.88, fill=False, gid="in doubt", **style))
        if width <= MOST_NUMBERS:
            dark = not doubt and mean < -0.6 * largest
            ax.text(
                column,
                row,
                words.number(mean, largest, signed=True, digits=2),
                ha="center",
                va="center",
                fontsize=canvas.FONT - 1,
                color="white" if dark else "black",
            )
    ticks = [words.literal(words.short(column, 24)) for column in columns]
    slanted = max(map(len, ticks)) > (6 if width <= MOST_NUMBERS else 3)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(width), ticks, **(slant if slanted else {}))
    ax.set_yticks(range(count), labels)
    ax.set_xticks(np.arange(width + 1) - 0.5, minor=True)
    ax.set_yticks(np.arange(count + 1) - 0.5, minor=True)
    ax.grid(False)
    ax.grid(which="minor", color="0.88", linewidth=0.6)
    ax.tick_params(which="both", length=0)
    ax.spines[:].set_visible(False)
    ax.set_xlabel("The answer", fontsize=canvas.FONT + 1)
    bar = ax.figure.colorbar(shades, ax=ax, shrink=0.9)
    bar.set_label("Log-probability added", fontsize=canvas.FONT + 1)
    bar.ax.tick_params(labelsize=canvas.FONT)
    notes = [words.short(generation.question, 90)] if generation.question else []
    notes += [view.intervals, *["unshaded: sign in doubt"] * bool(values.in_doubt.any())]
    notes += [f"top {count:,} of {len(order):,} parts"] * (count < len(order))
    canvas.title(ax, "What each part adds to each word", notes)
    return ax
