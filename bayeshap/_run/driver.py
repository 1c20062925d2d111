"""From a problem and a model to a finished record."""

from __future__ import annotations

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
from bayeshap._models.model import CLIP_CAUTION, Model
from bayeshap._run.cautions import give_warnings
from bayeshap._run.checkpoint import check_initial, check_rounds, open_journal
from bayeshap._run.evaluate import Evaluator
from bayeshap._run.fingerprint import about_request, contradiction
from bayeshap._run.journal import INITIAL
from bayeshap._run.loop import loop
from bayeshap._run.plan import check_execution, check_plan
from bayeshap._run.progress import Bar, wants_bar
from bayeshap._run.record import Record
from bayeshap._run.request import Request
from bayeshap._run.task import Task
from bayeshap._run.threads import one_thread
from bayeshap._run.workers import Group, count_workers, share_out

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
        if execution.prepared is not None:
            _recall(execution.prepared, shared, evaluator, settings.noisy)
        # Asked apart, the shared inputs get the same answers whichever rows are explained.
        if shared.query.size > 1:
            evaluator.fill([shared])
            if (prepared := execution.prepared) is not None:
                prepared.shared, prepared.clipped = shared.values, model.clipped
        evaluator.fill(requests)
        runs = []
        for index, initial in enumerate(np.split(own.values, len(problem))):
            game = problem.game(index, initial, shared.values, settings.noisy)
            task = Task(game, settings, problem.feature_names)
            runs.append(task.begin(initial, len(initial) + len(shared.values)))
        record = Record(problem, settings, model.outputs, shared.values, tuple(runs))
        record = _drive(record, evaluator, execution, bar, salvage)
    return _concluded(record, evaluator)


def advance(record: Record, model: Model, execution: Execution, salvage: Salvage) -> Record:
    """Take every run whose reason is "interrupted" on, until the record's settings stop it."""
    calls = [call.settings for call in record.earlier] + [record.settings]
    evaluator = _evaluator(record.problem, model, calls, execution)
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
                unmet: Reason = "interrupted" if run.reason == "interrupted" else "budget"
                run = new.but(reason=task.verdict(new) or unmet).spilled(spill)
        runs.append(run)
    record = replace(record, runs=tuple(runs))
    give_warnings(record)
    return record


def _recall(prepared: Prepared, request: Request, evaluator: Evaluator, noisy: bool) -> None:
    """Take the background's predictions from an earlier call, unless the model has changed."""
    if (known := prepared.shared) is None or request.known.any():
        return
    request.write(slice(None), known)
    if contradiction(evaluator.model, about_request(request, noisy), evaluator.batch_size):
        request.known[:] = False
        prepared.clear()
    evaluator.model.clipped |= prepared.clipped


def _evaluator(
    problem: Problem, model: Model, calls: Sequence[Settings], execution: Execution
) -> Evaluator:
    path = execution.checkpoint
    journal = None if path is None else open_journal(path, problem, model.outputs, calls)
    return Evaluator(model, execution.batch_size or problem.batch_size, journal)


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
) -> Record:
    if evaluator.journal:
        check_rounds(evaluator, record)
    runs, spill, groups = list(record.runs), Spill(), _groups(record)
    workers = count_workers(execution.n_jobs) if len(groups) > 1 else 1
    if bar:
        bar.begin(runs)

    def take(group: Group) -> None:
        for index, run in group.items():
            runs[index] = run.spilled(spill)
            if bar and workers > 1:
                bar.report(None, index, run)

    try:
        if workers > 1:
            share_out(record, groups, evaluator, workers, take)
        while groups:
            group = groups.pop(0)
            try:
                loop(record, group, evaluator, bar.report if bar else None)
            finally:
                take(group)
    except BaseException as error:
        if not isinstance(error, KeyboardInterrupt) or all(run.fit is None for run in runs):
            if salvage is not None:
                salvage(error, replace(record, runs=tuple(runs)))
            raise
    return replace(record, runs=tuple(runs))


def _groups(record: Record) -> list[Group]:
    """The runs that go in step. That depends on the call alone, so workers change no answer.

    The last groups are smaller, so that workers finish together.
    """
    runs, groups, start = record.runs, [], 0
    while start < len(runs):
        stop = start + max(min(len(runs) // 16, (len(runs) - start) // 4, 16), 1)
        groups.append({i: runs[i] for i in range(start, stop) if runs[i].reason == "interrupted"})
        start = stop
    return [group for group in groups if group]


def _concluded(record: Record, evaluator: Evaluator) -> Record:
    if evaluator.model.clipped or (evaluator.journal and evaluator.journal.fact("clipped")):
        warn(CLIP_CAUTION)
    give_warnings(record)
    return record
