"""Losses, and the labels that they compare predictions with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from bayeshap._core.checks import listing
from bayeshap._core.query import UserFunction
from bayeshap._core.types import Floats, Ints
from bayeshap._models.estimators import is_multilabel
from bayeshap._models.model import Model
from bayeshap._tables.tensors import untensored

LOG_CLIP = 1e-12
LOG_CAUTION = (
    f"The model gave a row's own label a probability of 0, whose log loss is infinite. Such "
    f"probabilities were clipped to {LOG_CLIP:g}, a loss of {-np.log(LOG_CLIP):.1f}, and the "
    f"values depend on that clip. To avoid it, use loss='squared', or a model whose "
    f"probabilities are never 0."
)


@dataclass(frozen=True)
class Loss:
    kind: str | UserFunction  # "squared", "log", or the user's own
    labels: NDArray[Any]  # (rows,) or (rows, outputs)
    n_classes: int = 0  # the least number of classes, where labels are their positions; else 0
    logits: bool = False  # whether predictions come on the logit scale
    link: str | None = None  # "log" or "margin", where they come on one of those instead

    def take(self, rows: Ints) -> Self:
        return replace(self, labels=self.labels[rows])

    def __call__(self, predictions: Floats, rows: Ints) -> tuple[Floats, bool]:
        """The loss (m,) of each prediction (m, outputs) of those rows, and whether any clipped."""
        labels = self.labels[rows]
        if isinstance(self.kind, UserFunction):
            given = predictions[:, 0] if predictions.shape[1] == 1 else predictions
            return _checked(self.kind(given.copy(), labels), given, labels), False
        predictions = self._unlinked(predictions)
        if self.kind == "squared":
            errors = predictions - self._targets(labels, predictions.shape[1])
            return (errors**2).sum(axis=1), False
        chance = self._chance(predictions, labels)
        return -np.log(np.maximum(chance, LOG_CLIP)).sum(axis=1), bool((chance < LOG_CLIP).any())

    def _unlinked(self, predictions: Floats) -> Floats:
        """A margin is read as log odds, or as the input of a softmax where there are several."""
        several = self.n_classes > 0 and predictions.shape[1] > 1
        if several and self.link is not None:
            return np.asarray(softmax(predictions, axis=1))
        if self.link == "log":
            return np.exp(predictions)
        if not self.logits and self.link is None:
            return predictions
        chances: Floats = expit(predictions)
        return chances / chances.sum(axis=1, keepdims=True) if several else chances

    def _targets(self, labels: NDArray[Any], width: int) -> NDArray[Any]:
        if self.n_classes:
            self._require_classes(width)
            return np.asarray(labels[:, None] == (np.arange(width) if width > 1 else 1))
        targets = labels.reshape(len(labels), -1)
        if targets.shape[1] != width:
            raise ValueError(
                f"The model returned {width} outputs and y has {targets.shape[1]} for each row. "
                f"The loss needs a column of y for each output: give those, or pick one "
                f"output with output=. For probabilities of classes, use loss='log'."
            )
        return targets

    def _chance(self, predictions: Floats, labels: NDArray[Any]) -> Floats:
        """(m, labels) the probability of each row's own label, or of each of its several."""
        width = predictions.shape[1]
        self._require_classes(width)
        for extreme in (predictions.min(initial=0), predictions.max(initial=1)):
            if not -1e-6 <= extreme <= 1 + 1e-6:
                raise ValueError(
                    f"The log loss needs probabilities, and the model's prediction was "
                    f"{extreme:g}. Pass predict_proba, or use another loss."
                )
        if width == 1 or not self.n_classes:
            return np.where(self._targets(labels, width), predictions, 1 - predictions)
        return np.take_along_axis(predictions, labels[:, None], axis=1)

    def _require_classes(self, width: int) -> None:
        if self.n_classes > max(width, 2):
            raise ValueError(
                f"The labels need {self.n_classes} classes, numbered from 0, and the model "
                f"returned {width} output{'s' * (width > 1)}. Pass the fitted estimator itself, "
                f"or give each label as the position of its class's probability."
            )


