"""A monotone link between a game's values and a scale on which the game is simpler.

A probability is squeezed near 0 and 1, and that alone makes interactions of every order. Values
lie in [-1, 1] here, and the link's slope at x is (1 + x + a)^-p (1 - x + b)^-q. That holds the
identity, roots, the logarithm and the logit.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeshap._core.types import Floats

_EDGES = np.tanh(np.linspace(-6, 6, 121))
_FARTHEST = 50.0  # how far past the values seen a link may go
_BEYOND = -np.expm1(-12 * np.linspace(0, 1, 400) ** 2)  # shares of the way to a bound
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_WEIGHTS /= _WEIGHTS.sum()


def log_slope(shape: Floats, x: Floats) -> tuple[Floats, Floats]:
    """The log of the link's slope, and its (4, len(x)) gradient in (p, q, log a, log b)."""
    powers, margins = shape[:2, None], np.exp(shape[2:, None])
    room = np.stack([1 + x, 1 - x]) + margins
    gradient = np.concatenate([-np.log(room), -powers * margins / room])
    return shape[:2] @ gradient[:2], gradient


class LinkIntegrator:
    """Puts one set of values through many links, by summing the slope over fine steps."""

    def __init__(self, values: Floats) -> None:
        self.knots, place = np.unique(np.append(values, _EDGES), return_inverse=True)
        self.place = place[: values.size].reshape(values.shape)
        self.steps = np.diff(self.knots, prepend=-1)
        self.points = np.append(self.knots - self.steps / 2, values)

    def __call__(self, shape: Floats) -> tuple[Floats, Floats, float, Floats]:
        """The linked values and the log Jacobian, each followed by its gradient in `shape`."""
        count = len(self.knots)
        logs, gradient = log_slope(shape, self.points)
        rises = np.exp(logs[:count]) * self.steps
        linked = np.cumsum(rises)[self.place]
        moves = np.cumsum(rises * gradient[:, :count], axis=1)[:, self.place]
        return linked, moves, logs[count:].sum(), gradient[:, count:].sum(axis=1)


@dataclass(frozen=True)
class Link:
    """A link as a table, which goes on past the values seen."""

    values: Floats
    linked: Floats

    @classmethod
    def of(cls, shape: Floats) -> Self:
        margins = np.exp(shape[2:])
        low, high = -1 - margins[0], 1 + margins[1]
        within = (low + high) / 2 + (high - low) / 2 * np.tanh(np.linspace(-7, 7, 2001))
        # The data say how the link bends at each end, and not where the game stops. So beyond
        # an end, the inverse's slope goes on falling at the rate that it has there: a logit
        # keeps its bound, and an end with no bend gets none.
        reach = margins / np.maximum(shape[:2], margins / _FARTHEST)
        below, above = reach[:, None] * _BEYOND
        values = np.concatenate([-1 - below[::-1], within[np.abs(within) < 1], 1 + above])
        middles = (values[1:] + values[:-1]) / 2
        past = np.maximum([-1 - middles, middles - 1], 0)
        room = np.stack([1 + middles, 1 - middles]) + past + margins[:, None]
        slopes = np.exp(-shape[:2] @ np.log(room)) / (1 - past / reach[:, None]).prod(axis=0)
        return cls(values, np.append(0, np.cumsum(slopes * np.diff(values))))

    def forward(self, values: Floats) -> Floats:
        return np.interp(values, self.values, self.linked)

    def back(self, linked: Floats, sd: float) -> tuple[Floats, Floats]:
        """The mean value for a linked one that is known to within `sd`, and its slope."""
        low, high = linked.min() - 1e-9, linked.max() + 1e-9
        grid = np.linspace(low, high, 1024)
        sd = max(sd, 1e-4 * (high - low))
        near = np.interp(grid + sd * _NODES[:, None], self.linked, self.values)
        mean = _WEIGHTS @ near
        slope = np.sqrt(_WEIGHTS @ (near - mean) ** 2) / sd
        place = (linked - low) * (1023 / (high - low))
        cell = np.minimum(place.astype(int), 1022)
        return mean[cell] + (place - cell) * np.diff(mean)[cell], slope[cell]
