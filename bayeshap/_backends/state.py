"""Telling whether a model has changed since it was read, however the change was made.

A few predictions can't show that: an edited leaf may be one that none of them reaches. So the
state is a checksum of everything that the model holds, which takes about as long as one pass over
its parameters.
"""

from __future__ import annotations

import io
import pickle
import zlib
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

# The contents of these packages' objects are followed. Any other object counts by its identity.
FOLLOWED = {
    *("sklearn", "imblearn", "category_encoders", "lightgbm", "xgboost", "catboost"),
    *("bayeshap", "numpy", "scipy", "pandas", "collections"),
}


@dataclass(frozen=True)
class State:
    checksums: tuple[int, ...]
    # What counts by its identity is kept alive, so that no other object can take its id.
    held: list[Any] = field(compare=False, repr=False)


def state_of(model: Any) -> State:
    stream, checksums = io.BytesIO(), []
    pickler = _Pickler(stream, 5, buffer_callback=lambda b: checksums.append(zlib.crc32(b.raw())))
    pickler.held = []
    pickler.dump(model)
    return State((zlib.crc32(stream.getbuffer()), *checksums), pickler.held)


class _Pickler(pickle.Pickler):
    """Its output is never loaded."""

    held: list[Any]

    def reducer_override(self, thing: Any) -> Any:
        treatment = _treatment(type(thing))
        if treatment == "contents" or thing is list or thing is pickle.PickleBuffer:
            return NotImplemented
        if treatment == "lightgbm":
            return list, ((*_lightgbm(thing), self._identity(thing._handle)),)
        if treatment == "statsmodels":  # whose results also hold the training data
            return list, ((np.asarray(getattr(thing, "params", ())), self._identity(thing)),)
        return list, ((self._identity(thing),),)

    def _identity(self, thing: Any) -> int:
        self.held.append(thing)
        return id(thing)


@cache
def _treatment(kind: type) -> str:
    packages = {parent.__module__.partition(".")[0]: parent for parent in kind.__mro__}
    if "lightgbm" in packages and packages["lightgbm"].__name__ == "Booster":
        return "lightgbm"
    if "statsmodels" in packages:
        return "statsmodels"
    return "contents" if FOLLOWED & set(packages) and not issubclass(kind, type) else "identity"


def _lightgbm(booster: Any) -> tuple[Any, ...]:
    """LightGBM takes many times as long to write its trees out as to explain a row. But a row's
    contributions, with their base value, depend on the value of every leaf."""
    contributions = booster.predict(
        np.zeros((1, booster.num_feature())), pred_contrib=True, num_threads=1
    )
    return booster.num_trees(), booster.best_iteration, booster.pandas_categorical, contributions
