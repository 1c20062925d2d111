"""The chance that each feature holds each rank."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from bayeshap._core.checks import one_of
from bayeshap._games.loss import GlobalProblem
from bayeshap._plots import canvas, words
from bayeshap._plots.view import View
from bayeshap._stats.ranks import rank_chances
from bayeshap._stopping.topk import TopK

ORDERS = {"magnitude": "largest in size", "positive": "most positive", "negative": "most negative"}
MOST_WRITTEN = 20  # features, beyond which the cells are too small for their numbers


def ranks(
    view: View, *, by: str | None = None, ax: Axes | None = None, max_features: int | None = 10
) -> Axes:
    if by is None:
        rule = view.record.settings.rule
        leaves = () if rule is None else rule._leaves()
        usual = "positive" if isinstance(view.record.problem, GlobalProblem) else "magnitude"
        by = next((leaf.by for leaf in leaves if isinstance(leaf, TopK)), usual)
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
