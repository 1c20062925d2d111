"""An image, with each segment shaded by its value."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.description import Image
from bayeshap._plots import canvas
from bayeshap._plots.view import View

OPACITY = 0.65  # of the values over the picture


def image(view: View, *, ax: Axes | None = None) -> Axes:
    picture = view.record.description.image
    if picture is None:
        raise TypeError("plot.image() needs a result of explain_image. Use plot.forest() here.")
    values, segments = view.estimates[0], picture.segments
    height, width = segments.shape
    ax = canvas.axes(ax, 6.2, 0.8 + float(np.clip(5 * height / width, 1.8, 6.5)))
    shades = canvas.shades(values)
    # The picture is grey, so that all colour is a value's.
    tints = shades.to_rgba(np.where(values.in_doubt, 0, values.mean))[segments, :3]
    ax.imshow(OPACITY * tints + (1 - OPACITY) * _grey(picture)[..., None], interpolation="nearest")
    ax.add_collection(LineCollection(_borders(segments).tolist(), colors="white", linewidths=0.6))
    if values.in_doubt.any():
        area = _area(values.in_doubt[segments])
        ax.add_patch(
            PathPatch(area, fill=False, hatch="///", edgecolor="0.2", linewidth=0, gid="in doubt")
        )
    ax.set_axis_off()
    bar = ax.figure.colorbar(shades, ax=ax, shrink=0.8, alpha=OPACITY)
    bar.set_label("Shapley value", fontsize=canvas.FONT + 1)
    bar.ax.tick_params(labelsize=canvas.FONT)
    canvas.shaded_title(ax, "What each part of the image adds", view, "hatched")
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


def _area(pixels: Bools) -> Path:
    """These pixels, as one rectangle for each run along a row."""
    rows, edges = np.nonzero(np.diff(pixels, axis=1, prepend=False, append=False))
    top, left, right = rows[::2], edges[::2], edges[1::2]
    corners = np.array([[left, top], [right, top], [right, top + 1], [left, top + 1]]) - 0.5
    return Path.make_compound_path_from_polys(corners.transpose(2, 0, 1))
