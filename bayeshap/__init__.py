"""Shapley values that say how sure they are."""

from importlib import import_module
from typing import Any

from bayeshap._version import __version__ as __version__

_HOMES = {
    "explain": "_api.local",
    "explain_game": "_api.game",
    "explain_loss": "_api.loss",
    "explain_global": "_api.loss",
    "explain_text": "_api.text",
    "explain_image": "_api.image",
    "check_calibration": "_api.calibration",
    "load": "_api.load",
    "Explanation": "_result.explanation",
    "Conjugate": "_engines.conjugate",
    "NumPyro": "_engines.nuts",
    "Width": "_stopping.width",
    "Sign": "_stopping.sign",
    "TopK": "_stopping.topk",
    "FastSHAP": "_amortized.fastshap",
    "jax_gradient": "_gradients",
}


def __getattr__(name: str) -> Any:
    if name == "fairness":
        return import_module("bayeshap.fairness")
    if name not in _HOMES:
        raise AttributeError(f"module 'bayeshap' has no attribute {name!r}")
    return getattr(import_module(f"bayeshap.{_HOMES[name]}"), name)
