"""From a problem and a model to a finished record."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from bayeshap._core.answer import Reason
from bayeshap._core.checks import warn
from bayeshap._core.prepared import Prepared
from bayeshap._core.spill import Spill
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._models.each import Each
from bayeshap._models.links import CLIP_CAUTION
from bayeshap._models.model import Model
from bayeshap._run.cautions import give_warnings
from bayeshap._run.checkpoint import check_initial, check_rounds, open_journal
from bayeshap._run.evaluate import Evaluator
from bayeshap._run.fingerprint import about_request, contradiction, require_not_transposed
from bayeshap._run.journal.database import INITIAL
from bayeshap._run.plan import blank_record, check_execution, check_plan
from bayeshap._run.progress import Bar, wants_bar
from bayeshap._run.record import Record
from bayeshap._run.request import Request
from bayeshap._run.schedule import Schedule, settle
from bayeshap._run.task import Task
from bayeshap._run.threads import one_thread
from bayeshap._run.workers.pool import count_workers
from bayeshap._stopping.importance import Importance

RECALL_CHECKS = 8  # more than the two extremes, which are 0 and 1 for any sure classifier
Salvage = Callable[[BaseException, Record], None]  # told of an error, and the work done before it


def solve(
    problem: Problem,
    model: Model,
    settings: Settings,
    execution: Execution,
    salvage: Salvage | None = None,
) -> Record:
    check_execution(execution)
    check_plan(problem, settings)
    evaluator = _evaluator(problem, model, [settings], execution)
    queries = problem.initial_queries()
    with _bar(execution, sum(query.size for query in queries)) as bar:
        evaluator = replace(evaluator, tick=bar.tick if bar else None)
        own, shared = requests = evaluator.requests(queries, INITIAL)
        if evaluator.journal:
            check_initial(evaluator, problem, requests, settings.noisy)
        for predicted in model.predicted:
            evaluator.adopt(own, predicted)
        if execution.prepared is not None:
            _recall(execution.prepared, shared, evaluator, settings.noisy)
        # Asked apart, the shared inputs get the same answers whichever rows are explained.
        if shared.query.size > 1:
            evaluator.fill([shared])
            if (prepared := execution.prepared) is not None:
                prepared.shared, prepared.clipped = shared.values, model.clipped
        early = _first_round(problem, settings, evaluator)
        stored = evaluator.journal.games() if evaluator.journal else ()

        def begun() -> Record:
            runs, pending = [], evaluator.receipts(early)
            for index, initial in enumerate(np.split(own.values, len(problem))):
                game = problem.game(index, initial, shared.values, settings.noisy)
                task = Task(game, settings, problem.feature_names)
                run = task.begin(initial, len(initial) + len(shared.values))
                if execution.wasted:
                    room = task.left(run) - task.estimator(run.estimator).least
                    run = run.but(owed=min(execution.wasted, room))
                runs.append(run.but(pending=pending) if pending else run)
            return Record(problem, settings, model.outputs, shared.values, tuple(runs))

        try:
            evaluator.fill([*requests, *early])
        except BaseException as error:
            if salvage is not None and own.known.all() and shared.known.all():
                salvage(error, begun())
            raise
        asked = sum(request.query.size for request in (*requests, *early))
        record = begun()
        if evaluator.journal:
            check_rounds(evaluator, record, stored)
        record = _drive(record, evaluator, execution, bar, salvage, asked)
    if all(run.spent == run.upfront and run.reason == "exact" for run in record.runs):
        require_not_transposed(model, own.query)
    return _concluded(record, evaluator)


def advance(record: Record, model: Model, execution: Execution, salvage: Salvage) -> Record:
    """Take every run whose reason is "interrupted" on, until the record's settings stop it."""
    calls = [call.settings for call in record.earlier] + [record.settings]
    evaluator = _evaluator(record.problem, model, calls, execution)
    if evaluator.journal:
        check_rounds(evaluator, record, evaluator.journal.games())
    with _bar(execution, 0) as bar:
        record = _drive(
            record, replace(evaluator, tick=bar.tick if bar else None), execution, bar, salvage
        )
    return _concluded(record, evaluator)


