"""Swapping a table's marginal removal for a quicker one that gives the same game."""

from __future__ import annotations

from dataclasses import dataclass, replace

from bayeshap._games.base import Problem
from bayeshap._games.local import DerivedProblem, TableProblem
from bayeshap._games.removal import Removal


@dataclass(frozen=True)
class Substitute(Removal):
    """Its batches are for a substitute of the model. It serves one call, and no result holds it."""


def predictions_of(problem: Problem) -> TableProblem | None:
    if isinstance(problem, DerivedProblem):
        return problem.predictions
    return problem if isinstance(problem, TableProblem) else None


def with_removal(problem: Problem, removal: Removal) -> Problem:
    if isinstance(problem, DerivedProblem):
        return replace(problem, predictions=with_removal(problem.predictions, removal))  # type: ignore[arg-type]
    assert isinstance(problem, TableProblem)
    swapped = replace(problem, removal=removal)
    vars(swapped)["encoding"] = problem.encoding  # with what it has cached of the background
    return swapped


def as_given(problem: Problem) -> Problem:
    predictions = predictions_of(problem)
    if predictions is not None and isinstance(predictions.removal, Substitute):
        return with_removal(problem, Removal())
    return problem
