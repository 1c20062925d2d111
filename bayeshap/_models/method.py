"""Which method of the user's model is called, and what its answers mean."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy.special import softmax

from bayeshap._core.checks import warn
from bayeshap._models import hugging_face
from bayeshap._models.answers import USE_SCORES
from bayeshap._models.estimators import (
    classes_by_target,
    classes_of,
    is_a,
    kind_of,
    scores_pairs,
    unwrap,
)
from bayeshap._models.links import Function, after, booster_function, margin_of, xgboost_setup

# "prediction" is what an estimator's `predict` gives, after any inverse link of its own.
Scale = Literal["probability", "margin", "prediction", "unknown"]
SCALES: dict[str, Scale] = {
    "predict_proba": "probability",
    "decision_function": "margin",
    "predict": "prediction",
    "inplace_predict": "prediction",
}


@dataclass(frozen=True)
class Method:
    function: Function
    name: str  # the estimator's own, or "margin" for its raw score, or "__call__"
    scale: Scale
    classes: list[Any] | None = None  # the labels that its outputs stand for, if they do


def estimator_of(model: Any) -> Any:
    """The object that was handed in, or whose method was."""
    if isinstance(model, type):
        raise TypeError(f"model is the class {model.__name__}. Pass a fitted instance of it.")
    if is_a(model, "lightgbm", "CVBooster"):  # which answers to any attribute
        raise TypeError(
            "model is a CVBooster, which holds a model for each fold. To explain their mean, pass "
            "bs.Ensemble(model.boosters)."
        )
    return getattr(model, "__self__", model)


def method_of(model: Any, margin: bool) -> Method:
    estimator = estimator_of(model)
    if (classifier := hugging_face.Classifier.of(model, margin)) is not None:
        return Method(
            classifier, "__call__", "margin" if margin else "probability", classifier.labels
        )
    if is_a(estimator, "statsmodels", "Model"):
        raise TypeError("model is a statsmodels model. Pass its results: model.fit().")
    if margin or is_a(estimator, "statsmodels", "PHRegResults"):  # whose prediction is its margin
        return _margin(estimator)
    chosen = model is not estimator  # the user named the method
    name = getattr(model, "__name__", "") if chosen else _default_name(model)
    steps, final = unwrap(estimator)
    if name in ("predict", "inplace_predict", "predict_proba") and is_a(final, "xgboost"):
        found = _xgboost(estimator, steps, final, name)
        if found is not None:
            return found
    if name == "predict_proba" and is_a(final, "lightgbm") and callable(final.objective):
        warn(
            "With a custom objective, LightGBM gives no probabilities, so its raw scores are "
            "explained. Pass link='margin' to say so yourself."
        )
        return _margin(estimator)
    if name in ("predict", "fit_predict"):
        found = _in_place_of_labels(estimator, steps, final, chosen)
        if found is not None:
            return found
    function = model if chosen or name == "__call__" else getattr(model, name)
    targets = classes_by_target(estimator)
    if targets and name in ("predict_proba", "predict_log_proba"):
        function = partial(_by_target, function, targets)
    return Method(function, name, SCALES.get(name, "unknown"), _classes(estimator, name))


def _default_name(model: Any) -> str:
    for name in ("predict_proba", "predict", "__call__"):
        if callable(getattr(model, name, None)):
            return name
    raise TypeError(
        f"model must be a function of a batch, or a fitted estimator with predict_proba or "
        f"predict, not {type(model).__name__}."
    )


def _classes(estimator: Any, name: str) -> list[Any] | None:
    pairwise = name in ("decision_function", "margin") and scores_pairs(estimator)
    if pairwise and any(str(label).isdigit() for label in classes_of(estimator) or ()):
        warn(
            "These margins are one against one, so the outputs 0, 1, ... are pairs of classes, "
            "and not the classes with those labels. For one output a class, set "
            "decision_function_shape='ovr'."
        )
    if name == "transform" or pairwise:
        return None  # these columns are not classes, whatever their number
    return classes_of(estimator) or hugging_face.labels_of(estimator)


def _margin(estimator: Any) -> Method:
    if hugging_face.labels_of(estimator):
        return Method(estimator, "__call__", "margin", hugging_face.labels_of(estimator))
    function = margin_of(estimator)
    if function is None:
        final = unwrap(estimator)[1]
        what = "a function" if callable(final) else f"a {type(final).__name__}"
        raise ValueError(
            f"link='margin' needs an estimator with a raw score, and {what} has none. For "
            f"probabilities use link='logit' or link='log'. If the model already returns the "
            f"score to explain, leave out the link."
        )
    return Method(function, "margin", "margin", _classes(estimator, "margin"))


def _xgboost(estimator: Any, steps: tuple[Any, ...], final: Any, name: str) -> Method | None:
    """Two of XGBoost's objectives predict labels, whichever class they are trained through."""
    objective, classifier = xgboost_setup(final)[0], kind_of(final) == "classifier"
    if classifier and name == "predict":
        return None
    if objective == "binary:hinge":
        warn("binary:hinge predicts class labels, so its margin is explained, as by link='margin'.")
        return _margin(estimator)
    if objective == "multi:softmax" and not classifier:
        warn(
            "multi:softmax predicts class labels, so each class's probability is explained, as "
            "multi:softprob gives it. For the raw scores, pass link='margin'."
        )
        function = partial(_softmax, _margin(estimator).function)
        return Method(function, "predict_proba", "probability")
    if is_a(final, "xgboost", "Booster"):
        return Method(after(steps, booster_function(final)), "predict", "prediction")
    return None


