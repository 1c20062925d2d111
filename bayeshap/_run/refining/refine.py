"""Going on with a finished or interrupted record."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bayeshap._core.exact import ExactAnswers
from bayeshap._core.run import Run
from bayeshap._estimators.base import allowance, exact_cost
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._models.model import Model
from bayeshap._run.cautions import give_warnings
from bayeshap._run.driver import Salvage
from bayeshap._run.evaluate import Evaluator
from bayeshap._run.fingerprint import explained_rows
from bayeshap._run.paths import advance_by_path, finish_exactly, solve_by_path
from bayeshap._run.plan import check_execution, check_plan
from bayeshap._run.record import Record
from bayeshap._run.refining.same_model import require_same_model
from bayeshap._run.refining.takeover import as_noisy
from bayeshap._run.task import Task
from bayeshap._run.threads import one_thread
from bayeshap._stopping.rule import Rule
from bayeshap._version import __version__

CHECKS = 4  # inputs asked again for a game of one explained row, at most


def refine(
    record: Record,
    model: Any,
    budget: int | None,
    until: Rule | None,
    execution: Execution,
    salvage: Salvage,
    noisy: bool = False,
) -> Record:
    check_execution(execution)
    asked = Model(model, record.outputs, noisy or record.settings.noisy)
    if isinstance(record.found, ExactAnswers):
        if noisy:  # there are no evaluations to take over
            settings = _as_noisy(record, budget, until)
            return solve_by_path(record.problem, asked, settings, execution, salvage)
        return finish_exactly(record.under(_settings(record, budget, until)), asked, execution)
    resuming = budget is None and until is None and bool(record.runs)
    if noisy and not record.settings.noisy:
        record = _reopened(record, _as_noisy(record, budget, until), renew=budget is None)
    elif not resuming:
        record = _reopened(record, _settings(record, budget, until), renew=budget is None)
    runs = [run.but(reason="interrupted") if run.reason == "time" else run for run in record.runs]
    for index, run in enumerate(runs):
        if run.reason != "interrupted":
            continue
        task = Task.of(record, index, run)
        with one_thread:
            verdict = task.verdict(run)
            if verdict or task.ask(run) is None:
                runs[index] = run.ended(verdict or "budget")
                continue
        batch_size = execution.batch_size or record.problem.batch_size
        require_same_model(record, index, task, Evaluator(asked, batch_size))
        if record.version != __version__:
            record = record.under(record.settings)
        return advance_by_path(replace(record, runs=tuple(runs)), asked, execution, salvage)
    record = replace(record, runs=tuple(runs))
    give_warnings(record)
    return record


def _settings(record: Record, budget: int | None, until: Rule | None) -> Settings:
    old = record.settings
    new = replace(old, budget=budget, until=until, rounds=None)  # which checks them
    if new.until is None and new.budget is not None:
        unmet = any(run.reason in ("budget", "time", "interrupted") for run in record.runs)
        return replace(new, until=old.rule) if unmet else new
    if new.budget is None and old.budget is not None:
        # The default budget anew, unless the user's own has more left than that.
        spent = max(record.answers.spent)
        if old.budget - spent >= allowance(record.game(0), new, spent, spent):
            return replace(new, budget=old.budget)
    return new


def _as_noisy(record: Record, budget: int | None, until: Rule | None) -> Settings:
    if budget is None and until is None:
        until = record.settings.until
    settings = _settings(record, budget, until)
    method = "bayes" if settings.method == "exact" else settings.method
    return replace(settings, noisy=True, method=method)


def _reopened(record: Record, settings: Settings, renew: bool) -> Record:
    """The record under new settings, with every run that is not exact ready to go on."""
    names, budget = record.problem.feature_names, settings.budget
    if settings.until is not None:
        settings.until._check(names)
    spent = [answer.spent for answer in record.answers if answer.reason != "exact"]
    if budget is not None and spent and budget < min(spent):
        raise ValueError(
            f"budget={budget} is less than the {min(spent):,} evaluations already spent. It is "
            f"the new total, so give more than that."
        )
    if not record.runs or any(run.fit is None for run in record.runs):
        check_plan(record.problem, settings)
    newly_noisy = settings.noisy and not record.settings.noisy
    record, runs = record.under(settings), []
    if not record.runs:
        record = replace(record, runs=tuple(_begun(record)), found=None)
    if newly_noisy:
        record = as_noisy(record)
    rows = int(explained_rows(record.problem).sum()) // len(record.runs)
    for index, run in enumerate(record.runs):
        if run.reason != "exact":
            task = Task.of(record, index, run)
            if run.fit is None:
                upfront = len(run.initial) + len(record.shared)
                run = task.begin(run.initial, upfront).but(pending=run.pending, spent=run.spent)
            run = run.but(
                reason="interrupted", owed=_charge(task, run, rows), renewed=run.spent * renew
            )
        runs.append(run)
    return replace(record, runs=tuple(runs))


def _begun(record: Record) -> Iterator[Run]:
    """A run for each answer that came from none. Only its prediction is of use to that."""
    for index, answer in enumerate(record.answers):
        task = Task(record.game(index), record.settings, record.problem.feature_names)
        yield task.begin(answer.prediction[None], 1 + len(record.shared))


def _charge(task: Task, run: Run, rows: int) -> int:
    """What the check of the model costs this run, whose game has `rows` explained rows.

    Checks never stand between a budget and a first or an exact answer. For the exact one,
    those of earlier calls are given back too, so the charge may be negative.
    """
    charge, budget = CHECKS if run.fingerprint is not None else CHECKS // 2, task.settings.budget
    charge += rows - 1
    if budget is None:
        return charge
    exact_at = min(run.exact_at, run.spent + exact_cost(task.game))
    if exact_at - run.checks <= budget:
        return min(charge, int(budget - exact_at))
    if run.fit is None:
        return min(charge, budget - run.spent - task.estimator(run.estimator).least)
    return charge
