"""Which conditional model a table gets. The choice rests on the background alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeshap._core.checks import listing, warn
from bayeshap._core.types import Floats
from bayeshap._games.conditional.copula import FEW_VALUES, Copula
from bayeshap._games.conditional.custom import Custom
from bayeshap._games.conditional.empirical import MOST_PATTERNS, Empirical
from bayeshap._games.conditional.gaussian import Gaussian
from bayeshap._games.removal import Removal
from bayeshap._tables.base import Table

NAMES = ("marginal", "conditional", "gaussian", "copula", "empirical")
MOST_VARIABLES = 1000  # each evaluation factors a matrix of this size
FEWEST_ROWS = 20
FALSE_ALARM = 1e-4  # the chance that normal columns are taken for others


def read_removal(removal: Any, table: Table, weights: Floats | None) -> Removal:
    if isinstance(removal, str) and removal == "marginal":
        return Removal()
    if callable(removal):
        return Custom.of(removal, table)
    if not isinstance(removal, str) or removal not in NAMES:
        raise ValueError(
            f"removal must be one of {listing(NAMES)}, or your own sampler, not {removal!r}."
        )
    n, d = table.n_background, len(table.columns)
    if n == 1:
        raise ValueError(
            f"removal={removal!r} learns from the background how features go together, and it "
            f"has one row. Pass the training set, or leave out removal to use a baseline row."
        )
    _require_few(d, "columns")
    cells = table.numbers(slice(None))
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    counts = np.array([len(np.unique(column)) for column in cells.T])
    numeric = (table.levels == 0) & np.isfinite(cells).all(axis=0)
    discrete = (table.levels > 0) | ((counts <= FEW_VALUES) & (counts < n))

    if removal == "empirical" or (removal == "conditional" and discrete.all()):
        empirical = Empirical.of(cells, shares)
        patterns = len(empirical.holders)
        if removal == "empirical" and (patterns > MOST_PATTERNS or counts.max() == n):
            raise ValueError(
                f"removal='empirical' matches cells exactly, so it needs columns whose values "
                f"repeat, and at most {MOST_PATTERNS:,} distinct background rows. Use 'copula'."
            )
        if removal == "empirical" or patterns <= np.clip(n // 5, 32, MOST_PATTERNS):
            _warn_if_short(n, 0 if weights is None else 5 * patterns)
            return empirical
    if removal == "gaussian" and not numeric.all():
        raise ValueError(
            f"removal='gaussian' needs finite numbers, and there are categories or missing cells "
            f"in {listing(np.array(table.columns)[~numeric].tolist())}. Use removal='copula'."
        )
    if removal == "gaussian" or (
        removal == "conditional" and numeric.all() and _look_normal(cells[:, counts > 1])
    ):
        _warn_if_short(n, max(FEWEST_ROWS, 2 * d))
        return Gaussian.of(cells, shares)
    copula = Copula.of(cells, shares, discrete)
    _require_few(len(copula.mean), "numeric columns and category levels")
    _warn_if_short(n, max(FEWEST_ROWS, 2 * len(copula.mean)))
    return copula


def _look_normal(cells: Floats) -> bool:
    """Whether no column is all whole numbers, or fails the Shapiro-Wilk test."""
    if len(cells) < 3 or cells.size == 0 or (cells % 1 == 0).all(axis=0).any():
        return False
    from scipy.stats import shapiro

    ordered = np.sort(cells, axis=0)
    ordered = (ordered - ordered.mean(axis=0)) / ordered.std(axis=0)
    if len(cells) > 5000:  # the most that the test is made for
        ordered = ordered[((np.arange(5000) + 0.5) * len(cells) / 5000).astype(int)]
    return all(shapiro(column).pvalue > FALSE_ALARM / cells.shape[1] for column in ordered.T)


def _require_few(count: int, what: str) -> None:
    if count > MOST_VARIABLES:
        raise ValueError(
            f"Conditional removal takes at most {MOST_VARIABLES:,} {what}, and there are "
            f"{count:,}. Use removal='marginal' with groups, or pass your own sampler."
        )


def _warn_if_short(rows: int, enough: int) -> None:
    if rows < enough:
        warn(
            f"Conditional removal rests on only {rows} background rows, so it is rough, and the "
            f"intervals do not cover that. Pass at least {enough} rows."
        )
