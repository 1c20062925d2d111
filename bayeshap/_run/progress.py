"""A bar that counts evaluations, towards a forecast of their total."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from bayeshap._core.run import Run
from bayeshap._run.task import Task
from bayeshap._stopping.forecast import evaluations_to_go

T = TypeVar("T")
DELAY = 2.0  # seconds before a bar that nobody asked for appears
FORECAST_SHARE = 0.02  # of the time, at most


def wants_bar(progress: bool | None) -> bool:
    if progress is not None:
        return bool(progress)
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") or bool(getattr(sys.stderr, "isatty", bool)())


def member_bar(
    items: Iterable[T], unit: str, progress: bool | None, total: int | None = None
) -> Iterable[T]:
    if not wants_bar(progress):
        return items
    from tqdm import tqdm

    options = {"delay": 0 if progress else DELAY, "leave": bool(progress), "unit": f" {unit}"}
    bar: Iterable[T] = tqdm(items, "bayeshap", total, **options)
    return bar


class Progress:
    """The evaluations so far, and a forecast of their number at the end of the present pass."""

    def __init__(self, progress: bool | None) -> None:
        self._wanted, self._asked_for = wants_bar(progress), bool(progress)
        self._bar: Any = None
        self._due = 0.0 if progress else time.monotonic() + DELAY / 2  # the next forecast
        self.count = self.total = 0
        self.begin(0, False)

    def begin(self, tasks: int, are_rows: bool) -> None:
        """A pass of so many tasks starts now."""
        self._tasks, self._are_rows, self._before = tasks, are_rows, self.count
        self._first: dict[tuple[int, int], int] = {}  # each task's evaluations before the pass
        self._last: dict[tuple[int, int], int] = {}
        self._paid = self._finished = self._paid_by_finished = 0
        self._each = 0.0  # the forecast of one task's evaluations

    def hand_out(self, member: int, runs: Mapping[int, Run]) -> None:
        for row, run in runs.items():
            self._first[member, row] = self._last[member, row] = run.spent

    def tick(self, evaluations: int) -> None:
        self.count += evaluations
        self.total = max(self.total, self.count)
        if self._wanted:
            bar = self._shown()
            bar.total = self.total
            bar.update(evaluations)

    def report(self, member: int, row: int, run: Run, task: Task | None) -> None:
        """A run's latest state, with its task if it goes on in this pass."""
        first = self._first[member, row]
        self._paid += run.spent - self._last[member, row]
        self._last[member, row] = run.spent
        if task is None:
            self._finished += 1
            self._paid_by_finished += run.spent - first
        elif self._wanted and time.monotonic() >= self._due:
            self._forecast(task, run, first)
        each = self._paid_by_finished / self._finished if self._finished else self._each
        if self._finished < self._tasks / 8:  # the first to finish are the easy ones
            each = max(each, self._each)
        ahead = round(each * (self._tasks - self._finished))
        self.total = self._before + self._paid_by_finished + ahead
        if self._wanted and self._are_rows and self._tasks > 1:
            self._shown().set_postfix_str(f"{self._finished}/{self._tasks} rows", refresh=False)
        # Answers from a checkpoint or from a worker were never ticked off.
        self.tick(max(self._before + self._paid - self.count, 0))

    def _forecast(self, task: Task, run: Run, first: int) -> None:
        started, rule = time.monotonic(), task.settings.rule
        if rule is not None and not task.guidance.alone:  # no one run tells what all of them need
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

    def _shown(self) -> Any:
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(
                total=self.total,
                desc="bayeshap",
                unit=" evaluations",
                unit_scale=True,
                delay=0 if self._asked_for else DELAY,
                leave=self._asked_for,
                dynamic_ncols=True,
                miniters=0,
            )
        return self._bar

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
