"""The result's numbers, shaped as the user expects them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.checks import probability, whole
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats
from bayeshap._run.record import Record


class Arrays:
    """Inside, arrays have axes (row, feature, output). `_shaped` drops those a result lacks."""

    def __init__(self, record: Record, *, one_row: bool = False) -> None:
        self._record = record
        self._has_rows = record.problem.per_row and not one_row
        self._has_outputs = record.runs[0].base.shape != (1,)

    def _each(self, read: Callable[[Posterior], Floats]) -> Floats:
        """(row, feature, output). A row that was interrupted before its first round is NaN."""
        runs = self._record.runs
        found = np.full((len(runs), runs[0].n_features, len(runs[0].base)), np.nan)
        for i, run in enumerate(runs):
            if run.fit is not None:
                found[i] = read(run.posterior)
        return found

    def _shaped(self, array: NDArray[Any]) -> Any:
        """From (row, ..., output)."""
        array = array if self._has_outputs else array[..., 0]
        return array if self._has_rows else array[0]

    def _per_row(self, items: list[Any]) -> Any:
        return np.array(items) if self._has_rows else items[0]

    def _bounds(self, level: float) -> tuple[Floats, Floats]:
        """(row, feature, output) each."""
        level = probability("level", level)
        return (
            self._each(lambda posterior: posterior.interval(level)[0]),
            self._each(lambda posterior: posterior.interval(level)[1]),
        )

    def _draws(self, n: int, seed: int | None = None, *, efficient: bool = True) -> Floats:
        """(draw, row, feature, output)."""
        runs = self._record.runs
        seed = self._record.settings.seed if seed is None else whole("seed", seed, least=0)
        found = np.full((whole("n", n), len(runs), runs[0].n_features, len(runs[0].base)), np.nan)
        for i, run in enumerate(runs):
            if run.fit is not None:
                rng = np.random.default_rng([seed, run.key, 0, 2])
                found[:, i] = run.posterior.draws(len(found), rng, efficient=efficient)
        return found

    @property
    def values(self) -> Floats:
        """The Shapley values: posterior means, which add up to `predictions - base_values`.

        Their shape is (rows, features, outputs), without the rows for a game or for one row
        taken by `result[i]`, and without the outputs where there is only one.
        """
        values: Floats = self._shaped(self._each(lambda posterior: posterior.mean))
        return values

    @property
    def std(self) -> Floats:
        """The posterior standard deviation of each value."""
        std: Floats = self._shaped(self._each(lambda posterior: posterior.std))
        return std

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper ends of each value's central credible interval.

        Parameters
        ----------
        level : float
            The chance that an interval holds its exact value.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s.sum(axis=1) ** 2, 2)
        >>> result.interval(0.9)
        (array([2., 2.]), array([2., 2.]))
        """
        low, high = self._bounds(level)
        return self._shaped(low), self._shaped(high)

    def draws(self, n: int = 1000, *, seed: int | None = None) -> Floats:
        """Joint posterior draws of shape (n, *values.shape). Each adds up as the values do.

        Rows and outputs are drawn independently of each other.

        Parameters
        ----------
        n : int
            The number of draws.
        seed : int, optional
            By default the run's own, so that the same call gives the same draws.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s.sum(axis=1) ** 3, 12, budget=200).draws(500).shape
        (500, 12)
        """
        shaped = self._shaped(self._draws(n, seed).swapaxes(0, 1))
        draws: Floats = shaped.swapaxes(0, 1) if self._has_rows else shaped
        return draws

    @property
    def base_values(self) -> Any:
        """The value of no feature, for each row and output: the background's mean prediction."""
        return self._shaped(np.stack([run.base for run in self._record.runs]))

    @property
    def predictions(self) -> Any:
        """The value of all features, for each row and output: the model's prediction."""
        return self._shaped(np.stack([run.prediction for run in self._record.runs]))

    @property
    def feature_names(self) -> list[str]:
        """The name of each feature, group or player."""
        return list(self._record.problem.feature_names)

    @property
    def output_names(self) -> list[str] | None:
        """The names of the explained outputs, or None for a model that has only one."""
        return self._record.problem.output_names(self._record.outputs)

    @property
    def data(self) -> Any:
        """What was explained: the rows, the tokens or the image. None for a plain game."""
        data = self._record.problem.data
        if self._record.problem.per_row and not self._has_rows and isinstance(data, np.ndarray):
            return data[0]
        return data

    @property
    def n_evaluations(self) -> Any:
        """The inputs that the model was asked about: one number, or one for each row."""
        return self._per_row([run.spent for run in self._record.runs])

    @property
    def stop_reason(self) -> Any:
        """Why the run ended, as one string or one for each row.

        `"exact"`: nothing was left to try. `"met"`: the rule holds. `"tied"`: it holds, with
        values too close to tell apart. `"budget"`: the budget is spent. `"interrupted"`: the
        run was cut short, and `refine` goes on with it.
        """
        return self._per_row([run.reason for run in self._record.runs])

    def __len__(self) -> int:
        self._require_rows()
        return len(self._record.runs)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, rows: Any) -> Self:
        """One row by its position, or several by a slice, a list of positions or a mask."""
        self._require_rows()
        one = isinstance(rows, Integral) and not isinstance(rows, bool)
        try:
            picked = np.arange(len(self))[rows if isinstance(rows, slice) else np.asarray(rows)]
        except IndexError as error:
            raise IndexError(
                f"Can't take {rows!r} from a result of {len(self)} rows. Give a position, a "
                f"slice, a list of positions, or a mask with one entry for each row."
            ) from error
        if isinstance(rows, tuple) or picked.ndim != (not one):
            raise IndexError("A result is indexed by rows alone. For features, index `values`.")
        if picked.size == 0:
            raise IndexError("That selects no row, and a result has at least one.")
        return type(self)(self._record.take(np.atleast_1d(picked)), one_row=one)

    def _require_rows(self) -> None:
        if not self._has_rows:
            raise TypeError("This result has no rows to pick from. Index its `values` instead.")
