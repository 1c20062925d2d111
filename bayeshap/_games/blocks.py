"""Stratified samples of the background, for a loss of the mean prediction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeshap._core.types import Floats, Ints
from bayeshap._games.base import GROUPS

TILT = 0.5  # the share of the strata that follow the predictions' deviations, and not the weights
# The loss's third difference over its first two, up to which it counts as quadratic. A log loss
# reaches this when its mean probability changes by a fifth.
CURVED = 0.01


@dataclass(frozen=True)
class Ranked:
    """The background in the order of one output's predictions."""

    order: Ints  # (rows,)
    below: Floats  # (rows + 1,) the weight before each place
    effort: Floats  # (rows + 1,) the share of the strata before each place
    mean: Floats  # (outputs,) of the predictions
    sizes: Ints  # (s,) block sizes
    trimmed: Floats  # (2, s, outputs) the mean without the lowest, or highest, 1 / size of the rows

    @classmethod
    def of(cls, predictions: Floats, weights: Floats | None, output: int) -> Self:
        order = np.argsort(predictions[:, output], kind="stable")
        predictions, n = predictions[order], len(order)
        weights = np.full(n, 1 / n) if weights is None else weights[order]
        below = np.append(0, weights.cumsum())
        ranked = predictions[:, output]
        deviations = weights * np.abs(ranked - ranked[below.searchsorted(0.5) - 1])
        tilted = deviations / deviations.sum() if deviations.any() else weights
        effort = np.append(0, np.cumsum((1 - TILT) * weights + TILT * tilted))
        sizes = 8 * 2 ** np.arange(max(n.bit_length() - 2, 1))
        kept = [np.clip(below, 1 / size, 1) for size in sizes]
        kept += [np.clip(below, 0, 1 - 1 / size) for size in sizes]
        trimmed = np.array([np.diff(k) @ predictions / (k[-1] - k[0]) for k in kept])
        shape = (2, len(sizes), predictions.shape[1])
        return cls(order, below, effort, weights @ predictions, sizes, trimmed.reshape(shape))

    def draw(self, count: int, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Blocks (count, size), and the weight (size / GROUPS,) of each stratum.

        Each group has one row of each stratum. Strata are narrow where predictions are extreme,
        so that a row that carries much of the mean is in every group.
        """
        cuts = np.interp(np.linspace(0, 1, size // GROUPS + 1), self.effort, self.below)
        shares = np.diff(cuts)
        at = cuts[:-1] + shares * rng.random((count, GROUPS, len(shares)))
        return self.order[self.below[1:-1].searchsorted(at)].reshape(count, size), shares

    def least_sizes(self, value: Callable[[Floats, Ints], Floats], indices: Ints) -> Ints:
        """For each of those data rows, the least block on which the jackknife can be trusted.

        A block often lacks the most extreme 1 / size of the rows. The jackknife is right if the
        loss is nearly quadratic over the change in the mean that this makes. The narrow strata of
        `draw` make a block worth four times its size there.
        """
        steps = np.linspace(0, 1, 4)[:, None, None, None]
        means = (self.mean + steps * (self.trimmed - self.mean)).reshape(-1, len(self.mean))
        values = value(means.repeat(len(indices), axis=0), np.tile(indices, len(means)))
        values = values.reshape(4, *self.trimmed.shape[:2], len(indices))
        first, second, third = (np.abs(np.diff(values, n, axis=0)).max(axis=0) for n in (1, 2, 3))
        curved = third > CURVED * (first + second) + 1e-12 * np.abs(values).max(axis=0)
        least: Ints = (self.sizes[:, None] // 2 * curved.any(axis=0)).max(axis=0)
        return least
