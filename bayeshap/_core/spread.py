"""Where one more member of an ensemble would fall: the predictive distribution of a sample.

Of K members with mean m and standard deviation s, it is Student's t with K - 1 degrees of freedom
and scale s sqrt(1 + 1 / K). Many members speak for themselves, skew included: one more falls
below the i-th smallest with chance i / (K + 1).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from bayeshap._core.student import satterthwaite
from bayeshap._core.types import Floats

MANY = 50  # members, from which the ends of a 95% interval lie between two of them
LEAST_DOF = 3  # with fewer, Student's t has no variance


@dataclass(frozen=True)
class Spread:
    values: Floats  # (K, ...)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def mean(self) -> Floats:
        """Taken about the first member, so that equal values give that very value."""
        mean: Floats = self.values[0] + (self.values - self.values[0]).mean(axis=0)
        return mean

    @property
    def deviations(self) -> Floats:
        return self.values - self.mean

    @property
    def dof(self) -> int:
        return max(len(self) - 1, LEAST_DOF)

    @property
    def factor(self) -> float:
        """The scale matrix is this times the deviations' sum of squares and products.

        Two or three members get a t that has a variance, and the 95% interval of their own.
        """
        count = len(self)
        stretch = float(stdtrit(count - 1, 0.975) / stdtrit(self.dof, 0.975))
        return stretch**2 * (1 + 1 / count) / (count - 1)

    @cached_property
    def scale(self) -> Floats:
        return np.asarray(np.sqrt(self.factor * (self.deviations**2).sum(axis=0)))

    @property
    def std(self) -> Floats:
        return self.scale * math.sqrt(self.dof / (self.dof - 2))

    def margins(self, level: float) -> tuple[Floats, Floats]:
        """How far the central interval reaches below the mean, and above it."""
        tail, count = (1 - level) / 2, len(self)
        if count < MANY:
            half = -stdtrit(count - 1, tail) * self.scale
            half *= stdtrit(self.dof, 0.975) / stdtrit(count - 1, 0.975)
            return half, half
        seen = max(tail, 1 / (count + 1))  # past the outermost members, the tails are Student's
        beyond = (stdtrit(self.dof, seen) - stdtrit(self.dof, tail)) * self.scale
        low, high = np.quantile(self.deviations, [seen, 1 - seen], axis=0, method="weibull")
        return np.maximum(beyond - low, 0), np.maximum(high + beyond, 0)

    def interval(self, level: float) -> tuple[Floats, Floats]:
        below, above = self.margins(level)
        return self.mean - below, self.mean + above

    def probability_positive(self, error: Floats) -> Floats:
        """With an independent normal error of this standard deviation added."""
        if len(self) >= MANY:
            known = error == 0
            each = np.where(known, self.values > 0, ndtr(self.values / (error + known)))
            return np.asarray(each.mean(axis=0))
        scale = np.hypot(self.scale, error)
        known = scale == 0
        dof = satterthwaite(np.maximum(self.scale / (scale + known), 0.05) ** 2, self.dof, np.inf)
        return np.where(known, self.mean > 0, stdtr(dof, self.mean / (scale + known)))

    def draws(self, n: int, rng: np.random.Generator) -> Floats:
        """(n, ...) each one of many members, or else an affine combination of the few.

        So whatever linear relation holds in every member, such as efficiency, holds in each draw.
        """
        count = len(self)
        if count >= MANY:
            return self.values.take(rng.permutation(np.resize(rng.permutation(count), n)), axis=0)
        weights = rng.standard_normal((n, count))
        weights *= np.sqrt(self.factor * self.dof / rng.chisquare(self.dof, (n, 1)))
        return np.asarray(self.mean + np.tensordot(weights, self.deviations, 1))
