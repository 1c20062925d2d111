"""Telling whether a model has changed between two calls, however the change was made.

A few predictions can't show that: an edited leaf may be one that none of them reaches. So the
state of a library's model is a checksum of all that it holds, which takes one pass over its
parameters. Of any other estimator, only a new fit is seen.
"""

from __future__ import annotations

import io
import pickle
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from numbers import Number
from typing import Any, cast

import numpy as np

from bayeshap._backends.additive import library_class
from bayeshap._models.estimators import unwrap
from bayeshap._models.members import Members
from bayeshap._models.method import estimator_of
from bayeshap._models.packaged import Session, unpackaged

LIBRARIES = ("sklearn", "imblearn", "category_encoders", "lightgbm", "xgboost", "catboost")
CONTAINERS = ("numpy", "scipy", "pandas", "collections")


@dataclass(frozen=True)
class State:
    checksums: tuple[Any, ...]
    # What counts by its identity is kept alive, so that no other object can take its id.
    held: list[Any] = field(compare=False, repr=False)


def state_of(models: Sequence[Any]) -> State:
    """Each is an estimator, one of its methods, a function, or an `Ensemble` of those."""
    members = [one for m in models for one in (m if isinstance(m, Members) else [m])]
    parts = [(estimator, unwrap(_inside(estimator))) for estimator in map(estimator_of, members)]
    stream, checksums = io.BytesIO(), []
    pickler = _Pickler(stream, 5, buffer_callback=lambda b: checksums.append(zlib.crc32(b.raw())))
    pickler.held = []
    try:
        pickler.dump(parts)
    except Exception:  # which may be any library's own
        return State((object(),), [])  # which equals no other, so nothing is reused
    return State((zlib.crc32(stream.getbuffer()), *checksums), pickler.held)


def _inside(estimator: Any) -> Any:
    """The estimator in an mlflow package. An ONNX session cannot change."""
    inner = estimator_of(unpackaged(estimator))
    return estimator if isinstance(unwrap(inner)[1], Session) else inner


class _Pickler(pickle.Pickler):
    """Its output is only summed, never loaded."""

    held: list[Any]

    def reducer_override(self, thing: Any) -> Any:
        treatment = _treatment(cast(Any, type(thing)))
        if treatment == "contents" or thing is list:
            return NotImplemented
        found: tuple[Any, ...] = ()
        objects = [thing]
        if treatment == "lightgbm":
            found, objects = _lightgbm(thing), [thing._handle]
        elif treatment == "statsmodels":  # whose results also hold the training data
            found = (np.asarray(getattr(thing, "params", ())),)
        elif treatment == "estimator":
            # Fitting puts new objects in its attributes. Numbers may be counts of calls.
            held = getattr(thing, "__dict__", {}).values()
            objects += [one for one in held if not isinstance(one, Number)]
        self.held += objects
        return list, ((*found, *map(id, objects)),)


@cache
def _treatment(kind: Any) -> str:
    package = kind.__module__.partition(".")[0]
    if type in kind.__mro__ or kind.__name__ in ("KDTree", "BallTree"):  # which count their calls
        return "identity"
    if getattr(library_class(kind, "lightgbm"), "__name__", "") == "Booster":
        return "lightgbm"
    if package == "statsmodels":
        return "statsmodels"
    if package in CONTAINERS or any(library_class(kind, library) for library in LIBRARIES):
        return "contents"
    return "estimator" if hasattr(kind, "fit") else "identity"


def _lightgbm(booster: Any) -> tuple[Any, ...]:
    """LightGBM takes many times as long to write its trees out as to explain a row. But a row's
    contributions, with their base value, depend on the value of every leaf."""
    row = np.zeros((1, booster.num_feature()))
    if booster.params.get("linear_tree"):  # which has no contributions
        leaves = booster.model_to_string()
    else:
        leaves = booster.predict(row, pred_contrib=True, num_threads=1)
    return booster.num_trees(), booster.best_iteration, booster.pandas_categorical, leaves
