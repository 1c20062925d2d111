"""Each value's posterior density."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy.special import stdtrit

from bayeshap._core.pooled import Pooled
from bayeshap._core.posterior import Posterior
from bayeshap._core.spread import MANY
from bayeshap._core.types import Floats
from bayeshap._plots import canvas, words
from bayeshap._plots.view import View

HEIGHT = 0.8  # of every peak, in lines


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
    ax.set_xlabel("Shapley value")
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
