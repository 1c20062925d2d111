"""Local SHAP in which each row has an output of its own."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.nested import field_values
from bayeshap._core.query import Cells, Step, traced
from bayeshap._core.types import Floats, Ints
from bayeshap._games.base import Game
from bayeshap._games.description import Description
from bayeshap._games.local import LocalGame, TableProblem
from bayeshap._models.model import Outputs
from bayeshap._tables.covariates import Encoding


@dataclass(frozen=True)
class TargetedProblem(TableProblem):
    """The model answers with all its outputs, so that rows share the background's predictions."""

    targets: Ints = field(kw_only=True)  # (rows,) places among the model's outputs

    @classmethod
    def of(cls, problem: TableProblem, targets: Ints) -> Self:
        targeted = cls(**field_values(problem), targets=targets)
        vars(targeted)["_source"] = problem
        return targeted

    @cached_property
    def encoding(self) -> Encoding:
        """That of the problem without targets, which an explainer keeps for its later calls."""
        source: TableProblem | None = vars(self).pop("_source", None)
        return Encoding(self.table, self.players) if source is None else source.encoding

    def take(self, indices: Ints) -> Self:
        return replace(super().take(indices), targets=self.targets[indices])

    def describe(self, outputs: Outputs) -> Description:
        return super().describe(outputs).with_targets([outputs.names[t] for t in self.targets])

    def pick(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.shape[-1] == 1:
            return array
        return np.take_along_axis(array, self.targets.reshape(-1, *[1] * (array.ndim - 1)), -1)

    def game(self, index: int, own: Floats, shared: Floats, noisy: bool) -> Game:
        own, shared = (_column(answers, self.targets[index]) for answers in (own, shared))
        return TargetedGame(self, index, own[:1], own[1:] if len(own) > 1 else shared, noisy)


class TargetedGame(LocalGame):
    problem: TargetedProblem

    def ask(self, size: int, cells: Cells) -> Step[Floats]:
        step = super().ask(size, cells)
        (query,), target = step.queries, self.problem.targets[self.row]
        return traced(Step((query,), lambda answers: _column(answers[0], target)), cells)


def _column(answers: Floats, target: int) -> Floats:
    """Answers of one column are the target's already, or stand in for answers yet to come."""
    return answers if answers.shape[1] == 1 else answers[:, [target]]
