"""Exact interactions from a model's leaves or coefficients."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayeshap._core.exact import ExactAnswers
from bayeshap._core.feature_pairs import n_pairs
from bayeshap._core.nested import field_values
from bayeshap._core.pair_answers import ExactWithPairs
from bayeshap._estimators.linear.model import Centred
from bayeshap._estimators.reading.read import Read


def has_exact_pairs(seen: Read) -> bool:
    """Not where a tree's path has too many players for its patterns to be counted."""
    return bool(getattr(seen.marginal(), "countable", True))


def with_exact_pairs(
    found: ExactAnswers, seen: Read, workers: int, report: Callable[[float], None]
) -> ExactWithPairs:
    """`found` holds the exact values of the model that was `seen`."""
    (rows, d, k), marginal = found.shape, seen.marginal()
    done = int(np.isfinite(found.values[:, 0, 0]).sum())  # a time limit leaves out the last rows
    if isinstance(marginal, Centred):
        index = np.zeros((rows, n_pairs(d), k))
    else:
        from bayeshap._estimators.interactions.leaves import leaf_index  # loads numba

        index = leaf_index(marginal, seen.rows.cells[:done], workers, report)
        if done < rows:
            index = np.pad(index, [(0, rows - done), (0, 0), (0, 0)])
        index = seen.problem.pick(index @ seen.matrix[seen.margins])
        index += 0.0  # which turns -0.0 into 0.0
    index[done:] = np.nan
    return ExactWithPairs(**field_values(found), index=index)
