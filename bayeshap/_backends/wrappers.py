"""scikit-learn's estimators that hold others. Each one's form is made from its members' forms."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit

from bayeshap._backends.additive import PREDICTING, Unreadable, is_from, version
from bayeshap._backends.form import Form, Function, Sum, mean, side_by_side, weighted_sum
from bayeshap._backends.libraries import chances, read_estimator, require_method
from bayeshap._backends.linear import Linear
from bayeshap._backends.pipeline import AsArray, Columns
from bayeshap._core.types import Floats
from bayeshap._models.estimators import Signed, layers, unwrap

# Those that `layers` opens, and that are known to hand on their estimator's scores unchanged.
PASSING = (
    *("Pipeline", "RFE", "RFECV", "FrozenEstimator", "SelfTrainingClassifier"),
    *("FixedThresholdClassifier", "TunedThresholdClassifierCV", "GridSearchCV"),
    *("RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"),
)
SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
EPSILON = float(np.finfo(float).eps)


def read_form(estimator: Any, method: str) -> Form:
    """The form of that method's answers, where "margin" is the raw score. Raises `Unreadable`."""
    steps, final = opened(estimator)
    if method == "predict_log_proba":
        return read_form(estimator, "predict_proba").then(np.log)
    for name, reader in WRAPPERS.items():
        if is_from(final, "sklearn", name):
            if method == "margin" and not name.startswith("MultiOutput"):
                method = "decision_function" if hasattr(final, "decision_function") else "predict"
            return reader(final, method).behind(*steps)
    return read_estimator(final, method).behind(*steps)


def opened(estimator: Any) -> tuple[tuple[Any, ...], Any]:
    """As `unwrap`, once every layer is known to hand on the final estimator's scores."""
    found = layers(estimator)
    for layer, _ in found[:-1]:
        known = is_from(layer, "sklearn", *PASSING) or is_from(layer, "imblearn", "Pipeline")
        if not known and not isinstance(layer, Signed):
            raise Unreadable(f"{type(layer).__name__} may predict in its own way")
    for layer, _ in found:
        if replaced := [name for name in PREDICTING if name in getattr(layer, "__dict__", ())]:
            raise Unreadable(f"its {replaced[0]} has been replaced")
    return unwrap(estimator)


def _voting(wrapper: Any, method: str) -> Form:
    require_method(wrapper, method, "predict_proba" if hasattr(wrapper, "classes_") else "predict")
    members = [read_form(member, method) for member in wrapper.estimators_]
    return mean(members, wrapper._weights_not_none)


def _bagging(wrapper: Any, method: str) -> Form:
    scores = ["predict_proba", "decision_function"] if hasattr(wrapper, "classes_") else ["predict"]
    require_method(wrapper, method, *scores)
    members = [
        read_form(member, method).behind(Columns(features))
        for member, features in zip(wrapper.estimators_, wrapper.estimators_features_, strict=True)
    ]
    if method == "predict_proba":  # a member knows only the classes that were in its sample
        share = np.eye(wrapper.n_classes_) / len(members)
        matrices = [share[member.classes_] for member in wrapper.estimators_]
        return weighted_sum(members, matrices).behind(AsArray())
    return mean(members).behind(AsArray())


def _stacking(wrapper: Any, method: str) -> Form:
    """A linear final estimator weights the members' outputs. Its link is then the stack's."""
    members = []
    for member, own in zip(wrapper.estimators_, wrapper.stack_method_, strict=True):
        form = read_form(member, own)
        binary = own == "predict_proba" and len(wrapper.classes_) == 2
        members.append(form.column(1) if binary else form)
    final = read_form(wrapper.final_estimator_, method)
    top = final.sums[0]
    if len(final.sums) > 1 or top.steps or not isinstance(top.additive, Linear):
        raise Unreadable("the final estimator of its stack is not linear")
    *matrices, rest = np.split(top.additive.slopes, np.cumsum([m.n_outputs for m in members]))
    if wrapper.passthrough:
        members.append(Form.of([Linear(rest.T, np.zeros(rest.shape[1]))]))
        matrices.append(np.eye(rest.shape[1]))
    margins = weighted_sum(members, matrices, top.additive.intercept)
    margins = margins.linear(top.weights, final.offset)
    if final.link.function is None:
        return margins.unlinked(final.link.name, final.link.matrix)
    return margins.then(final.link, final.n_outputs)