def _checked(returned: Any, predictions: Floats, labels: NDArray[Any]) -> Floats:
    losses, size = np.asarray(returned), len(labels)
    if losses.shape not in ((size,), (size, 1)) or losses.dtype.kind not in "biuf":
        raise ValueError(
            f"The loss returned {losses.dtype} of shape {losses.shape} for {size} predictions. "
            f"It must return one number for each prediction, not their mean or sum."
        )
    losses = losses.astype(float).reshape(size)
    if not np.isfinite(losses).all():
        at = int(np.argmin(np.isfinite(losses)))
        raise ValueError(
            f"The loss returned {losses[at]} for the prediction {predictions[at]} and the label "
            f"{labels[at]}. It must be finite for every mean of the model's predictions."
        )
    return losses


def read_loss(loss: str | Callable[..., Any] | None, y: Any, n_rows: int, model: Model) -> Loss:
    """The loss that the user's options describe, checked as far as it can be with no model call."""
    labels = _read_labels(y, n_rows)
    if callable(loss):
        return Loss(UserFunction("loss", loss), labels)
    loss = _default(labels, model) if loss is None else loss
    if not isinstance(loss, str) or loss not in ("squared", "log"):
        raise ValueError(
            f"loss must be 'squared', 'log' or a function of (prediction, label), not {loss!r}."
        )
    logits, wanted = model.outputs.link == "logit", model.outputs.wanted
    link = model.outputs.link if model.outputs.link in ("log", "margin") else None
    if is_multilabel(model.estimator) or (loss == "log" and _are_label_sets(labels)):
        return Loss(loss, _label_sets(labels, model), 0, logits, link)
    if link == "margin":
        _require_margins_of_classes(loss, model)
    if isinstance(wanted, tuple):
        if model.classes is not None or loss == "log":
            raise ValueError(
                "A loss is over all classes, or one against the rest: give one output."
            )
        wanted = None  # y has a column for each of those outputs
    if model.classes is None and loss == "squared":
        if labels.dtype.kind not in "biuf":
            raise ValueError(
                f"The squared loss needs numbers, and y holds labels such as "
                f"{labels.ravel()[:1].tolist()[0]!r}. {_GIVE_CLASSES}"
            )
        if wanted is not None and labels.ndim == 2:
            raise ValueError("output= picks one output. Give y as that output's column alone.")
        return Loss(loss, labels.astype(float), 0, logits, link)
    codes, count = _positions(labels, model.classes)
    if wanted is not None:  # that class against the rest
        codes, count = (codes == _wanted_class(model)).astype(int), 2
    return Loss(loss, codes, count, logits, link)


_GIVE_CLASSES = (
    "Pass the fitted estimator itself, whose classes_ say which probability is whose, or give y "
    "as the positions 0, 1, ... of the model's outputs."
)


def _are_label_sets(labels: NDArray[Any]) -> bool:
    """Whether there is a column of 0 and 1 for each label, and they are not one-hot."""
    binary = labels.ndim == 2 and np.isin(labels, (0, 1)).all()
    return bool(binary and (labels.sum(axis=1) != 1).any())


def _label_sets(labels: NDArray[Any], model: Model) -> Floats:
    """(rows, explained labels) for a multilabel classifier, whose losses add up over labels."""
    if not np.isin(labels, (0, 1)).all():
        raise ValueError("A multilabel classifier needs y with a column of 0 and 1 for each label.")
    sets, wanted = labels.reshape(len(labels), -1).astype(float), model.outputs.wanted
    if wanted is None:
        return sets
    chosen = wanted if isinstance(wanted, tuple) else (wanted,)
    if sets.shape[1] != len(chosen):
        raise ValueError("output= picks labels. Give y as the columns of those labels alone.")
    return sets


