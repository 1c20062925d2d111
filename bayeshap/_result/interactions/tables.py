"""A result's interactions as tables by pair."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.answers import Answers
from bayeshap._core.checks import probability, whole
from bayeshap._core.feature_pairs import n_pairs, pair_members
from bayeshap._core.types import Floats, Ints
from bayeshap._result import notes
from bayeshap._result.signs import chance_positive
from bayeshap._run.record import Record
from bayeshap._stats.ranks import scores
from bayeshap._stats.refits import listing_shares
from bayeshap._stats.row_mean import RowMean
from bayeshap._stopping.topk import TopK, require_top

if TYPE_CHECKING:
    import pandas as pd

TOP_DRAWS = 1000
IN_A_GLANCE = 10  # pairs


class InteractionTables:
    """The methods are those of `Interactions`, which documents them."""

    def __init__(self, record: Record, pairs: Answers, has_rows: bool) -> None:
        self._record, self._pairs, self._has_rows = record, pairs, has_rows
        self._names = record.description.feature_names
        self._output_names = record.description.output_names
        self._count = n_pairs(len(self._names))

    def summary(self, level: float) -> pd.DataFrame:
        columns = self._columns(level)
        order = np.argsort(-np.abs(columns["value"]), axis=1, kind="stable")
        heading = f"{self._title('Interactions')} with {100 * level:g}% credible intervals"
        return self._report(self._frame(columns, order), heading)

    def top(self, k: int | None, by: str | None, level: float) -> pd.DataFrame:
        usual = self._record.top_rule(TopK(min(5, self._count), of="interactions"))
        k, by = usual.k if k is None else whole("k", k), by or usual.by
        require_top(k, self._count, "pairs")
        columns = self._columns(level)
        order = np.argsort(-scores(columns["value"], by), axis=1, kind="stable")
        columns["p_top"] = self._chances_of_top(k, by, columns["value"], columns.pop("std"))
        frame = self._frame({"rank": order.argsort(axis=1) + 1} | columns, order[:, :k])
        frame = frame[frame["value"].notna()]  # a row that has no values has no ranks
        what = {"magnitude": "largest", "positive": "highest", "negative": "lowest"}[by]
        what = f"{what} interaction" if k == 1 else f"{k} {what} interactions"
        return self._report(frame, f"The {self._title(what)}, {100 * level:g}% intervals")

    def importance(self, level: float) -> pd.DataFrame:
        mean = RowMean(self._pairs, features=slice(self._count))
        found = mean.mean, *mean.interval(probability("level", level))
        columns = {n: a[None] for n, a in zip(("importance", "lower", "upper"), found, strict=True)}
        order = np.argsort(-columns["importance"], axis=1, kind="stable")
        heading = f"Mean absolute {self._title('interaction')}, {100 * level:g}% intervals"
        return self._report(self._frame(columns, order, rows=False), heading)

    def to_frame(self, level: float) -> pd.DataFrame:
        columns = self._columns(level)
        order = np.broadcast_to(np.arange(self._count)[:, None], columns["value"].shape)
        return self._frame(columns, order).reset_index()

    def glance(self) -> pd.DataFrame:
        shown = min(IN_A_GLANCE, self._count)
        if len(self._pairs) == 1:
            return self.top(shown, "magnitude", 0.95)
        table = self.importance(0.95)
        heading = f"{len(self._pairs):,} explained rows. {table.heading}"
        if self._pairs.shape[2] > 1:
            return self._report(table.groupby(level="output", sort=False).head(shown), heading)
        return self._report(table.head(shown), heading)

    def _columns(self, level: float) -> dict[str, NDArray[Any]]:
        """Each (row, pair, output)."""
        pairs = self._pairs
        low, high = pairs.interval(probability("level", level))
        arrays = pairs.mean, pairs.std, low, high, chance_positive(pairs, self._record.answers)
        names = "value", "std", "lower", "upper", "p_positive"
        return {name: each[:, : self._count] for name, each in zip(names, arrays, strict=True)}

    def _chances_of_top(self, k: int, by: str, mean: Floats, std: Floats) -> Floats:
        chances = np.full(mean.shape, np.nan)
        for row in np.flatnonzero(~np.isnan(mean[:, 0, 0])):
            drawn = mean[row][None]
            if std[row].any():
                drawn = self._pairs.take(np.array([row])).draws(TOP_DRAWS, 0)[:, 0, : self._count]
            chances[row] = listing_shares(scores(drawn, by)[None], k).mean(axis=0).round(9)
        return chances

    def _title(self, what: str) -> str:
        names = self._output_names
        return f"{what} for output {names[0]}" if names and len(names) == 1 else what

    def _frame(
        self, columns: dict[str, NDArray[Any]], order: Ints, rows: bool = True
    ) -> pd.DataFrame:
        """Arrays (row, pair, output) as columns, with each row's pairs taken in `order`."""
        import pandas as pd

        n, count, k = order.shape
        row, output, place = np.indices((n, k, count)).reshape(3, -1)
        pair = order[row, place, output]
        axes: dict[str, tuple[Any, Ints]] = {}
        if rows and self._has_rows:
            index = self._record.description.index
            axes["row"] = index.to_flat_index() if isinstance(index, pd.Index) else range(n), row
        if k > 1:
            axes["output"] = self._output_names or range(k), output
        for name, members in zip(
            ("feature", "partner"), pair_members(len(self._names)), strict=True
        ):
            axes[name] = self._names, members[pair]
        labels = [pd.Index(each, name=n, tupleize_cols=False)[at] for n, (each, at) in axes.items()]
        cells = {name: array[row, pair, output] for name, array in columns.items()}
        return pd.DataFrame(cells, pd.MultiIndex.from_arrays(labels))

    def _report(self, frame: pd.DataFrame, heading: str) -> pd.DataFrame:
        from bayeshap._result.frame import report

        what = (
            "Each is a pair's whole Shapley interaction index; the matrix holds half of it twice."
        )
        lines = [what, notes.ending(self._record), notes.coverage(self._record)]
        return report(frame, heading, "\n".join(lines))
