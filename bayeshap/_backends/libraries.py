"""The estimators that are read by themselves, and what each of their methods returns.

Only the classes, methods and objectives that are listed here are read. An inverse link is never
guessed from a model's answers, because two links can agree on every input that is tried. Each
reader of trees, and numba with it, is imported only when it is needed.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayeshap._backends.additive import Unreadable, is_from, version
from bayeshap._backends.form import BOTH_CLASSES, Form, Source
from bayeshap._backends.linear import Linear, read_gblinear
from bayeshap._backends.pipeline import ByName
from bayeshap._core.types import Floats
from bayeshap._models.estimators import xgboost_learner
from bayeshap._models.links import lightgbm_header, n_rounds

RAW = ("margin", "decision_function")
FORESTS = ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")
SCIKIT_LINKS = {
    "IdentityLink": "identity",
    "LogLink": "log",
    "LogitLink": "logit",
    "HalfLogitLink": "logit",
    "MultinomialLogit": "multinomial logit",
}
# Each link, and the objectives that have it.
LIGHTGBM = {
    "identity": "regression regression_l1 huber fair quantile mape lambdarank rank_xendcg custom",
    "log": "poisson gamma tweedie",
    "logit": "binary cross_entropy multiclassova",
    "multinomial logit": "multiclass",
}
XGBOOST = {
    "identity": "reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror "
    "reg:absoluteerror reg:quantileerror rank:pairwise rank:ndcg rank:map binary:logitraw",
    "log": "count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    "logit": "binary:logistic reg:logistic",
    "multinomial logit": "multi:softprob multi:softmax",
}
CATBOOST_CLASSES = {
    "logit": "Logloss CrossEntropy Focal MultiLogloss MultiCrossEntropy MultiClassOneVsAll",
    "multinomial logit": "MultiClass",
}


def read_estimator(estimator: Any, method: str) -> Form:
    """The form of that method's answers."""
    library = next((name for name in READERS if is_from(estimator, name)), None)
    form = None if library is None else READERS[library](estimator, method)
    if form is None:
        raise not_known(estimator)
    if len(form.sums) > 1:
        return form
    (only,) = form.sums
    source = Source(estimator, method, only.additive, form.link.after(only.weights))
    return replace(form, sums=(replace(only, source=source),))


def not_known(estimator: Any) -> Unreadable:
    name = type(estimator).__name__
    parents = [kind for kind in type(estimator).__mro__ if hasattr(kind, "predict")]
    inherits = any(kind.__module__.partition(".")[0] in READERS for kind in parents)
    if inherits and not any(is_from(estimator, library) for library in READERS):
        return Unreadable(f"{name} is a subclass, which may predict in its own way")
    return Unreadable(f"{name} is not among the tree ensembles and linear models that are read")


def require_method(estimator: Any, method: str, *known: str) -> None:
    if method not in known:
        raise Unreadable(f"the {method} of {type(estimator).__name__} is not read")


def chances(scores: Form, link: str, steepness: float = 1.0) -> Form:
    """Each class's probability. A lone score is the second class's, of two."""
    if scores.n_outputs == 1:
        return scores.unlinked("logit", steepness * BOTH_CLASSES)
    return scores.unlinked(link, steepness * np.eye(scores.n_outputs))


def _link_of(objective: str, links: dict[str, str]) -> str:
    for link, objectives in links.items():
        if objective in objectives.split():
            return link
    raise Unreadable(f"its objective {objective} is not known")


