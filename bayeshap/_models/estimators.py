"""What an estimator is, by scikit-learn's tags and attributes. No library is imported to tell."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np


def is_a(thing: Any, package: str, *names: str) -> bool:
    """Whether it derives from a class of that package: one of those named, or else any."""
    return any(
        kind.__module__.partition(".")[0] == package and (not names or kind.__name__ in names)
        for kind in type(thing).__mro__
    )


class Signed:
    """An estimator, with the order of columns that its mlflow signature gives."""

    def __init__(self, estimator: Any, columns: list[str]) -> None:
        self.signed, self.feature_names_in_ = estimator, columns

    def __getattr__(self, name: str) -> Any:
        if name == "signed":  # while it is being unpickled
            raise AttributeError(name)
        return getattr(self.signed, name)


def unwrap(estimator: Any) -> tuple[tuple[Any, ...], Any]:
    """The transformers that a batch goes through, and the estimator that then scores it."""
    found = layers(estimator)
    return tuple(step for _, steps in found for step in steps), found[-1][0]


def layers(estimator: Any) -> list[tuple[Any, list[Any]]]:
    """Each wrapper with the transformers that it applies, from the outside to the final estimator.

    Only wrappers that hand on their estimator's scores unchanged are opened.
    """
    steps: list[Any] = []
    if isinstance(estimator, Signed):
        inner = estimator.signed
    elif is_a(estimator, "sklearn", "Pipeline"):
        *steps, inner = (step for _, step in estimator.steps)
        # imbalanced-learn's samplers act only in fitting.
        steps = [s for s in steps if hasattr(s, "transform") and not hasattr(s, "fit_resample")]
    elif is_a(estimator, "sklearn", "RFE") and hasattr(estimator, "estimator_"):
        steps, inner = [estimator], estimator.estimator_
    elif is_a(estimator, "sklearn", "FrozenEstimator"):
        inner = estimator.estimator
    elif is_a(estimator, "sklearn", "BaseThresholdClassifier", "SelfTrainingClassifier"):
        inner = getattr(estimator, "estimator_", estimator.estimator)
    elif hasattr(estimator, "best_estimator_"):
        inner = estimator.best_estimator_
    else:
        return [(estimator, [])]
    return [(estimator, steps), *layers(inner)]


def kind_of(estimator: Any) -> str | None:
    """Such as "classifier", "regressor", "clusterer", "outlier_detector" or "density_estimator"."""
    kind = getattr(estimator, "_estimator_type", None)
    with suppress(AttributeError, ImportError):  # no tags, or a mixin's without a base's
        kind = estimator.__sklearn_tags__().estimator_type or kind
    if isinstance(kind, str):
        return "density_estimator" if kind == "DensityEstimator" else kind
    return "classifier" if len(_labels(estimator)) else None


def classes_of(estimator: Any) -> list[Any] | None:
    """The labels of a classifier of one target."""
    labels = _labels(estimator)
    if not len(labels) or any(np.ndim(label) for label in labels):
        return None
    classes: list[Any] = np.asarray(labels).tolist()
    return classes


def classes_by_target(estimator: Any) -> list[list[Any]] | None:
    """The labels of a classifier of several targets."""
    labels = _labels(estimator)
    if not len(labels) or not all(np.ndim(label) for label in labels):
        return None
    return [np.asarray(label).tolist() for label in labels]


def is_multilabel(estimator: Any) -> bool:
    """Whether each output of a classifier is about a label of its own, which is 0 or 1."""
    final = unwrap(estimator)[1]
    if (targets := classes_by_target(final)) is not None:
        return all(classes == [0, 1] for classes in targets)
    if is_a(final, "xgboost", "XGBClassifier"):
        return int(xgboost_learner(final)["learner_model_param"]["num_target"]) > 1
    if is_a(final, "catboost"):
        return final.get_all_params()["loss_function"] in ("MultiLogloss", "MultiCrossEntropy")
    if is_a(final, "sklearn", "MLPClassifier"):
        return bool(final.out_activation_ == "logistic" and final.n_outputs_ > 1)
    return is_a(final, "sklearn", "OneVsRestClassifier") and bool(final.multilabel_)


def xgboost_learner(estimator: Any) -> Any:
    """Its configuration, as XGBoost documents it for `save_config`."""
    booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
    return json.loads(booster.save_config())["learner"]


def scores_pairs(estimator: Any) -> bool:
    """Whether `decision_function` has a column for each pair of classes."""
    final = unwrap(estimator)[1]
    if is_a(final, "sklearn", "StackingClassifier"):
        return scores_pairs(final.final_estimator_)
    if is_a(final, "sklearn", "BaggingClassifier"):
        return scores_pairs(final.estimator_)
    pairwise = getattr(final, "decision_function_shape", None) == "ovo"
    return pairwise and len(_labels(final)) > 2


def _labels(estimator: Any) -> Any:
    """CatBoost's regressors and rankers have an empty `classes_`."""
    classes = getattr(estimator, "classes_", None)
    return () if classes is None else classes


def name_of(model: Any) -> str:
    """Such as `sklearn.svm._classes.SVC.predict_proba`. It holds nothing of the model's data."""
    if isinstance(model, Signed):
        return name_of(model.signed)
    if isinstance(model, partial) and not hasattr(model, "__qualname__"):
        return name_of(model.func)
    if hasattr(model, "__self__") and hasattr(model, "__func__"):
        return f"{name_of(model.__self__)}.{model.__name__}"
    named = model if hasattr(model, "__qualname__") else type(model)
    return f"{getattr(named, '__module__', None) or type(model).__module__}.{named.__qualname__}"
