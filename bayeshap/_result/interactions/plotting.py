"""The methods of `result.interactions.plot`. Each loads matplotlib only when it is called."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from bayeshap._io.stripped import for_sharing
from bayeshap._plots.view import PairView, View
from bayeshap._run.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class InteractionPlots:
    """Pictures of the pairs' whole index, as `result.interactions.plot` gives them.

    One row shows its own index, and several show the mean absolute index. Pairs whose interval
    holds zero are shown as in doubt. The methods share these parameters.

    Parameters
    ----------
    ax, output, level
        As for `result.plot`.
    max_features, max_pairs : int or None
        How many of those that interact most to show; None for all.

    Examples
    --------
    >>> import bayeshap as bs
    >>> result = bs.explain_game(lambda s: s[:, 0] & s[:, 2], 4, order=2)
    >>> result.interactions.plot.forest().get_yticklabels()[0].get_text()
    'x0 & x2'
    """

    def __init__(self, record: Record) -> None:
        self._record = record

    def __reduce__(self) -> tuple[Any, ...]:
        return InteractionPlots, (for_sharing(self._record),)

    def __repr__(self) -> str:
        return "<InteractionPlots: heatmap, forest, network, scatter>"

    def _draw(self, name: str, output: str | int | None, level: float, **options: Any) -> Axes:
        from bayeshap._plots import interactions

        pairs = PairView(View.of(self._record, output, level))
        return cast("Axes", getattr(interactions, name)(pairs, **options))

    def heatmap(
        self,
        *,
        ax: Axes | None = None,
        output: str | int | None = None,
        level: float = 0.95,
        max_features: int | None = 15,
    ) -> Axes:
        """A cell for each pair, hatched where it is in doubt."""
        return self._draw("heatmap", output, level, ax=ax, max_features=max_features)

    def forest(
        self,
        *,
        ax: Axes | None = None,
        output: str | int | None = None,
        level: float = 0.95,
        max_pairs: int | None = 15,
    ) -> Axes:
        """The largest pairs, each as a point on its interval, hollow where it is in doubt."""
        return self._draw("forest", output, level, ax=ax, max_pairs=max_pairs)

    def network(
        self,
        *,
        ax: Axes | None = None,
        output: str | int | None = None,
        level: float = 0.95,
        max_features: int | None = 12,
        max_pairs: int | None = 20,
    ) -> Axes:
        """The features on a circle, joined by their largest pairs, dashed where in doubt."""
        return self._draw(
            "network", output, level, ax=ax, max_features=max_features, max_pairs=max_pairs
        )

    def scatter(
        self,
        a: str | int | None = None,
        b: str | int | None = None,
        *,
        ax: Axes | None = None,
        output: str | int | None = None,
        level: float = 0.95,
    ) -> Axes:
        """One pair's index in each row, with its interval, against `a` and coloured by `b`.

        Parameters
        ----------
        a, b : str or int, optional
            Features, by name or by position. By default the strongest pair, or the strongest
            partner of the one that is given.
        """
        return self._draw("scatter", output, level, a=a, b=b, ax=ax)
