"""Where the choice of estimator sees the model.

A model on a table takes the first of these paths that is open to it:

1. Exact, from its leaves or coefficients, where the explained output is a sum of them.
2. Sampled, with our own evaluation of those in place of the model.
3. Sampled, with a Pipeline's steps applied once, so that only its final estimator is called.
4. Sampled, with the model as a black box.

The sampled paths all go through the one loop. They differ in the removal and the model that it is
handed, and the record gets the user's own problem back.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeshap._estimators.additive import Unreadable
from bayeshap._estimators.reading.check import final_function
from bayeshap._estimators.reading.compiled import Compiled, Evaluator
from bayeshap._estimators.reading.read import Read, read, read_steps
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._games.substitute import predictions_of, with_removal
from bayeshap._models.model import Model
from bayeshap._run.driver import Salvage, advance, solve
from bayeshap._run.exact import solve_exactly, why_sampled
from bayeshap._run.plan import check_execution
from bayeshap._run.record import Record


@dataclass(frozen=True)
class Path:
    """What the loop is handed for a problem."""

    given: Problem
    problem: Problem
    model: Model
    execution: Execution
    text: str = ""  # for the summary

    def restored(self, record: Record) -> Record:
        return replace(record, problem=self.given, path=self.text)

    def restoring(self, salvage: Salvage | None) -> Salvage:
        return lambda error, record: salvage(error, self.restored(record)) if salvage else None


def solve_by_path(
    problem: Problem,
    model: Model,
    settings: Settings,
    execution: Execution,
    salvage: Salvage | None = None,
    *,
    sampled: bool = False,
) -> Record:
    """As `solve`, on the quickest path; with `sampled`, on the quickest that takes the loop."""
    check_execution(execution)
    if settings.until is not None:
        settings.until._check(problem.feature_names)
    seen = see(problem, model, settings, execution)
    if isinstance(seen, Read) and not sampled and why_sampled(problem, seen, settings) is None:
        return solve_exactly(seen, model, settings, execution)
    path = _sampled_path(problem, model, settings, execution, seen)
    record = solve(path.problem, path.model, settings, path.execution, path.restoring(salvage))
    return path.restored(record)


def advance_by_path(record: Record, model: Model, execution: Execution, salvage: Salvage) -> Record:
    """As `advance`, on the quickest path that takes the loop."""
    seen = see(record.problem, model, record.settings, execution)
    path = _sampled_path(record.problem, model, record.settings, execution, seen)
    record = replace(record, problem=path.problem)
    return path.restored(advance(record, path.model, path.execution, path.restoring(salvage)))


def see(problem: Problem, model: Model, settings: Settings, execution: Execution) -> Read | str:
    """A checked reading of the model, or else the reason that there is none."""
    if (predictions := predictions_of(problem)) is None:
        return "its inputs are not rows of a table"
    batch_size = execution.batch_size or problem.batch_size
    try:
        return read(predictions, model, settings, batch_size, _cache(execution))
    except Unreadable as reason:
        return str(reason)


def _sampled_path(
    problem: Problem, model: Model, settings: Settings, execution: Execution, seen: Read | str
) -> Path:
    if (predictions := predictions_of(problem)) is None:
        return Path(problem, problem, model, execution)
    substitute = copy.copy(model)
    if isinstance(seen, Read):
        why = why_sampled(problem, seen, settings) or "the intervals are being checked"
        if isinstance(seen.rows.cells, np.ndarray):
            substitute.function = evaluator = Evaluator(seen.reading, seen.rows)
            title = seen.reading.additive.title
            text = f"Sampled on bayeshap's own evaluation of the model's {title}, because {why}."
            alone = replace(execution, prepared=None)  # whose predictions differ by rounding
            return Path(
                problem, with_removal(problem, Compiled(evaluator)), substitute, alone, text
            )
        seen = why
    if model.steps:
        try:
            removal = read_steps(predictions, model, settings, _cache(execution))
        except Unreadable as reason:
            seen = str(reason)
        else:
            substitute.function = final_function(model)
            text = f"The steps ran once, and the final estimator as a black box, because {seen}."
            return Path(problem, with_removal(problem, removal), substitute, execution, text)
    return Path(
        problem, problem, model, execution, f"The model ran as a black box, because {seen}."
    )


def _cache(execution: Execution) -> dict[Any, Any]:
    return {} if execution.prepared is None else execution.prepared.cache
