"""An image, with each segment shaded by its value."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from bayeshap._core.types import Floats, Ints
from bayeshap._games.description import Image
from bayeshap._plots import canvas
from bayeshap._plots.view import View

OPACITY = 0.8  # of the largest value's colour over the picture
PALE = 0.5  # the grey that black fades to, so that colours show on it


def image(view: View, *, ax: Axes | None = None) -> Axes:
    picture = view.record.description.image
    if picture is None:
        raise TypeError("plot.image() needs a result of explain_image. Use plot.forest() here.")
    values, segments = view.estimates[0], picture.segments
    height, width = segments.shape
    ax = canvas.axes(ax, 6.2, 0.8 + float(np.clip(5 * height / width, 1.8, 6.5)))
    shades = canvas.shades(values)
    # The picture is grey, so that all colour is a value's. A small value barely tints it.
    settled = np.where(values.in_doubt, 0, values.mean)
    opacity = (OPACITY * np.abs(settled) / (np.abs(values.mean).max() or 1))[segments, None]
    tints = to_rgba_array(np.where(settled > 0, canvas.POSITIVE, canvas.NEGATIVE))[segments, :3]
    faded = PALE + (1 - PALE) * _grey(picture)[..., None]
    ax.imshow(opacity * tints + (1 - opacity) * faded, interpolation="nearest")
    thin = {"linewidths": 0.6 if len(settled) <= 64 else 0.3, "alpha": 0.7}
    ax.add_collection(LineCollection(_borders(segments).tolist(), colors="white", **thin))
    if values.in_doubt.any():
        x, y = _middles(segments, np.flatnonzero(values.in_doubt)).T
        size = float(np.clip(1500 / len(settled), 5, 30))
        ax.scatter(x, y, size, "white", edgecolors="black", linewidths=0.5, gid="in doubt")
    ax.set_axis_off()
    bar = ax.figure.colorbar(shades, ax=ax, shrink=0.8, alpha=OPACITY)
    bar.set_label(view.on_scale("Shapley value"), fontsize=canvas.FONT + 1)
    bar.ax.tick_params(labelsize=canvas.FONT)
    canvas.shaded_title(ax, "What each part of the image adds", view, "dot")
    return ax


def _grey(picture: Image) -> Floats:
    """(height, width) from 0 to 1, whatever the image's range."""
    pixels = picture.pixels.astype(float)
    pixels = np.moveaxis(pixels, 0, -1) if picture.channels_first else np.atleast_3d(pixels)
    has_alpha = pixels.shape[2] == 4
    grey: Floats = pixels[..., : pixels.shape[2] - has_alpha].mean(axis=2)
    return (grey - float(grey.min())) / (float(np.ptp(grey)) or 1)


def _borders(segments: Ints) -> Floats:
    """(n, 2, 2) the pixel edges between different segments."""
    upright = np.argwhere(segments[:, 1:] != segments[:, :-1])[:, None, ::-1]
    level = np.argwhere(segments[1:] != segments[:-1])[:, None, ::-1]
    ends = np.array([[0.5, -0.5], [0.5, 0.5]])
    return np.concatenate([upright + ends, level + ends[:, ::-1]])


def _middles(segments: Ints, wanted: Ints) -> Floats:
    """(n, 2) the x and y of each wanted segment's centre, moved onto the segment if it is not."""
    found = []
    for segment in wanted:
        pixels = np.argwhere(segments == segment)[:, ::-1]
        centre = pixels.mean(axis=0)
        nearest = pixels[np.abs(pixels - centre).max(axis=1).argmin()]
        found.append(centre if np.abs(nearest - centre).max() <= 0.5 else nearest)
    return np.array(found, float)