def _scikit(estimator: Any, method: str) -> Form | None:
    def is_a(*families: str) -> bool:
        names = (family + job for family in families for job in ("Classifier", "Regressor"))
        return is_from(estimator, "sklearn", *names)

    if is_a(*FORESTS):
        from bayeshap._backends.trees.scikit import read_forest

        classifies = hasattr(estimator, "classes_")
        require_method(estimator, method, *["predict_proba"] if classifies else ["predict", *RAW])
        return Form.of([read_forest(estimator)])
    if is_a("GradientBoosting", "HistGradientBoosting"):
        from bayeshap._backends.trees.scikit import read_boosting, read_histogram_boosting

        reader = read_boosting if is_a("GradientBoosting") else read_histogram_boosting
        scores = Form.of([reader(estimator)])
        if getattr(estimator, "_preprocessor", None) and hasattr(estimator, "feature_names_in_"):
            scores = scores.behind(ByName(tuple(estimator.feature_names_in_)))
        return _under_loss(scores, estimator, method, estimator._loss)
    linear = is_from(estimator, "sklearn.linear_model") or is_from(
        estimator, "sklearn", "LinearSVC", "LinearSVR", "LinearDiscriminantAnalysis"
    )
    if not (linear and hasattr(estimator, "coef_") and hasattr(estimator, "intercept_")):
        return None
    scores = Form.of([Linear(estimator.coef_, estimator.intercept_)])
    if method == "predict_proba":
        return _linear_chances(scores, estimator)
    return _under_loss(scores, estimator, method, getattr(estimator, "_base_loss", None))


def _under_loss(scores: Form, estimator: Any, method: str, loss: Any) -> Form:
    if method in RAW:
        return scores
    classifies = hasattr(estimator, "classes_")
    require_method(estimator, method, "predict_proba" if classifies else "predict")
    name = "IdentityLink" if loss is None else type(loss.link).__name__
    if name not in SCIKIT_LINKS:
        raise Unreadable(f"its link {name} is not known")
    if classifies:
        return chances(scores, SCIKIT_LINKS[name], 2.0 if name == "HalfLogitLink" else 1.0)
    return scores.unlinked(SCIKIT_LINKS[name])


def _linear_chances(scores: Form, estimator: Any) -> Form:
    if is_from(estimator, "sklearn", "SGDClassifier") and estimator.loss == "log_loss":
        return chances(scores, "one-against-rest logit")
    if is_from(estimator, "sklearn", "LinearDiscriminantAnalysis"):
        return chances(scores, "multinomial logit")
    if not is_from(estimator, "sklearn", "LogisticRegression", "LogisticRegressionCV"):
        raise Unreadable(f"the probabilities of this {type(estimator).__name__} are not read")
    choice = getattr(estimator, "multi_class", "auto")  # an option of older versions
    if choice == "multinomial":  # with two classes, a softmax of the score and its negative
        return chances(scores, "multinomial logit", 2.0 if scores.n_outputs == 1 else 1.0)
    apart = choice == "ovr" or estimator.solver == "liblinear"
    return chances(scores, "one-against-rest logit" if apart else "multinomial logit")


def _lightgbm(estimator: Any, method: str) -> Form | None:
    from bayeshap._backends.trees.boosters import read_lightgbm

    names = "Booster", "LGBMModel", "LGBMClassifier", "LGBMRegressor", "LGBMRanker"
    if not is_from(estimator, "lightgbm", *names):
        return None
    require_method(estimator, method, "predict", "predict_proba", *RAW)
    booster = getattr(estimator, "booster_", estimator)
    if booster is not estimator and estimator.get_params().get("pred_early_stop"):
        raise Unreadable("pred_early_stop leaves out trees for some inputs")
    header = lightgbm_header(booster)
    line = re.search("\nobjective=(.*)", header)
    objective, *options = line[1].split() if line else ["custom"]
    scores = Form.of([read_lightgbm(estimator)])
    if method == "decision_function" and "\naverage_output" in header:  # the sum, not the mean
        return scores.linear(n_rounds(booster))
    if method in RAW:
        return scores
    if "sqrt" in options:
        return scores.then(_signed_square)
    link = _link_of(objective, LIGHTGBM)
    steepness = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    if method == "predict_proba" and objective != "custom":
        if link not in ("logit", "multinomial logit"):
            raise Unreadable(f"its objective {objective} gives no probabilities")
        return chances(scores, link, steepness)
    return scores.unlinked(link, steepness * np.eye(scores.n_outputs))


