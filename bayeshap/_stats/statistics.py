"""Statistics of the posterior that tables and plots share."""

from __future__ import annotations

import numpy as np

from bayeshap._core.types import Floats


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
