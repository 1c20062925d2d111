"""Telling that an estimator has been fitted again, without calling it."""

from __future__ import annotations

from numbers import Number
from typing import Any

from bayeshap._models.estimators import unwrap
from bayeshap._models.members import Members
from bayeshap._models.method import estimator_of


def fitted_state(model: Any) -> list[Any]:
    """The objects that a model's estimators hold. Fitting puts new ones in their place.

    Numbers are left out, since a count of calls would change with every prediction.
    """
    state = []
    for member in model if isinstance(model, Members) else [model]:
        estimator = estimator_of(member)
        steps, final = unwrap(estimator)
        for part in (estimator, *steps, final):
            if hasattr(part, "fit"):
                held = list(getattr(part, "__dict__", {}).values())
                state += [part, *(one for one in held if not isinstance(one, Number))]
    return state
