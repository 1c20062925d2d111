"""The inverse link: from a model's margins to the outputs that it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bayeshap._core.types import Floats


def _expit(scores: Floats) -> Floats:
    """Several times as quick as scipy's."""
    return np.asarray(1 / (1 + np.exp(-scores)))


def _one_against_rest(scores: Floats) -> Floats:
    chances = _expit(scores)
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


# Each is named after the link that it undoes.
FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.asarray,
    "logit": _expit,
    "log": np.exp,
    "multinomial logit": lambda scores: softmax(scores, axis=1),
    "one-against-rest logit": _one_against_rest,
}


@dataclass(frozen=True)
class InverseLink:
    """outputs = function(margins @ matrix)."""

    name: str
    matrix: Floats  # (margins, outputs)

    @property
    def is_elementwise(self) -> bool:
        return self.name in ("identity", "logit", "log")

    def __call__(self, margins: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scores = margins * self.matrix if len(self.matrix) == 1 else margins @ self.matrix
            return FUNCTIONS[self.name](scores)


def candidates(n_margins: int, n_outputs: int, steepness: float) -> Iterator[InverseLink]:
    """Those that the libraries use. Which one a model has is told by its answers, not by the
    name of its objective, since that also depends on the method that is called."""
    if n_margins == n_outputs:
        matrix = np.eye(n_margins)
    elif (n_margins, n_outputs) == (1, 2):
        matrix = np.array([[-1.0, 1.0]])
    else:
        return
    yield InverseLink("identity", matrix)
    yield InverseLink("logit", steepness * matrix)
    yield InverseLink("log", matrix)
    if n_margins == 2:  # a softmax of two classes
        yield InverseLink("logit", 2 * matrix - 1)
    if n_margins > 1:
        yield InverseLink("multinomial logit", matrix)
        yield InverseLink("one-against-rest logit", steepness * matrix)
