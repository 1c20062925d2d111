"""Going on with a result as that of a random model."""

from __future__ import annotations

from dataclasses import replace

from bayeshap._core.evidence import Pairs
from bayeshap._core.run import Run
from bayeshap._estimators.choose import takes_repeats
from bayeshap._run.record import Record
from bayeshap._run.task import Task


def as_noisy(record: Record) -> Record:
    """`record` has noisy settings, and runs that took each answer as exact."""
    runs = (_taken_over(Task.of(record, index, run), run) for index, run in enumerate(record.runs))
    return replace(record, runs=tuple(runs))


def _taken_over(task: Task, run: Run) -> Run:
    """Evaluated pairs are kept. Sums and permutations are not, since each holds the one noisy
    answer for the explained row, whose error would never average out."""
    fresh = task.begin(run.initial, run.upfront).but(spent=run.spent, checks=run.checks)
    if (
        isinstance(run.evidence, Pairs)
        and run.fit is not None
        and takes_repeats(task.game, task.settings)
    ):
        fit = replace(run.fit, exact=False, trusted=False)
        return fresh.but(estimator="noisy", evidence=run.evidence, fit=fit, history=run.history)
    least, budget = run.spent + task.estimator(fresh.estimator).least, task.settings.budget
    if budget is not None and budget < least:
        raise ValueError(
            f"budget={budget} is too small: it is the new total, and the least that works with "
            f"noisy=True is budget={least}."
        )
    return fresh
