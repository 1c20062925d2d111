"""The line of "N other features", whose sum may be far larger than any value on show."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from bayeshap._core.types import Floats
from bayeshap._plots import canvas
from bayeshap._plots.view import Estimates

ROOM = 0.25  # of the named features' range: how far the sum may stretch the axis on each side


def fit_to_named(ax: Axes, values: Estimates, count: int) -> list[str]:
    """For values whose lines from `count` on, if there are any, are the others' sum."""
    ends = np.stack([values.low, values.high])
    if ends.shape[-1] == count:
        return []
    return keep_off(ax, np.append(ends[..., :count], 0), ends[..., count], count)


def keep_off(ax: Axes, named: Floats, others: Floats, line: int) -> list[str]:
    """Fit the axis to the `named` points, where the `others` on that line lie far outside them.

    An arrowhead marks each side that is cut. The result is the title's note on that, if any.
    """
    low, high = float(named.min()), float(named.max())
    span, limits = high - low, list(ax.get_xlim())
    cuts = (others.min() < low - ROOM * span, others.max() > high + ROOM * span)
    if not span or not any(cuts):
        return []
    for side, sign, marker in ((0, -1, "<"), (1, 1, ">")):
        edge = (low, high)[side] if cuts[side] else sign * np.max(sign * np.append(named, others))
        limits[side] = edge + sign * (0.12 if cuts[side] else 0.05) * span
        if cuts[side]:
            place = ax.get_yaxis_transform()
            ax.plot(
                0.012 + 0.976 * side,
                line,
                marker,
                color=canvas.ink(),
                transform=place,
                clip_on=False,
                zorder=5,
            )
    ax.set_xlim(limits[0], limits[1])
    return ["the other features run off the scale"]
