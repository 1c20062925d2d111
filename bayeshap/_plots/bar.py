"""Values as bars: signed for one row, and mean absolute values for many."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from bayeshap._plots import canvas, words
from bayeshap._plots.view import Estimates, View
from bayeshap._stopping.statistics import importance


def bar(view: View, *, ax: Axes | None = None, max_features: int | None = 15) -> Axes:
    one = len(view.rows) == 1
    shown, rest = view.split(max_features, fold=one)
    notes = [view.intervals, *view.notes]
    if one:
        values, names = view.folded(shown, rest)[0], words.labels(view, shown, rest)
        colours = canvas.colours(values)
        notes += ["grey: sign in doubt"] * bool(values.in_doubt.any())
    else:
        each = view.estimates
        std = np.stack([answer.posterior.std[:, view.output] for answer in view.answers])
        apart = view.record.answers.independent
        values = Estimates(*importance(each.mean, std, each.low, each.high, apart))[shown]
        names, colours = words.labels(view, shown), [canvas.PLAIN] * len(shown)
        notes += words.top(shown, rest)
    ax = canvas.lined_axes(ax, names, words.readings(values, signed=one))
    ax.use_sticky_edges = not one
    ax.barh(range(len(names)), values.mean, 0.62, color=colours)
    canvas.whiskers(ax, values.low, values.high)
    canvas.zero_line(ax)
    ax.set_xlabel("Shapley value" if one else "Mean absolute Shapley value")
    canvas.title(ax, "Shapley values" if one else "Feature importance", notes)
    return ax
