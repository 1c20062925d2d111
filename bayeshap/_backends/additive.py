"""Models whose margins, or raw scores, are sums of leaves or of terms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.prefixes import Prefixes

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
    has_exact: bool = True  # False for a sum that can only be evaluated

    @property
    def exact(self) -> Bools:
        """(margins,) those that have exact values. `against` is asked for no others."""
        return np.full(self.n_margins, self.has_exact)

    @abstractmethod
    def encode(self, batch: Any) -> Cells:
        """A batch of the model's input, coded and rounded as the model's library does it."""

    @abstractmethod
    def margins(self, cells: Cells) -> Floats:
        """(m, margins)."""

    @abstractmethod
    def magnitude(self, cells: Cells) -> float:
        """A bound on the terms' absolute sum, to which a margin's rounding error is relative."""

    def against(
        self, background: Cells, weights: Floats, owners: Ints, n_players: int, margins: Ints
    ) -> Marginal:
        """`owners` (features,) holds each feature's player, or FIXED.

        The values are the sum, with `weights`, of those against each background row.
        """
        raise NotImplementedError

    def mixer(self, background: Floats) -> Mixer:
        return Mixer(self, background)

    def thresholds(self) -> tuple[Ints, Floats]:
        """The feature and the threshold of each numeric split."""
        return np.empty(0, int), np.empty(0)


class Marginal(ABC):
    """The game of some of a model's margins against one background."""

    affordable: bool = True  # whether its exact values cost less than sampling would

    @abstractmethod
    def values(self, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
        """(m, players, margins) exact Shapley values. `report` is told the share that is done."""

    def against_each(self, row: Floats, background_rows: Ints) -> Floats:
        """(n, players, margins) a row's exact values against each of those background rows.
        Only a game that is not `affordable` is asked."""
        raise NotImplementedError


class Mixer:
    """The margins of mixes of rows with one background."""

    def __init__(self, additive: Additive, background: Cells) -> None:
        self._additive, self.background = additive, background

    def prepare(self, cells: Cells) -> Cells:
        """Rows in the form that the other methods take."""
        return cells

    def margins(self, cells: Cells) -> Floats:
        return self._additive.margins(cells)

    def mixed(self, rows: Cells, background_rows: Ints, keep: Bools) -> Floats:
        """(m, margins) with the `keep` cells (m, features) from `rows`."""
        return self.margins(np.where(keep, rows, self.background.take(background_rows, axis=0)))

    def along(self, row: Cells, owners: Ints, prefixes: Prefixes, start: int, stop: int) -> Floats:
        """The same for those of the cells of `prefixes`. `owners` (features,) holds each one's
        player, or -1 where it always has the row's cell."""
        background_rows, coalitions = prefixes.cells(start, stop)
        return self.mixed(row, background_rows, coalitions.take(owners, axis=1) | (owners < 0))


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
