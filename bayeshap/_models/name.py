"""What an audit record calls a model."""

from __future__ import annotations

from functools import partial
from typing import Any


def name_of(model: Any) -> str:
    """Such as `sklearn.svm._classes.SVC.predict_proba`. It holds nothing of the model's data."""
    if isinstance(model, partial):
        return name_of(model.func)
    if hasattr(model, "__self__") and hasattr(model, "__func__"):
        return f"{name_of(model.__self__)}.{model.__name__}"
    named = model if hasattr(model, "__qualname__") else type(model)
    return f"{getattr(named, '__module__', None) or type(model).__module__}.{named.__qualname__}"
