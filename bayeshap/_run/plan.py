"""Refuse what can't work, before any model call."""

from __future__ import annotations

import math
import os
from numbers import Integral

import numpy as np

from bayeshap._estimators.base import MOST_EXACT
from bayeshap._estimators.choose import engine_of
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._run.task import Task

BEYOND_REACH = 10**12  # evaluations, whatever the budget: days of work with a free model


def check_execution(execution: Execution) -> None:
    jobs = execution.n_jobs
    if isinstance(jobs, bool) or not isinstance(jobs, Integral | None):
        raise TypeError(f"n_jobs must be a whole number of workers, or -1 for all, not {jobs!r}.")
    if jobs == 0:
        raise ValueError("n_jobs must not be 0. Give a number of workers, or -1 for all cores.")
    if not isinstance(execution.progress, bool | np.bool_ | None):
        raise TypeError(f"progress must be True, False or None, not {execution.progress!r}.")
    if not isinstance(execution.checkpoint, str | os.PathLike | None):
        raise TypeError(f"checkpoint must be the path of a file, not {execution.checkpoint!r}.")


def check_plan(problem: Problem, settings: Settings) -> None:
    names = problem.feature_names
    if settings.until is not None:
        settings.until._check(names)
    engine_of(settings)._for_players(np.arange(len(names)), len(names))
    own_query, shared_query = problem.initial_queries()
    own = np.full((own_query.size // len(problem), 1), np.nan)
    shared = np.full((shared_query.size, 1), np.nan)
    upfront = len(own) + len(shared)
    games = (problem.game(index, own, shared, settings.noisy) for index in range(len(problem)))
    task = Task(max(games, key=lambda game: game.n_players), settings, names)
    least = upfront + task.estimator(task.begin(own, upfront).estimator).least
    most = min(settings.budget or MOST_EXACT, BEYOND_REACH)
    if settings.method == "exact" and least > most:
        count = f"{least:,}" if least < 10**24 else f"about 10^{math.log10(least):.0f}"
        limit = "the budget" if most == settings.budget else "the limit"
        raise ValueError(
            f"method='exact' needs {count} evaluations, more than {limit} of "
            f"{most:,}. Group features, or use the default method."
        )
    if settings.budget is not None and settings.budget < least:
        why = f" Of those, {upfront} predict the row and the background." * (upfront > 2)
        raise ValueError(
            f"budget={settings.budget} is too small: the least that works is budget={least}.{why}"
        )
