"""A bar that counts evaluations, towards a forecast of their total."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Sequence
from typing import Any

from bayeshap._core.run import Run
from bayeshap._run.task import Task
from bayeshap._stopping.forecast import evaluations_to_go
from bayeshap._stopping.importance import Importance

DELAY = 2.0  # seconds before a bar that nobody asked for appears
FORECAST_SHARE = 0.02  # of the time, at most


def wants_bar(progress: bool | None) -> bool:
    if progress is not None:
        return bool(progress)
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") or bool(getattr(sys.stderr, "isatty", bool)())


class Bar:
    def __init__(self, asked_for: bool, initial: int) -> None:
        from tqdm import tqdm

        self._bar: Any = tqdm(
            total=initial,
            desc="bayeshap",
            unit=" evaluations",
            unit_scale=True,
            delay=0 if asked_for else DELAY,
            leave=asked_for,
            dynamic_ncols=True,
            miniters=0,
        )
        self._due = 0.0 if asked_for else time.monotonic() + DELAY / 2  # the next forecast
        self.begin([])

    def begin(self, runs: Sequence[Run]) -> None:
        """The rounds of these runs start now."""
        self._first = [run.spent for run in runs]
        self._last = list(self._first)
        self._rows = sum(run.reason == "interrupted" for run in runs)
        self._initial = self._bar.n
        self._paid = self._finished = self._paid_by_finished = 0
        self._each = 0.0  # the forecast of one run's evaluations

    def tick(self, evaluations: int) -> None:
        self._bar.total = max(self._bar.total, self._bar.n + evaluations)
        self._bar.update(evaluations)

    def report(self, task: Task | None, index: int, run: Run) -> None:
        """A run's latest state."""
        self._paid += run.spent - self._last[index]
        self._last[index] = run.spent
        if run.reason != "interrupted":
            self._finished += 1
            self._paid_by_finished += run.spent - self._first[index]
        elif task is not None and time.monotonic() >= self._due:
            self._forecast(task, run, self._first[index])
        each = self._paid_by_finished / self._finished if self._finished else self._each
        if self._finished < self._rows / 8:  # the first to finish are the easy ones
            each = max(each, self._each)
        ahead = round(each * (self._rows - self._finished))
        self._bar.total = self._initial + self._paid_by_finished + ahead
        if self._rows > 1:
            self._bar.set_postfix_str(f"{self._finished}/{self._rows} rows", refresh=False)
        # Answers from a checkpoint or from a worker were never ticked off.
        self.tick(max(self._initial + self._paid - self._bar.n, 0))

    def _forecast(self, task: Task, run: Run, first: int) -> None:
        started, rule = time.monotonic(), task.settings.rule
        if isinstance(rule, Importance):  # no one run tells what all of them need
            return
        to_go = min(task.left(run), run.exact_at - run.spent)
        if rule is not None and run.fit is not None:
            to_go = min(to_go, evaluations_to_go(run, rule, task.names))
        elif task.settings.method == "exact":
            to_go = task.estimator(run.estimator).least
        elif rule is not None:
            return
        if math.isfinite(to_go):
            self._each = run.spent - first + to_go
        self._due = started + (time.monotonic() - started) / FORECAST_SHARE

    def close(self) -> None:
        self._bar.close()