def _each_target(wrapper: Any, method: str) -> Form:
    require_method(wrapper, method, "predict", "margin")
    return side_by_side([read_form(member, method) for member in wrapper.estimators_])


def _one_against_rest(wrapper: Any, method: str) -> Form:
    require_method(wrapper, method, "predict_proba", "decision_function")
    members = [read_form(member, method) for member in wrapper.estimators_]
    if len(members) == 1:
        return members[0]
    if method == "decision_function":
        return side_by_side(members)
    each = side_by_side([member.column(1) for member in members])
    return each if wrapper.multilabel_ else each.then(_normalised)


def _calibration(wrapper: Any, method: str) -> Form:
    require_method(wrapper, method, "predict_proba")
    average = mean([_calibrated(fold) for fold in wrapper.calibrated_classifiers_])
    if average.n_outputs > 1:
        return average
    if average.link.name == "logit":
        return chances(average.before_link(), "logit")
    return average.linear([[-1.0, 1.0]], [1.0, 0.0])


def _calibrated(fold: Any) -> Form:
    """One fold's calibrated probability of each class or, of two classes, the second's."""
    from sklearn import __version__

    # From 1.10 on, probabilities are preferred to scores, and a sigmoid is fitted to their logits.
    recent = version(__version__) >= (1, 10)
    methods = ["decision_function", "predict_proba"][:: -1 if recent else 1]
    own = next(name for name in methods if hasattr(fold.estimator, name))
    scores, binary = read_form(fold.estimator, own), len(fold.classes) == 2
    if fold.method == "temperature":
        logits = _logarithms(scores, EPSILON if recent else 1e-12) if "proba" in own else scores
        beta = float(fold.calibrators[0].beta_)
        found = chances(logits, "multinomial logit", beta * (2 if logits.n_outputs == 1 else 1))
        return found.column(1) if binary else found
    if binary and scores.n_outputs == 2:
        scores = scores.column(1)
    if fold.method == "sigmoid":
        if recent and own == "predict_proba":
            scores = scores.before_link() if scores.link.name == "logit" else scores.then(_logit)
        slopes, offsets = np.array([(one.a_, one.b_) for one in fold.calibrators], float).T
        calibrated = scores.linear(-slopes, -offsets).unlinked("logit")
    elif fold.method == "isotonic":
        curves = [(one.X_thresholds_.copy(), one.y_thresholds_.copy()) for one in fold.calibrators]
        calibrated = scores.then(partial(_interpolated, curves))
    else:
        raise Unreadable(f"its calibration by {fold.method} is not known")
    if binary:
        return calibrated
    places = np.searchsorted(fold.classes, fold.estimator.classes_)
    return calibrated.linear(np.eye(len(fold.classes))[places]).then(_normalised)


def _logarithms(probabilities: Form, floor: float) -> Form:
    """Scores whose softmax gives these probabilities."""
    if probabilities.link.name == "multinomial logit":
        return probabilities.before_link()
    if probabilities.link.name == "logit" and probabilities.n_outputs == 2:
        return probabilities.before_link().linear(0.5)
    return probabilities.then(partial(_log, floor))


def _ada_classifier(wrapper: Any, method: str) -> Form:
    """Each member adds its weight to the class that it predicts, and takes it from the others."""
    require_method(wrapper, method, "predict_proba", "decision_function")
    if getattr(wrapper, "algorithm", None) == "SAMME.R":
        raise Unreadable("SAMME.R is not read")
    k, weights = wrapper.n_classes_, wrapper.estimator_weights_
    votes = np.array([[-2.0], [2.0]]) if k == 2 else (k * np.eye(k) - 1) / (k - 1)
    members, matrices = [], []
    for member, weight in zip(wrapper.estimators_, weights / weights.sum(), strict=False):
        members.append(_on_leaves(read_form(member, "predict_proba"), _most_probable))
        matrices.append(weight * votes[np.searchsorted(wrapper.classes_, member.classes_)])
    scores = weighted_sum(members, matrices).behind(AsArray())
    if method == "decision_function":
        return scores
    return chances(scores, "multinomial logit", 1 / (k - 1))


