"""The intervals from round to round, and how far they have to go."""

from __future__ import annotations

import arviz_plots
import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayeshap._core.types import Ints
from bayeshap._plots import canvas, words
from bayeshap._plots.arviz import collection
from bayeshap._plots.view import View
from bayeshap._plots.widths import hardest, history_of, rounds_of, rule_for, widths
from bayeshap._stopping.rule import Rule

MOST_ROUNDS = 6  # in the forest


def convergence(view: View, *, until: Rule | None = None, max_features: int | None = 8) -> Figure:
    rule = rule_for(view, until)
    view = view.one_row(*hardest(view))
    shown, rest = view.split(max_features, fold=False)
    names = words.labels(view, shown)
    pitch = 0.22 + 0.045 * min(len(history_of(view.answer)), MOST_ROUNDS)
    figure = canvas.figure(9.8 + 0.07 * max(map(len, names)), max(1.7 + pitch * len(shown), 4.6))
    left, right = figure.subplots(1, 2, width_ratios=(1.15, 1))
    _narrowing(canvas.lined_axes(left, names), view, shown)
    canvas.title(
        left, f"{100 * view.level:.6g}% credible intervals, round by round", words.top(shown, rest)
    )
    if len(shown) > 12:
        right.set_box_aspect(1)
        right.set_anchor("N")
    widths(canvas.tidy(right), view, rule)
    canvas.headline(figure, "Convergence", view.notes)
    return figure


def _narrowing(ax: Axes, view: View, shown: Ints) -> None:
    """ArviZ's forest, given the exact ends of each interval and not draws from it."""
    history = history_of(view.answer)
    picked = np.unique(np.linspace(0, len(history) - 1, MOST_ROUNDS).round().astype(int))
    values = rounds_of(view.answer, view.output, view.level)[picked][:, shown]
    dims, coords = ("feature", "round"), {"feature": np.arange(len(shown)), "round": picked}
    point = xr.Dataset({"shapley": (dims, values.mean.T)}, coords)
    ends = xr.Dataset(
        {"shapley": ((*dims, "ci_bound"), np.stack([values.low.T, values.high.T], axis=-1))},
        {**coords, "ci_bound": ["lower", "upper"]},
    )
    lines = np.arange(len(shown))[:, None] + 0.84 * (
        (np.arange(len(picked)) + 0.5) / len(picked) - 0.5
    )
    colours = [to_hex(colormaps["Blues"](x)) for x in np.linspace(0.95, 0.4, len(picked))[::-1]]
    posterior = point.expand_dims(chain=1, draw=1)
    arviz_plots.plot_forest(
        xr.DataTree.from_dict({"posterior": posterior}),
        combined=True,
        labels=[],
        sample_dims=["chain", "draw"],
        plot_collection=collection(
            posterior,
            [ax, ax],
            xr.DataArray(["labels", "forest"], dims="column"),
            aes={"y": list(dims), "color": ["round"]},
            y=list(lines.ravel()),
            color=colours,
        ),
        stats={"trunk": ends, "point_estimate": point},
        visuals={
            "twig": False,
            "trunk": {"width": 1.8},
            "point_estimate": {"size": 9},
            "ticklabels": False,
            "remove_axis": False,
        },
    )
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.set_xlabel("Shapley value")
    canvas.zero_line(ax)
    handles = [Line2D([], [], color=colour, linewidth=2) for colour in colours]
    canvas.side_legend(ax, handles, [f"{history[i].spent:,}" for i in picked], "Evaluations")
