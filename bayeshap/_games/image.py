"""An image as a game: its segments are the players."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.checks import one_of, require_few_players, warn, whole
from bayeshap._core.types import Bools, Ints
from bayeshap._games.description import Description, Image
from bayeshap._games.plain import PlainProblem
from bayeshap._games.text import distinct_names
from bayeshap._models.model import Outputs
from bayeshap._tables.tensors import TensorType, is_tensor, untensored

GRID = 6  # the default, on each side
QUARTERS = ("nw", "ne", "sw", "se")
MOST_CHANNELS = 4  # of an ordinary picture


@dataclass(frozen=True)
class ImageProblem(PlainProblem):
    """v(S) is the prediction for the image with the segments outside S filled in."""

    image: NDArray[Any]  # (height, width), or with channels last or first
    segments: Ints  # (height, width) each pixel's player
    fill: NDArray[Any]  # what a removed pixel becomes; like `image`
    channels_first: bool

    @property
    def batch_size(self) -> int:
        return int(np.clip(32 * 224 * 224 * 3 // self.image.size, 1, 512))

    def describe(self, outputs: Outputs) -> Description:
        image = Image(self.image, self.segments, self.channels_first)
        return replace(super().describe(outputs), kind="image", image=image)

    @cached_property
    def _owners(self) -> Ints:
        """`segments`, with an axis for the image's channels."""
        if self.image.ndim == 2:
            return self.segments
        return self.segments[None] if self.channels_first else self.segments[..., None]

    @cached_property
    def players(self) -> Ints:
        owners = np.broadcast_to(self._owners, self.image.shape)
        return np.unique(owners[self.image != self.fill]).astype(np.intp)

    def inputs(self, coalitions: Bools) -> NDArray[Any]:
        return np.where(coalitions.take(self._owners, axis=1), self.image, self.fill)

    def can_cut(self, segment: int) -> bool:
        return bool(np.count_nonzero(self.segments == segment) > 1)

    def finer(self, segments: Sequence[int]) -> Self:
        """The problem with those segments cut in four, at the middle of their bounding box."""
        labels = len(QUARTERS) * self.segments.astype(np.intp)
        for segment in segments:
            down, across = np.nonzero(self.segments == segment)
            south, east = (2 * at > at.min() + at.max() for at in (down, across))
            labels[down, across] += 2 * south + east
        found, owners = np.unique(labels, return_inverse=True)
        require_few_players(len(found))
        names = [
            self.names[segment] + f".{QUARTERS[quarter]}" * (segment in segments)
            for segment, quarter in (divmod(label, len(QUARTERS)) for label in found.tolist())
        ]
        owners = owners.reshape(labels.shape).astype(np.min_scalar_type(len(found)))
        return replace(self, names=distinct_names(names), segments=owners)


@dataclass(frozen=True)
class TensorImageProblem(ImageProblem):
    tensor: TensorType

    def inputs(self, coalitions: Bools) -> Any:
        return self.tensor.tensor(super().inputs(coalitions))


def image_problem(image: Any, grid: Any, segments: Any, fill: Any) -> ImageProblem:
    image, tensor = TensorType.split(image) if is_tensor(image) else (image, None)
    segments, fill = untensored(segments), untensored(fill)
    pixels = np.array(np.asarray(image), order="C")
    if pixels.dtype.kind not in "buif":
        raise TypeError(
            f"image must be an array of numbers, not {type(image).__name__} of {pixels.dtype}. "
            f"Read a file first, for example with PIL.Image.open."
        )
    if pixels.ndim not in (2, 3) or pixels.size == 0:
        raise ValueError(
            f"image has shape {pixels.shape}. Pass one image, of shape (height, width), "
            f"(height, width, channels) or (channels, height, width)."
        )
    if not np.isfinite(pixels).all():
        raise ValueError("image holds NaN or infinite pixels. Replace them first.")
    if grid is not None and segments is not None:
        raise ValueError("Pass grid or segments, not both.")
    first = pixels.ndim == 3 and _channels_first(pixels.shape, np.shape(segments))
    last = np.moveaxis(pixels, 0, -1) if first else np.atleast_3d(pixels)
    size = (last.shape[0], last.shape[1])
    names, owners = _grid(grid, size) if segments is None else _segments(segments, size)
    require_few_players(len(names))
    if not isinstance(fill, str) and np.shape(fill) == pixels.shape:
        fill = np.moveaxis(np.asarray(fill), 0, -1) if first else np.atleast_3d(fill)
    filled = _fill(fill, last, len(names))
    filled = np.moveaxis(filled, -1, 0) if first else filled.reshape(pixels.shape)
    owners = owners.astype(np.min_scalar_type(len(names)))
    parts = names, pixels, owners, np.ascontiguousarray(filled), first
    return ImageProblem(*parts) if tensor is None else TensorImageProblem(*parts, tensor)