def _on_leaves(form: Form, function: Function) -> Form:
    """Any function of a single tree is a tree: the one with the function applied to its leaves."""
    from bayeshap._backends.trees.model import Trees

    only = form.sums[0]
    if len(form.sums) > 1 or not isinstance(only.additive, Trees) or only.additive.n_trees > 1:
        raise Unreadable("its members vote with labels, and are not single trees")
    (tree,) = only.additive.trees()
    margins = (tree.values + only.additive.intercept) @ only.weights + form.offset
    values = function(form.link(margins))
    width = values.shape[1]
    trees = Trees([replace(tree, values=values)], np.zeros(width), only.additive.coding)
    return replace(Form.of([trees]), sums=(Sum(trees, np.eye(width), only.steps, only.source),))


def _ada_regressor(wrapper: Any, method: str) -> Form:
    require_method(wrapper, method, "predict")
    members = [read_form(member, method) for member in wrapper.estimators_]
    median = partial(_weighted_median, wrapper.estimator_weights_[: len(members)].copy())
    return side_by_side(members).then(median, 1).behind(AsArray())


def _isolation(forest: Any, method: str) -> Form:
    """The score is -2 ** -(the mean path length / the length expected of a random point)."""
    from bayeshap._backends.trees.scikit import read_isolation

    require_method(forest, method, "decision_function", "score_samples")
    scores = Form.of([read_isolation(forest)]).linear(-np.log(2)).unlinked("log")
    return scores.linear(-1.0, -forest.offset_ if method == "decision_function" else 0.0)


def _transformed_target(wrapper: Any, method: str) -> Form:
    require_method(wrapper, method, "predict")
    inner, transformer = read_form(wrapper.regressor_, method), wrapper.transformer_
    if is_from(transformer, "sklearn", *SCALERS):
        offset = transformer.inverse_transform(np.zeros((1, inner.n_outputs)))[0]
        scale = np.ones(inner.n_outputs) if transformer.scale_ is None else transformer.scale_
        inverts = is_from(transformer, "sklearn", "MinMaxScaler")
        return inner.linear(1 / scale if inverts else scale, offset)
    if is_from(transformer, "sklearn", "FunctionTransformer") and not transformer.inv_kw_args:
        if transformer.inverse_func is None:
            return inner
        if transformer.inverse_func is np.exp:
            return inner.unlinked("log")
    return inner.then(partial(_inverse, copy.deepcopy(transformer)))


def _inverse(transformer: Any, values: Floats) -> Floats:
    return np.asarray(transformer.inverse_transform(values), float).reshape(values.shape)


def _logit(probabilities: Floats) -> Floats:
    return np.asarray(logit(np.clip(probabilities, EPSILON, 1 - EPSILON)))


def _log(floor: float, probabilities: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(probabilities, floor)))


def _interpolated(curves: list[tuple[Floats, Floats]], scores: Floats) -> Floats:
    pairs = zip(scores.T, curves, strict=True)
    return np.column_stack([np.interp(column, *curve) for column, curve in pairs])


def _normalised(values: Floats) -> Floats:
    """Each row over its sum. A row of zeros gives equal shares."""
    values = np.where(values.any(axis=1, keepdims=True), values, 1.0)
    return np.asarray(values / values.sum(axis=1, keepdims=True))


def _most_probable(probabilities: Floats) -> Floats:
    return np.asarray(np.eye(probabilities.shape[1])[probabilities.argmax(axis=1)])


def _weighted_median(weights: Floats, values: Floats) -> Floats:
    order = values.argsort(axis=1)
    reached = weights[order].cumsum(axis=1)
    middle = (reached >= reached[:, -1:] / 2).argmax(axis=1)[:, None]
    return np.take_along_axis(values, np.take_along_axis(order, middle, 1), 1)


WRAPPERS: dict[str, Callable[[Any, str], Form]] = {
    "CalibratedClassifierCV": _calibration,
    "VotingClassifier": _voting,
    "VotingRegressor": _voting,
    "StackingClassifier": _stacking,
    "StackingRegressor": _stacking,
    "BaggingClassifier": _bagging,
    "BaggingRegressor": _bagging,
    "AdaBoostClassifier": _ada_classifier,
    "AdaBoostRegressor": _ada_regressor,
    "IsolationForest": _isolation,
    "TransformedTargetRegressor": _transformed_target,
    "MultiOutputRegressor": _each_target,
    "OneVsRestClassifier": _one_against_rest,
}
