"""The values against the features' own cells: the beeswarm and the dependence plot."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, num2date

from bayeshap._core.checks import position
from bayeshap._core.types import Bools, Floats
from bayeshap._plots import canvas, words
from bayeshap._plots.cells import Column, column_of
from bayeshap._plots.view import Estimates, PairView, View

MOST_ROWS = 1000  # in a beeswarm; of more, it draws a sample
MOST_DOTS = 20_000  # the same, in a dependence plot
MOST_TICKS = 20
ROWS_A_TERM = 12  # for each term of a feature's own curve
MOST_KNOTS = 8


def beeswarm(view: View, *, ax: Axes | None = None, max_features: int | None = 15) -> Axes:
    shown, rest = view.split(max_features)
    view = view.sample(MOST_ROWS, shown)
    values = view.folded(shown, rest)
    ax = canvas.lined_axes(ax, words.labels(view, shown, rest), pitch=0.38)
    n, count = values.mean.shape
    size = float(np.clip(160 / np.sqrt(n), 4, 22))
    step = float(np.ptp(values.mean[:, : len(shown)])) / 70 or 1.0
    x = values.mean
    y = np.column_stack([i + _swarm(x[:, i], step) for i in range(count)])
    shades, missing = np.full((n, count), np.nan), np.zeros((n, count), bool)
    for line, j in enumerate(shown if view.description.has_cells and n > 1 else ()):
        column = column_of(view, j)
        missing[:, line] = column.missing
        if column.ordered:
            shades[:, line] = column.shades

    if not view.exact:
        low, high = values.low.ravel(), values.high.ravel()
        alpha = np.clip(4 / np.sqrt(n), 0.15, 0.7)
        ax.hlines(y.ravel(), low, high, canvas.GREY, linewidth=0.7, alpha=alpha, gid="intervals")
    ordered, notes = ~np.isnan(shades), [view.intervals, *view.notes]
    plain = ~ordered & ~missing
    ax.scatter(x[plain], y[plain], size, "#666666", marker="s", linewidths=0, zorder=3)
    if ordered.any():
        dots = ax.scatter(
            x[ordered], y[ordered], size, shades[ordered], cmap=canvas.SHADES,
            vmin=0, vmax=1, linewidths=0, zorder=3,
        )  # fmt: skip
        key = canvas.colour_key(ax, dots, "Feature's own value")
        key.set_ticks([0, 1], labels=["low", "high"])
        notes += ["grey square: a category or group"] * bool(plain.any())
    if missing.any():
        cross: dict[str, Any] = {"marker": "x", "linewidths": 0.7, "zorder": 3}
        ax.scatter(x[missing], y[missing], 1.3 * size, canvas.MISSING, **cross)
        notes.append("pink cross: missing")
    canvas.zero_line(ax)
    notes += canvas.fit_to_named(ax, values, len(shown))
    ax.set_xlabel(view.on_scale("Shapley value"))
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
    view = view.sample(MOST_DOTS, np.array([j]))
    values, other = view.estimates[:, j], None
    why: list[str] = []
    if color == "auto" and color not in view.names:
        other, why = _partner(view, j)
    elif color is not None:
        other = position("feature", color, view.names)
    ax, marks = dependence(view, values, j, other, ax)
    ax.set_ylabel(view.on_scale("Shapley value"))
    notes = [view.intervals, *view.notes, *why, *marks]
    canvas.title(ax, f"Dependence on {words.short(view.names[j], 44)}", notes)
    return ax


def _partner(view: View, feature: int) -> tuple[int | None, list[str]]:
    """The feature to colour by, and a note on how it was chosen."""
    if len(view.names) < 2:
        return None, []
    if view.record.settings.order == 2:
        return PairView(view).partner(feature), ["colour: its strongest interaction"]
    columns = [column_of(view, j, len(canvas.SERIES)) for j in range(len(view.names))]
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
    ax, column, notes = canvas.axes(ax), column_of(view, feature), []
    x = _level_places(ax, column) if column.levels is not None else _number_places(ax, column)
    size, alpha = np.clip(200 / np.sqrt(len(x)), 5, 26), np.clip(8 / np.sqrt(len(x)), 0.25, 0.9)
    if not view.exact:
        low, high = values.low, values.high
        ax.vlines(x, low, high, canvas.GREY, linewidth=1, alpha=alpha, gid="intervals")
    style = {"s": size, "linewidths": 0, "zorder": 3}
    if color is None:
        ax.scatter(x, values.mean, color=canvas.NEGATIVE, **style)
    else:
        by = column_of(view, color, len(canvas.SERIES))
        _coloured(ax, x, values.mean, by, by.label(view.names[color]), style)
        notes += ["pink cross: missing"] * bool(by.missing.any())
        hollow = None if hollow is None else hollow & ~by.missing
    if hollow is not None and hollow.any():
        hole: dict[str, Any] = style | {
            "s": 0.25 * size,
            "color": ax.get_facecolor(),
            "gid": "in doubt",
        }
        ax.scatter(x[hollow], values.mean[hollow], **hole)
    ax.axhline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
    ax.set_xlabel(column.label(view.names[feature]))
    return ax, notes


def _jitter(n: int) -> Floats:
    return np.random.default_rng(0).uniform(-0.25, 0.25, n) * (n > 1)


def _level_places(ax: Axes, column: Column) -> Floats:
    """Each row's x, with the ticks to read it by. Missing cells come after the last level."""
    levels = [*(column.levels or ()), *["missing"] * bool(column.missing.any())]
    ticks = np.arange(len(levels))[:: -math.ceil(len(levels) / MOST_TICKS)][::-1]
    ax.set_xticks(ticks, [words.literal(levels[tick]) for tick in ticks])
    if len(ticks) * max(map(len, levels)) > 10 * ax.get_window_extent().width / ax.figure.dpi:
        canvas.slant_ticks(ax)
    ax.set_xlim(-0.6, len(levels) - 0.4)
    return np.nan_to_num(column.numbers, nan=len(levels) - 1) + _jitter(len(column.numbers))


