"""`target=`: one output for each explained input."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from bayeshap._core.types import Floats, Ints
from bayeshap._models.estimators import scores_pairs
from bayeshap._models.model import Model, plain_output

PREDICTED = "predicted"


def allow_targets(model: Model) -> None:
    if model.outputs.wanted is not None:
        raise ValueError("output= and target= both choose what to explain. Pass one of them.")
    model.both_classes = True


def read_targets(target: Any, n: int, model: Model, predict: Callable[[], Floats]) -> Ints:
    """(n,) places among the model's outputs. `predict` is called only where that needs it."""
    allow_targets(model)
    if isinstance(target, str) and target == PREDICTED:
        if model.method == "transform" or (model.scale == "margin" and scores_pairs(model.final)):
            raise ValueError(
                "target='predicted' takes the highest output, and this model's outputs are not "
                "scores of classes. Give the position of each row's output instead."
            )
        scores = predict()
        _require_several(scores.shape[1])
        best: Ints = scores.argmax(axis=1)
        return best
    labels = one_target_each(target, n)
    if not model.known_names:
        predict()
    names = model.known_names
    _require_several(len(names))
    places = {label: model.position(label, names) for label in dict.fromkeys(labels)}
    return np.array([places[label] for label in labels])


def one_target_each(target: Any, n: int) -> list[Any]:
    if target is None:
        return [None] * n
    target = target.cpu() if hasattr(type(target), "cpu") else target
    if not np.ndim(target):
        return [plain_output(target, "target")] * n
    if np.shape(target) not in ((n,), (n, 1)):
        raise ValueError(
            f"target has shape {tuple(np.shape(target))}, and there {'are' if n > 1 else 'is'} {n} "
            f"to explain. Give one label for each, or 'predicted'."
        )
    return [plain_output(label, "target") for label in np.asarray(target).astype(object).ravel()]


def _require_several(width: int) -> None:
    if width < 2:
        raise ValueError(
            "target= picks one of several outputs, and the model has only one. Leave it out, or "
            "return a column for each class, as in np.column_stack([1 - p, p])."
        )
