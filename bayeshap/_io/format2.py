"""Results of format 2, whose selections and joins had problems of their own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from bayeshap._core.path import ModelPath
from bayeshap._core.types import Ints
from bayeshap._games.description import Description, joined
from bayeshap._models.model import Outputs
from bayeshap._run.record import Record


@dataclass(frozen=True)
class SelectedProblem:
    whole: Any
    features: Ints
    scalar: bool = False


@dataclass(frozen=True)
class JoinedProblem:
    parts: tuple[Any, ...]
    order: Ints

    def describe(self, outputs: Outputs) -> Description:
        return joined([part.describe(outputs) for part in self.parts]).take(self.order)


def upgraded(record: Record) -> Record:
    """Its path was a sentence. Without evidence, it gets a description in place of its problem."""
    path = ModelPath("recorded", note=str(record.path)) if record.path else None
    record = replace(record, path=path)
    if record.has_evidence:
        return record
    problem: Any = record.problem
    if isinstance(problem, SelectedProblem):
        features = problem.features.reshape(()) if problem.scalar else problem.features
        problem, record = problem.whole, replace(record, features=features)
    return record.as_described(problem.describe(record.outputs), record.answers)