def _xgboost(estimator: Any, method: str) -> Form | None:
    from xgboost import __version__

    if not is_from(estimator, "xgboost", "Booster") and not hasattr(estimator, "get_booster"):
        return None
    require_method(estimator, method, "predict", "inplace_predict", "predict_proba", "margin")
    learner = xgboost_learner(estimator)
    objective = learner["objective"]["name"]
    # The hinge's predictions are labels, so only its margin is ever explained.
    link = "identity" if objective == "binary:hinge" else _link_of(objective, XGBOOST)
    if learner["gradient_booster"]["name"] == "gblinear":
        scores = Form.of([read_gblinear(getattr(estimator, "get_booster", lambda: estimator)())])
    else:
        from bayeshap._backends.trees.boosters import read_xgboost

        scores = Form.of([read_xgboost(estimator)])
    if method == "margin":
        return scores
    if method == "predict_proba":
        if link not in ("logit", "multinomial logit"):
            raise Unreadable(f"its objective {objective} gives no probabilities")
        return chances(scores, link)
    if objective == "reg:quantileerror" and scores.n_outputs > 1 and version(__version__) > (3, 2):
        return scores.then(np.sort)  # later versions sort the quantiles where they cross
    return scores.unlinked(link)


def _catboost(estimator: Any, method: str) -> Form | None:
    from bayeshap._backends.trees.catboost import read_catboost

    require_method(estimator, method, "predict", "predict_proba", "margin")
    sums = read_catboost(estimator)
    scores = Form.of(sums if isinstance(sums, list) else [sums])
    scores = scores.behind(ByName(tuple(estimator.feature_names_)))
    if method == "margin":
        return scores
    objective = str(estimator.get_all_params().get("loss_function")).partition(":")[0]
    if method == "predict_proba":
        if scores.n_outputs == 1:  # whatever the objective
            return chances(scores, "logit")
        return chances(scores, _link_of(objective, CATBOOST_CLASSES))
    if not is_from(estimator, "catboost", "CatBoostRegressor"):
        return scores
    if objective == "RMSEWithUncertainty":
        return scores.then(_mean_and_variance)
    return scores.unlinked("log" if objective in ("Poisson", "Tweedie") else "identity")


def _statsmodels(results: Any, method: str) -> Form | None:
    model: Any = getattr(results, "model", None)
    if hasattr(model, "formula") or np.ndim(getattr(results, "params", 0.0)) != 1:
        return None
    require_method(results, method, "predict", "margin")
    plain = is_from(model, "statsmodels", "OLS", "WLS", "GLS", "GLSAR", "RLM", "QuantReg", "PHReg")
    if not plain and not is_from(model, "statsmodels", "GLM", "GEE", "Logit", "Probit", "Poisson"):
        return None
    scores = Form.of([Linear(results.params, 0)])
    if plain or method == "margin":
        return scores
    link = type(model.family.link if hasattr(model, "family") else model).__name__.lower()
    if link == "probit":
        return scores.then(ndtr)
    if link not in ("identity", "log", "logit", "poisson"):
        raise Unreadable(f"its link {link} is not known")
    return scores.unlinked("log" if link == "poisson" else link)


def _signed_square(scores: Floats) -> Floats:
    return scores * np.abs(scores)


def _mean_and_variance(scores: Floats) -> Floats:
    """The second score is the logarithm of the standard deviation."""
    return np.column_stack([scores[:, 0], np.exp(2 * scores[:, 1])])


# The boosters' estimators derive from scikit-learn's base classes, so they come first.
READERS = {
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
    "catboost": _catboost,
    "statsmodels": _statsmodels,
    "sklearn": _scikit,
}
