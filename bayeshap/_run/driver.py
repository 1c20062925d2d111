"""From a problem and a model to a finished record."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from bayeshap._checks import warn
from bayeshap._games.base import Problem
from bayeshap._model import CLIP_CAUTION, Model
from bayeshap._record import Record
from bayeshap._routes.choose import MOST_EXACT
from bayeshap._run.evaluate import evaluate
from bayeshap._run.loop import Task, loop
from bayeshap._settings import Execution, Settings
from bayeshap._state import Reason
from bayeshap._stopping.forecast import evaluations_to_go


def solve(problem: Problem, model: Model, settings: Settings, execution: Execution) -> Record:
    check_plan(problem, settings)
    batch_size = execution.batch_size or problem.batch_size
    # Asked apart, the shared inputs get the same answers whichever rows are explained.
    own_query, shared_query = problem.opening()
    if shared_query.size > 1:
        (shared,) = evaluate(model, [shared_query], batch_size)
        (own,) = evaluate(model, [own_query], batch_size)
    else:
        own, shared = evaluate(model, [own_query, shared_query], batch_size)
    runs = []
    for index, opening in enumerate(np.split(own, len(problem))):
        game = problem.game(index, opening, shared, settings.noisy)
        task = Task(game, settings, problem.feature_names)
        runs.append(task.begin(opening, len(opening) + len(shared)))
    return advance(Record(problem, settings, model.outputs, shared, tuple(runs)), model, execution)


def advance(record: Record, model: Model, execution: Execution) -> Record:
    """Take every run on until the record's settings stop it."""
    problem, runs = record.problem, list(record.runs)
    ask = partial(evaluate, model, batch_size=execution.batch_size or problem.batch_size)
    # Which rows share model calls depends on their number alone, so workers change no answer.
    size = min(max(len(runs) // 16, 1), 16)
    for start in range(0, len(runs), size):
        group = range(start, min(start + size, len(runs)))
        tasks = [Task(record.game(i), record.settings, problem.feature_names) for i in group]
        for place, run in loop(tasks, [runs[i] for i in group], ask):
            runs[group[place]] = run
    record = replace(record, runs=tuple(runs))
    if model.clipped:
        warn(CLIP_CAUTION)
    give_warnings(record)
    return record


def refit(record: Record, settings: Settings) -> Record:
    """The same evidence, fitted by the engine of `settings`."""
    runs = []
    for index, run in enumerate(record.runs):
        if run.evidence is None:
            raise ValueError("This result holds no evaluations to fit. Use refine(model).")
        task = Task(record.game(index), settings, record.problem.feature_names)
        new = task.fitted(replace(run, history=run.history[:-1]), run.evidence, run.spent)
        unmet: Reason = "interrupted" if run.reason == "interrupted" else "budget"
        runs.append(replace(new, reason=task.verdict(new) or unmet))
    record = replace(record, settings=settings, runs=tuple(runs))
    give_warnings(record)
    return record


def check_plan(problem: Problem, settings: Settings) -> None:
    """Refuse what can't work, before any model call."""
    names = problem.feature_names
    if settings.until is not None:
        settings.until._check(names)
    settings.chosen_engine._for_players(np.arange(len(names)), len(names))
    own_query, shared_query = problem.opening()
    own = np.full((own_query.size // len(problem), 1), 0.5)
    shared = np.full((shared_query.size, 1), 0.5)
    upfront = len(own) + len(shared)
    games = (problem.game(index, own, shared, settings.noisy) for index in range(len(problem)))
    task = Task(max(games, key=lambda game: game.n_players), settings, names)
    least = upfront + task.route(task.begin(own, upfront).route).least
    if settings.method == "exact" and least > (settings.budget or MOST_EXACT):
        count = f"{least:,}" if least < 10**24 else f"about 10^{math.log10(least):.0f}"
        limit = "the budget" if settings.budget else "the limit"
        raise ValueError(
            f"method='exact' needs {count} evaluations, more than {limit} of "
            f"{settings.budget or MOST_EXACT:,}. Group features, or use the default method."
        )
    if settings.budget is not None and settings.budget < least:
        why = f" Of those, {upfront} predict the row and the background." * (upfront > 2)
        raise ValueError(
            f"budget={settings.budget} is too small: the least that works is budget={least}.{why}"
        )


def give_warnings(record: Record) -> None:
    cautions = [text for run in record.runs if run.fit is not None for text in run.fit.cautions]
    for text in dict.fromkeys(cautions):
        warn(text)
    rule = record.settings.rule
    short = [run for run in record.runs if run.reason == "budget"]
    if rule is None or not short:
        return
    needed = max(evaluations_to_go(run, rule, record.problem.feature_names) for run in short)
    rows = f" for {len(short)} of {len(record.runs)} rows" * (len(record.runs) > 1)
    warn(
        f"The budget ran out before {rule!r} held{rows}. About {needed:,.0f} more evaluations "
        f"are needed{' for the hardest row' * bool(rows)}. The intervals still hold, and "
        f"result.refine(model, budget=...) goes on from here."
    )
