"""Halves of a training set, and an estimator fitted to each.

A statistic varies between halves drawn without replacement as much as between fresh training sets
of the full size. A bootstrap has that variance too, but its duplicated rows fall on both sides of
any inner split, which misleads early stopping, target encoders and cross-validation.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from inspect import getclosurevars, isfunction
from typing import Any, Self

import narwhals as nw
import numpy as np

from bayeshap._core.checks import listing
from bayeshap._core.types import Floats, Ints

MOST_CLASSES = 20  # of a numeric target, where the estimator does not say if it classifies
MOST_CODES = 64  # distinct whole numbers in a column that an encoder may take for categories
STOPS_EARLY = 10_000  # rows, past which scikit-learn's early_stopping="auto" is on
FOLDS = 5  # rows of each class, as scikit-learn's default stratified folds need
COMMON = 30  # rows of a class, of which a random half lacks FOLDS with a chance under 1 in 30,000


@dataclass(frozen=True)
class Levels:
    """The classes of a target, or the categories of a column: every half must hold them all."""

    level: Ints  # (p,) for each pair of a level and a cluster that holds it
    cluster: Ints  # (p,)
    wanted: int  # clusters for each level, or half of those that hold it if that is fewer

    @classmethod
    def of(cls, codes: Ints, clusters: Ints, wanted: int) -> Self:
        level, cluster = np.divmod(np.unique(codes * len(codes) + clusters), len(codes))
        return cls(level - level.min(), cluster, wanted)

    @property
    def counts(self) -> Ints:
        """How many clusters hold each level."""
        return np.unique(self.level, return_counts=True)[1]

    @property
    def like_ids(self) -> bool:
        """Whether so many levels are rare that keeping them all would fix a quarter of each half.

        A level that h clusters hold is missing from a random half with a chance of 2^-h.
        """
        return bool((0.5**self.counts).sum() > max(1, (self.cluster.max() + 1) / 8))

    def holders(self, rank: Ints) -> Ints:
        """For each level, the first clusters that hold it, in the order of `rank`."""
        order = np.lexsort((rank[self.cluster], self.level))
        level = self.level[order]
        place = np.arange(len(level)) - level.searchsorted(level)
        return self.cluster[order[place < np.minimum(self.wanted, np.bincount(level)[level] / 2)]]


@dataclass(frozen=True)
class TrainingSet:
    X: Any
    y: Any
    weights: Floats | None
    clusters: Ints  # (rows,) from 0; each row its own where none are given
    classes: tuple[Levels, ...]
    categories: tuple[Levels, ...]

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
        _require_refittable(estimator, clustered=clusters is not None)
        codes = np.arange(n) if clusters is None else _codes(clusters)
        if (codes < 0).any():
            raise ValueError(f"clusters is missing in {(codes < 0).sum():,} rows. Label each row.")
        if codes.max(initial=0) < 1:
            raise ValueError(
                f"Refits need at least 2 {'rows in X' if clusters is None else 'clusters'}."
            )
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        classes = tuple(Levels.of(labels, codes, FOLDS) for labels in _classes(estimator, y))
        categories = (Levels.of(cells, codes, 1) for cells in _categories(estimator, X, frame))
        return cls(X, y, weights, codes, classes, tuple(c for c in categories if not c.like_ids))

    def for_function(self, fit: Any, seed: np.random.SeedSequence) -> Self:
        """Without classes, if a trial fit shows that the function takes `y` for a quantity.

        Counts look like classes. If the few large ones were in every half, the refits would lean
        towards them, and vary half as much as they should.
        """
        rare = any(len(c.counts) > 2 and c.counts.min() < COMMON for c in self.classes)
        if not rare or (labels := np.asarray(self.y)).dtype.kind not in "iuf":
            return self
        model = self.fitted(fit, seed)
        return replace(self, classes=()) if _predicts_quantity(model, self.X, labels) else self

    def half(self, rng: np.random.Generator) -> Ints:
        """The rows of half the clusters, in their own order.

        The clusters are shuffled, and the first half is taken, but the first holders of each level
        come before all others. So a half is changed only where it would have lacked a level.
        Stratifying would keep the levels too, but would hide that their shares vary.
        """
        rank = rng.permutation(int(self.clusters.max()) + 1)
        needed = np.zeros(len(rank), bool)
        for levels in (*self.classes, *self.categories):
            needed[levels.holders(rank)] = True
        taken = np.lexsort((rank, ~needed))[: max(len(rank) // 2, int(needed.sum()))]
        return np.flatnonzero(np.isin(self.clusters, taken))

    def fitted(self, estimator: Any, seed: np.random.SeedSequence) -> Any:
        """`estimator` is a function, or what `unfitted` returned."""
        rng = np.random.default_rng(seed)
        rows = self.half(rng)
        data = _take(self.X, rows), _take(self.y, rows)
        options: dict[str, Any] = {}
        if self.weights is not None:
            options[_fit_option(estimator, "sample_weight")] = self.weights[rows]
        if not hasattr(estimator, "fit"):
            if (model := estimator(*data, **options)) is None:
                raise TypeError("estimator(X, y) returned None. It must return the fitted model.")
            return model
        if (path := _grouped_search(estimator)) is not None:
            options["groups" if _routed() else f"{path}groups"] = self.clusters[rows]
        model = _reseeded(copy.deepcopy(estimator), rng)
        model.fit(*data, **options)
        return model


def unfitted(estimator: Any, n_rows: int) -> Any:
    """A clone of an estimator. A function, or an object without `get_params`, stays as it is."""
    if not hasattr(estimator, "get_params"):
        return estimator
    from sklearn.base import clone

    # CatBoost copies its lists of options, for which `clone` would refuse it.
    stand_ins: dict[int, Any] = {}
    for part in filter(_is_catboost, _parts(estimator)):
        kind: Any = type(part)
        stand_ins[id(part)] = kind(**part.get_params())
        stand_ins[id(part)].__sklearn_clone__ = partial(kind, **part.get_params())
    model = clone(copy.deepcopy(estimator, stand_ins) if stand_ins else estimator)
    # Whether boosting stops early is decided by the whole training set, and not by a half of it.
    for given, part in zip(_parts(estimator), _parts(model), strict=True):
        if getattr(part, "early_stopping", None) == "auto":
            part.early_stopping = getattr(given, "do_early_stopping_", n_rows > STOPS_EARLY)
    return model


def _reseeded(model: Any, rng: np.random.Generator) -> Any:
    """Give the model new seeds, so that the refits also vary by the training's own randomness."""
    for part in _parts(model):
        options = part.get_params(deep=False)
        names = [name for name in ("random_state", "random_seed", "seed") if name in options]
        if _is_catboost(part):  # which lists only the options that were set
            names = names or ["random_seed"]
        seed = int(rng.integers(2**31 - 1))
        if seeds := {name: seed for name in names if not isinstance(options.get(name), str)}:
            part.set_params(**seeds)
    return model


