"""Which estimators are read. Each reader, and numba with it, loads only when it is needed."""

from __future__ import annotations

from typing import Any

from bayeshap._backends.additive import Additive, Unreadable, is_from
from bayeshap._backends.linear import read_linear

FORESTS = ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")
LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost")


def read_additive(estimator: Any) -> Additive:
    if (linear := read_linear(estimator)) is not None:
        return linear
    if is_from(estimator, "lightgbm"):
        from bayeshap._backends.trees.boosters import read_lightgbm

        return read_lightgbm(estimator)
    if is_from(estimator, "xgboost"):
        from bayeshap._backends.trees.boosters import read_xgboost

        return read_xgboost(estimator)
    if is_from(estimator, "catboost"):
        from bayeshap._backends.trees.catboost import read_catboost

        return read_catboost(estimator)
    name = type(estimator).__name__
    family = name.removesuffix("Classifier").removesuffix("Regressor")
    if is_from(estimator, "sklearn") and (family in FORESTS or family.endswith("GradientBoosting")):
        from bayeshap._backends.trees import scikit

        if family == "HistGradientBoosting":
            return scikit.read_histogram_boosting(estimator)
        return (scikit.read_forest if family in FORESTS else scikit.read_boosting)(estimator)
    parents = [kind for kind in type(estimator).__mro__ if hasattr(kind, "predict")]
    if not any(is_from(estimator, library) for library in LIBRARIES) and any(
        kind.__module__.partition(".")[0] in LIBRARIES for kind in parents
    ):
        raise Unreadable(f"{name} is a subclass, which may predict in its own way")
    raise Unreadable(f"{name} is not among the tree ensembles and linear models that are read")
