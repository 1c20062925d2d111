"""What `result.interactions` gives. Its methods check their options, and hand the work on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bayeshap._core.checks import probability, whole
from bayeshap._core.feature_pairs import as_matrix
from bayeshap._core.pair_answers import NoInteractions, pairs_of
from bayeshap._core.types import Floats
from bayeshap._io.stripped import for_sharing
from bayeshap._result.interactions.exports import require_room, to_arviz, to_shap, to_shapiq
from bayeshap._result.interactions.plotting import InteractionPlots
from bayeshap._result.interactions.tables import InteractionTables
from bayeshap._run.record import Record

if TYPE_CHECKING:
    import pandas as pd
    from xarray import DataTree


class Interactions:
    """Every pair's Shapley interaction index, with its posterior, from a call with `order=2`.

    The arrays are matrices, as in shap: off the diagonal is half of a pair's index, and on it is
    the rest of the feature's value. So each row adds up to the Shapley value. The tables and the
    plots are by pair, and show the whole index.

    Examples
    --------
    >>> import bayeshap as bs
    >>> game = lambda s: s @ [1, 2, 3] + 4 * s[:, 0] * s[:, 1]
    >>> result = bs.explain_game(game, 3, order=2)
    >>> result.interactions.values
    array([[1., 2., 0.],
           [2., 2., 0.],
           [0., 0., 3.]])
    """

    def __init__(self, record: Record, has_rows: bool) -> None:
        if record.settings.order < 2:
            raise NoInteractions
        if record.features is not None:
            raise NoInteractions("Interactions are between all the features. Use the whole result.")
        self._record, self._has_rows, self._pairs = record, has_rows, pairs_of(record.answers)

    @property
    def values(self) -> Floats:
        """The posterior means, in the shape of `result.values` with the feature axis twice."""
        return self._shaped(self._pairs.mean)

    @property
    def std(self) -> Floats:
        """The posterior standard deviation of each entry of `values`."""
        return self._shaped(self._pairs.std)

    @property
    def feature_names(self) -> list[str]:
        """The name of each feature, group or player."""
        return list(self._record.description.feature_names)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper ends of each entry's central credible interval.

        Parameters
        ----------
        level : float
            The chance that an interval holds its exact value.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: (s @ range(14)) ** 0.5, 14, order=2, budget=300)
        >>> lower, upper = result.interactions.interval(0.9)
        >>> bool(upper[12, 13] < 0)
        True
        """
        low, high = self._pairs.interval(probability("level", level))
        return self._shaped(low), self._shaped(high)

    def draws(self, n: int = 1000, *, seed: int | None = None) -> Floats:
        """Joint posterior draws of shape (n, *values.shape).

        Each is symmetric, and its rows add up to that draw of `result.draws(n, seed=seed)`. The
        estimator's errors in different pairs are tied by each feature's sum over its pairs, and
        are otherwise drawn as uncorrelated.

        Parameters
        ----------
        n : int
            The number of draws.
        seed : int, optional
            By default the run's own, so that the same call gives the same draws.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s.all(axis=1), 3, order=2).interactions.draws(50).shape
        (50, 3, 3)
        """
        require_room(self._record, whole("n", n), "n")
        return self._shaped(self._pairs.draws(whole("n", n), self._seed(seed)))

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each pair's whole index with its interval, largest first.

        Parameters
        ----------
        level : float
            The level of the intervals.

        Returns
        -------
        DataFrame
            Indexed by (row,) (output,) `feature` and `partner`, in the order of the features,
            with `value`, `std`, `lower`, `upper` and `p_positive`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s.any(axis=1), 2, order=2)
        >>> result.interactions.summary()["value"].to_dict()
        {('x0', 'x1'): -1.0}
        """
        return self._tables.summary(level)

    def top(
        self, k: int | None = None, *, by: str | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The k leading pairs of each row, each with its chance of being among them.

        Parameters
        ----------
        k : int, optional
            How many pairs. By default, as in the run's `TopK` of interactions, or else up to 5.
        by : {"magnitude", "positive", "negative"}, optional
            What leads. By default, as in that rule, or else by magnitude.
        level : float
            The level of the intervals.

        Returns
        -------
        DataFrame
            Indexed as `summary`, with `rank`, `value`, `lower`, `upper`, `p_positive`, `p_top`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s[:, 0] & s[:, 2], 3, order=2)
        >>> result.interactions.top(1)["p_top"].to_dict()
        {('x0', 'x2'): 1.0}
        """
        return self._tables.top(k, by, level)

    def importance(self, level: float = 0.95) -> pd.DataFrame:
        """Each pair's mean absolute index over the rows, largest first, with its interval.

        Parameters
        ----------
        level : float
            The level of the intervals, which are for these rows.

        Returns
        -------
        DataFrame
            Indexed by (output,) `feature` and `partner`, with `importance`, `lower` and `upper`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain(lambda x: x.prod(axis=1), [[1, 1], [-3, 1]], [[0, 0]], order=2)
        >>> result.interactions.importance()["importance"].to_dict()
        {('x0', 'x1'): 2.0}
        """
        return self._tables.importance(level)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """A long table with one line for each row, output and pair, in that order.

        Parameters
        ----------
        level : float
            The level of the intervals.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s.any(axis=1), 2, order=2)
        >>> result.interactions.to_frame().columns.tolist()
        ['feature', 'partner', 'value', 'std', 'lower', 'upper', 'p_positive']
        """
        return self._tables.to_frame(level)

    @property
    def plot(self) -> InteractionPlots:
        """The plots: `heatmap()`, `forest()`, `network()` and `scatter(a, b)`."""
        return InteractionPlots(self._record)

    def to_arviz(self, *, draws: int | None = None, seed: int | None = None) -> DataTree:
        """The posterior as the `xarray.DataTree` that ArviZ reads.

        `posterior` holds `interaction`, the whole index, over chain, draw, (row,) pair (, output).
        The four chains are independent draws, whose R-hat and effective sample size say nothing.

        Parameters
        ----------
        draws : int, optional
            For each chain. By default 1,000, or as many as 200 MB hold.
        seed : int, optional
            By default the run's own.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s.all(axis=1), 3, order=2)
        >>> result.interactions.to_arviz().posterior["pair"].values.tolist()
        ['x0:x1', 'x0:x2', 'x1:x2']
        """
        draws = None if draws is None else whole("draws", draws)
        return to_arviz(self._record, self._pairs, self._has_rows, draws, self._seed(seed))

    def to_shap(self, level: float = 0.95) -> Any:
        """A `shap.Explanation` of `values`, as shap's `TreeExplainer` gives for interactions.

        Parameters
        ----------
        level : float
            The level of the intervals, which are its `lower_bounds` and `upper_bounds`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain(lambda x: x.prod(axis=1), [[1, 2]], [[0, 0]], order=2)
        >>> result.interactions.to_shap().shape
        (1, 2, 2)
        """
        return to_shap(self._record, self._has_rows, self.values, self.std, *self.interval(level))

    def to_shapiq(self, *, output: str | int | None = None) -> Any:
        """A `shapiq.InteractionValues` of the index `"k-SII"` and order 2, for shapiq's plots.

        It holds the base value, the diagonal of `values` and each pair's whole index, which add
        up to the prediction. It has no place for intervals. Several rows give a list.

        Parameters
        ----------
        output : str or int, optional
            A class or output, by its name or else by its position. Needed if there are several.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s.any(axis=1), 2, order=2)
        >>> result.interactions.to_shapiq()[0, 1]  # doctest: +SKIP
        -1.0
        """
        return to_shapiq(self._record, self._pairs, output)

    def __reduce__(self) -> tuple[Any, ...]:
        return Interactions, (for_sharing(self._record), self._has_rows)

    def __repr__(self) -> str:
        return repr(self._tables.glance())

    def _repr_html_(self) -> str:
        return str(self._tables.glance()._repr_html_())

    def _shaped(self, array: Floats) -> Floats:
        """From (..., row, pairs and then features, output)."""
        matrix = as_matrix(array, len(self._record.description.feature_names))
        matrix = matrix if self._has_rows else np.squeeze(matrix, axis=-4)
        return matrix if array.shape[-1] != 1 else matrix[..., 0]

    def _seed(self, seed: int | None) -> int:
        return self._record.settings.seed if seed is None else whole("seed", seed, least=0)

    @property
    def _tables(self) -> InteractionTables:
        return InteractionTables(self._record, self._pairs, self._has_rows)
