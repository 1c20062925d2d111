"""Compare two results: periods, cohorts, or a champion and a challenger."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bayeshap._core.checks import one_of, probability
from bayeshap._result.explanation import Explanation, records_of

if TYPE_CHECKING:
    from bayeshap._result.comparison import Comparison


def compare(
    a: Explanation, b: Explanation, of: str = "importance", level: float = 0.95
) -> Comparison:
    """Which features matter more, or less, in `b` than in `a`.

    The comparison is about the populations that the rows were independently drawn from. It is
    paired where both results explain the same rows, as for a champion and a challenger. It allows
    for the estimator's error too, and for the spread between an `Ensemble`'s members. Two games,
    or two results of one row, are compared as they are.

    Parameters
    ----------
    a, b : Explanation
        With the same features and outputs. For drift, explain both against one background.
    of : {"importance", "value"}
        The mean over the rows of the absolute values, or of the values themselves.
    level : float
        The chance that all the intervals hold together. So where nothing differs, the chance
        that any feature is said to is at most `1 - level`.

    Returns
    -------
    DataFrame
        Indexed by (output,) feature, largest difference first, with `a`, `b`, `difference`
        (`b - a`), its `lower` and `upper` ends, and `differs`. Its `plot()` draws them.

    Examples
    --------
    >>> import numpy as np
    >>> import bayeshap as bs
    >>> then, now = np.random.default_rng(0).normal(size=(2, 100, 2))
    >>> explainer = bs.Explainer(lambda x: x.sum(axis=1), [[0.0, 0.0]])
    >>> bs.compare(explainer.explain(then), explainer.explain(now * [1, 3]))["differs"].to_dict()
    {'x1': True, 'x0': False}
    """
    from bayeshap._result.comparison import compared

    one_of("of", of, ("importance", "value"))
    return compared(records_of({"a": a, "b": b}, "compare"), of, probability("level", level))
