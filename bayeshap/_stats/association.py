"""How strongly two columns of a table depend on each other, whether numbers or categories.

Each column becomes an orthonormal basis Q of centred vectors: one for a number's ranks, and one
fewer than its levels for a category. For bases of p and q vectors, |Q'R|^2 / min(p, q) is the
square of Spearman's correlation (two numbers), of the correlation ratio (a number and a category)
or of Cramer's V (two categories). A number is also cut into bins and taken as a category, which
finds a dependence that is not monotone.
"""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc

from bayeshap._core.types import Bools, Floats, Ints

MOST_LEVELS = 40  # of a category; the rarer levels count as one
LEAST_ROWS = 3  # in a level of its own, so that a column of identifiers explains nothing
BINS = 8
ALPHA = 1e-4  # the chance that one pair of independent columns is given any strength


def associations(cells: Floats, categorical: Bools, weights: Floats, first: int) -> Floats:
    """(first, columns) from 0 to 1: each of the `first` columns against every column.

    `cells` (rows, columns) holds numbers or level codes, and NaN where a cell is missing.
    """
    weights = weights / weights.sum()
    bases = [_bases(x, kind, weights) for x, kind in zip(cells.T, categorical, strict=True)]
    rows = 1 / (weights**2).sum()  # Kish's effective sample size
    found = np.zeros((first, len(bases)))
    for i, (own, own_bins) in enumerate(bases[:first]):
        for j, (other, other_bins) in enumerate(bases):
            pairs = [(own, other)]
            if not (categorical[i] or categorical[j]):
                pairs += [(own_bins, other), (own, other_bins)]
            found[i, j] = max(_strength(a, b, rows) for a, b in pairs)
    return found


def _strength(a: Floats, b: Floats, rows: float) -> float:
    """Under independence, (rows - 1) |a'b|^2 is about chi-squared, and its mean is taken off."""
    p, q = a.shape[1], b.shape[1]
    shared, by_chance = float(((a.T @ b) ** 2).sum()), p * q / max(rows - 1, 1)
    if by_chance >= min(p, q) or chdtrc(p * q, (rows - 1) * shared) > ALPHA:
        return 0.0
    return float(np.sqrt(np.clip((shared - by_chance) / (min(p, q) - by_chance), 0, 1)))


def _bases(column: Floats, categorical: bool, weights: Floats) -> tuple[Floats, Floats]:
    """The column's own basis, and that of its bins. Missing cells are a level, or a bin."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    if categorical:
        return (levels := _level_basis(codes, weights)), levels
    missing = np.isnan(column)
    ranks = (np.cumsum(counts) - counts / 2)[codes] / max((~missing).sum(), 1)
    bins = np.where(missing, BINS, ranks * BINS).astype(int)
    return _basis(np.where(missing, 0.5, ranks)[:, None], weights), _level_basis(bins, weights)


def _level_basis(codes: Ints, weights: Floats) -> Floats:
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    return _basis(1.0 * (codes[:, None] == common[counts[common] >= LEAST_ROWS]), weights)


def _basis(terms: Floats, weights: Floats) -> Floats:
    """(rows, rank) orthonormal vectors that span the centred and weighted terms."""
    centred = (terms - weights @ terms) * np.sqrt(weights)[:, None]
    variances, axes = np.linalg.eigh(centred.T @ centred)
    kept = variances > 1e-12
    return np.asarray(centred @ (axes[:, kept] / np.sqrt(variances[kept])))
