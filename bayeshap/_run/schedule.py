"""The order in which a call's runs take their rounds, and where they take them.

As a rule, each group of runs goes to its end before the next one starts. Under a time limit or a
rule on all the rows together, the runs take turns: one round each, in passes.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

from bayeshap._core.answers import Listed
from bayeshap._core.nested import find
from bayeshap._core.query import UserFunction
from bayeshap._core.run import Run
from bayeshap._core.spill import Spill
from bayeshap._run.evaluate import Evaluator, OutOfTime
from bayeshap._run.loop import Report, Turn, loop
from bayeshap._run.progress import Bar
from bayeshap._run.record import Record
from bayeshap._run.workers.pool import Workers
from bayeshap._stopping.importance import Importance

SPARE_TIME = 0.2  # of what a pass plans to take, in case it is slower than the last one


@dataclass
class Group:
    """Runs that go in step, by their games' positions."""

    runs: dict[int, Run]
    turn: Turn | None = None
    clipped: bool = False

    def __call__(self, payload: tuple[Record, Evaluator], report: Report | None = None) -> None:
        record, evaluator = payload
        try:
            loop(record, self.runs, evaluator, report, self.turn)
        finally:
            self.clipped = evaluator.model.clipped


class Schedule:
    """`runs` holds all that was paid for, whatever is raised."""

    def __init__(self, record: Record, evaluator: Evaluator, n_workers: int, bar: Bar | None):
        self.runs, self._evaluator, self._bar = list(record.runs), evaluator, bar
        self._record, self._spill = replace(record, runs=()), Spill()
        self._rule = record.settings.until
        self._workers: Workers | None = None
        if n_workers > 1 and len(_groups(self.runs)) > 1:
            functions = find((record.problem, record.settings), UserFunction)
            payload = (self._record, replace(evaluator, tick=None, workers=None))
            self._workers = Workers(n_workers, payload, [one.function for one in functions])
        else:
            self._evaluator = evaluator.sharing(n_workers)
        self._pace, self._since, self._paid = 0.0, 0.0, 0

    def complete(self, pace: float) -> None:
        """Take every run to its end. `pace` is a first guess at the seconds an evaluation takes."""
        if self._bar:
            self._bar.begin(self.runs)
        self._pace = pace
        if self._evaluator.deadline is None and not isinstance(self._rule, Importance):
            self._take_on(Group(runs) for runs in _handed_out(_groups(self.runs), self.runs))
            return
        while groups := self._next_pass():
            with suppress(OutOfTime):
                self._take_on(self._turns(groups))

    def _next_pass(self) -> list[list[int]]:
        """The groups that take a turn next. There are none once all the runs are ended."""
        rule, deadline = self._rule, self._evaluator.deadline
        if isinstance(rule, Importance):
            settle(self.runs, rule, self._record.problem.feature_names)
        if deadline is not None and time.time() >= deadline:
            self.runs = [_timed_out(run) for run in self.runs]
        groups = _groups(self.runs)
        if not groups or not isinstance(rule, Importance):
            return groups
        chosen = rule._next_rows(Listed(tuple(self.runs)), list(chain(*groups)))
        return [kept for group in groups if (kept := [i for i in group if i in chosen])]

    def _turns(self, groups: Sequence[Sequence[int]]) -> Iterator[Group]:
        """One round for each run, which takes no more than an equal share of the time left."""
        deadline, waiting = self._evaluator.deadline, sum(map(len, groups))
        spare, self._since, self._paid = SPARE_TIME * waiting, time.time(), 0
        for runs in _handed_out(groups, self.runs):
            if deadline is None:
                yield Group(runs, Turn())
            elif (left := deadline - time.time()) > 0:
                affordable = left / max(self._pace, 1e-12)
                # No batch is planned to take over half the time left, as none can be cut short.
                yield Group(runs, Turn(int(affordable / (waiting + spare)), int(affordable / 2)))
            waiting -= len(runs)

    def _take_on(self, groups: Iterator[Group]) -> None:
        if self._workers is not None:
            return self._workers.run(groups, self._keep)
        for group in groups:
            try:
                group((self._record, self._evaluator), self._bar.report if self._bar else None)
            finally:
                self._keep(group)
        return None

    def _keep(self, group: Group) -> None:
        self._evaluator.model.clipped |= group.clipped
        for index, run in group.runs.items():
            self._paid += run.spent - self.runs[index].spent
            self.runs[index] = run.spilled(self._spill)
            if self._bar and self._workers:
                self._bar.report(None, index, run)
        if self._paid > 0:
            self._pace = (time.time() - self._since) / self._paid


def settle(runs: list[Run], rule: Importance, names: Sequence[str]) -> None:
    """End all the runs, if the rule holds of them together."""
    if verdict := rule._test_rows(Listed(tuple(runs)), names):
        runs[:] = [run if run.reason == "exact" else run.ended(verdict) for run in runs]


def _timed_out(run: Run) -> Run:
    return run.but(reason="time") if run.reason == "interrupted" else run


def _handed_out(groups: Sequence[Sequence[int]], runs: list[Run]) -> Iterator[dict[int, Run]]:
    return ({index: runs[index] for index in group} for group in groups)


def _groups(runs: Sequence[Run]) -> list[list[int]]:
    """The unfinished runs that go in step. That depends on the call alone, so workers change no
    answer. The last groups are smaller, so that workers finish together."""
    groups, start = [], 0
    while start < len(runs):
        stop = start + max(min(len(runs) // 16, (len(runs) - start) // 4, 16), 1)
        groups.append([i for i in range(start, stop) if runs[i].reason == "interrupted"])
        start = stop
    return [group for group in groups if group]
