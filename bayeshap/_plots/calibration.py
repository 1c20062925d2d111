"""Real against nominal coverage."""

from __future__ import annotations

from collections.abc import Sequence

from matplotlib.axes import Axes

from bayeshap._core.types import Floats
from bayeshap._plots import canvas
from bayeshap._plots.view import Estimates


def calibration(levels: Floats, real: Estimates, notes: Sequence[str], ax: Axes | None) -> Axes:
    ax = canvas.axes(ax, 5.6, 5.2)
    x, start = 100 * levels, 100 * min(levels.min(), real.low.min()) - 3
    ax.fill_between([start, 100], [start, 100], start, color=canvas.POSITIVE, alpha=0.07, lw=0)
    ax.plot([start, 100], [start, 100], color=canvas.GREY, linewidth=1)
    ax.vlines(x, 100 * real.low, 100 * real.high, canvas.NEGATIVE, gid="intervals")
    ax.plot(x, 100 * real.mean, "o-", color=canvas.NEGATIVE, markersize=5, linewidth=1)
    ax.text(0.03, 0.96, "intervals wider than needed", va="top", transform=ax.transAxes)
    ax.text(0.97, 0.04, "intervals too narrow", ha="right", transform=ax.transAxes)
    ax.set(xlim=(start, 101), ylim=(start, 101))
    ax.set(xlabel="Level that the intervals claim (%)", ylabel="Exact values within them (%)")
    canvas.title(
        ax, "Calibration against exact values", [*notes, "bars: the check's own 95% range"]
    )
    return ax
