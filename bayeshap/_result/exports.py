"""The result as plots, in other libraries' types, and under diagnosis."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bayeshap._core.checks import one_of, whole
from bayeshap._result.arrays import Arrays
from bayeshap._result.diagnosis import Diagnosis, diagnose
from bayeshap._result.plotting import Plots
from bayeshap._result.to_shap import feature_table, shap_type

if TYPE_CHECKING:
    from xarray import DataTree


class Exports(Arrays):
    @property
    def plot(self) -> Plots:
        """The plots, such as `result.plot.forest()` and `result.plot.convergence()`."""
        return Plots(self._record)

    def diagnose(self) -> Diagnosis:
        """Whether to trust the result, which source of error dominates, and what to do next.

        It makes no model call. So it can find a fault, but only `check_calibration` tests the
        intervals against exact values.

        Returns
        -------
        Diagnosis
            It prints in plain words. Programs read `trustworthy`, `settled` and `sources`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s.sum(axis=1) ** 3, 5).diagnose().verdict
        'Trust these values: they are exact.'
        """
        return diagnose(self._record)

    def to_arviz(
        self, *, draws: int | None = None, predictive: bool = False, seed: int | None = None
    ) -> DataTree:
        """The posterior as the `xarray.DataTree` that ArviZ reads.

        `posterior` holds `shapley` over chain, draw, (row,) feature (, output). For `NumPyro`
        these are the sampler's own chains, and `sample_stats` comes with them. Otherwise they
        are four chains of independent draws, whose R-hat and effective sample size say nothing.

        Parameters
        ----------
        draws : int, optional
            For each chain. By default 1,000, or all that the sampler made.
        predictive : bool
            Whether to add `observed_data`, `posterior_predictive` and `log_likelihood`, each
            with one variable, `value`, and `constant_data`, which says what was observed. Each
            observation is predicted from the others by the closed-form regression, also under
            `NumPyro`. Rows that are exact have no observations.
        seed : int, optional
            By default the run's own.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: (s @ range(12)) ** 3, 12, budget=100)
        >>> dict(result.to_arviz().posterior.sizes)
        {'chain': 4, 'draw': 1000, 'feature': 12}
        """
        from bayeshap._result.to_arviz import to_arviz

        one_of("predictive", predictive, (True, False))
        return to_arviz(
            self._record,
            has_rows=self._has_rows,
            draws=None if draws is None else whole("draws", draws),
            predictive=predictive,
            seed=self._record.settings.seed if seed is None else whole("seed", seed, least=0),
        )

    def to_shap(self, level: float = 0.95) -> Any:
        """A `shap.Explanation`, with the intervals as its `lower_bounds` and `upper_bounds`.

        It needs the shap package, whose plots then work on it.

        Parameters
        ----------
        level : float
            The chance that an interval holds its exact value.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s @ [1, 2], 2).to_shap().upper_bounds
        array([1., 2.])
        """
        lower, upper = self.interval(level)
        data = feature_table(self._record)
        return shap_type()(
            self.values,
            base_values=self.base_values,
            data=data if data is None or self._has_rows else data[0],
            feature_names=self.feature_names,
            output_names=self.output_names if self._has_outputs else None,
            lower_bounds=lower,
            upper_bounds=upper,
            error_std=self.std,
        )
