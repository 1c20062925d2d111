"""The values against the features' own cells: the beeswarm and the dependence plot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from bayeshap._core.checks import position
from bayeshap._core.types import Bools, Floats
from bayeshap._plots import canvas, words
from bayeshap._plots.cells import Column
from bayeshap._plots.view import Estimates, PairView, View

ROWS_A_TERM = 12  # for each term of a feature's own curve
MOST_KNOTS = 8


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
    notes += canvas.fit_to_named(ax, values, len(shown))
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


def scatter(
    view: View,
    *,
    feature: str | int | None = None,
    color: str | int | None = None,
    ax: Axes | None = None,
) -> Axes:
    require_cells(view, "plot.forest() or plot.bar()")
    j = view.split(1)[0][0] if feature is None else position("feature", feature, view.names)
    values, other = view.estimates[:, j], None
    why: list[str] = []
    if color == "auto" and color not in view.names:
        other, why = _partner(view, j)
    elif color is not None:
        other = position("feature", color, view.names)
    ax, marks = dependence(view, values, j, other, ax)
    ax.set_ylabel("Shapley value")
    notes = [view.intervals, *view.notes, *why, *marks]
    canvas.title(ax, f"Dependence on {words.short(view.names[j], 44)}", notes)
    return ax


def _partner(view: View, feature: int) -> tuple[int | None, list[str]]:
    """The feature to colour by, and a note on how it was chosen."""
    if len(view.names) < 2:
        return None, []
    if view.record.settings.order == 2:
        return PairView(view).partner(feature), ["colour: its strongest interaction"]
    columns = [
        Column.of(column, len(canvas.SERIES)) for column in zip(*view.cells or [], strict=True)
    ]
    partner = likeliest_partner(view.estimates.mean[:, feature], columns, feature)
    return partner, ["colour: the likeliest interaction, which order=2 would measure"]


def require_cells(view: View, instead: str) -> None:
    if not view.record.description.per_row or view.one_row().cells is None:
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


def likeliest_partner(values: Floats, columns: Sequence[Column], feature: int) -> int:
    """The column that best explains what the feature's own cells leave of its `values` (rows,).

    Without interactions a value is a function of its own cell. So the values are regressed on a
    curve in that cell, and then also on each other column and its product with the cell. The
    least residual variance wins.
    """
    own = _terms(columns[feature])
    knots = min(len(values) // ROWS_A_TERM, MOST_KNOTS)
    curve = [np.ones((len(values), 1)), own]
    if columns[feature].levels is None:
        cuts = np.quantile(own[:, 0], np.linspace(0, 1, knots + 2)[1:-1])
        curve.append(np.maximum(own[:, :1], cuts))
    variances = np.full(len(columns), np.inf)
    for other, column in enumerate(columns):
        if other != feature:
            terms = _terms(column)
            products = (own[:, :, None] * terms[:, None]).reshape(len(values), -1)
            design = np.hstack([*curve, terms, products])
            fit, _, rank, _ = np.linalg.lstsq(design, values)
            squares = ((values - design @ fit) ** 2).sum()
            variances[other] = squares / (len(values) - rank) if rank < len(values) else 1e300
    return int(variances.argmin())


def _terms(column: Column) -> Floats:
    """(rows, terms) a flag for each level, or else the number and a flag for a missing one."""
    if column.levels is not None:
        return np.asarray(column.numbers[:, None] == np.arange(len(column.levels)), float)
    return np.column_stack([np.nan_to_num(column.shades, nan=0.5), column.missing])
