"""How far a call has come: for its bar, and for the notice that it will take long."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from bayeshap._core.run import Run
from bayeshap._estimators.settings import Execution
from bayeshap._run.long_wait import Pace, may_announce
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
    """The evaluations so far, and a forecast of their number at the end of the present pass.

    Work that is not counted in evaluations, as on the exact path, reports the share that is done.
    """

    def __init__(self, execution: Execution, on_forecast: Callable[[float], None]) -> None:
        """`on_forecast` is told the seconds that are still needed, or 0 while that is unknown."""
        progress, self._execution, self._on_forecast = execution.progress, execution, on_forecast
        self._wanted, self._asked_for = wants_bar(progress), bool(progress)
        self._pace, self._pace_of_share = Pace(), Pace()
        self._bar: Any = None
        self._bar_of_share: Any = None
        self._due = 0.0 if progress else time.time() + DELAY / 2  # the next forecast
        self.count = self.total = 0
        self.begin(0, False)

    def begin(self, tasks: int, are_rows: bool) -> None:
        """A pass of so many tasks starts now."""
        if self._bar_of_share is not None:
            self._bar_of_share.close()
            self._bar_of_share = None
        self._tasks, self._are_rows, self._before = tasks, are_rows, self.count
        self._first: dict[tuple[int, int], int] = {}  # each task's evaluations before the pass
        self._last: dict[tuple[int, int], int] = {}
        self._paid = self._finished = self._paid_by_finished = 0
        self._forecasts: dict[tuple[int, int], float] = {}  # of some tasks' evaluations
        self._each = 0.0  # their mean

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
        self._on_forecast(self._pace.seconds_left(self.count, self.total))

    def expect(self, evaluations: int) -> None:
        """At least so many more are to come."""
        self.total = max(self.total, self.count + evaluations)

    def share_done(self, share: float) -> None:
        if self._wanted:
            if self._bar_of_share is None:
                layout = "{l_bar}{bar}| [{elapsed}<{remaining}]"
                self._bar_of_share = self._new_bar(total=1000, bar_format=layout)
            self._bar_of_share.update(int(1000 * share) - self._bar_of_share.n)
        self._on_forecast(self._pace_of_share.seconds_left(share, 1))

    def report(self, member: int, row: int, run: Run, task: Task | None) -> None:
        """A run's latest state, with its task if it goes on in this pass."""
        first = self._first[member, row]
        self._paid += run.spent - self._last[member, row]
        self._last[member, row] = run.spent
        if task is None:
            self._finished += 1
            self._paid_by_finished += run.spent - first
        # The first tasks to finish are the easy ones, so until an eighth have, others are forecast.
        early = self._finished < self._tasks / 8
        needed = early and (self._wanted or may_announce(self._execution))
        if task is not None and needed and time.time() >= self._due:
            began = time.time()
            self._forecasts[member, row] = run.spent - first + _to_go(task, run)
            self._each = sum(self._forecasts.values()) / len(self._forecasts)
            self._due = began + (time.time() - began) / FORECAST_SHARE
        each = self._paid_by_finished / self._finished if self._finished else self._each
        if early:
            each = max(each, self._each)
        ahead = round(each * (self._tasks - self._finished))
        self.total = self._before + self._paid_by_finished + ahead
        if self._wanted and self._are_rows and self._tasks > 1:
            self._shown().set_postfix_str(f"{self._finished}/{self._tasks} rows", refresh=False)
        # Answers from a checkpoint or from a worker were never ticked off.
        self.tick(max(self._before + self._paid - self.count, 0))

    def _shown(self) -> Any:
        if self._bar is None:
            self._bar = self._new_bar(total=self.total, unit=" evaluations", unit_scale=True)
        return self._bar

    def _new_bar(self, **options: Any) -> Any:
        from tqdm import tqdm

        shown = {"delay": 0 if self._asked_for else DELAY, "leave": self._asked_for}
        return tqdm(desc="bayeshap", dynamic_ncols=True, miniters=0, **shown, **options)

    def close(self) -> None:
        for bar in (self._bar, self._bar_of_share):
            if bar is not None:
                bar.close()


def _to_go(task: Task, run: Run) -> float:
    """A forecast of the run's further evaluations in this pass."""
    rule, most = task.settings.rule, min(task.left(run), run.exact_at - run.spent)
    if task.settings.method == "exact" or (rule is not None and run.fit is None):
        return task.estimator(run.estimator).least
    if rule is None:
        return most
    if not task.guidance.alone:  # it takes one round, which adds about a half
        return min(most, (run.spent - run.upfront) / 2)
    return min(most, evaluations_to_go(run, rule, task.names))
