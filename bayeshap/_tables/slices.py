"""Arrays of three or more dimensions, whose features are the slices along an axis."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from bayeshap._core.types import Ints
from bayeshap._tables.given import require_size


@dataclass(frozen=True)
class Slices:
    """The table has a column for each cell of a row, in C order."""

    shape: tuple[int, ...]  # of one row
    axes: tuple[int, ...]  # those of a row's axes that tell features apart

    @classmethod
    def of(cls, axis: Any, rows: Any, background: Any) -> Self | None:
        """`axis` counts the axis of rows too. None for a plain table."""
        if axis is None:
            return None
        shape = max(_shape("X", rows), _shape("background", background), key=len)
        wanted, rank = list(axis) if isinstance(axis, Iterable) else [axis], max(len(shape), 2)
        if not wanted or not all(isinstance(one, Integral) for one in wanted):
            raise TypeError(f"axis must be a whole number, or several, not {axis!r}.")
        if not all(0 < abs(one) < rank for one in wanted):
            raise ValueError(
                f"axis={axis!r} names no axis of features in an array of shape {shape}. Axis 0 "
                f"holds the rows, so give one from 1 to {rank - 1}. One row alone needs that axis "
                f"too, as X[None] has, unless the other array has it."
            )
        axes = tuple(sorted({int(one) % rank - 1 for one in wanted}))
        return None if rank == 2 else cls(shape[1:], axes)

    def flattened(self, name: str, array: Any) -> Any:
        shape = _shape(name, array)
        if self.shape not in (shape, shape[1:]):
            raise ValueError(
                f"{name} has shape {shape}, and each row must have shape {self.shape}, as in the "
                f"other array."
            )
        flat = (1 if shape == self.shape else shape[0], math.prod(self.shape))
        require_size(name, *flat)
        if isinstance(array, list | tuple):  # a list's dtype is still open
            return np.reshape(array, flat).tolist()
        return (array if hasattr(array, "reshape") else np.asarray(array)).reshape(flat)

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.axes)

    @property
    def labels(self) -> list[str]:
        return ["x" + "_".join(map(str, place)) for place in np.ndindex(self.counts)]

    @property
    def owners(self) -> Ints:
        """(cells,) the slice that each lies in."""
        places = np.indices(self.shape).reshape(len(self.shape), -1)[list(self.axes)]
        return np.asarray(np.ravel_multi_index(tuple(places), self.counts))


def _shape(name: str, array: Any) -> tuple[int, ...]:
    try:
        return tuple(map(int, np.shape(array)))
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in shape. Pad them to one.") from error
