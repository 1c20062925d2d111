"""What an audit found."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import stdtrit

from bayeshap._core.types import Floats
from bayeshap._games.gap import PeopleError
from bayeshap._result.explanation import Explanation
from bayeshap.fairness._people import Comparison
from bayeshap.fairness._use import Use

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class Audit:
    """The result of `audit`. It is not built by hand.

    Attributes
    ----------
    verdict : {"used", "not used", "undecided"}
        Whether the sensitive feature moves the output by more than the tolerance.
    use : float
        How far it moves the output: the mean size of its marginal contributions. That is at
        least the mean absolute Shapley value over the rows, and 0 where it is not a model input.
    use_interval : (float, float)
        Bounds on `use`, at the level 1 - alpha.
    proxies : list of str or None
        The other features whose part of the gap is not zero in the population, largest first.
        The chance that chance alone puts any feature here is at most alpha. None where the
        budget was too small to tell.
    gap : Explanation
        Each feature's part of the gap between the groups. The parts add up to `gap.predictions`.
    n_evaluations : int
        The inputs that the model was asked about, in all.

    Examples
    --------
    >>> from bayeshap import fairness
    >>> found = fairness.audit(lambda x: x @ [2, 1], [[0, 0], [0, 1], [1, 0], [1, 1]], 0)
    >>> found.verdict, float(found.gap.predictions)
    ('used', 2.0)
    """

    def __init__(
        self,
        people: Comparison,
        use: Use,
        gap: Explanation,
        scores: Floats,
        n_evaluations: int,
        error: PeopleError | None,
        sensitive: int | None,
    ) -> None:
        self._people, self._use, self._scores = people, use, scores
        self.verdict, self.use, self.use_interval = use.verdict, use.mean, (use.low, use.high)
        self.gap, self.n_evaluations = gap, n_evaluations
        self._population = getattr(gap._record.problem, "people", None) is not None
        self.proxies = None if error is None else self._proxies(error, sensitive)

    def _proxies(self, error: PeopleError, sensitive: int | None) -> list[str]:
        """Bonferroni's inequality shares alpha among the features."""
        names, values = self.gap.feature_names, self.gap.values
        tail = self._use.alpha / max(len(names) - (sensitive is not None), 1) / 2
        low, high = self.gap.interval(1 - 2 * tail)
        margins = np.where(values > 0, values - low, high - values)
        if not self._population:
            margins = np.hypot(margins, stdtrit(error.dof, tail) * np.sqrt(np.diag(error.scale)))
        shown = np.abs(values) > margins + 1e-9 * np.abs(self._scores).max()
        return [names[j] for j in np.argsort(-np.abs(values)) if shown[j] and j != sensitive]

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The verdict, over each feature's part of the gap, largest first.

        Parameters
        ----------
        level : float
            The level of the gap's intervals.
        """
        from bayeshap._result import notes
        from bayeshap._result.frame import report

        table, people = self.gap.summary(level), self._people
        gap, low, high = people.gap_in_population(self._scores, level)
        names = self.gap.output_names
        lines = [
            self._finding(),
            self._proxy_finding(),
            f"The {people.criterion} gap in {f'output {names[0]}' if names else 'the output'}, "
            f"{people.description} ({len(people.first):,} and {len(people.second):,} rows), is "
            f"{gap:z.4g}. In their population it is {low:z.3g} to {high:z.3g}.",
            notes.coverage(self.gap._record),
            f"{self.n_evaluations:,} evaluations. A value of zero does not prove a model fair.",
        ]
        heading = f"{self._headline}. Each feature's part of the gap, {self._intervals(level)}"
        if self.proxies is not None:
            table = table.assign(proxy=table.index.isin(self.proxies))
        return report(table, heading, "\n".join(lines))

    def plot(
        self, *, ax: Axes | None = None, max_features: int | None = 12, level: float = 0.95
    ) -> Axes:
        """Each feature's part of the gap, with its interval, under the verdict.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.
        max_features : int or None
            How many features get a line of their own. The rest are summed.
        level : float
            The level of the intervals.
        """
        from bayeshap._plots import canvas, words

        ax = self.gap.plot.forest(ax=ax, max_features=max_features, level=level)
        people = self._people
        ax.set_xlabel(f"Part of the {people.criterion} gap")
        notes = [
            f"gap {self.gap.predictions:z.3g}: {people.description}",
            *(f"output {name}" for name in self.gap.output_names or ()),
            self._intervals(level),
        ]
        if self.proxies is not None:
            names = words.short_names(self.proxies, 20)
            more = f" and {len(names) - 4} more" * (len(names) > 4)
            notes.append(f"proxies in the population: {', '.join(names[:4]) or 'none shown'}{more}")
        canvas.title(ax, self._headline, notes)
        return ax

    def report(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write the audit as one HTML file, which needs no network and shows no person's row.

        Parameters
        ----------
        path : path
            Any file there is replaced.
        title : str, optional
            The page's heading.
        """
        from bayeshap._result.report.write import write_audit

        people = self._people
        sides = zip(people.labels, (people.first, people.second), strict=True)
        write_audit(
            self.gap._record,
            path,
            gap=self._people.gap_in_population(self._scores, 0.95),
            groups=[
                (f"{people.name} = {label}", len(rows), float(self._scores[rows].mean()))
                for label, rows in sides
            ],
            title=f"Fairness audit: {self._people.name}" if title is None else title,
            people=self._people,
            verdict=self.verdict,
            finding=self._finding(),
            proxies=self.proxies,
            proxy_finding=self._proxy_finding(),
            intervals=self._intervals(0.95),
            options={"alpha": self._use.alpha, "evaluations in all": self.n_evaluations},
        )

    @property
    def _headline(self) -> str:
        return f"{self._people.name}: {self.verdict}"

    def _intervals(self, level: float) -> str:
        whom = "the population behind these people" if self._population else "these people alone"
        return f"{100 * level:g}% intervals for {whom}"

    def _proxy_finding(self) -> str:
        if self.proxies is None:
            return "The budget was too small to tell proxies from the chance of this sample."
        return (
            f"Proxies: {', '.join(self.proxies) or 'none shown'}. That allows for the sample of "
            f"people and for the number of features, at alpha={self._use.alpha:g}."
        )

    def _finding(self) -> str:
        use, name = self._use, self._people.name
        if self._people.column is None:
            return f"{name} is not a model input, so its values are 0. Any gap comes by others."
        return (
            f"{name} moves the output by {use.mean:.3g} on average ({use.low:.3g} to "
            f"{use.high:.3g} at alpha={use.alpha:g}), against a tolerance of {use.limit:.3g}."
            + " A larger budget or tolerance may decide it."
            * (self.verdict == "undecided")
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return str(self.summary()._repr_html_())
