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


def with_exact_pairs(
    found: ExactAnswers, seen: Read, workers: int, report: Callable[[float], None]
) -> ExactWithPairs:
    """`found` holds the exact values of the model that was `seen`."""
    (rows, d, k), marginal = found.shape, seen.marginal()
    if isinstance(marginal, Centred):
        index = np.zeros((rows, n_pairs(d), k))
    else:
        from bayeshap._estimators.interactions.leaves import leaf_index  # loads numba

        index = leaf_index(marginal, seen.rows.cells, workers, report)
        index = seen.problem.pick(index @ seen.matrix[seen.margins])
        index += 0.0  # which turns -0.0 into 0.0
    return ExactWithPairs(**field_values(found), index=index)
