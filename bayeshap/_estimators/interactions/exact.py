"""Exact interactions from a model's leaves or coefficients."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayeshap._backends.additive import Cells
from bayeshap._backends.linear import Centred
from bayeshap._backends.read import Read
from bayeshap._core.feature_pairs import n_pairs
from bayeshap._core.types import Floats


def has_exact_pairs(seen: Read) -> bool:
    """Not where a tree's path has too many players for its patterns to be counted."""
    return bool(getattr(seen.marginal(), "countable", True))


def exact_index(seen: Read, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
    """(rows, pairs, margins), as `Marginal.values` gives the values."""
    if isinstance(marginal := seen.marginal(), Centred):
        return np.zeros((rows.shape[0], n_pairs(marginal.n_players), len(seen.margins)))
    from bayeshap._estimators.interactions.leaves import leaf_index  # loads numba

    return leaf_index(marginal, rows, workers, report)
