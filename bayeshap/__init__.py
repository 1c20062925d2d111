"""Shapley values that say how sure they are."""

from bayeshap import fairness
from bayeshap._api.calibration import check_calibration
from bayeshap._api.ensemble import Ensemble
from bayeshap._api.explainer import Explainer
from bayeshap._api.fastshap.explainer import FastSHAP
from bayeshap._api.game import explain_game
from bayeshap._api.generation import explain_generation
from bayeshap._api.gradients import jax_gradient
from bayeshap._api.image import explain_image
from bayeshap._api.local import explain
from bayeshap._api.loss import explain_global, explain_loss
from bayeshap._api.results import compare, concat, load
from bayeshap._api.study import Study
from bayeshap._api.text import explain_text
from bayeshap._estimators.conjugate import Conjugate
from bayeshap._estimators.nuts.engine import NumPyro
from bayeshap._models.each import each
from bayeshap._result.explanation import Explanation
from bayeshap._stopping.importance import Importance
from bayeshap._stopping.sign import Sign
from bayeshap._stopping.topk import TopK
from bayeshap._stopping.width import Width
from bayeshap._version import __version__

__all__ = [
    "Conjugate",
    "Ensemble",
    "Explainer",
    "Explanation",
    "FastSHAP",
    "Importance",
    "NumPyro",
    "Sign",
    "Study",
    "TopK",
    "Width",
    "__version__",
    "check_calibration",
    "compare",
    "concat",
    "each",
    "explain",
    "explain_game",
    "explain_generation",
    "explain_global",
    "explain_image",
    "explain_loss",
    "explain_text",
    "fairness",
    "jax_gradient",
    "load",
]