def _channels_first(shape: tuple[int, ...], segments: tuple[int, ...]) -> bool:
    if (segments == shape[1:]) != (segments == shape[:2]):
        return segments == shape[1:]
    few = shape[0] <= MOST_CHANNELS, shape[2] <= MOST_CHANNELS
    if few[0] != few[1]:
        return few[0]
    first = not few[0] and shape[0] < shape[2]
    warn(
        f"An image of shape {shape} may have its channels first or last. It was read as "
        f"{'(channels, height, width)' if first else '(height, width, channels)'}. To settle "
        f"that, pass segments= with a label for each pixel, in an array of shape (height, width)."
    )
    return first


def _grid(grid: Any, size: tuple[int, int]) -> tuple[tuple[str, ...], Ints]:
    if grid is None:
        grid = np.minimum(GRID, size)
    if np.shape(grid) not in ((), (2,)):
        raise ValueError("grid must be a number or (rows, columns). For labels, use segments=.")
    rows, columns = (whole("grid", count) for count in np.broadcast_to(grid, 2).tolist())
    if rows > size[0] or columns > size[1]:
        raise ValueError(
            f"A grid of {rows} by {columns} is finer than the image, which has {size[0]} by "
            f"{size[1]} pixels. Use a coarser one."
        )
    down, across = np.arange(size[0]) * rows // size[0], np.arange(size[1]) * columns // size[1]
    names = tuple(f"r{row}c{column}" for row in range(rows) for column in range(columns))
    return names, down[:, None] * columns + across


def _segments(segments: Any, size: tuple[int, int]) -> tuple[tuple[str, ...], Ints]:
    labels = np.asarray(segments)
    if labels.shape != size:
        raise ValueError(
            f"segments has shape {labels.shape}. It needs a label for each pixel: shape {size}. "
            f"For a regular grid, use grid=."
        )
    if labels.dtype.kind == "f" and np.isfinite(labels).all() and not (labels % 1).any():
        labels = labels.astype(int)
    if labels.dtype.kind not in "buiU":
        raise TypeError(f"segments must hold whole numbers or strings, not {labels.dtype}.")
    found, owners = np.unique(labels, return_inverse=True)
    prefix = "" if labels.dtype.kind == "U" else "segment "
    return tuple(f"{prefix}{label}" for label in found), owners.reshape(size)


def _fill(fill: Any, image: NDArray[Any], n_segments: int) -> NDArray[Any]:
    """Like `image`, which is (height, width, channels)."""
    if isinstance(fill, str):
        one_of("fill", fill, ("mean", "blur"))
        if fill == "mean":
            # Measured from one pixel, a flat channel's mean is that very pixel.
            values = image[0, 0] + (image.astype(float) - image[0, 0]).mean(axis=(0, 1))
        else:
            from scipy.ndimage import gaussian_filter

            sigma = np.sqrt(image.shape[0] * image.shape[1] / n_segments) / 2
            values = gaussian_filter(image.astype(float), (sigma, sigma, 0))
        values = values if image.dtype.kind == "f" else values.round()
    else:
        values = np.asarray(fill)
        if values.dtype.kind not in "buif" or not np.isfinite(values).all():
            raise TypeError(f"fill must be 'mean', 'blur' or finite numbers, not {fill!r}.")
        if values.shape not in ((), image.shape[2:], image.shape):
            raise ValueError(
                f"fill has shape {values.shape}. Give one number, one for each of the "
                f"{image.shape[2]} channels, or an array of the image's shape."
            )
        if image.dtype.kind != "f" and (values.astype(image.dtype) != values).any():
            raise ValueError(
                f"fill does not fit the image's dtype, {image.dtype}. Give whole numbers in its "
                f"range, or convert the image to floats."
            )
    return np.broadcast_to(values.astype(image.dtype), image.shape)