def _number_places(ax: Axes, column: Column) -> Floats:
    """As `_level_places`. Infinite and missing cells get shaded slots beyond the scale's ends."""
    x, finite = column.numbers.copy(), np.isfinite(column.numbers)
    if column.dates:
        _as_dates(ax.xaxis)
    if finite.all():
        return x
    low, high = (x[finite].min(), x[finite].max()) if finite.any() else (0.0, 0.0)
    span = (high - low) or abs(high) or 1.0
    ends, width = [low - 0.06 * span, high + 0.06 * span], 0.15 * span
    ax.set_xlim(ends[0], ends[1])
    ticks = [tick for tick in ax.get_xticks() if ends[0] < tick < ends[1] and finite.any()]
    texts = ax.xaxis.get_major_formatter().format_ticks(ticks)
    if ax.xaxis.get_major_formatter().get_offset():  # which fixed labels would lose
        texts = [f"{tick:.10g}" for tick in ticks]
        if column.dates:
            texts = [f"{day:%Y-%m-%d %H:%M}" for day in num2date(ticks)]  # type: ignore[no-untyped-call]
        if all(text.endswith(" 00:00") for text in texts):
            texts = [text.removesuffix(" 00:00") for text in texts]
    slots = (
        (f"{words.MINUS}∞", 0, x == -np.inf),
        ("+∞", 1, x == np.inf),
        ("missing", 1, np.isnan(x)),
    )
    for name, side, rows in slots:
        if rows.any():
            middle = ends[side] + (side - 0.5) * width
            x[rows] = middle + width * _jitter(len(x))[rows]
            ax.axvspan(
                middle - 0.46 * width, middle + 0.46 * width, color=canvas.GREY, alpha=0.12, lw=0
            )
            ends[side] += (2 * side - 1) * width
            ticks, texts = [*ticks, middle], [*texts, name]
    ax.set_xticks(ticks, texts)
    ax.set_xlim(ends[0], ends[1])
    if len(ticks) * max(map(len, texts)) > 14 * ax.get_window_extent().width / ax.figure.dpi:
        canvas.slant_ticks(ax)
    return x


def _as_dates(axis: Axis) -> None:
    locator = AutoDateLocator()  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _coloured(ax: Axes, x: Floats, y: Floats, by: Column, name: str, style: Any) -> None:
    gone = by.missing
    ax.scatter(x[gone], y[gone], color=canvas.MISSING, marker="x", **{**style, "linewidths": 0.8})
    if by.levels is None or (by.ordered and len(by.levels) > 2):
        finite = by.numbers[np.isfinite(by.numbers)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
        shades = by.numbers[~gone].clip(low, high)  # an infinite cell takes the colour of its end
        dots = ax.scatter(x[~gone], y[~gone], c=shades, cmap=canvas.SHADES, **style)
        key = canvas.colour_key(
            ax, dots, name + " (∞ at the ends)" * bool(np.isinf(by.numbers).any())
        )
        if by.levels is not None:
            ticks = range(0, len(by.levels), math.ceil(len(by.levels) / 10))
            key.set_ticks(list(ticks), labels=[words.literal(by.levels[i]) for i in ticks])
        elif by.dates:
            _as_dates(key.ax.yaxis)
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
    if columns[feature].ordered:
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
    if not column.ordered and column.levels is not None:
        return np.asarray(column.numbers[:, None] == np.arange(len(column.levels)), float)
    return np.column_stack([np.nan_to_num(column.shades, nan=0.5), column.missing])
