"""A result as tables to read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.checks import probability, whole
from bayeshap._core.exact import certain_ranks
from bayeshap._core.types import Floats, Ints
from bayeshap._run import notes
from bayeshap._run.record import Record
from bayeshap._stopping import statistics
from bayeshap._stopping.topk import TopK, require_top, scores

if TYPE_CHECKING:
    import pandas as pd

ROWS_IN_A_GLANCE = 3


class Tables:
    """The methods are those of `Explanation`, which documents them."""

    def __init__(self, record: Record, has_rows: bool) -> None:
        self._record, self._answers, self._has_rows = record, record.answers, has_rows
        self._has_outputs = self._answers.shape[2] != 1
        self._names = record.problem.feature_names
        self._output_names = record.problem.output_names(record.outputs)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        columns = self._columns(level)
        order = np.argsort(-np.abs(columns["value"]), axis=1, kind="stable")
        heading = f"{self._title('s')} with {100 * level:g}% credible intervals"
        return self._report(self._frame(columns, order), heading, level)

    def top(self, k: int | None, by: str | None, level: float) -> pd.DataFrame:
        k, by = self._usual_top().k if k is None else whole("k", k), self._order(by)
        require_top(k, len(self._names))
        columns = self._columns(level)
        del columns["std"], columns["p_positive"]
        order = np.argsort(-scores(columns["value"], by), axis=1, kind="stable")
        if self._answers.certain:
            above, level_with = certain_ranks(scores(columns["value"], by))
            columns["p_top"] = np.clip((k - above) / (level_with - above), 0, 1)
        else:
            columns["p_top"] = np.stack([p[:, :k].sum(axis=1) for p in self._ranks(by)]).round(9)
        frame = self._frame({"rank": order.argsort(axis=1) + 1} | columns, order[:, :k])
        what = {"magnitude": "largest", "positive": "highest", "negative": "lowest"}[by]
        heading = f"The {k} {what} {self._title('s')}, {100 * level:g}% intervals"
        return self._report(frame, heading, level)

    def probability_positive(self) -> pd.Series | pd.DataFrame:
        import pandas as pd

        chances = self._answers.probability_positive()
        axes = self._axes()
        labels = [axes[name] for name in ("row", "feature", "output") if name in axes]
        if len(labels) == 1:
            return pd.Series(chances.ravel(), labels[0], name="p_positive")
        columns = labels[1] if len(labels) == 2 else pd.MultiIndex.from_product(labels[1:])
        return pd.DataFrame(chances.reshape(len(labels[0]), -1), labels[0], columns)

    def rank_probabilities(self, by: str | None) -> pd.DataFrame:
        chances = np.stack(self._ranks(self._order(by)))
        frame = self._frame({rank + 1: chances[:, :, rank] for rank in range(chances.shape[1])})
        return frame.rename_axis(columns="rank")

    def importance(self, level: float = 0.95) -> pd.DataFrame:
        from bayeshap._result.frame import report

        found = self._importance(level)
        columns = {n: a[None] for n, a in zip(("importance", "lower", "upper"), found, strict=True)}
        order = np.argsort(-columns["importance"], axis=1, kind="stable")
        heading = f"Mean absolute {self._title()}, {100 * level:g}% intervals"
        return report(self._frame(columns, order, rows=False), heading)

    def to_frame(self, level: float) -> pd.DataFrame:
        import pandas as pd

        from bayeshap._result.frame import of_one_type

        axes = self._axes()
        labels = [axes[name] for name in ("row", "feature", "output") if name in axes]
        columns = {name: array.ravel() for name, array in self._columns(level).items()}
        frame = pd.DataFrame(columns, pd.MultiIndex.from_product(labels)).reset_index()
        return frame.assign(**{n: of_one_type(frame[n]) for n in ("row", "data") if n in frame})

    def glance(self) -> pd.DataFrame:
        if len(self._answers) <= ROWS_IN_A_GLANCE:
            return self.summary()
        table = self.importance()
        return self._report(table, f"{len(self._answers):,} explained rows. {table.heading}")

    def _importance(self, level: float) -> tuple[Floats, ...]:
        """The mean absolute value and the ends of its interval, each (feature, output)."""
        values, std = self._answers.mean, self._answers.std
        low, high = self._answers.interval(probability("level", level))
        apart = self._answers.independent
        return statistics.importance(values, std, low, high, apart)

    def _usual_top(self) -> TopK:
        rule = self._record.settings.until
        own = (leaf for leaf in (() if rule is None else rule._leaves()) if isinstance(leaf, TopK))
        return next(own, TopK(min(5, len(self._names))))

    def _order(self, by: str | None) -> str:
        return by or self._usual_top().by

    def _ranks(self, by: str) -> list[Floats]:
        """(feature, rank, output) for each row."""
        d = len(self._names)
        if self._answers.certain:
            first, last = (x[:, :, None] for x in certain_ranks(scores(self._answers.mean, by)))
            ranks = np.arange(d)[:, None]
            return list(((first <= ranks) & (ranks < last)) / (last - first))
        return [
            np.full((d, d, len(answer.base)), np.nan)
            if answer.fit is None
            else statistics.rank_probabilities(answer, by)
            for answer in self._answers
        ]

    def _title(self, plural: str = "") -> str:
        names = self._output_names
        output = f" for output {names[0]}" if names and not self._has_outputs else ""
        return self._record.problem.title + plural + output

    def _columns(self, level: float) -> dict[str, NDArray[Any]]:
        """Each (row, feature, output)."""
        values, (low, high) = (
            self._answers.mean,
            self._answers.interval(probability("level", level)),
        )
        columns: dict[str, NDArray[Any]] = {}
        if self._record.problem.feature_values(0) is not None:
            cells = np.empty(values.shape[:2], object)
            for i in range(len(cells)):
                cells[i] = np.fromiter(self._record.problem.feature_values(i) or (), object)
            columns["data"] = np.broadcast_to(cells[:, :, None], values.shape)
        return columns | {
            "value": values,
            "std": self._answers.std,
            "lower": low,
            "upper": high,
            "p_positive": self._answers.probability_positive(),
        }

    def _axes(self) -> dict[str, pd.Index]:
        """The labels of those of the axes row, output and feature that this result has."""
        import pandas as pd

        axes: dict[str, Any] = {}
        if self._has_rows:
            index = getattr(self._record.problem.data, "index", None)
            axes["row"] = (
                index.to_flat_index() if isinstance(index, pd.Index) else range(len(self._answers))
            )
        if self._has_outputs:
            axes["output"] = self._output_names or range(len(self._answers[0].base))
        axes["feature"] = self._names
        return {n: pd.Index(labels, name=n, tupleize_cols=False) for n, labels in axes.items()}

    def _frame(
        self, columns: dict[Any, NDArray[Any]], order: Ints | None = None, rows: bool = True
    ) -> pd.DataFrame:
        """Arrays (row, feature, output) as columns, with each row's features taken in `order`."""
        import pandas as pd

        n, d, k = next(iter(columns.values())).shape if order is None else order.shape
        row, output, feature = np.indices((n, k, d)).reshape(3, -1)
        if order is not None:
            feature = order[row, feature, output].astype(np.intp)
        places = {"row": row, "output": output, "feature": feature}
        labels = [axis[places[n]] for n, axis in self._axes().items() if rows or n != "row"]
        index = labels[0] if len(labels) == 1 else pd.MultiIndex.from_arrays(labels)
        return pd.DataFrame({n: a[row, feature, output] for n, a in columns.items()}, index)

    def _report(self, frame: pd.DataFrame, heading: str, level: float = 0.95) -> pd.DataFrame:
        from bayeshap._result.frame import report

        lines = [notes.ending(self._record), notes.coverage(self._record)]
        if len(self._answers) == 1 and not self._has_outputs:
            lines.insert(0, notes.ends(self._record, level))
        return report(frame, heading, "\n".join(lines))
