"""One feature's Shapley value against its own value."""

from __future__ import annotations

from matplotlib.axes import Axes

from bayeshap._core.checks import position
from bayeshap._plots import canvas, words
from bayeshap._plots.cells import Column
from bayeshap._plots.dependence import dependence, require_cells
from bayeshap._plots.interactions.pairs import PairView
from bayeshap._plots.interactions.partner import likeliest_partner
from bayeshap._plots.view import View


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
