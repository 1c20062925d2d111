"""The user's model: what to call, and how to read what it returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import logit

from bayeshap._core.checks import listing, one_of, position
from bayeshap._core.types import Floats

LOGIT_CLIP = 1e-12
CLIP_CAUTION = (
    f"The model returned probabilities at or next to 0 or 1, where the logit is infinite. They "
    f"were clipped to {LOGIT_CLIP:g} from either end, a logit of ±{-logit(LOGIT_CLIP):.1f}, and "
    f"the values depend on that clip. To avoid it, leave out link='logit' or explain the model's "
    f"raw margin."
)
_USE_SCORES = "Explain a score: pass the estimator's predict_proba, or its decision_function."


@dataclass(frozen=True)
class Outputs:
    """Which of the model's outputs are explained, and on what scale."""

    wanted: str | int | float | None = None  # the user's `output`
    link: str | None = None
    names: tuple[str, ...] = ()  # of all the model's outputs; empty before its first answer
    column: int | None = None  # where `wanted` stands among them

    @property
    def explained(self) -> tuple[str, ...]:
        return self.names if self.column is None else (self.names[self.column],)


class Model:
    """A function of a batch whose answers are checked, and given as floats (inputs, outputs)."""

    def __init__(self, model: Any, outputs: Outputs) -> None:
        one_of("link", outputs.link, (None, "identity", "logit"))
        self.function = _function_of(model)
        self.estimator = getattr(self.function, "__self__", model)
        self.classes = _classes_of(self.estimator)
        self.outputs = replace(outputs, wanted=_plain_output(outputs.wanted))
        self.clipped = False
        called = getattr(self.function, "__name__", "")
        if self.classes is not None and called == "predict":
            raise ValueError(f"A classifier's predict returns class labels. {_USE_SCORES}")
        if self.classes is not None and called == "predict_proba":
            self._column([str(label) for label in self.classes])  # a wrong name fails at once
        self._margin = called == "decision_function"
        pairwise = getattr(self.estimator, "decision_function_shape", None) == "ovo"
        if called == "transform" or (self._margin and pairwise and len(self.classes or ()) > 2):
            self.classes = None  # these columns are not classes, whatever their number

    def __call__(self, batch: Any, size: int) -> Floats:
        returned = self.function(batch)
        values = as_floats(returned, size)
        if not self.outputs.names:
            names = self._names(returned, values.shape[1])
            self.outputs = replace(self.outputs, names=tuple(names), column=self._column(names))
        if values.shape[1] != len(self.outputs.names):
            raise ValueError(
                f"The model returned {values.shape[1]} outputs for each input, and "
                f"{len(self.outputs.names)} before. It must be the same model, with the same "
                f"outputs, for every batch."
            )
        if self.outputs.column is not None:
            values = values[:, [self.outputs.column]]
        return self._logit(values) if self.outputs.link == "logit" else values

    def _names(self, returned: Any, width: int) -> list[str]:
        if self.classes is not None and len(self.classes) == width:
            return [str(label) for label in self.classes]
        if self._margin and width == 1 and self.classes is not None and len(self.classes) == 2:
            self.classes = self.classes[1:]  # the one margin is in favour of the second class
            return [str(self.classes[0])]
        return [str(name) for name in getattr(returned, "columns", range(width))]

    def _column(self, names: list[str]) -> int | None:
        wanted = self.outputs.wanted
        if wanted is None:
            return None
        if self.classes is not None and len(self.classes) == len(names):
            if wanted in self.classes:
                return self.classes.index(wanted)
            # Among numbered classes, a number that names none is not taken for a position.
            if isinstance(self.classes[0], Real) and str(wanted) not in names:
                raise ValueError(
                    f"Unknown output {wanted!r}. The model scores the classes "
                    f"{listing(self.classes)}."
                )
        return position("output", wanted, names)

    def _logit(self, values: Floats) -> Floats:
        outside = (values < -1e-6) | (values > 1 + 1e-6)
        if outside.any():
            raise ValueError(
                f"link='logit' needs probabilities, and the model returned {values[outside][0]:g}. "
                f"Pass predict_proba, or leave out the link."
            )
        clipped = np.clip(values, LOGIT_CLIP, 1 - LOGIT_CLIP)
        self.clipped |= bool((clipped != values).any())
        linked: Floats = logit(clipped)
        return linked


