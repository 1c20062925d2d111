"""A Bayesian model's posterior draws: reading them, and choosing a few that stand for all."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.types import Floats, Ints

MOST_HALVINGS = 5
MOST_BALANCED = 64  # parameters; more would leave each hardly better balanced than by chance
TAILS = (0.025, 0.05, 0.95, 0.975)  # the quantiles at which intervals usually end


def draws_first(draws: Any) -> dict[str, NDArray[Any]]:
    if hasattr(draws, "get_samples"):
        draws = draws.get_samples()
    draws = getattr(draws, "posterior", draws)
    if hasattr(draws, "data_vars"):
        draws = {name: _stacked(variable) for name, variable in draws.data_vars.items()}
    if not hasattr(draws, "keys") or not len(draws):
        raise TypeError(
            f"No draws were found in this {type(draws).__name__}. Pass a mapping of arrays with "
            f"the draws first, a NumPyro MCMC that has run, or ArviZ data with a posterior group."
        )
    arrays = {name: np.asarray(array) for name, array in dict(draws).items()}
    counts = {name: len(array) if array.ndim else 0 for name, array in arrays.items()}
    if len(set(counts.values())) > 1 or not all(counts.values()):
        raise ValueError(
            f"Every array of draws must have the same number of draws on its first axis, and "
            f"they have {counts}. Put constants in predict."
        )
    return arrays


def thinned(arrays: Mapping[str, NDArray[Any]], n: int) -> Ints:
    """The positions of at most `n` draws, whose means, variances and tails match those of all.

    Evenly spaced draws are halved again and again, as in kernel thinning (Dwivedi and Mackey).
    Of two neighbours, the one is kept that better balances the kept against the dropped so far.
    That treats both halves alike, so it favours no kind of draw.
    """
    count = len(next(iter(arrays.values())))
    if count <= n:
        return np.arange(count)
    halvings = min(int(np.log2(count / n)), MOST_HALVINGS)
    kept = np.linspace(0, count - 1, n << halvings).round().astype(int)
    moments = _moments(arrays, kept)
    for _ in range(halvings):
        imbalance, chosen = np.zeros(moments.shape[1]), np.arange(0, len(kept), 2)
        for pair, difference in enumerate(moments[::2] - moments[1::2]):
            second = bool(imbalance @ difference > 0)
            imbalance += -difference if second else difference
            chosen[pair] += second
        kept, moments = kept[chosen], moments[chosen]
    return kept


def _moments(arrays: Mapping[str, NDArray[Any]], kept: Ints) -> Floats:
    """(draws, statistics) each with unit variance. The smallest arrays' parameters come first."""
    numeric = sorted((a for a in arrays.values() if a.dtype.kind in "fiub"), key=np.size)
    columns = [array[kept].reshape(len(kept), -1)[:, :MOST_BALANCED] for array in numeric]
    z = _standardised(np.hstack([np.empty((len(kept), 0)), *columns])[:, :MOST_BALANCED])
    tails = (z < bound for bound in np.quantile(z, TAILS, axis=0))
    return _standardised(np.hstack([z, z**2, *tails]))


def _standardised(columns: Floats) -> Floats:
    columns = np.nan_to_num(columns, posinf=0, neginf=0)
    spread = columns.std(axis=0)
    return np.asarray((columns - columns.mean(axis=0)) / np.where(spread > 0, spread, 1))


def _stacked(variable: Any) -> NDArray[Any]:
    """An xarray variable with its chains end to end. `arviz.extract` calls that axis sample."""
    axes = [axis for axis in ("chain", "draw") if axis in variable.dims]
    if "draw" not in axes and "sample" in variable.dims:  # beside draws, it is the model's own
        axes.append("sample")
    if not axes:
        raise ValueError(f"{variable.name!r} has no draw dimension. Pass the posterior group.")
    values: NDArray[Any] = variable.transpose(*axes, ...).to_numpy()
    return values.reshape(-1, *values.shape[len(axes) :])
