"""Every row's value for each feature, coloured by the feature's own value."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from bayeshap._core.types import Floats
from bayeshap._plots import canvas, others, words
from bayeshap._plots.cells import Column
from bayeshap._plots.view import View


def beeswarm(view: View, *, ax: Axes | None = None, max_features: int | None = 15) -> Axes:
    shown, rest = view.split(max_features)
    values, cells = view.folded(shown, rest), view.cells
    ax = canvas.lined_axes(ax, words.labels(view, shown, rest), pitch=0.38)
    n, count = values.mean.shape
    size = float(np.clip(160 / np.sqrt(n), 4, 22))
    step = float(np.ptp(values.mean)) / 70 or 1.0
    y = np.column_stack([i + _swarm(values.mean[:, i], step) for i in range(count)])
    shades, missing = np.full((n, count), np.nan), np.zeros((n, count), bool)
    for line, j in enumerate(shown if cells and n > 1 else ()):
        column = Column.of([row[j] for row in cells or ()])
        missing[:, line] = column.missing
        if column.levels is None or len(column.levels) == 2 == len(
            {"False", "True", *column.levels}
        ):
            shades[:, line] = column.shades

    low, high, alpha = values.low.ravel(), values.high.ravel(), np.clip(4 / np.sqrt(n), 0.15, 0.7)
    ax.hlines(y.ravel(), low, high, canvas.GREY, linewidth=0.7, alpha=alpha, gid="intervals")
    ordered, notes = ~np.isnan(shades), [view.intervals, *view.notes]
    plain = ~ordered & ~missing
    ax.scatter(values.mean[plain], y[plain], size, "#666666", marker="s", linewidths=0, zorder=3)
    if ordered.any():
        dots = ax.scatter(
            values.mean[ordered], y[ordered], size, shades[ordered], cmap=canvas.SHADES,
            vmin=0, vmax=1, linewidths=0, zorder=3,
        )  # fmt: skip
        key = canvas.colour_key(ax, dots, "Feature's own value")
        key.set_ticks([0, 1], labels=["low", "high"])
        notes += ["grey square: a category or group"] * bool(plain.any())
    if missing.any():
        x = values.mean[missing]
        ax.scatter(x, y[missing], size, canvas.ink(), marker="x", linewidths=0.8, zorder=3)
        notes.append("cross: missing")
    canvas.zero_line(ax)
    notes += others.fit_to_named(ax, values, len(shown))
    ax.set_xlabel("Shapley value")
    canvas.title(ax, "Shapley values of each row", notes)
    return ax


def _swarm(x: Floats, step: float) -> Floats:
    """Offsets within ±0.38 that spread out the points less than `step` apart."""
    bins = np.floor((x - x.min()) / step)
    order = np.lexsort((np.random.default_rng(0).random(len(x)), bins))
    place = np.empty(len(x))
    place[order] = np.arange(len(x)) - np.searchsorted(bins[order], bins[order])
    offsets: Floats = np.ceil(place / 2) * (-1) ** place
    return offsets * min(0.11, 0.38 / max(float(np.abs(offsets).max()), 1))
