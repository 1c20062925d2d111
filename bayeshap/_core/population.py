"""The rows that a game is averaged over, and what is known of them at no cost."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bayeshap._core.types import Bools, Floats, Ints


@dataclass(frozen=True)
class Covariates:
    """One number for each row and player, from the table alone. Shared by all explained rows.

    A numeric player holds its column, standardised; NaN marks a missing cell. Any other player
    (a category, a string, a group of columns) holds level codes 0, 1, ..., most common first.
    """

    values: Callable[[Ints | slice], Floats]  # rows -> (rows, d), made on demand
    levels: Ints  # (d,) number of levels, or 0 for a numeric player
    cache: dict[str, Any]  # for summaries that are the same for every explained row


@dataclass(frozen=True)
class Population:
    """The target is the weighted mean, over these rows, of each row's Shapley values."""

    totals: Floats  # (rows, k) what each row's values add up to: f(x) - f(b)
    weights: Floats | None = None  # (rows,) positive, adding to 1; None for equal weights
    covariates: Covariates | None = None
    row: Floats | None = None  # (d,) the explained row, on the covariates' scale; -1: a new level
    # rows -> (rows, d). False where the player's value for that row is known to be zero,
    # because the explained row and the row agree there. None where nothing is known.
    differs: Callable[[Ints | slice], Bools] | None = None
    noisy: bool = False  # values are random, and `totals` is only one draw of them

    def __len__(self) -> int:
        return len(self.totals)

    @cached_property
    def total(self) -> Floats:
        """(k,) what the Shapley values add up to."""
        mean: Floats = (
            self.totals.mean(axis=0) if self.weights is None else self.weights @ self.totals
        )
        return mean
