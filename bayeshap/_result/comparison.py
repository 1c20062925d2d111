"""The table that `compare` gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from bayeshap._core.checks import position
from bayeshap._core.types import Ints
from bayeshap._result.alike import require_alike
from bayeshap._result.frame import Report
from bayeshap._run.ensemble import pooled_of
from bayeshap._run.journal.input_digests import input_digests
from bayeshap._run.record import Record
from bayeshap._stats.difference import difference, same_members
from bayeshap._stats.row_mean import RowMean

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison(Report):
    """A pandas DataFrame by (output,) feature, whose `plot()` draws the differences."""

    _metadata: ClassVar[list[str]] = [*Report._metadata, "quantity", "intervals"]
    quantity = ""  # what is compared
    intervals = ""  # their level, and whom they are about

    def plot(
        self,
        *,
        ax: Axes | None = None,
        output: str | int | None = None,
        max_features: int | None = 15,
    ) -> Axes:
        """Each difference on its interval: first those that differ, and then by size.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, on a new figure.
        output : str or int, optional
            A class or output, by name or position. By default the second of two, else the first.
        max_features : int or None
            How many features to show; None for all.
        """
        from bayeshap._plots.values import comparison

        table, notes = self, [self.intervals]
        if self.index.nlevels > 1:
            names = list(dict.fromkeys(self.index.get_level_values("output")))
            place = int(len(names) == 2) if output is None else position("output", output, names)
            table = self.xs(names[place], level="output")
            notes.append(f"output {names[place]}")
        elif output is not None:
            raise ValueError("These results have one output. Leave out output=.")
        columns = {name: np.asarray(table[name]) for name in table}
        return comparison(list(table.index), columns, self.quantity, notes, ax, max_features)


def compared(records: Mapping[str, Record], of: str, level: float) -> Comparison:
    """The second of two less the first. The keys name them in errors."""
    require_alike(records, "compare", ordered=False)
    _require_comparable(records)
    first, second = records.values()
    names = first.description.feature_names
    features = np.array([second.description.feature_names.index(name) for name in names])
    partners = partners_of(first, second)
    _require_same_targets(records, partners)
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
    outputs = first.description.output_names or range(found.shape[1])
    if len(outputs) > 1:
        index = pd.MultiIndex.from_arrays([pd.Index(outputs, name="output")[output], index])
    table = Comparison({name: own[feature, output] for name, own in columns.items()}, index)
    table.quantity = f"Mean {'absolute ' * (of == 'importance')}{first.description.title}"
    whom = "the rows' populations" if len(answers) > 1 else "these two results"
    table.intervals = f"{100 * level:g}% simultaneous intervals for {whom}"
    table.heading = f"{table.quantity}, b less a, with {table.intervals}"
    table.notes = _notes(first, second, partners is not None, same_members(*means), level)
    return table


def _require_comparable(records: Mapping[str, Record]) -> None:
    (first, a), (second, b) = records.items()
    for name, record in records.items():
        if np.isnan(record.answers.mean).any():
            raise ValueError(f"Some rows of {name} have no values yet. Finish it: refine(model).")
    if (len(a.answers) == 1) != (len(b.answers) == 1):
        raise ValueError(
            f"{first} has {len(a.answers):,} rows and {second} has {len(b.answers):,}, and one row "
            f"can't speak for a population. Give both several rows, or both one."
        )


def _require_same_targets(records: Mapping[str, Record], partners: Ints | None) -> None:
    ours, theirs = (record.description.targets for record in records.values())
    if partners is not None and ours and theirs and ours != tuple(theirs[i] for i in partners):
        raise ValueError(
            f"{' and '.join(records)} explain the same rows for different outputs. Give both the "
            f"same target=, such as the first one's settings['target']."
        )


def partners_of(a: Record, b: Record) -> Ints | None:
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
    data = record.description.data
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
    elif a.description.kind not in ("game", "global", "gap") and not a.description.generation:
        how = "explain" if a.description.kind == "prediction" else "refine"
        remedy = f"{how} each with refits=, and compare the results' refits"
        lines.append(f"Models are taken as they are. To allow for retraining, {remedy}.")
    return "\n".join(lines)
