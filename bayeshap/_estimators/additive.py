"""Models whose margins, or raw scores, are sums of leaves or of terms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from bayeshap._core.types import Floats, Ints

Cells = Any  # (m, features) the numbers that the model works on: an array, or a sparse matrix


class Unreadable(Exception):
    """Its text completes "The model ran as a black box, because ..."."""


class Additive(ABC):
    """Our own copy of a fitted model, up to its inverse link."""

    estimator: str  # the name that an exact answer carries
    title: str  # such as "200 trees"
    inputs: Ints  # (features,) each one's column in the model's input; unused ones are left out
    n_margins: int
    steepness: float = 1.0  # where a probability is expit(steepness * margin)
    in_float32: bool = False  # whether the library always adds its terms in that precision

    @abstractmethod
    def encode(self, batch: Any) -> Cells:
        """A batch of the model's input, coded and rounded as the model's library does it."""

    @abstractmethod
    def margins(self, cells: Cells) -> Floats:
        """(m, margins)."""

    @abstractmethod
    def magnitude(self, cells: Cells) -> float:
        """A bound on the terms' absolute sum, to which a margin's rounding error is relative."""

    @abstractmethod
    def against(
        self, background: Cells, weights: Floats, owners: Ints, n_players: int, margins: Ints
    ) -> Marginal:
        """`owners` (features,) holds each feature's player, or FIXED. `weights` add to 1."""

    def thresholds(self) -> tuple[Ints, Floats]:
        """The feature and the threshold of each numeric split."""
        return np.empty(0, int), np.empty(0)


class Marginal(ABC):
    """The game of some of a model's margins against one background."""

    countable: bool = True  # whether `values` can give its exact values
    affordable: bool = True  # whether that costs less than sampling would

    @abstractmethod
    def values(self, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
        """(m, players, margins) exact Shapley values. `report` is told the share that is done."""


def dense(cells: Cells) -> Floats:
    return np.asarray(cells.toarray() if hasattr(cells, "toarray") else cells)


def numbers(batch: Any, columns: Ints) -> Floats:
    """(m, columns) a new array of those columns of an array, a frame or a sparse matrix."""
    if hasattr(batch, "iloc"):
        frame = batch if np.array_equal(columns, range(batch.shape[1])) else batch.iloc[:, columns]
        return np.array(frame.to_numpy(float, na_value=np.nan), order="C")
    if hasattr(batch, "tocsr"):
        return dense(batch.tocsr()[:, columns]).astype(float, order="C")
    if hasattr(batch, "get_column"):
        batch = batch[:, columns.tolist()].cast(float)
        return np.array(batch.to_numpy(), order="C")
    return np.asarray(batch)[:, columns].astype(float, order="C")


def single(cells: Floats) -> Floats:
    """Rounded to float32."""
    with np.errstate(over="ignore"):
        return cells.astype(np.float32).astype(float)


def is_from(thing: Any, package: str, *names: str) -> bool:
    """Whether its class is that package's own, and one of those named. A subclass is not."""
    kind = type(thing)
    return f"{kind.__module__}.".startswith(f"{package}.") and kind.__name__ in (
        names or [kind.__name__]
    )
