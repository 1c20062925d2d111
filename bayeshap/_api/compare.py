"""Compare two results: periods, cohorts, or a champion and a challenger."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bayeshap._core.checks import one_of, probability
from bayeshap._core.types import Ints
from bayeshap._result.alike import records_alike
from bayeshap._result.explanation import Explanation
from bayeshap._run.input_digests import input_digests
from bayeshap._run.members import pooled_of
from bayeshap._run.record import Record
from bayeshap._stopping.difference import difference, same_members
from bayeshap._stopping.row_mean import RowMean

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
    import pandas as pd

    from bayeshap._result.comparison import Comparison

    one_of("of", of, ("importance", "value"))
    level = probability("level", level)
    first, second = records_alike({"a": a, "b": b}, "compare", ordered=False)
    _require_comparable(first, second)
    names = first.problem.feature_names
    features = np.array([second.problem.feature_names.index(name) for name in names])
    partners = _partners(first, second)
    answers = second.answers if partners is None else second.answers.take(partners)
    means = (
        RowMean(first.answers, of == "importance"),
        RowMean(answers, of == "importance", features),
    )
    found, low, high = difference(*means, partners is not None, level)
    rounding = 1e-9 * np.maximum(np.abs(means[0].rows).max(axis=(0, 1)), 1e-290)
    columns = {"a": means[0].mean, "b": means[1].mean, "difference": found, "lower": low}
    columns |= {"upper": high, "differs": (low > rounding) | (high < -rounding)}

    output = np.repeat(np.arange(found.shape[1]), len(names))
    feature = np.argsort(-np.abs(found), axis=0, kind="stable").T.ravel()
    index = pd.Index(names, name="feature", tupleize_cols=False)[feature]
    outputs = first.problem.output_names(first.outputs) or range(found.shape[1])
    if len(outputs) > 1:
        index = pd.MultiIndex.from_arrays([pd.Index(outputs, name="output")[output], index])
    table = Comparison({name: own[feature, output] for name, own in columns.items()}, index)
    table.quantity = f"Mean {'absolute ' * (of == 'importance')}{first.problem.title}"
    whom = "the rows' populations" if len(answers) > 1 else "these two results"
    table.intervals = f"{100 * level:g}% simultaneous intervals for {whom}"
    table.heading = f"{table.quantity}, b less a, with {table.intervals}"
    table.notes = _notes(first, second, partners is not None, same_members(*means), level)
    return table


def _require_comparable(a: Record, b: Record) -> None:
    for name, record in (("a", a), ("b", b)):
        if np.isnan(record.answers.mean).any():
            raise ValueError(f"Some rows of {name} have no values yet. Finish it: refine(model).")
    if (len(a.answers) == 1) != (len(b.answers) == 1):
        raise ValueError(
            f"a has {len(a.answers):,} rows and b has {len(b.answers):,}, and one row can't speak "
            f"for a population. Give both several rows, or both one."
        )


def _partners(a: Record, b: Record) -> Ints | None:
    """For each row of a, the same row of b. None unless they explain the same rows."""
    if len(a.answers) != len(b.answers) or len(a.answers) == 1:
        return None
    ours, theirs = (_cells(record) for record in (a, b))
    if np.array_equal(ours, theirs):
        return np.arange(len(ours))
    first, second = np.argsort(ours, kind="stable"), np.argsort(theirs, kind="stable")
    return second[first.argsort()] if np.array_equal(ours[first], theirs[second]) else None


def _cells(record: Record) -> Any:
    """A digest of each row, whatever the order of its columns."""
    data = record.problem.data
    columns = sorted(getattr(data, "columns", ()), key=str)
    return input_digests(data[columns] if columns else data)


def _notes(a: Record, b: Record, paired: bool, same: bool, level: float) -> str:
    n, m = len(a.answers), len(b.answers)
    rows = f"Paired: both explain the same {n:,} rows." if paired else f"{n:,} and {m:,} rows."
    lines = [rows] * (n > 1)
    lines.append(f"If nothing differs, the chance of any True is at most {100 * (1 - level):.3g}%.")
    if same:
        lines.append("The intervals are for one more member of the Ensemble, on both sides.")
    elif pooled_of(a) or pooled_of(b):
        lines.append("The intervals also cover the spread between each Ensemble's members.")
    elif a.problem.data is not None:
        lines.append("Models are taken as they are. To allow for retraining, explain Ensembles.")
    return "\n".join(lines)
