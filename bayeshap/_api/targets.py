"""Applying `target=` to a problem, which may take a first look at the model's answers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bayeshap._core.types import Floats
from bayeshap._games.local import TableProblem
from bayeshap._games.plain import PlainProblem
from bayeshap._games.targeted import TargetedProblem
from bayeshap._models.model import Model
from bayeshap._models.targets import read_targets
from bayeshap._run.evaluate import evaluate
from bayeshap._tables.weights import aligned


def with_targets(
    problem: TableProblem, model: Model, target: Any, batch_size: int | None
) -> TableProblem:
    """The problem in which each row is explained for its own output."""
    if target is None:
        return problem
    if problem.gradient is not None:
        raise ValueError("gradient= is that of one output, so it goes with output=, not target=.")

    def predict(m: int) -> Floats:
        whole = np.ones((m, len(problem.feature_names)), bool)
        rows = np.arange(m)
        query = problem.query(m, lambda a, b: (rows[a:b], 0 * rows[a:b], whole[a:b]))
        return evaluate(model, [query], batch_size or problem.batch_size)[0]

    if (
        hasattr(target, "iloc")
        and len(target) == len(problem) > 1
        and hasattr(problem.data, "iloc")
    ):
        target = target.iloc[aligned("target", target.index, "X", problem.data.index)]
    return TargetedProblem.of(problem, read_targets(target, len(problem), model, predict))


def choose_output(problem: PlainProblem, model: Model, target: Any) -> None:
    """For a text or an image, a target is the model's one explained output."""
    if target is None:
        return

    def predict(m: int) -> Floats:
        return evaluate(model, problem.initial_queries()[:1], 1)[0]

    column = int(read_targets(target, 1, model, predict)[0])
    names = model.known_names
    model.outputs = replace(model.outputs, wanted=names[column], names=names, column=column)
