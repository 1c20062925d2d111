"""Bootstrap resamples of a training set, and an estimator fitted to each."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np

from bayeshap._core.checks import listing
from bayeshap._core.types import Floats, Ints

MOST_CLASSES = 20  # of a numeric target, where the estimator does not say that it classifies
ROWS_A_LEVEL = 20  # on average, in a column whose levels are kept: rarer ones are more like ids


@dataclass(frozen=True)
class TrainingSet:
    X: Any
    y: Any
    weights: Floats | None
    clusters: Ints  # (rows,) from 0; each row its own where none are given
    levels: tuple[Ints, ...]  # each (rows,): codes that every resample must hold all of

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, clusters: Any, sample_weight: Any) -> Self:
        X = X.tocsr() if hasattr(X, "tocsr") else X
        n = _length("X", X)
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        frame = frame if isinstance(frame, nw.DataFrame) else None
        if isinstance(clusters, str):
            if frame is None or clusters not in frame.columns:
                columns = "no names" if frame is None else listing(frame.columns)
                raise ValueError(
                    f"clusters={clusters!r} is not a column of X, which has {columns}. Give a "
                    f"label for each row."
                )
            clusters = frame.get_column(clusters).to_numpy()
        for name, given in (("y", y), ("clusters", clusters), ("sample_weight", sample_weight)):
            if given is not None and _length(name, given) != n:
                raise ValueError(
                    f"{name} has {_length(name, given):,} rows and X has {n:,}. Give one for each."
                )
        codes = np.arange(n) if clusters is None else _codes(clusters)
        if (codes < 0).any():
            raise ValueError(f"clusters is missing in {(codes < 0).sum():,} rows. Label each row.")
        if codes.max(initial=0) < 1:
            what = "rows in X" if clusters is None else "clusters"
            raise ValueError(f"A bootstrap needs at least 2 {what}.")
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        return cls(X, y, weights, codes, (*_classes(estimator, y), *_categories(frame)))

    def resample(self, rng: np.random.Generator) -> Ints:
        """Rows, in their own order. Clusters are drawn with replacement, as many as there are.

        A class or a category that no drawn cluster holds brings one more cluster. Stratifying
        would keep it too, but would hide that the classes' shares vary between samples.
        """
        count = int(self.clusters.max()) + 1
        times = np.bincount(rng.integers(count, size=count), minlength=count)
        for codes in self.levels:
            for level in np.setdiff1d(codes, codes[times[self.clusters] > 0]):
                holders = self.clusters[codes == level]
                if not times[holders].any():
                    times[rng.choice(holders)] = 1
        return np.repeat(np.arange(len(self.clusters)), times[self.clusters])

    def fitted(self, estimator: Any, seed: np.random.SeedSequence) -> Any:
        rng = np.random.default_rng(seed)
        rows = self.resample(rng)
        data = _take(self.X, rows), _take(self.y, rows)
        weights = {} if self.weights is None else {_weight_name(estimator): self.weights[rows]}
        if not hasattr(estimator, "fit"):
            if (model := estimator(*data, **weights)) is None:
                raise TypeError("estimator(X, y) returned None. It must return the fitted model.")
            return model
        model = _unfitted(estimator, rng)
        model.fit(*data, **weights)
        return model


def _unfitted(estimator: Any, rng: np.random.Generator) -> Any:
    """With seeds of its own, as in bagging: training again also draws anew."""
    if not hasattr(estimator, "get_params"):
        return copy.deepcopy(estimator)
    from sklearn.base import clone

    model = clone(estimator)
    seeds = sorted(name for name in model.get_params() if name.split("__")[-1] == "random_state")
    model.set_params(**{name: int(rng.integers(2**31 - 1)) for name in seeds})
    return model


def _weight_name(estimator: Any) -> str:
    """A Pipeline hands `step__name` to that step."""
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_name(last)}"
    return "sample_weight"


def _classes(estimator: Any, y: Any) -> Iterator[Ints]:
    if y is None:
        return
    classifies = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
    labels = np.asarray(y)
    for column in labels.reshape(len(labels), -1).T:
        codes = _codes(column)
        few = codes.max() < min(MOST_CLASSES, len(codes) / 2)
        if classifies or few or isinstance(column[0], str):
            yield codes


def _categories(frame: nw.DataFrame[Any] | None) -> Iterator[Ints]:
    """An encoder refuses a category that it was not fitted on."""
    for column in () if frame is None else frame.iter_columns():
        if not column.dtype.is_numeric() and not column.dtype.is_temporal():
            codes = _codes(column.to_numpy())
            if (codes.max() + 1) * ROWS_A_LEVEL <= len(codes):
                yield codes


def _codes(labels: Any) -> Ints:
    """-1 where one is missing."""
    import pandas as pd

    codes: Ints = pd.factorize(np.ravel(labels))[0]
    return codes


def _length(name: str, data: Any) -> int:
    if isinstance(data, str) or not hasattr(data, "__len__"):
        raise TypeError(f"{name} must have an entry for each training row, and is {data!r}.")
    return int(data.shape[0]) if hasattr(data, "shape") else len(data)


def _take(data: Any, rows: Ints) -> Any:
    if hasattr(data, "iloc"):
        return data.iloc[rows].reset_index(drop=True)  # repeated labels would break joins
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    return None if data is None else data[rows]
