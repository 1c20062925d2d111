"""Statistics of the posterior that tables and plots share."""

from __future__ import annotations

import numpy as np

from bayeshap._core.answer import Answer
from bayeshap._core.types import Floats
from bayeshap._stopping.topk import scores

RANK_DRAWS = 2000


def rank_probabilities(answer: Answer, by: str = "magnitude") -> Floats:
    """(feature, rank, output) the chance of each rank. Equal values share their ranks."""
    posterior, rng = answer.posterior, np.random.default_rng(0)
    d, k = posterior.mean.shape
    drawn = scores(posterior.draws(RANK_DRAWS, rng, efficient=False), by)
    drawn += 1e-10 * (np.abs(drawn).max(axis=(0, 1)) + 1e-290) * rng.random(drawn.shape)
    holders = np.argsort(-drawn, axis=1)
    cells = (holders * d + np.arange(d)[:, None]) * k + np.arange(k)
    return np.bincount(cells.ravel(), minlength=d * d * k).reshape(d, d, k) / RANK_DRAWS


def importance(
    values: Floats, std: Floats, low: Floats, high: Floats, independent: bool = True
) -> tuple[Floats, ...]:
    """The mean absolute value over the first axis, and the lower and upper end of its interval.

    `low` and `high` are the values' own intervals, whose errors may be `independent` between rows.
    Error makes an absolute value too large, by up to 0.8 std at zero, and that does not average
    out. So the lower end first takes off a term whose expectation is at least that bias.
    """
    sizes = np.abs(values)
    z = np.divide(sizes, std, out=np.zeros_like(sizes), where=std > 0)
    bias = 2 / np.sqrt(np.pi) * std * np.exp(-(np.minimum(z, 30) ** 2) / 2)
    half = (np.hypot if independent else np.add).reduce((high - low) / 2, axis=0) / len(values)
    mean = sizes.mean(axis=0)
    return mean, np.maximum(mean - bias.mean(axis=0) - half, 0), mean + half
