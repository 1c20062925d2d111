"""A game's outputs without their units, and with repeats and mirror images taken once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeshap._core.evidence import Pairs
from bayeshap._core.types import Floats, Ints

GRID = 2.0**-26
_ALIKE = 1e-4  # outputs this close are one: single precision blurs a mirror image by as much


@dataclass(frozen=True)
class Outputs:
    """Output j is close to a constant plus `units[j] * values[..., columns[j]]`.

    Values are rounded to a grid. The optimiser and the sampler would amplify the last digits,
    which a change of units disturbs. Rounding gives them the same numbers in any units.
    """

    signs: Floats  # (n + 1, d) the full coalition, then the evidence's
    values: Floats  # (2, n + 1, distinct) of each coalition and of its complement, in [-1, 1]
    columns: Ints  # (k,)
    units: Floats  # (k,)

    @classmethod
    def of(cls, evidence: Pairs) -> Self:
        sides = [[evidence.full[None], evidence.inside], [evidence.empty[None], evidence.outside]]
        given = np.concatenate([part for side in sides for part in side], dtype=float)
        values, columns, units = standardised(given)
        signs = np.vstack([np.ones(evidence.n_players), 2.0 * evidence.coalitions - 1])
        return cls(signs, values.reshape(2, len(signs), -1), columns, units)

    @property
    def odd(self) -> Floats:
        odd: Floats = (self.values[0] - self.values[1]) / 2
        return odd

    @property
    def importance(self) -> Floats:
        """(distinct,) what a unit of variance in each column is worth, on a coarse grid."""
        largest = np.abs(self.units).max() or 1.0
        worth = np.bincount(self.columns, (self.units / largest) ** 2)
        return worth.astype(np.float32).astype(float)


def standardised(given: Floats) -> tuple[Floats, Ints, Floats]:
    """The `values` (n, distinct), `columns` and `units` of `Outputs`, for values (n, k)."""
    low, high = given.min(axis=0), given.max(axis=0)
    units = (high - low) / 2
    scaled = (given - (low + high) / 2) / np.where(units > 0, units, 1)
    values = np.round(scaled / GRID) * GRID
    facing = np.sign(values[np.argmax(np.abs(values) > 0.4321, axis=0), range(len(units))])
    values = values * facing + 0.0  # no negative zero
    distinct, columns = np.unique(_first_alike(values), return_inverse=True)
    return values[:, distinct], columns, units * facing


def _first_alike(values: Floats) -> Ints:
    overlap = values.T @ values
    squares = overlap.diagonal()
    first: Ints = np.argmax(squares + squares[:, None] - 2 * overlap <= len(values) * _ALIKE**2, 1)
    return first
