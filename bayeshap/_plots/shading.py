"""Values as colours, for the plots that draw them on a text, an image or a series."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize

from bayeshap._plots import canvas
from bayeshap._plots.view import Estimates, View


def shades(values: Estimates) -> ScalarMappable:
    """From blue through white to orange, the same distance either side of zero."""
    most = float(np.abs(values.mean).max()) or 1.0
    colours = [canvas.NEGATIVE, "white", canvas.POSITIVE]
    return ScalarMappable(Normalize(-most, most), LinearSegmentedColormap.from_list("", colours))


def key(view: View, mark: str) -> list[str]:
    """`mark` is how a part whose sign is in doubt is drawn."""
    doubt = view.estimates[0].in_doubt
    if doubt.any():
        return [f"{mark}: sign in doubt ({doubt.sum()} of {len(doubt)})"]
    return [] if view.exact else ["every sign is settled"]


def title(ax: Axes, heading: str, view: View, mark: str) -> None:
    canvas.title(ax, heading, [view.intervals, *view.notes, *key(view, mark)])
