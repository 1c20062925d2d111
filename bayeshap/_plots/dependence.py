"""Each row's estimate, with its interval, against a feature's own value in that row."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from bayeshap._core.types import Bools, Floats
from bayeshap._plots import canvas, words
from bayeshap._plots.cells import Column
from bayeshap._plots.view import Estimates, View


def require_cells(view: View, instead: str) -> None:
    if not view.record.problem.per_row or view.one_row().cells is None:
        raise ValueError(
            f"A dependence plot needs rows of a table, each with its own value of the feature, "
            f"and this result has none. Use {instead}."
        )


def dependence(
    view: View,
    values: Estimates,
    feature: int,
    color: int | None,
    ax: Axes | None,
    hollow: Bools | None = None,
) -> tuple[Axes, list[str]]:
    """`values` (rows,) against a feature's own values. Gives the notes on its marks too."""
    ax, cells, notes = canvas.axes(ax), view.cells or [], []
    x = _places(ax, Column.of([row[feature] for row in cells]))
    size, alpha = np.clip(200 / np.sqrt(len(x)), 5, 26), np.clip(8 / np.sqrt(len(x)), 0.25, 0.9)
    ax.vlines(x, values.low, values.high, canvas.GREY, linewidth=1, alpha=alpha, gid="intervals")
    style = {"s": size, "linewidths": 0, "zorder": 3}
    if color is None:
        ax.scatter(x, values.mean, color=canvas.NEGATIVE, **style)
    else:
        by = Column.of([row[color] for row in cells], len(canvas.SERIES))
        _coloured(ax, x, values.mean, by, words.literal(words.short(view.names[color])), style)
        notes += ["cross: missing"] * bool(by.missing.any())
        hollow = None if hollow is None else hollow & ~by.missing
    if hollow is not None and hollow.any():
        hole: dict[str, Any] = style | {
            "s": 0.25 * size,
            "color": ax.get_facecolor(),
            "gid": "in doubt",
        }
        ax.scatter(x[hollow], values.mean[hollow], **hole)
    ax.axhline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
    ax.set_xlabel(words.literal(words.short(view.names[feature], 44)))
    return ax, notes


def _places(ax: Axes, column: Column) -> Floats:
    """Each row's x, with the ticks to read it by. Missing values get a slot of their own."""
    x, missing = column.numbers.copy(), column.missing
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(x)) * (len(x) > 1)
    if column.levels is not None or missing.all():
        levels = [*(column.levels or ()), *["missing"] * bool(missing.any())]
        x[missing] = len(levels) - 1
        ax.set_xticks(range(len(levels)), [words.literal(level) for level in levels])
        if len(levels) * max(map(len, levels)) > 70:
            for label in ax.get_xticklabels():
                label.set(rotation=40, ha="right", rotation_mode="anchor")
        ax.set_xlim(-0.6, len(levels) - 0.4)
        return x + jitter
    if column.dates:
        locator = AutoDateLocator()  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    if missing.any():
        low, high = np.nanmin(x), np.nanmax(x)
        span = (high - low) or abs(high) or 1.0
        edge, end = high + 0.06 * span, high + 0.2 * span
        x[missing] = (edge + end) / 2 + 0.16 * span * jitter[missing]
        ax.set_xlim(low - 0.05 * span, end)
        ticks = [tick for tick in ax.get_xticks() if low - 0.05 * span <= tick < edge]
        texts = ax.xaxis.get_major_formatter().format_ticks(ticks)
        if ax.xaxis.get_major_formatter().get_offset() and not column.dates:
            texts = [f"{tick:.10g}" for tick in ticks]
        ax.set_xticks([*ticks, (edge + end) / 2], [*texts, "missing"])
        ax.axvspan(edge, end, color=canvas.GREY, alpha=0.12, linewidth=0)
    return x


def _coloured(ax: Axes, x: Floats, y: Floats, by: Column, name: str, style: Any) -> None:
    gone = by.missing
    ax.scatter(x[gone], y[gone], color=canvas.ink(), marker="x", **{**style, "linewidths": 0.8})
    if by.levels is None:
        dots = ax.scatter(x[~gone], y[~gone], c=by.numbers[~gone], cmap=canvas.SHADES, **style)
        key = canvas.colour_key(ax, dots, name)
        if by.dates:
            key.ax.yaxis_date()
        return
    handles = [
        ax.scatter(x[by.numbers == i], y[by.numbers == i], color=colour, marker=marker, **style)
        for i, colour, marker in zip(
            range(len(by.levels)), canvas.SERIES, canvas.MARKERS, strict=False
        )
    ]
    canvas.side_legend(ax, handles, by.levels, name)