def as_floats(returned: Any, size: int, what: str = "model") -> Floats:
    """(size, outputs) floats from a numpy, pandas, polars, JAX or torch value, or a list."""
    if hasattr(returned, "detach"):  # torch
        returned = returned.detach().cpu().double().numpy()
    elif hasattr(returned, "toarray"):  # scipy.sparse
        returned = returned.toarray()
    elif isinstance(returned, np.ma.MaskedArray):
        returned = np.ma.filled(returned.astype(float), np.nan)
    elif isinstance(returned, Mapping):
        raise ValueError(
            f"The {what} returned a mapping with the keys {listing(returned)}. Wrap it in a "
            f"function that returns the one array to explain."
        )
    elif hasattr(returned, "cat") and hasattr(returned, "iloc"):
        raise ValueError(f"The {what} returned categories, which are labels. {_USE_SCORES}")
    try:
        values = np.asarray(returned)
    except ValueError as error:
        raise ValueError(f"The {what} must return one array of numbers: {error}") from error
    if values.ndim == 0 and size == 1 and returned is not None:
        values = values.reshape(1)
    elif values.ndim == 1 and size == 1:  # a model that squeezes its answer
        values = values[None]
    if values.ndim not in (1, 2) or len(values) != size or values.size == 0:
        found = f"shape {values.shape}" if values.ndim else repr(returned)
        raise ValueError(
            f"The {what} returned {found} for a batch of {size} inputs. It must return one value "
            f"for each: an array of length {size}, with shape ({size},) or ({size}, outputs)."
            + " Wrap it in a function that picks or flattens its outputs."
            * (values.ndim > 2)
        )
    if values.dtype.kind == "O" and not any(isinstance(v, str | bytes) for v in values.flat):
        values = np.array([_number(v) for v in values.flat]).reshape(values.shape)
    if values.dtype.kind in "Mmc":
        raise ValueError(f"The {what} returned {values.dtype} values. It must return real numbers.")
    if values.dtype.kind in "OUST":
        raise ValueError(
            f"The {what} returned labels such as {values.ravel()[:1].tolist()[0]!r}, not real "
            f"numbers. {_USE_SCORES}"
        )
    return values.astype(float, copy=False).reshape(size, -1)


def _number(value: Any) -> float:
    """NaN for None or pandas.NA, which the check of finite answers then reports."""
    try:
        return float(value)
    except TypeError:
        return np.nan


def _plain_output(wanted: Any) -> str | int | float | None:
    plain = wanted.item() if isinstance(wanted, np.generic) else wanted
    if plain is None or isinstance(plain, str | int | float):
        return plain
    raise TypeError(
        f"output must be one label or position, not {wanted!r}. Leave it out to explain them all."
    )


def _function_of(model: Any) -> Callable[[Any], Any]:
    if isinstance(model, type):
        raise TypeError(f"model is the class {model.__name__}. Pass a fitted instance of it.")
    for candidate in (
        getattr(model, "predict_proba", None),
        getattr(model, "inplace_predict", None),  # XGBoost's Booster, whose predict wants a DMatrix
        getattr(model, "predict", None),
        model,
    ):
        if callable(candidate):
            function: Callable[[Any], Any] = candidate
            return function
    raise TypeError(
        f"model must be a function of a batch, or a fitted estimator with predict_proba or "
        f"predict, not {type(model).__name__}."
    )


def _classes_of(estimator: Any) -> list[Any] | None:
    classes = getattr(estimator, "classes_", None)
    if classes is None or any(np.ndim(label) for label in classes):
        return None
    labels: list[Any] = np.asarray(classes).tolist()
    return labels
