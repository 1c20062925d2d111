"""One pair's index against the first feature's own value, coloured by the second's."""

from __future__ import annotations

from matplotlib.axes import Axes

from bayeshap._core.checks import position
from bayeshap._core.feature_pairs import pair_place
from bayeshap._plots import canvas, words
from bayeshap._plots.dependence import dependence, require_cells
from bayeshap._plots.interactions.pairs import PairView


def scatter(
    pairs: PairView,
    *,
    a: str | int | None = None,
    b: str | int | None = None,
    ax: Axes | None = None,
) -> Axes:
    view = pairs.view
    require_cells(view, "plot.forest() or plot.heatmap()")
    i, j = (None if each is None else position("feature", each, view.names) for each in (a, b))
    if i is None:
        i = int(pairs.strongest_features(2)[0]) if j is None else pairs.partner(j)
    j = pairs.partner(i) if j is None else j
    if i == j:
        raise ValueError(f"A pair is of two different features, and both are {view.names[i]!r}.")
    values = pairs.estimates[:, pair_place(i, j, pairs.d)]
    ax, marks = dependence(view, values, i, j, ax, hollow=values.in_doubt)
    ax.set_ylabel("Interaction index")
    names = " and ".join(words.short(view.names[each], 24) for each in (i, j))
    notes = [view.intervals, *pairs.notes("hollow", values, *marks)]
    canvas.title(ax, f"Interaction of {names}", notes)
    return ax
