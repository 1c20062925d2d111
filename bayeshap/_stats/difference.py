"""The difference between two results' means over rows, with intervals that hold all together."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from bayeshap._core.pooled import Pooled
from bayeshap._core.spread import Spread
from bayeshap._core.types import Floats
from bayeshap._stats.row_mean import RowMean

SHUFFLES = 50  # for each unit of 1 / alpha: so many fall beyond the critical value
MOST_SHUFFLES = 4000
MOST_AT_ONCE = 2**22  # numbers
SHUFFLED = range(20, 5000)  # rows on the smaller side: fewer shuffle coarsely, and more need not


def difference(a: RowMean, b: RowMean, paired: bool, level: float) -> tuple[Floats, ...]:
    """b - a, and the ends of its intervals, each (feature, output).

    The chance that any of them misses is at most 1 - level. The two estimators may share random
    numbers, so their margins are added, as holds for any correlation.
    """
    estimate, alpha = b.mean - a.mean, 1 - level
    each = 1 - alpha / _distinct(np.concatenate([a.rows, b.rows]))
    (bias_a, error_a), (bias_b, error_b) = a.error(each), b.error(each)
    rows = _sampling_margin(a.rows, b.rows, paired, alpha, each) if len(a.rows) > 1 else 0.0
    below, above = np.hypot(np.hypot(error_a + error_b, rows), _member_margins(a, b, each))
    return estimate, estimate - bias_b - below, estimate + bias_a + above


def same_members(a: RowMean, b: RowMean) -> bool:
    """Whether both explain one ensemble against one background, as their base values show."""
    if not (isinstance(a.answers, Pooled) and isinstance(b.answers, Pooled)):
        return False
    ours, theirs = a.answers.bases.values[:, 0], b.answers.bases.values[:, 0]
    if ours.shape != theirs.shape:
        return False
    apart = np.ptp(ours, axis=0).max()
    return bool(np.abs(ours - theirs).max() < 1e-6 * apart and apart > 1e-9 * np.abs(ours).max())


def _distinct(rows: Floats) -> int:
    """The number of comparisons. The values of two classes mirror each other, and count once."""
    sizes, (_, d, k) = np.abs(rows), rows.shape
    mirrored = k == 2 and np.ptp(sizes, axis=2).max() <= 1e-6 * sizes.max()
    return int(d if mirrored else d * k)


def _member_margins(a: RowMean, b: RowMean, level: float) -> Floats:
    """(2, feature, output) below the difference and above it."""
    ours, theirs, none = a.members, b.members, np.zeros((2, *a.mean.shape))
    if ours is not None and theirs is not None and same_members(a, b):
        return np.stack(Spread(theirs.values - ours.values).margins(level))
    first, second = (
        none if own is None else np.stack(own.margins(level)) for own in (ours, theirs)
    )
    return np.hypot(first[::-1], second)


def _sampling_margin(a: Floats, b: Floats, paired: bool, alpha: float, each: float) -> Floats:
    """The standard error times the quantile of the largest |t| over shuffles of the rows.

    That is Westfall and Young's critical value. It is exact for two samples of one population,
    however skewed. Very few rows, or very many, get at least Student's with Bonferroni's level.
    """
    n, m = len(a), len(b)
    rows = (b - a if paired else np.concatenate([a, b])).reshape(n if paired else n + m, -1)
    rows = rows if paired else rows - rows.mean(axis=0)
    size = np.abs(rows).max(axis=0)
    rows = rows / np.where(size > 0, size, 1)
    observed = (np.arange(len(rows)) < n).astype(float)[None]
    statistic = _paired if paired else _unpaired
    tail = (alpha if min(n, m) in SHUFFLED else 1 - each) / 2
    critical = -float(stdtrit(min(n, m) - 1, tail))
    if min(n, m) < SHUFFLED.stop:
        count, largest = min(math.ceil(SHUFFLES / alpha), MOST_SHUFFLES), []
        for shuffled in _shuffles(observed[0], count, paired):
            gaps, errors = statistic(shuffled, rows)
            largest.append((np.abs(gaps) / np.where(errors > 1e-7, errors, np.inf)).max(axis=1))
        critical = max(critical, np.quantile(np.concatenate(largest), 1 - alpha, method="higher"))
    return np.asarray(critical * size * statistic(observed, rows)[1][0]).reshape(a.shape[1:])


def _shuffles(observed: Floats, count: int, paired: bool) -> Iterator[Floats]:
    """Batches (shuffle, row): random signs for pairs, and else random members of the first side."""
    rng, step = np.random.default_rng(0), max(MOST_AT_ONCE // len(observed), 1)
    for start in range(0, count, step):
        batch = np.tile(observed, (min(step, count - start), 1))
        yield rng.choice([-1.0, 1.0], batch.shape) if paired else rng.permuted(batch, axis=1)


def _paired(signs: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """The mean difference and its standard error, for each assignment of signs."""
    mean = signs @ rows / len(rows)
    return mean, np.sqrt(np.maximum((rows**2).mean(axis=0) - mean**2, 0) / (len(rows) - 1))


def _unpaired(first: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """The difference of means and its standard error, for each choice of the first side's rows.

    That is the larger of Welch's and the pooled one: a small sample that has missed a rare large
    value looks steadier than it is.
    """
    n = first[0].sum()
    m, sums, squares = len(rows) - n, first @ rows, first @ rows**2
    other_sums, other_squares = rows.sum(axis=0) - sums, (rows**2).sum(axis=0) - squares
    ours, theirs = squares - sums**2 / n, other_squares - other_sums**2 / m
    welch = ours / (n * (n - 1)) + theirs / (m * (m - 1))
    pooled = (ours + theirs) / (n + m - 2) * (1 / n + 1 / m)
    return other_sums / m - sums / n, np.sqrt(np.maximum(np.maximum(welch, pooled), 0))
