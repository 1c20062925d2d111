"""A result as tables to read."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.checks import one_of, probability, whole
from bayeshap._core.types import Floats, Ints
from bayeshap._result import notes, signs
from bayeshap._run.record import Record
from bayeshap._stats.cohorts import cohorts, whom
from bayeshap._stats.ranks import DRAWS, counted_ranks, rank_chances, scores, top_chances
from bayeshap._stats.refits import importance_range, listing_shares, refit_range
from bayeshap._stats.row_mean import RowMean
from bayeshap._stopping.topk import TopK, require_top

if TYPE_CHECKING:
    import pandas as pd

ROWS_IN_A_GLANCE = 3


class Tables:
    """The methods are those of `Explanation`, which documents them."""

    def __init__(self, record: Record, has_rows: bool) -> None:
        self._record, self._answers, self._has_rows = record, record.answers, has_rows
        self._has_outputs = self._answers.shape[2] != 1
        self._names = record.description.feature_names
        self._output_names = record.description.output_names
        self._of_row = f" of {record.row_name}" if record.row_name else ""

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        columns = self._columns(level)
        order = np.argsort(-np.abs(columns["value"]), axis=1, kind="stable")
        heading = f"{self._title('s')}{self._of_row} with {100 * level:g}% credible intervals"
        note = signs.harm_note(self._record, order)
        return self._report(self._frame(columns, order), heading, level, note)

    def top(self, k: int | None, by: str | None, level: float) -> pd.DataFrame:
        k, by = self._usual_top().k if k is None else whole("k", k), self._order(by)
        require_top(k, len(self._names))
        columns = self._columns(level)
        for name in ("std", "p_positive", "refit_lower", "refit_upper"):
            columns.pop(name, None)
        order = np.argsort(-scores(columns["value"], by), axis=1, kind="stable")
        columns["p_top"] = top_chances(self._answers, k, by)
        if (refits := self._record.refit_answers) is not None:
            columns["p_refit"] = listing_shares(scores(refits.spread.values, by), k)
        frame = self._frame({"rank": order.argsort(axis=1) + 1} | columns, order[:, :k])
        what = {"magnitude": "largest", "positive": "highest", "negative": "lowest"}[by]
        what = f"{what} {self._title()}" if k == 1 else f"{k} {what} {self._title('s')}"
        heading, top = f"The {what}{self._of_row}, {100 * level:g}% intervals", order[:, :k]
        note = signs.harm_note(self._record, top) or signs.wrong_side_note(self._record, top, by)
        # A row that has no values has no ranks. The notes say why its run ended.
        return self._report(frame[frame["value"].notna()], heading, level, note)

    def probability_positive(self) -> pd.Series | pd.DataFrame:
        import pandas as pd

        chances = self._chance_positive()
        axes = self._axes()
        labels = [axes[name] for name in ("row", "feature", "output") if name in axes]
        if len(labels) == 1:
            return pd.Series(chances.ravel(), labels[0], name="p_positive")
        columns = labels[1] if len(labels) == 2 else pd.MultiIndex.from_product(labels[1:])
        return pd.DataFrame(chances.reshape(len(labels[0]), -1), labels[0], columns)

    def rank_probabilities(
        self, by: str | None, of: str = "value", population: bool = False
    ) -> pd.DataFrame:
        from bayeshap._result.frame import report

        one_of("of", of, ("value", "importance"))
        if of == "value" and population:
            raise ValueError("population=True is about all rows together. Add of='importance'.")
        if of == "value":
            chances, heading = rank_chances(self._answers, self._order(by)), ""
        else:
            one_of("by", by, (None, "magnitude"))
            about = whom(self._record.description, self._answers, population)
            heading = f"Chance of each rank in importance, for {about}"
            drawn = RowMean(self._answers).draws(DRAWS, population)
            chances = np.where(np.isnan(drawn).any(), np.nan, counted_ranks(drawn))[None]
        columns = {rank + 1: chances[:, :, rank] for rank in range(chances.shape[1])}
        order = None if of == "value" else np.argsort(-drawn.mean(axis=0), axis=0)[None]
        frame = self._frame(columns, order, rows=of == "value").rename_axis(columns="rank")
        return report(frame, heading) if heading else frame

    def importance(
        self, level: float = 0.95, population: bool = False, by: Any = None
    ) -> pd.DataFrame:
        import pandas as pd

        from bayeshap._result.frame import report

        level, about = (
            probability("level", level),
            whom(self._record.description, self._record.answers, population),
        )
        if by is None:
            frame = self._importance(None, level, population)
        else:
            found = cohorts(self._record.with_all_features().description, by)
            frames = [
                self._importance(rows, level, population).assign(rows=len(rows))
                for rows in found.values()
            ]
            name = by if isinstance(by, str) else getattr(by, "name", None) or "cohort"
            name = "cohort" if name in ("feature", "output") else name
            keys = pd.Index(list(found), tupleize_cols=False)
            frame, about = pd.concat(frames, keys=keys, names=[name]), f"{about}, by cohort"
        heading = f"Mean absolute {self._title()}, {100 * level:g}% intervals for {about}"
        hint = "For the population that the rows came from, pass population=True."
        return report(frame, heading, hint * (not population and len(self._answers) > 1))

    def to_frame(self, level: float, wide: bool) -> pd.DataFrame:
        from bayeshap._result.exports.to_frame import long_frame, wide_frame

        one_of("wide", wide, (True, False))
        if not wide:
            return long_frame(self._record.description, self._axes(), self._numbers(level))
        if level != 0.95:
            raise ValueError("A wide table has values, and no intervals. Leave out level.")
        return wide_frame(self._record)

    def glance(self) -> pd.DataFrame:
        if len(self._answers) <= ROWS_IN_A_GLANCE:
            return self.summary()
        table = self.importance()
        return self._report(table, f"{len(self._answers):,} explained rows. {table.heading}")

    def _importance(self, rows: Ints | None, level: float, population: bool) -> pd.DataFrame:
        mean = RowMean(self._answers if rows is None else self._answers.take(rows))
        found = (mean.mean, *mean.interval(level, population))
        columns = {n: a[None] for n, a in zip(("importance", "lower", "upper"), found, strict=True)}
        if (refits := self._record.refit_answers) is not None:
            members = refits.spread.values[:, slice(None) if rows is None else rows]
            low, high = importance_range(mean.mean, members, level)
            columns |= {"refit_lower": low[None], "refit_upper": high[None]}
        order = np.argsort(-columns["importance"], axis=1, kind="stable")
        return self._frame(columns, order, rows=False)

    def _usual_top(self) -> TopK:
        usual = self._record.top_rule(TopK(5, self._record.description.ranking))
        return replace(usual, k=min(usual.k, len(self._names)))

    def _order(self, by: str | None) -> str:
        return by or self._usual_top().by

    def _title(self, plural: str = "") -> str:
        names = self._output_names
        output = f" for output {names[0]}" if names and not self._has_outputs else ""
        return self._record.description.title + plural + output

    def _chance_positive(self) -> Floats:
        return signs.chance_positive(self._answers, self._record.with_all_features().answers)

    def _columns(self, level: float) -> dict[str, NDArray[Any]]:
        """The features' own cells, if they have any, and then `_numbers`."""
        numbers, description = self._numbers(level), self._record.description
        if not description.has_cells:
            return numbers
        cells = np.empty(self._answers.shape[:2], object)
        for row in range(len(cells)):
            cells[row] = np.fromiter(description.feature_values(row) or (), object)
        return {"data": np.broadcast_to(cells[:, :, None], self._answers.shape)} | numbers

    def _numbers(self, level: float) -> dict[str, NDArray[Any]]:
        """New arrays, each (row, feature, output)."""
        values = self._answers.mean
        low, high = self._answers.interval(probability("level", level))
        columns = {
            "value": values,
            "std": self._answers.std,
            "lower": low,
            "upper": high,
            "p_positive": self._chance_positive(),
        }
        if (refits := self._record.refit_answers) is not None:
            ends = refit_range(values, refits.spread.values, level)
            columns["refit_lower"], columns["refit_upper"] = ends
        return columns

    def _axes(self) -> dict[str, pd.Index]:
        """The labels of those of the axes row, output and feature that this result has."""
        import pandas as pd

        axes: dict[str, Any] = {}
        if self._has_rows:
            index = self._record.description.index
            axes["row"] = (
                index.to_flat_index() if isinstance(index, pd.Index) else range(len(self._answers))
            )
        if self._has_outputs:
            axes["output"] = self._output_names or range(self._answers.shape[2])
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

    def _report(
        self, frame: pd.DataFrame, heading: str, level: float = 0.95, note: str = ""
    ) -> pd.DataFrame:
        from bayeshap._result.frame import report

        whole = self._record.with_all_features()
        lines = [note] * bool(note) + [notes.ending(whole), notes.coverage(whole)]
        if len(self._answers) == 1 and not self._has_outputs:
            lines.insert(0, notes.ends(self._record, level))
        return report(frame, heading, "\n".join(lines))
