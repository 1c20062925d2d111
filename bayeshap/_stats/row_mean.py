"""The mean over rows of the values or of their sizes, with its three uncertainties.

They are the estimator's error, the sample of rows, and the spread between an ensemble's members.
Arrays are (feature, output).
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from bayeshap._core.answers import Answers
from bayeshap._core.pooled import Pooled
from bayeshap._core.spread import Spread
from bayeshap._core.types import Floats, Ints


@dataclass(frozen=True)
class RowMean:
    answers: Answers
    absolute: bool = True  # the importance; else the mean value
    features: Ints | slice = field(default_factory=lambda: slice(None))  # in the order wanted

    @cached_property
    def _each(self) -> Floats:
        """(member, row, feature, output). One model counts as one member."""
        answers = self.answers
        values = answers.spread.values if isinstance(answers, Pooled) else answers.mean[None]
        values = values[:, :, self.features]
        return np.abs(values) if self.absolute else values

    @cached_property
    def rows(self) -> Floats:
        """(row, feature, output) each row's term."""
        return np.asarray(self._each.mean(axis=0))

    @property
    def mean(self) -> Floats:
        return np.asarray(self.rows.mean(axis=0))

    @property
    def members(self) -> Spread | None:
        return Spread(self._each.mean(axis=1)) if isinstance(self.answers, Pooled) else None

    def error(self, level: float) -> tuple[Floats, Floats]:
        """The most that the estimator's error raises the mean on average, and its margin."""
        members = self.answers.members if isinstance(self.answers, Pooled) else (self.answers,)
        bias, margin = np.mean([self._error(member, level) for member in members], axis=0)
        return bias[self.features] * self.absolute, margin[self.features]

    def interval(self, level: float, population: bool = False) -> tuple[Floats, Floats]:
        bias, margin = self.error(level)
        margins = np.stack([margin, margin])
        if (members := self.members) is not None:
            margins = np.hypot(margins, members.margins(level))
        if population:
            margins = np.hypot(margins, sampling_margins(self.rows, level))
        low, high = self.mean - bias - margins[0], self.mean + margins[1]
        return np.maximum(low, 0) if self.absolute else low, high

    def draws(self, n: int, population: bool) -> Floats:
        """(n, feature, output). The bias may be anything up to its bound."""
        rng, (bias, margin) = np.random.default_rng(0), self.error(0.95)
        shape = (n, *bias.shape)
        drawn = self.mean if (members := self.members) is None else members.draws(n, rng)
        drawn = drawn + margin / ndtri(0.975) * rng.normal(size=shape) - bias * rng.random(shape)
        count = len(self.rows)
        for output in range(bias.shape[1] * population):
            root = np.linalg.qr(self.rows[..., output] - self.mean[:, output], mode="r")
            stretch = np.sqrt(count * rng.chisquare(count - 1, (n, 1)))
            drawn[..., output] += rng.normal(size=(n, len(root))) @ root / stretch
        return np.asarray(drawn)

    @staticmethod
    def _error(answers: Answers, level: float) -> Floats:
        if answers.certain:
            return np.zeros((2, *answers.shape[1:]))
        ends = answers.interval(level)
        mean, low, high = importance(answers.mean, answers.std, *ends, answers.independent)
        return np.stack([np.maximum(2 * mean - low - high, 0), high - mean])


def sampling_margins(rows: Floats, level: float) -> tuple[Floats, Floats]:
    """How far the population's mean may lie below the rows' mean, and above it.

    A skewed sample's mean and variance err together, so Student's interval misses on the long
    side. That side is lengthened by Hall's transformation (1992, JRSS B 54), which takes the
    skew out of the t statistic: g(t) = t + c t^2 / 3 + c^2 t^3 / 27 + c / 6.
    """
    n = len(rows)
    if n < 2:
        return np.full(rows.shape[1:], np.inf), np.full(rows.shape[1:], np.inf)
    sd, t = rows.std(axis=0, ddof=1), float(stdtrit(n - 1, (1 + level) / 2))
    c = (((rows - rows.mean(axis=0)) / np.where(sd > 0, sd, 1)) ** 3).mean(axis=0) / np.sqrt(n)
    size = np.maximum(np.abs(c), 1e-6)
    long = np.maximum(3 / size * (1 - np.cbrt(1 - size * (t + size / 6))), t)
    error = sd / np.sqrt(n)
    return error * np.where(c < 0, long, t), error * np.where(c > 0, long, t)


def importance(
    values: Floats, std: Floats, low: Floats, high: Floats, independent: bool = True
) -> tuple[Floats, ...]:
    """The mean absolute value over the first axis, and the lower and upper end of its interval.

    `low` and `high` are the values' own intervals, whose errors may be `independent` between rows.
    Error makes an absolute value too large, by up to 0.8 std at zero, and that does not average
    out. So the lower end first takes off a term whose expectation is at least that bias.
    """
    half = (np.hypot if independent else np.add).reduce((high - low) / 2, axis=0) / len(values)
    mean, bias = np.abs(values).mean(axis=0), bias_allowance(values, std).mean(axis=0)
    return mean, np.maximum(mean - bias - half, 0), mean + half


def bias_allowance(values: Floats, std: Floats) -> Floats:
    """For each estimate, a term whose expectation is at least the bias of its absolute value."""
    z = np.divide(np.abs(values), std, out=np.zeros_like(values), where=std > 0)
    allowance: Floats = 2 / np.sqrt(np.pi) * std * np.exp(-(np.minimum(z, 30) ** 2) / 2)
    return allowance
