"""Requests for model calls, described now and made later.

Games and routes never call the model. They return steps, and the loop answers them, so that
budgets, batches and checkpoints are handled in one place.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from bayeshap._types import Floats

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class Query:
    """`size` inputs, made a part at a time so that memory is bounded by the batch."""

    size: int
    part: Callable[[int, int], Any]  # (start, stop) -> those inputs, the same on every call
    assemble: Callable[[Sequence[Any]], Any]  # parts -> one batch that nothing else refers to
    function: Callable[[Any], Floats] | None = None  # asked in place of the model: (m, any width)
    price: int = 1  # evaluations charged for each input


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
        if self.function is None:
            raise ValueError(
                f"This result was made with your own {self.option} function, which is not stored "
                f"with it. Pass it again: refine(model, {self.option}=...)."
            )
        return self.function(*arguments)
