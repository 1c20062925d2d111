"""The differences between two results, each on its interval."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from bayeshap._core.checks import whole
from bayeshap._plots import canvas, words
from bayeshap._plots.forest import points
from bayeshap._plots.view import Estimates


def comparison(
    names: Sequence[str],
    table: Mapping[str, NDArray[Any]],
    quantity: str,
    notes: Sequence[str],
    ax: Axes | None,
    max_features: int | None,
) -> Axes:
    order = np.lexsort((-np.abs(table["difference"]), ~table["differs"]))
    count = len(order) if max_features is None else whole("max_features", max_features)
    shown, rest = order[:count], order[count:]
    values = Estimates(table["difference"], table["lower"], table["upper"])[shown]
    scale, labels = float(np.abs([table["a"], table["b"]]).max()), words.short_names(names)
    readings = [" → ".join(words.number(table[side][j], scale) for side in "ab") for j in shown]
    ax = canvas.lined_axes(ax, [labels[j] for j in shown], readings)
    points(ax, values, ~table["differs"][shown])
    canvas.zero_line(ax)
    ax.set_xlabel(words.literal(f"{quantity}: b {words.MINUS} a"))
    heading = f"Features that differ: {table['differs'].sum():,} of {len(names):,}"
    hollow = ["hollow: no difference shown"] * (not table["differs"][shown].all())
    canvas.title(ax, heading, [*notes, *hollow, *words.top(shown, rest)])
    return ax
