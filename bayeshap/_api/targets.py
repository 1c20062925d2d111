"""Applying `target=` to a problem, which may need the model's predictions first."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeshap._core.query import Query
from bayeshap._core.types import Floats
from bayeshap._estimators.settings import Settings
from bayeshap._games.local import TableProblem
from bayeshap._games.plain import PlainProblem
from bayeshap._games.targeted import TargetedProblem
from bayeshap._models.members import require_alike
from bayeshap._models.model import Model
from bayeshap._models.targets import PREDICTED, allow_targets, one_target_each, read_targets
from bayeshap._run.evaluate import evaluate
from bayeshap._tables.read import aligned


def with_targets(
    problem: TableProblem, model: Model, target: Any, batch_size: int | None
) -> TableProblem:
    """The problem in which each row is explained for its own output."""
    if target is None:
        return problem
    if problem.gradient is not None:
        raise ValueError("gradient= is that of one output, so it goes with output=, not target=.")
    n = len(problem)
    if hasattr(target, "iloc") and len(target) == n > 1 and hasattr(problem.table.data, "iloc"):
        target = target.iloc[aligned("target", target.index, "X", problem.table.data.index)]
    rows, whole = np.arange(n), np.ones((n, len(problem.feature_names)), bool)
    query = problem.with_stand_in().query(n, lambda a, b: (rows[a:b], 0 * rows[a:b], whole[a:b]))
    predict = partial(_predicted, model, query, batch_size or problem.batch_size)
    return TargetedProblem.of(problem, read_targets(target, n, model, predict))


def choose_output(problem: PlainProblem, model: Model, target: Any, settings: Settings) -> Settings:
    """For a text or an image, a target is the model's one explained output.

    Returns the settings for what is left: finding the predicted output takes one of the `rounds`.
    """
    (label,) = one_target_each(target, 1)
    if label is None:
        return settings
    allow_targets(model)
    if label != PREDICTED:
        model.outputs = replace(model.outputs, wanted=label)
        return settings
    if settings.rounds == 1:
        raise ValueError("target='predicted' takes a round of its own. Give rounds=2 or more.")
    predict = partial(_predicted, model, problem.initial_queries()[0], 1)
    column = int(read_targets(label, 1, model, predict)[0])
    model.outputs = replace(model.outputs, wanted=model.outputs.names[column], column=column)
    model.predicted = [answers[:, [column]] for answers in model.predicted]
    return settings if settings.rounds is None else replace(settings, rounds=settings.rounds - 1)


def _predicted(model: Model, query: Query, batch_size: int) -> Floats:
    """The rows' predictions. The model keeps them for its run, so that none is paid for twice."""
    members = model.members() or [model]
    model.predicted = [evaluate(member, [query], batch_size)[0] for member in members]
    require_alike("outputs", [member.outputs.names for member in members])
    model.outputs, model.classes = members[0].outputs, members[0].classes
    return np.asarray(np.mean(model.predicted, axis=0))
