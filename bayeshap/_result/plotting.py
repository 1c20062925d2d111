"""The methods of `result.plot`. Each loads matplotlib only when it is called."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from bayeshap._io.stripped import for_sharing
from bayeshap._plots.view import View
from bayeshap._run.record import Record
from bayeshap._run.spans import by_word
from bayeshap._stopping.rule import Rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

OF_ALL_FEATURES = ("waterfall", "scatter", "convergence", "diagnostics", "text", "series", "image")


class Plots:
    """Pictures of a result, as `result.plot` gives them.

    Each returns its axes or figure, and neither shows it nor changes matplotlib's style. A plot
    of one row draws the first; `result[i].plot` picks another. The title says what was picked.
    The methods share these parameters.

    Parameters
    ----------
    ax : matplotlib Axes, optional
        Where to draw. By default, on a new figure that is sized to fit.
    output : str or int, optional
        A class or output, by its name or else by its position. By default the second of two
        classes, the likeliest of more, and else the first output.
    level : float
        The chance that an interval holds its exact value.
    max_features : int or None
        How many of the largest features to show; None for all. The rest are added up on a line
        of their own, with the interval of that sum, or the title says that they are left out.

    Examples
    --------
    >>> import bayeshap as bs
    >>> result = bs.explain_game(lambda s: (s @ range(12)) ** 3, 12, budget=100)
    >>> ax = result.plot.waterfall(max_features=4)
    >>> [label.get_text() for label in ax.get_yticklabels()][-1]
    '8 other features'
    """

    def __init__(self, record: Record) -> None:
        self._record = record

    def __reduce__(self) -> tuple[Any, ...]:
        return Plots, (for_sharing(self._record),)

    def __repr__(self) -> str:
        names = ", ".join(name for name in vars(Plots) if not name.startswith("_"))
        return f"<Plots: {names}>"

    def _draw(self, plot: str, output: str | int | None, level: float, **options: Any) -> Any:
        """`plot` is "module.function" within `_plots`."""
        module, name = plot.split(".")
        view = View.of(self._record, output, level)
        if name in OF_ALL_FEATURES:
            view = view.with_all_features()
        return getattr(import_module(f"bayeshap._plots.{module}"), name)(view, **options)

    def _axes(self, plot: str, output: str | int | None, level: float, **options: Any) -> Axes:
        return cast("Axes", self._draw(plot, output, level, **options))

    def _figure(self, plot: str, output: str | int | None, level: float, **options: Any) -> Figure:
        return cast("Figure", self._draw(plot, output, level, **options))

    def _html(self) -> str:
        return str(self._draw("text.text_html", None, 0.95))

    def forest(
        self,
        *,
        ax: Axes | None = None,
        output: str | int | None = None,
        level: float = 0.95,
        max_features: int | None = 20,
    ) -> Axes:
        """Each value as a point on its interval, largest first, for one row or for many."""
        return self._axes("values.forest", output, level, ax=ax, max_features=max_features)

    def waterfall(
        self,
        *,
        ax: Axes | None = None,
        output: str | int | None = None,
        level: float = 0.95,
        max_features: int | None = 10,
    ) -> Axes:
        """One row's path from the base value to the prediction, with each step's interval."""
        return self._axes("values.waterfall", output, level, ax=ax, max_features=max_features)

    def bar(
        self,
        *,
        ax: Axes | None = None,
        output: str | int | None = None,
        level: float = 0.95,
        max_features: int | None = 15,
        population: bool = False,
        by: Any = None,
    ) -> Axes:
        """One row's values, or the mean absolute values of many rows, as bars with intervals.

        `population` and `by` are those of `importance`. Many rows of three or more classes or
        outputs get one plot of them all, unless `output` names one.
        """
        rows, _, outputs = self._record.answers.shape
        if output is None and by is None and rows > 1 and outputs > 2:
            sized = {"max_features": max_features, "population": population}
            return self._axes("importance.class_bars", None, level, ax=ax, **sized)
        options = {"max_features": max_features, "population": population, "by": by}
        return self._axes("importance.bar", output, level, ax=ax, **options)

    def outputs(
        self,
        *,
        features: Sequence[str | int] | None = None,
        ax: Axes | None = None,
        level: float = 0.95,
        max_features: int | None = 6,
    ) -> Axes:
        """A line and a band for each feature along ordered outputs, such as a forecast's horizons.

        One row shows its values, and many rows their mean absolute values.

        Parameters
        ----------
        features : sequence of str or int, optional
            Those to show. By default the largest over all outputs.
        """
        options = {"features": features, "max_features": max_features}
        return self._axes("importance.outputs", None, level, ax=ax, **options)

    def beeswarm(
        self,
        *,
        ax: Axes | None = None,
        output: str | int | None = None,
        level: float = 0.95,
        max_features: int | None = 15,
    ) -> Axes:
        """Every row's values on their intervals, coloured by the features' own values."""
        return self._axes("dependence.beeswarm", output, level, ax=ax, max_features=max_features)

    def scatter(
        self,
        feature: str | int | None = None,
        *,
        color: str | int | None = None,
        ax: Axes | None = None,
        output: str | int | None = None,
        level: float = 0.95,
    ) -> Axes:
        """One feature's Shapley value, with its interval, against its own value in each row.

        Parameters
        ----------
        feature : str or int, optional
            By name or by position. By default the most important.
        color : str or int, optional
            A second feature to colour the points by, which shows an interaction. `"auto"` takes
            the strongest partner: as measured under `order=2`, and else as the values suggest.
        """
        return self._axes("dependence.scatter", output, level, feature=feature, color=color, ax=ax)

    def ranks(
        self,
        *,
        by: str | None = None,
        ax: Axes | None = None,
        output: str | int | None = None,
        max_features: int | None = 10,
    ) -> Axes:
        """The chance that each feature holds each rank, in one row.

        Parameters
        ----------
        by : {"magnitude", "positive", "negative"}, optional
            What ranks first. By default as in the run's `TopK`, and else the largest in size.
        """
        return self._axes("posterior.ranks", output, 0.95, by=by, ax=ax, max_features=max_features)

    def density(
        self,
        *,
        features: Sequence[str | int] | None = None,
        ax: Axes | None = None,
        output: str | int | None = None,
        level: float = 0.95,
        max_features: int | None = 10,
    ) -> Axes:
        """The posterior density of each value in one row, with its interval shaded.

        Parameters
        ----------
        features : sequence of str or int, optional
            Those to show, in this order. By default the largest.
        """
        return self._axes(
            "posterior.density", output, level, features=features, ax=ax, max_features=max_features
        )

    def convergence(
        self,
        *,
        until: Rule | None = None,
        output: str | int | None = None,
        level: float = 0.95,
        max_features: int | None = 8,
    ) -> Figure:
        """The intervals round by round, drawn by ArviZ, and their width against evaluations.

        The width is shown with the rule's threshold and, if the rule does not hold yet, with the
        forecast. Of many rows it shows the least certain or, once all have settled, the slowest.

        Parameters
        ----------
        until : Width, Sign or TopK, optional
            The rule to measure against. By default the run's own, or else `Width(relative=0.05)`.
        """
        return self._figure(
            "convergence.convergence", output, level, until=until, max_features=max_features
        )

    def diagnostics(
        self, *, output: str | int | None = None, max_features: int | None = 4
    ) -> Figure:
        """Checks of the fit in one row.

        For `NumPyro`: ArviZ's trace, rank and effective sample size plots, of the values that
        mixed worst. For `Conjugate`: each observation against its prediction from the others.
        """
        return self._figure("diagnostics.diagnostics", output, 0.95, max_features=max_features)

    def text(
        self, *, ax: Axes | None = None, output: str | int | None = None, level: float = 0.95
    ) -> Axes:
        """A text or a context, marked with which parts are settled and which in doubt."""
        return self._axes("text.text", output, level, ax=ax)

    def sources(
        self, *, ax: Axes | None = None, level: float = 0.95, max_features: int | None = 12
    ) -> Axes:
        """For `explain_generation`: the context's parts against the answer's words.

        Each word is fitted again, as by `span`. A long answer's words are joined into 32 columns.
        """
        record, columns = by_word(self._record)
        options = {"columns": columns, "ax": ax, "max_features": max_features}
        return Plots(record)._axes("sources.sources", 0, level, **options)

    def series(
        self, *, time: int | None = None, output: str | int | None = None, level: float = 0.95
    ) -> Figure:
        """One row's series, shaded by value. `time` is an axis of `X`, by default the longest."""
        return self._figure("series.series", output, level, time=time)

    def image(
        self, *, ax: Axes | None = None, output: str | int | None = None, level: float = 0.95
    ) -> Axes:
        """The image of `explain_image`, marked with which parts are settled and which in doubt."""
        return self._axes("image.image", output, level, ax=ax)
