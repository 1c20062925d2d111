"""The result as tables to read."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.checks import whole
from bayeshap._core.types import Floats, Ints
from bayeshap._result.arrays import Arrays
from bayeshap._run import notes
from bayeshap._stopping import statistics
from bayeshap._stopping.forecast import evaluations_to_go
from bayeshap._stopping.rule import Rule
from bayeshap._stopping.topk import TopK, require_top, scores

if TYPE_CHECKING:
    import pandas as pd

ROWS_IN_A_GLANCE = 3


class Reports(Arrays):
    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each value with its interval, largest first, and a note on what the intervals cover.

        Parameters
        ----------
        level : float
            The level of the intervals.

        Returns
        -------
        DataFrame
            Indexed by (row,) (output,) feature, with the feature's own `data`, and `value`,
            `std`, `lower`, `upper` and `p_positive`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> print(bs.explain_game(lambda s: s @ [1, -3], 2).summary())
        Shapley values with 95% credible intervals
                  value    std   lower   upper p_positive
        feature
        x1       -3.000  0.000  -3.000  -3.000      0.000
        x0        1.000  0.000   1.000   1.000      1.000
        Base value 0, prediction -2.
        4 evaluations: exact.
        The intervals cover the coalitions not tried. They do not cover how the model would ...
        """
        columns = self._columns(level)
        order = np.argsort(-np.abs(columns["value"]), axis=1, kind="stable")
        heading = f"{self._title('s')} with {100 * level:g}% credible intervals"
        return self._report(self._frame(columns, order), heading)

    def top(
        self, k: int | None = None, *, by: str | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The k leading features of each row, each with its chance of being among them.

        Parameters
        ----------
        k : int, optional
            How many features. By default, as in the run's `TopK` rule, or else up to 5.
        by : {"magnitude", "positive", "negative"}, optional
            What leads. By default, as in the run's `TopK` rule, or else by magnitude.
        level : float
            The level of the intervals.

        Returns
        -------
        DataFrame
            Indexed as `summary`, with `rank`, `data`, `value`, `lower`, `upper` and `p_top`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s @ [1, -3, 2], 3).top(2)["p_top"].to_dict()
        {'x1': 1.0, 'x2': 1.0}
        """
        k, by = self._usual_top().k if k is None else whole("k", k), self._order(by)
        require_top(k, len(self.feature_names))
        columns = self._columns(level)
        del columns["std"], columns["p_positive"]
        order = np.argsort(-scores(columns["value"], by), axis=1, kind="stable")
        columns["p_top"] = np.stack([p[:, :k].sum(axis=1) for p in self._ranks(by)]).round(9)
        frame = self._frame({"rank": order.argsort(axis=1) + 1} | columns, order[:, :k])
        what = {"magnitude": "largest", "positive": "highest", "negative": "lowest"}[by]
        heading = f"The {k} {what} {self._title('s')}, {100 * level:g}% intervals"
        return self._report(frame, heading)

    def probability_positive(self) -> pd.Series | pd.DataFrame:
        """The posterior chance that each value is above zero.

        Returns
        -------
        Series or DataFrame
            Shaped as `values`. With both rows and outputs, the columns are (feature, output).

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s @ [1, -3], 2).probability_positive().to_dict()
        {'x0': 1.0, 'x1': 0.0}
        """
        import pandas as pd

        chances = self._shaped(self._each(lambda posterior: posterior.probability_positive()))
        axes = self._axes()
        labels = [axes[name] for name in ("row", "feature", "output") if name in axes]
        if len(labels) == 1:
            return pd.Series(chances, labels[0], name="p_positive")
        columns = labels[1] if len(labels) == 2 else pd.MultiIndex.from_product(labels[1:])
        return pd.DataFrame(chances.reshape(len(chances), -1), labels[0], columns)

    def rank_probabilities(self, *, by: str | None = None) -> pd.DataFrame:
        """The posterior chance that each feature holds each rank. Equal values share ranks.

        Parameters
        ----------
        by : {"magnitude", "positive", "negative"}, optional
            As in `top`.

        Returns
        -------
        DataFrame
            Indexed by (row,) (output,) feature, with a column for each rank from 1.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s @ [1, -3], 2).rank_probabilities()[1].to_dict()
        {'x0': 0.0, 'x1': 1.0}
        """
        chances = np.stack(self._ranks(self._order(by)))
        frame = self._frame({rank + 1: chances[:, :, rank] for rank in range(chances.shape[1])})
        return frame.rename_axis(columns="rank")

    def importance(self, level: float = 0.95) -> pd.DataFrame:
        """The mean absolute value over the rows, largest first, with its interval.

        The interval is for these rows, not for the population that they came from.

        Parameters
        ----------
        level : float
            The level of the intervals.

        Returns
        -------
        DataFrame
            Indexed by (output,) feature, with `importance`, `lower` and `upper`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain(lambda x: x @ [1, -3], [[1, 1], [-3, 1]], background=[[0, 0]])
        >>> result.importance()["importance"].to_dict()
        {'x1': 3.0, 'x0': 2.0}
        """
        from bayeshap._result.table import report

        found = self._importance(level)
        columns = {n: a[None] for n, a in zip(("importance", "lower", "upper"), found, strict=True)}
        order = np.argsort(-columns["importance"], axis=1, kind="stable")
        heading = f"Mean absolute {self._title()}, {100 * level:g}% intervals"
        return report(self._frame(columns, order, rows=False), heading)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """A long table with one line for each value, in the order of `values.ravel()`.

        Parameters
        ----------
        level : float
            The level of the intervals.

        Returns
        -------
        DataFrame
            With columns (`row`,) `feature`, (`output`,) and those of `summary`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s @ [1, -3], 2).to_frame().columns.tolist()
        ['feature', 'value', 'std', 'lower', 'upper', 'p_positive']
        """
        import pandas as pd

        axes = self._axes()
        labels = [axes[name] for name in ("row", "feature", "output") if name in axes]
        columns = {name: array.ravel() for name, array in self._columns(level).items()}
        return pd.DataFrame(columns, pd.MultiIndex.from_product(labels)).reset_index()

    def evaluations_to_go(self, rule: Rule | None = None) -> Any:
        """A forecast of the further evaluations that a rule needs: one number, or one a row.

        It is 0 where the rule holds, and infinite where no number of evaluations would do.

        Parameters
        ----------
        rule : Width, Sign or TopK, optional
            By default, the run's own.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s @ range(20) > 95, 20, budget=200)
        >>> result.evaluations_to_go(bs.Width(relative=0.02)) > 200
        True
        """
        rule = self._record.settings.rule if rule is None else rule
        if not isinstance(rule, Rule):
            raise TypeError("Give a stopping rule to forecast, such as Width(relative=0.05).")
        names = self.feature_names
        rule._check(names)
        return self._per_row(
            [
                math.nan if run.fit is None else evaluations_to_go(run, rule, names)
                for run in self._record.runs
            ]
        )

    def __repr__(self) -> str:
        return repr(self._glance())

    def _repr_html_(self) -> str:
        return str(self._glance()._repr_html_())

    def _glance(self) -> pd.DataFrame:
        if len(self._record.runs) <= ROWS_IN_A_GLANCE:
            return self.summary()
        table = self.importance()
        return self._report(table, f"{len(self):,} explained rows. {table.heading}")

    def _importance(self, level: float) -> tuple[Floats, ...]:
        """The mean absolute value and the ends of its interval, each (feature, output)."""
        values, std = self._each(lambda p: p.mean), self._each(lambda p: p.std)
        apart = statistics.errors_are_independent(self._record.runs)
        return statistics.importance(values, std, *self._bounds(level), apart)

    def _usual_top(self) -> TopK:
        rule = self._record.settings.until
        own = (leaf for leaf in (() if rule is None else rule._leaves()) if isinstance(leaf, TopK))
        return next(own, TopK(min(5, len(self.feature_names))))

    def _order(self, by: str | None) -> str:
        return by or self._usual_top().by

    def _ranks(self, by: str) -> list[Floats]:
        """(feature, rank, output) for each row."""
        d = len(self.feature_names)
        return [
            np.full((d, d, len(run.base)), np.nan)
            if run.fit is None
            else statistics.rank_probabilities(run, by)
            for run in self._record.runs
        ]

    def _title(self, plural: str = "") -> str:
        names = self.output_names
        output = f" for output {names[0]}" if names and not self._has_outputs else ""
        return self._record.problem.title + plural + output

    def _columns(self, level: float) -> dict[str, NDArray[Any]]:
        """Each (row, feature, output)."""
        values, (low, high) = self._each(lambda p: p.mean), self._bounds(level)
        columns: dict[str, NDArray[Any]] = {}
        if self._record.problem.feature_values(0) is not None:
            cells = np.empty(values.shape[:2], object)
            for i in range(len(cells)):
                cells[i] = np.fromiter(self._record.problem.feature_values(i) or (), object)
            columns["data"] = np.broadcast_to(cells[:, :, None], values.shape)
        return columns | {
            "value": values,
            "std": self._each(lambda p: p.std),
            "lower": low,
            "upper": high,
            "p_positive": self._each(lambda p: p.probability_positive()),
        }

    def _axes(self) -> dict[str, pd.Index]:
        """The labels of those of the axes row, output and feature that this result has."""
        import pandas as pd

        axes: dict[str, Any] = {}
        if self._has_rows:
            index = getattr(self._record.problem.data, "index", None)
            axes["row"] = index.to_flat_index() if isinstance(index, pd.Index) else range(len(self))
        if self._has_outputs:
            axes["output"] = self.output_names or range(len(self._record.runs[0].base))
        axes["feature"] = self.feature_names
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

    def _report(self, frame: pd.DataFrame, heading: str) -> pd.DataFrame:
        from bayeshap._result.table import report

        lines = [notes.ending(self._record), notes.coverage(self._record)]
        if len(self._record.runs) == 1 and not self._has_outputs:
            run = self._record.runs[0]
            ends = (f"{end[0]:z.5g}" for end in (run.base, run.prediction))
            lines.insert(0, self._record.problem.ends.format(*ends))
        return report(frame, heading, "\n".join(lines))