def _parts(estimator: Any) -> list[Any]:
    """The estimator, and every estimator within it."""
    within = estimator.get_params(deep=True).values() if hasattr(estimator, "get_params") else ()
    return [
        part
        for part in (estimator, *within)
        if hasattr(part, "get_params") and not isinstance(part, type)
    ]


def _is_catboost(estimator: Any) -> bool:
    return any(kind.__module__.startswith("catboost.") for kind in type(estimator).__mro__)


def _require_refittable(estimator: Any, clustered: bool) -> None:
    remedy = "Pass a function from (X, y) to the fitted model, which repeats all of its training."
    steps = {id(step) for part in _parts(estimator) for _, step in getattr(part, "steps", ())[:-1]}
    for part in _parts(estimator):
        if type(part).__name__ == "FrozenEstimator" and id(part) not in steps:
            raise ValueError(f"A FrozenEstimator is never refitted, so it would not vary. {remedy}")
        if isinstance(part.get_params(deep=False).get("cv"), list | tuple):
            raise ValueError(
                f"The {type(part).__name__} has its folds as lists of rows, which don't apply to "
                f"half of the rows. Give its cv a splitter. {remedy.replace('Pass', 'Or pass')}"
            )
    if _grouped_search(estimator) is not None and not clustered:
        raise ValueError("The estimator's cv splits by groups. Pass those as clusters=.")


