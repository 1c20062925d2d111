"""Refuse what can't work, before any model call."""

from __future__ import annotations

import math
import os
from numbers import Integral, Real

import numpy as np

from bayeshap._core.types import Floats
from bayeshap._estimators.base import MOST_EXACT
from bayeshap._estimators.choose import engine_of
from bayeshap._estimators.interactions.choose import check_order
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._models.model import Outputs
from bayeshap._run.record import Record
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
    seconds = execution.seconds
    if isinstance(seconds, bool) or not isinstance(seconds, Real | None):
        raise TypeError(f"seconds must be a number, not {seconds!r}.")
    if seconds is not None and not 0 < float(seconds) < math.inf:
        raise ValueError(f"seconds must be positive and finite, not {seconds!r}.")


def check_plan(problem: Problem, settings: Settings, sharers: int = 1) -> None:
    """`settings` has one member's share of a budget that `sharers` members divide."""
    names = problem.feature_names
    check_order(problem, settings)
    if settings.until is not None:
        settings.until._check(names)
    engine_of(settings)._for_players(np.arange(len(names)), len(names))
    least, upfront = least_budget(problem, settings), sum(map(len, _unanswered(problem)))
    most = min(settings.budget or MOST_EXACT, BEYOND_REACH)
    if settings.method == "exact" and least > most:
        count = f"{least:,}" if least < 10**24 else f"about 10^{math.log10(least):.0f}"
        limit = "the budget" if most == settings.budget else "the limit"
        raise ValueError(
            f"method='exact' needs {count} evaluations, more than {limit} of "
            f"{most:,}. Group features, or use the default method."
        )
    if settings.budget is not None and settings.budget < least:
        if sharers > 1:
            raise ValueError(
                f"The budget is too small for {sharers:,} members, which share it: the least that "
                f"works is budget={sharers * least}."
            )
        why = f" Of those, {upfront} predict the row and the background." * (upfront > 2)
        raise ValueError(
            f"budget={settings.budget} is too small: the least that works is budget={least}.{why}"
        )


def least_budget(problem: Problem, settings: Settings) -> int:
    """The least budget that gives an estimate, for the row with the most players."""
    own, shared = _unanswered(problem)
    games = (problem.game(index, own, shared, settings.noisy) for index in range(len(problem)))
    task = Task(max(games, key=lambda game: game.n_players), settings, problem.feature_names)
    upfront = len(own) + len(shared)
    return upfront + task.estimator(task.begin(own, upfront).estimator).least


def blank_record(problem: Problem, settings: Settings) -> Record:
    """A problem of one game, begun before its initial inputs have their answers."""
    own, shared = _unanswered(problem)
    task = Task(problem.game(0, own, shared, settings.noisy), settings, problem.feature_names)
    return Record(problem, settings, Outputs(), shared, (task.begin(own, len(own) + len(shared)),))


def _unanswered(problem: Problem) -> tuple[Floats, Floats]:
    """NaN for each of one game's own initial inputs, and for each of the shared ones."""
    own, shared = problem.initial_queries()
    return np.full((own.size // len(problem), 1), np.nan), np.full((shared.size, 1), np.nan)