def refit(record: Record, settings: Settings) -> Record:
    """The same evidence, fitted by the engine of `settings`."""
    record, runs, spill = record.under(settings), [], Spill()
    if record.found is not None and record.found.certain:
        return record
    if all(run.evidence is None for run in record.runs):
        raise ValueError("This result holds no evaluations to fit. Use refine(model).")
    for index, run in enumerate(record.runs):
        if (evidence := run.evidence) is not None:
            task = Task.of(record, index, run)
            with one_thread:
                new = task.fitted(run.but(history=run.history[:-1]), evidence, run.spent)
                unmet: Reason = run.reason if run.reason in ("interrupted", "time") else "budget"
                run = new.but(reason=task.verdict(new) or unmet).spilled(spill)
        runs.append(run)
    if isinstance(settings.until, Importance):
        settle(runs, settings.until, record.problem.feature_names)
    record = replace(record, runs=tuple(runs))
    give_warnings(record)
    return record


def _first_round(problem: Problem, settings: Settings, evaluator: Evaluator) -> list[Request]:
    """Where rounds are limited, the first goes with the initial inputs. It needs none of them."""
    if settings.rounds is None:
        return []
    record = blank_record(problem, settings)
    with one_thread:
        proposal = Task.of(record, 0, record.runs[0]).ask(record.runs[0])
    return evaluator.requests(proposal.queries if proposal else (), (0, 0))


def _recall(prepared: Prepared, request: Request, evaluator: Evaluator, noisy: bool) -> None:
    """Take the background's predictions from an earlier call, unless the model has changed."""
    if (known := prepared.shared) is None or request.known.any():
        return
    request.write(slice(None), known)
    questions = about_request(request, noisy, RECALL_CHECKS)
    if contradiction(evaluator.model, questions, evaluator.batch_size):
        request.known[:] = False
        prepared.clear()
    evaluator.model.clipped |= prepared.clipped


def _evaluator(
    problem: Problem, model: Model, calls: Sequence[Settings], execution: Execution
) -> Evaluator:
    path = execution.checkpoint
    journal = None if path is None else open_journal(path, problem, model.outputs, calls)
    evaluator = Evaluator(model, problem.batch_size, journal)
    if len(problem) == 1:
        evaluator = evaluator.sharing(count_workers(execution.n_jobs))
    # A batch ends with its slowest input, so one of `each` holds several for each thread.
    least = 4 * model.given.concurrency if isinstance(model.given, Each) else 1
    usual = sys.maxsize if calls[-1].rounds else max(problem.batch_size, least)
    return replace(evaluator, batch_size=execution.batch_size or usual)


@contextmanager
def _bar(execution: Execution, initial: int) -> Iterator[Bar | None]:
    bar = Bar(bool(execution.progress), initial) if wants_bar(execution.progress) else None
    try:
        yield bar
    finally:
        if bar:
            bar.close()


def _drive(
    record: Record,
    evaluator: Evaluator,
    execution: Execution,
    bar: Bar | None,
    salvage: Salvage | None,
    asked: int = 4,
) -> Record:
    """`asked` counts the inputs that the call has had answered so far."""
    if execution.seconds is not None:
        evaluator = replace(evaluator, deadline=execution.started + execution.seconds)
    schedule = Schedule(record, evaluator, count_workers(execution.n_jobs), bar)
    try:
        schedule.complete(pace=(time.time() - execution.started) / asked)
    except BaseException as error:
        runs = tuple(schedule.runs)
        if not isinstance(error, KeyboardInterrupt) or all(run.fit is None for run in runs):
            if salvage is not None:
                salvage(error, replace(record, runs=runs))
            raise
    return replace(record, runs=tuple(schedule.runs))


def _concluded(record: Record, evaluator: Evaluator) -> Record:
    if evaluator.model.clipped or (evaluator.journal and evaluator.journal.fact("clipped")):
        warn(CLIP_CAUTION)
    give_warnings(record)
    return record
