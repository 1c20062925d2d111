"""One row's posterior beyond its intervals: each value's density, and the chance of each rank."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy.special import stdtrit

from bayeshap._core.checks import one_of
from bayeshap._core.pooled import Pooled
from bayeshap._core.posterior import Posterior
from bayeshap._core.spread import MANY
from bayeshap._core.types import Floats
from bayeshap._plots import canvas, words
from bayeshap._plots.view import View
from bayeshap._stats.ranks import rank_chances
from bayeshap._stopping.topk import TopK

HEIGHT = 0.8  # of every peak, in lines
ORDERS = {"magnitude": "largest in size", "positive": "most positive", "negative": "most negative"}
MOST_WRITTEN = 20  # features, beyond which the cells are too small for their numbers


def density(
    view: View,
    *,
    features: Sequence[str | int] | None = None,
    ax: Axes | None = None,
    max_features: int | None = 10,
) -> Axes:
    view = view.one_row()
    shown, rest = view.split(max_features, fold=False)
    cut = words.top(shown, rest)
    if features is not None:
        shown, cut = view.positions(features), []
    values, posterior = view.estimates[0, shown], view.answer.posterior
    ax = canvas.lined_axes(ax, words.labels(view, shown), words.readings(values), 0.42)
    drawn = None if posterior.samples is None else posterior.samples[..., view.output]
    if isinstance(view.joint, Pooled) and len(view.joint.members) >= MANY:
        drawn = view.draws(5 * len(view.joint.members))
    for line, (j, colour) in enumerate(zip(shown, canvas.colours(values), strict=True)):
        floor, low, high = line + HEIGHT / 2, values.low[line], values.high[line]
        if not high - low > 1e-9 * np.abs(values.mean).max():
            ax.vlines(values.mean[line], floor, floor - HEIGHT, colour, linewidth=1.5)
            continue
        x, height = _curve(posterior, drawn, j, view.output, view.level)
        top, inside = floor - HEIGHT * height / height.max(), np.linspace(low, high, 100)
        ax.plot(x, top, color=colour, linewidth=1.2)
        ax.fill_between(inside, floor, np.interp(inside, x, top), color=colour, alpha=0.4, lw=0)
    canvas.zero_line(ax)
    ax.set_xlabel(view.on_scale("Shapley value"))
    shaded = view.intervals if view.exact else f"shaded: {view.intervals}"
    canvas.title(ax, "Posterior densities, at equal height", [shaded, *view.notes, *cut])
    return ax


def _curve(
    posterior: Posterior, drawn: Floats | None, j: int, output: int, level: float
) -> tuple[Floats, Floats]:
    """Points, and the density at them up to a factor."""
    mean, spread = posterior.mean[j, output], posterior.spread[j, output]
    if drawn is not None:
        from arviz_stats.base import array_stats

        # Members repeat among the draws, which would make a bandwidth fitted to them too narrow.
        width = {} if posterior.samples is not None else {"bw": 0.3}
        z, height, _ = array_stats.kde((drawn[..., j].ravel() - mean) / spread, **width)
        return mean + spread * z, height
    dof = posterior.dof[j, output]
    z = np.linspace(-1, 1, 301) * -stdtrit(dof, min(0.001, (1 - level) / 4))
    return mean + spread * z, np.exp(-(dof + 1) / 2 * np.log1p(z**2 / dof))


def ranks(
    view: View, *, by: str | None = None, ax: Axes | None = None, max_features: int | None = 10
) -> Axes:
    if by is None:
        by = view.record.top_rule(TopK(1, view.record.description.ranking)).by
    one_of("by", by, tuple(ORDERS))
    view = view.one_row()
    chances = rank_chances(view.joint, by)[0, ..., view.output]
    count = len(view.split(max_features, fold=False)[0])
    order = np.argsort(chances @ np.arange(len(chances)), kind="stable")
    shown, rest = order[:count], order[count:]
    table = chances[shown, :count]
    ticks = {rank: str(rank + 1) for rank in range(0, count, -(-count // 25))}
    if len(rest):
        table = np.column_stack([table, chances[shown, count:].sum(axis=1)])
        ticks = {r: text for r, text in ticks.items() if r < count - count // 12}
        ticks[count] = f">{count}"

    ax = canvas.lined_axes(ax, words.labels(view, shown), pitch=0.34)
    columns = np.arange(table.shape[1] + 1) - 0.5
    mesh = ax.pcolormesh(
        columns, np.arange(count + 1) - 0.5, table, cmap="Blues", vmin=0, vmax=1,
        edgecolors="white", linewidth=0.5,
    )  # fmt: skip
    if count <= MOST_WRITTEN:
        for line, rank in np.argwhere(table >= 0.005):
            chance = table[line, rank]
            text = ">99" if chance >= 0.995 and not view.exact else f"{100 * chance:.0f}"
            colour, size = "white" if chance > 0.55 else "black", canvas.FONT - 2 * (count > 12)
            ax.text(rank, line, text, ha="center", va="center", color=colour, fontsize=size)
    else:
        canvas.colour_key(ax, mesh, "Chance")
    ax.set_xticks(list(ticks), list(ticks.values()))
    ax.set_ylim(count - 0.5, -0.5)
    ax.tick_params(length=0)
    ax.spines["bottom"].set_visible(False)
    ax.set_xlabel(f"Rank (1 is the {ORDERS[by]})")
    heading = "Chance of each rank" + ", in percent" * (count <= MOST_WRITTEN)
    canvas.title(ax, heading, [*view.notes, *words.top(shown, rest)])
    return ax
