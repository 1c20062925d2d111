"""Requests for model calls, described now and made later.

Games and estimators never call the model. They return steps, and the loop answers them, so that
budgets, batches and checkpoints are handled in one place.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from bayeshap._core.types import Bools, Floats, Ints

T = TypeVar("T")
U = TypeVar("U")


# (start, stop) -> the row (m,) and the coalition (m, d) of each of those evaluations
Cells = Callable[[int, int], tuple[Ints, Bools]]


@dataclass(frozen=True)
class Origin:
    """What a query's inputs stand for in its game."""

    cells: Cells
    values: Callable[[Sequence[Floats]], Floats]  # from the query's answers to those cells' values


@dataclass(frozen=True)
class Query:
    """`size` inputs, made a part at a time so that memory is bounded by the batch."""

    size: int
    part: Callable[[int, int], Any]  # (start, stop) -> those inputs, the same on every call
    assemble: Callable[[Sequence[Any]], Any]  # parts -> one batch that nothing else refers to
    function: Callable[[Any], Floats] | None = None  # asked in place of the model: (m, any width)
    price: int = 1  # evaluations charged for each input
    origin: Origin | None = None


@dataclass(frozen=True)
class Step(Generic[T]):
    """Queries, and what to make of their answers, each of shape (size, outputs)."""

    queries: tuple[Query, ...]
    finish: Callable[[Sequence[Floats]], T]

    @property
    def cost(self) -> int:
        return sum(query.size * query.price for query in self.queries)

    def then(self, function: Callable[[T], U]) -> Step[U]:
        return Step(self.queries, lambda answers: function(self.finish(answers)))


def traced(step: Step[Floats], cells: Cells) -> Step[Floats]:
    """A game's step of one query, which then tells what it is about."""
    (query,) = step.queries
    return Step((replace(query, origin=Origin(cells, step.finish)),), step.finish)


def answer_to(query: Query) -> Step[Floats]:
    return Step((query,), lambda answers: answers[0])


@dataclass(frozen=True)
class UserFunction:
    """A function that the user passed as the option `option`.

    No file holds code, so a loaded result has `function=None` until `refine` is given it again.
    """

    option: str
    function: Callable[..., Any] | None

    def __call__(self, *arguments: Any) -> Any:
        return self.require()(*arguments)

    def require(self) -> Callable[..., Any]:
        if self.function is None:
            raise ValueError(
                f"This result was made with your own {self.option} function, which is not stored "
                f"with it. Pass it again: refine(model, {self.option}=...)."
            )
        return self.function

    def __reduce__(self) -> tuple[Any, ...]:
        """A lambda is pickled by value. What can't be pickled at all is left out, as in a file."""
        try:
            return _unpickled, (self.option, by_value(self.function))
        except Exception:
            return UserFunction, (self.option, None)


def by_value(thing: Any) -> bytes:
    """A pickle that also holds lambdas, and what a script or a notebook defines."""
    from joblib import wrap_non_picklable_objects

    return pickle.dumps(wrap_non_picklable_objects([thing], keep_wrapper=False), protocol=5)


def from_value(data: Any) -> Any:
    return pickle.loads(data)[0]


def _unpickled(option: str, data: bytes) -> UserFunction:
    return UserFunction(option, from_value(data))