def _in_place_of_labels(
    estimator: Any, steps: tuple[Any, ...], final: Any, chosen: bool
) -> Method | None:
    """Where `predict` gives labels: the one obvious score, or else an error."""
    kind, title = kind_of(final) or kind_of(estimator), type(final).__name__
    if kind == "classifier":
        if not is_a(final, "catboost") or hasattr(final, "predict_proba"):
            raise ValueError(f"A classifier's predict returns class labels. {USE_SCORES}")
        if chosen:  # the `predict` of CatBoost's base class gives raw scores
            return _margin(estimator)
        function = after(steps, partial(final.predict, prediction_type="Probability"))
        return Method(function, "predict_proba", "probability", classes_of(final))
    if kind == "outlier_detector":
        if chosen or not hasattr(estimator, "decision_function"):
            warn(
                f"{title}'s predict returns the labels 1 and -1, which are explained as numbers. "
                f"To explain its score, pass its decision_function."
            )
            return None
        warn(
            f"{title} predicts labels, so its decision_function is explained: the lower, the more "
            f"of an outlier. Pass that method, or link='margin', to say so yourself."
        )
        return Method(estimator.decision_function, "decision_function", "margin")
    if kind in ("clusterer", "density_estimator"):
        if not chosen and hasattr(final, "cluster_centers_") and hasattr(estimator, "transform"):
            warn(
                f"{title} predicts cluster labels, so the distance to each cluster's centre is "
                f"explained. Pass its transform method to say so yourself."
            )
            return Method(estimator.transform, "transform", "unknown")
        raise ValueError(
            f"{title}'s predict returns cluster labels, which are not quantities. Explain a "
            f"score: its predict_proba or transform if it has one, or membership of one cluster, "
            f"as in lambda x: model.predict(x) == 0."
        )
    return None


def _softmax(margin: Function, batch: Any) -> Any:
    return softmax(np.asarray(margin(batch), float), axis=1)


def _by_target(function: Function, targets: list[list[Any]], batch: Any) -> Any:
    """scikit-learn gives a list with an (n, classes) array for each target."""
    chances = function(batch)
    if not isinstance(chances, list):
        return chances
    if all(classes == [0, 1] for classes in targets):  # multilabel: the chance of each label
        return np.column_stack([chance[:, 1] for chance in chances])
    return {
        f"{target}={label}": chances[target][:, place]
        for target, classes in enumerate(targets)
        for place, label in enumerate(classes)
    }
