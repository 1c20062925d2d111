"""The scales that a model can be explained on: a link of its answers, or its raw score."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit

from bayeshap._core.types import Floats
from bayeshap._models.estimators import is_a, kind_of, unwrap, xgboost_learner

LINKS = (None, "identity", "logit", "log", "margin")
CLIP = 1e-12
CLIP_CAUTION = (
    f"The model returned values at or next to which the link is infinite: 0 for 'log', and 0 or 1 "
    f"for 'logit'. They were clipped to {CLIP:g} from there, which gives ±{-logit(CLIP):.1f}, and "
    f"the values depend on that clip. To avoid it, leave out the link, or use link='margin'."
)
Function = Callable[[Any], Any]


def linked(values: Floats, link: str | None) -> tuple[Floats, bool]:
    """The values on the link's scale, and whether any was clipped. A margin comes as it is."""
    if link == "logit":
        outside = (values < -1e-6) | (values > 1 + 1e-6)
        if outside.any():
            raise ValueError(
                f"link='logit' needs probabilities, and the model returned {values[outside][0]:g}. "
                f"Pass predict_proba, or leave out the link."
            )
        return logit(np.clip(values, CLIP, 1 - CLIP)), bool(
            ((values < CLIP) | (values > 1 - CLIP)).any()
        )
    if link == "log":
        if (values < 0).any():
            raise ValueError(
                f"link='log' needs positive predictions, and the model returned "
                f"{values[values < 0][0]:g}. Leave out the link."
            )
        # Only 0 is moved: a likelihood may well lie far below the clip.
        return np.log(np.where(values == 0, CLIP, values)), bool((values == 0).any())
    return values, False


def margin_of(estimator: Any) -> Function | None:
    """From a batch to its raw scores. None where the estimator has none."""
    steps, final = unwrap(estimator)
    margin = _margin(final)
    return None if margin is None else after(steps, margin)


def after(steps: Sequence[Any], function: Function) -> Function:
    """The function, applied to what a pipeline's transformers make of a batch."""
    return partial(_transformed, steps, function) if steps else function


def xgboost_setup(estimator: Any) -> tuple[str, str]:
    """The objective and the kind of booster."""
    learner = xgboost_learner(estimator)
    return learner["objective"]["name"], learner["gradient_booster"]["name"]


def booster_function(booster: Any, margin: bool = False) -> Function:
    """For XGBoost's Booster, whose `predict` takes only a DMatrix."""
    if xgboost_setup(booster)[1] == "gblinear":  # it has no prediction in place
        return partial(_on_dmatrix, booster, margin)
    return partial(booster.inplace_predict, predict_type="margin" if margin else "value")


def _margin(final: Any) -> Function | None:
    if is_a(final, "lightgbm"):
        if "\naverage_output" in lightgbm_header(final):
            return partial(_forest_margin, final)
        return partial(final.predict, raw_score=True)
    if is_a(final, "xgboost", "Booster"):
        return booster_function(final, margin=True)
    if is_a(final, "xgboost"):
        return partial(final.predict, output_margin=True)
    if is_a(final, "catboost", "CatBoostRanker"):
        return partial(final.predict)
    if is_a(final, "catboost"):
        return partial(final.predict, prediction_type="RawFormulaVal")
    if is_a(final, "statsmodels"):
        return _linear_predictor(final)
    if hasattr(final, "decision_function"):
        return partial(final.decision_function)
    if is_a(final, "sklearn", "MultiOutputClassifier", "MultiOutputRegressor"):
        margins = [margin_of(one) for one in final.estimators_]
        return None if None in margins else partial(_side_by_side, margins)
    if is_a(final, "sklearn", "TransformedTargetRegressor") or kind_of(final) != "regressor":
        return None
    return partial(_logarithm, final.predict) if _has_log_link(final) else partial(final.predict)


def lightgbm_header(estimator: Any) -> str:
    """What its saved model says before the first tree: its objective, and whether it averages."""
    booster = estimator if is_a(estimator, "lightgbm", "Booster") else estimator.booster_
    return str(booster.model_to_string(num_iteration=1).partition("\nTree=")[0])


def n_rounds(booster: Any) -> int:
    """Those that LightGBM predicts with."""
    return int(max(booster.best_iteration, 0) or booster.current_iteration())


def _forest_margin(forest: Any, batch: Any) -> Any:
    """LightGBM's random forest predicts from its trees' mean, though `raw_score` is their sum."""
    return forest.predict(batch, raw_score=True) / n_rounds(getattr(forest, "booster_", forest))


def _linear_predictor(results: Any) -> Function | None:
    model = getattr(results, "model", None)
    if is_a(model, "statsmodels", "OrderedModel"):
        return partial(results.predict, which="linpred")
    if is_a(model, "statsmodels", "GLM", "DiscreteModel", "BetaModel"):
        return partial(results.predict, which="linear")
    if is_a(model, "statsmodels", "RegressionModel", "RLM", "MixedLM"):
        return partial(results.predict)
    return partial(_log_hazard_ratio, results) if is_a(model, "statsmodels", "PHReg") else None


def _log_hazard_ratio(results: Any, batch: Any) -> Any:
    """Its `predict` takes times first, and answers with a bunch."""
    return results.predict(exog=batch, pred_type="lhr").predicted_values


def _has_log_link(regressor: Any) -> bool:
    if is_a(regressor, "sklearn", "TweedieRegressor"):
        return bool(regressor.link == "log" or (regressor.link == "auto" and regressor.power > 0))
    if is_a(regressor, "sklearn", "HistGradientBoostingRegressor", "MLPRegressor"):
        return getattr(regressor, "loss", None) in ("poisson", "gamma")
    return is_a(regressor, "sklearn", "PoissonRegressor", "GammaRegressor")


def _transformed(steps: Sequence[Any], function: Function, batch: Any) -> Any:
    for step in steps:
        batch = step.transform(batch)
    return function(batch)


def _on_dmatrix(booster: Any, margin: bool, batch: Any) -> Any:
    from xgboost import DMatrix

    return booster.predict(DMatrix(batch), output_margin=margin)


def _side_by_side(functions: Sequence[Any], batch: Any) -> Any:
    return np.column_stack([function(batch) for function in functions])


def _logarithm(function: Function, batch: Any) -> Any:
    return np.log(function(batch))