def _grouped_search(estimator: Any) -> str | None:
    """The prefix of fit options for a search whose folds follow groups, if there is one."""
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return None if (path := _grouped_search(last)) is None else f"{name}__{path}"
    return "" if "Group" in type(getattr(estimator, "cv", None)).__name__ else None


def _routed() -> bool:
    from sklearn import get_config

    return bool(get_config()["enable_metadata_routing"])


def _fit_option(estimator: Any, name: str) -> str:
    """Without metadata routing, a Pipeline hands `step__name` to that step. A search and a
    transformed target pass their options on as they are."""
    if hasattr(estimator, "steps") and not _routed():
        step, last = estimator.steps[-1]
        return f"{step}__{_fit_option(last, name)}"
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        return _fit_option(estimator.estimator, name)
    return _fit_option(estimator.regressor, name) if hasattr(estimator, "regressor") else name


def _classes(estimator: Any, y: Any) -> Iterator[Ints]:
    """A regressor has none. If its few large counts were in every half, they would not vary."""
    if y is None or _regresses(estimator):
        return
    classifies = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
    labels = np.asarray(y)
    for column in labels.reshape(len(labels), -1).T:
        codes = _codes(column)
        few = codes.max() < min(MOST_CLASSES, len(codes) / 2)
        if classifies or few or isinstance(column[0], str):
            yield codes


def _regresses(estimator: Any) -> bool:
    try:
        kind = estimator.__sklearn_tags__().estimator_type
    except AttributeError:  # a function, or an estimator from before scikit-learn 1.6
        kind = getattr(estimator, "_estimator_type", None)
    return bool(kind == "regressor")


def _predicts_quantity(model: Any, X: Any, y: Any) -> bool:
    """Whether a fitted model says that it regresses, or gives numbers that are no classes of `y`.

    A classifier's labels are among the classes, and its scores have a column for each class. A bare
    function that stays within [0, 1] may give one class's probability.
    """
    held = [*getclosurevars(model).nonlocals.values()] if isfunction(model) else []
    owners = [getattr(model, "__self__", model), *held]
    if any(hasattr(owner, "classes_") for owner in owners):
        return False
    if any(map(_regresses, owners)):
        return True
    predict, rows = getattr(model, "predict", model), np.arange(min(len(y), 256))
    try:
        found = np.asarray(predict(_take(X, rows)), float)
    except Exception:  # it takes another kind of input, so the classes are kept to be safe
        return False
    chances = predict is model and 0 <= found.min() <= found.max() <= 1
    return found.size == y[rows].size and not chances and not np.isin(found, y).all()


def _categories(estimator: Any, X: Any, frame: nw.DataFrame[Any] | None) -> Iterator[Ints]:
    """The codes of each categorical column.

    Columns of few distinct numbers count too, if an encoder would refuse a level that it had not
    been fitted on.
    """
    strict = any(getattr(part, "handle_unknown", None) == "error" for part in _parts(estimator))
    columns: Iterator[tuple[Any, bool]] = iter(())
    if frame is not None:
        kept = (column for column in frame.iter_columns() if not column.dtype.is_temporal())
        columns = ((column.to_numpy(), column.dtype.is_numeric()) for column in kept)
    elif isinstance(X, np.ndarray) and X.ndim == 2:
        columns = ((cells, not any(isinstance(c, str) for c in cells[:64])) for cells in X.T)
    for cells, numeric in columns:
        if not numeric or strict:
            codes = _codes(cells)
            if not numeric or codes.max() < MOST_CODES:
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
        return data.iloc[rows]
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    return None if data is None else data[rows]
