"""The one result type."""

from __future__ import annotations

from bayeshap._result.exports import Exports
from bayeshap._result.lifecycle import Lifecycle
from bayeshap._result.reports import Reports


class Explanation(Reports, Exports, Lifecycle):
    """Shapley values with their joint posterior, as every `explain` function returns them.

    A result never changes, and is not built by hand. `result[i]` takes one row of it; a slice,
    a list of positions or a mask takes several.

    Examples
    --------
    >>> import bayeshap as bs
    >>> gloves = lambda s: s[:, :2].any(axis=1) & s[:, 2]
    >>> result = bs.explain_game(gloves, 3)
    >>> result.values.round(3), result.stop_reason
    (array([0.167, 0.167, 0.667]), 'exact')
    """