def _require_margins_of_classes(loss: str, model: Model) -> None:
    if model.classes is None and loss == "squared":
        raise ValueError(
            "The squared loss needs predictions on the scale of y, and a margin may be on another. "
            "Leave out the link, or use link='log' for a model of counts."
        )
    if model.outputs.wanted is not None and len(model.classes or ()) != 2:
        raise ValueError(
            "One class's margin does not give its probability. Leave out output=, or use "
            "link='logit'."
        )


def _read_labels(y: Any, n_rows: int) -> NDArray[Any]:
    labels = np.array(y.to_numpy() if hasattr(y, "to_numpy") else untensored(y), ndmin=1)
    if n_rows == 1 and labels.ndim == 1:  # one row's label, or its several targets
        labels = labels[None]
    if labels.ndim > 2 or len(labels) != n_rows or labels.size == 0:
        raise ValueError(
            f"y has shape {np.shape(y)} and X has {n_rows} rows. Give one label for each row of X."
        )
    missing: NDArray[Any]
    if labels.dtype.kind in "OT":
        cells = labels.ravel().tolist()
        missing = np.array([_is_missing(cell) for cell in cells]).reshape(labels.shape)
        numbers = all(isinstance(cell, Real | np.bool_) for cell in cells)
        labels = np.array(cells if numbers else list(map(str, cells))).reshape(labels.shape)
    else:
        missing = ~np.isfinite(labels) if labels.dtype.kind in "fmM" else np.zeros(n_rows, bool)
    if missing.any():
        raise ValueError(
            f"y is missing (NaN) or infinite in row {np.argwhere(missing)[0, 0]}. Drop the rows "
            f"that have no label, from both X and y."
        )
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, Real):
        return not np.isfinite(float(cell))
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def _default(labels: NDArray[Any], model: Model) -> str:
    if model.classes is not None or is_multilabel(model.estimator):
        return "log"
    if model.kind == "regressor" or (labels.dtype.kind == "f" and (labels % 1).any()):
        return "squared"
    raise ValueError(
        "Neither the model nor y shows whether this is a regression or a classification. "
        "Give loss='squared', loss='log', or a function of (prediction, label)."
    )


def _positions(labels: NDArray[Any], classes: list[Any] | None) -> tuple[Ints, int]:
    """Each label's place among the model's outputs, and the least number of those."""
    if labels.ndim == 2:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()):
            raise ValueError(
                f"y has {labels.shape[1]} columns that are not one-hot. Give one class for each "
                f"row, or your own loss function."
            )
        return labels.argmax(axis=1), labels.shape[1]
    distinct, which = np.unique(labels, return_inverse=True)
    found = distinct.tolist()
    if classes is not None:
        unknown = [label for label in found if label not in classes]
        if unknown:
            raise ValueError(
                f"y holds {listing(unknown, 5)}, and the model's classes are {listing(classes)}. "
                f"Give y with the labels that the model was fitted on."
            )
        return np.array([classes.index(label) for label in found])[which], len(classes)
    if set(found) <= {-1, 1}:
        return (labels == 1).astype(int), 2
    if labels.dtype.kind in "biuf" and all(label >= 0 and label % 1 == 0 for label in found):
        return labels.astype(int), max(int(found[-1]) + 1, 2)
    raise ValueError(
        f"The log loss needs classes, and nothing says which of the model's outputs belong to "
        f"the labels {listing(found, 5)}. {_GIVE_CLASSES}"
    )


def _wanted_class(model: Model) -> int:
    wanted = model.outputs.wanted
    if model.classes is not None:
        return model.position(wanted, [str(label) for label in model.classes])
    if not isinstance(wanted, int | np.integer) or wanted < 0:
        raise ValueError(
            f"The model has no classes_, so output must be a position from 0, not {wanted!r}."
        )
    return int(wanted)
