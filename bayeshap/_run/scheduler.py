"""The one scheduler: it asks a policy for the next (member, row) tasks, and has them done.

The work goes in passes. Each pass takes the tasks of one plan, in groups that share model calls,
here or on workers. Under a time limit a task gets only one round in a pass, sized to its share of
the time left. The rows are then taken on in growing parts, so that the first rows get values
however many rows follow.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from bayeshap._core.checks import warn
from bayeshap._core.nested import find
from bayeshap._core.query import UserFunction
from bayeshap._core.spill import Spill
from bayeshap._estimators.interactions.choose import check_order
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._models.links import CLIP_CAUTION
from bayeshap._models.members import Members
from bayeshap._models.model import Model
from bayeshap._run.ensemble import rows_without_values, with_default_rule
from bayeshap._run.evaluate import Evaluator
from bayeshap._run.long_wait import announce
from bayeshap._run.loop import Group, Turn, noting
from bayeshap._run.member import Member
from bayeshap._run.paths import Quickest
from bayeshap._run.plan import check_execution
from bayeshap._run.policies import Plan, Policy, policy_for
from bayeshap._run.progress import Progress
from bayeshap._run.record import Record
from bayeshap._run.refits import WithRefits
from bayeshap._run.workers import Workers, count_workers

Salvage = Callable[[BaseException, Record], None]  # told of an error, and the work done before it

SPARE_TIME = 0.2  # of what a pass plans to take, in case it is slower than the last one
FIRST_ROWS = 64  # the most that a time limit begins with
GROWTH = 4  # of the rows taken on, from each part to the next


def solve(
    problem: Problem,
    model: Model,
    settings: Settings,
    execution: Execution,
    salvage: Salvage | None = None,
    quickest: Quickest = "exact",
    refits: Members | None = None,
) -> Record:
    """The record of a new call. `quickest` is the best path that it may take."""
    check_execution(execution)
    check_order(problem, settings)
    if settings.until is not None:
        settings.until._check(problem.feature_names)
    if model.ensemble is not None:
        settings = with_default_rule(settings)
    call = Record(problem, settings, model.outputs, np.empty((0, 0)), ())
    policy = policy_for(call, model, execution, quickest=quickest)
    if refits is not None:
        policy = WithRefits.of(policy, refits, execution)
    return complete(policy, execution, salvage)


def complete(policy: Policy, execution: Execution, salvage: Salvage | None) -> Record:
    """With `salvage`, Ctrl-C gives the result so far if it has any values."""
    try:
        with closing(_Scheduler(policy, execution)) as scheduler:
            scheduler.run()
    except BaseException as error:
        if salvage is None or not any(member.worked for member in policy.members):
            raise
        record = policy.record("interrupted")
        has_values = rows_without_values(record) < len(record.answers)
        if not (isinstance(error, KeyboardInterrupt) and has_values):
            salvage(error, record)
            raise
    else:
        record = policy.record("time")
        for member in policy.members:
            member.conclude()
    if any(member.clipped for member in policy.members):
        warn(CLIP_CAUTION)
    if all(member.exact is not None and member.exact.certain for member in policy.members):
        _warn_if_late(execution)
    return record


def _warn_if_late(execution: Execution) -> None:
    """For exact answers that are complete, but came after the time limit."""
    if execution.seconds is not None and time.time() > execution.started + execution.seconds:
        warn(
            f"The exact values took longer than seconds={execution.seconds:g}, since reading "
            f"the model and answering the first rows can't be cut short. An Explainer reads the "
            f"model only once."
        )


class _Scheduler:
    def __init__(self, policy: Policy, execution: Execution) -> None:
        self._policy, self._execution = policy, execution
        self._progress, self._began = Progress(execution, self._announce), time.time()
        self._members, self._problem = policy.members, policy.members[0].record.problem
        seconds = execution.seconds
        self._deadline = None if seconds is None else execution.started + seconds
        self._n_workers, self._spill = count_workers(execution.n_jobs), Spill()
        self._workers: tuple[list[object], Workers] | None = None  # with what they were sent
        self._sharing: tuple[object, Evaluator] | None = None
        self._pace, self._since, self._paid = 0.0, 0.0, 0  # the pace is in seconds an evaluation

    def run(self) -> None:
        """Until the policy has no task left, or the time is up."""
        n, done, stop = len(self._problem), 0, self._first_part()
        while True:
            began = time.time()
            while self._reach(stop) and (plan := self._policy.plan(stop)):
                if self._left() <= 0:
                    return
                # Under a time limit, every row gets a first estimate before any gets a second.
                first = _without_estimate(plan) if self._deadline is not None else {}
                if stop < n and not first:
                    break
                self._pass(first or plan, stop)
            if stop == n or self._left() <= 0:
                return
            affordable = (stop - done) * self._left() / max(time.time() - began, 1e-9)
            done, stop = stop, min(stop + int(min(affordable, (GROWTH - 1) * stop)) + 1, n)

    def close(self) -> None:
        self._progress.close()

    def _announce(self, left: float) -> None:
        """Give notice of a long call. Any later parts, such as the other texts of a list, are
        assumed to take as long as this one."""
        if left:
            left += self._execution.later_parts * (time.time() - self._began + left)
            first = self._members[0]
            announce(self._execution, left, first.record.settings, first.path)

    def _left(self) -> float:
        return np.inf if self._deadline is None else self._deadline - time.time()

    def _first_part(self) -> int:
        """Under a time limit, as many rows as cost no more to predict than the background."""
        n = len(self._problem)
        if self._deadline is None or n == 1:
            return n
        own, shared = self._problem.initial_queries()
        return min(max(shared.size * n // own.size, 1), FIRST_ROWS, n)

    def _reach(self, stop: int) -> bool:
        """Have each member take on the first `stop` rows. False if the time ran out first."""
        while due := [member for member in self._policy.due(stop) if member.reached < stop]:
            for place, member in enumerate(due):
                if member is not self._members[0] and self._left() <= 0:
                    return False
                report = partial(self._report_share, stop, place, len(due))
                with noting(member.name):
                    member.reach(stop, report, self._progress if len(due) == 1 else None)
                self._policy.admit(member)
                if len(due) > 1 or member.exact is not None:
                    report(1)
        return True

    def _report_share(self, stop: int, place: int, count: int, share: float) -> None:
        """The member at `place` among `count` has done a `share` of the first `stop` rows."""
        self._progress.share_done((place + share) / count * stop / len(self._problem))

    def _pass(self, plan: Plan, stop: int) -> None:
        for member, orders in plan.items():
            with noting(member.name):
                member.prepare(orders, self._progress)
        if not self._pace:
            asked = sum(each.runs[min(rows)].upfront + len(rows) for each, rows in plan.items())
            self._pace = (time.time() - self._execution.started) / asked
        groups = [
            (member, rows)
            for block in _blocks(stop, {row for own in plan.values() for row in own})
            for member, orders in plan.items()
            if (rows := [row for row in block if row in orders and member.endings[row] is None])
        ]
        self._progress.begin(sum(len(rows) for _, rows in groups), len(self._members) == 1)
        jobs = self._jobs(groups, plan, (len(self._problem) - stop) * len(plan))
        if self._n_workers > 1 and len(groups) > 1:
            self._pool().run(jobs, self._keep_from_worker)
        else:
            for job in jobs:
                self._do_here(job)

    def _jobs(
        self, groups: Sequence[tuple[Member, list[int]]], plan: Plan, unreached: int
    ) -> Iterator[Group]:
        """A job for each group. Each is made when it falls due, so that it knows the time left.

        `unreached` counts the tasks of later parts, which will need their share of that time.
        """
        waiting = sum(len(rows) for _, rows in groups) + unreached
        spare, self._since, self._paid = SPARE_TIME * waiting, time.time(), 0
        places = {member: place for place, member in enumerate(self._members)}
        for member, rows in groups:
            turn = None
            if self._deadline is not None:
                if (left := self._left()) <= 0:
                    return
                affordable = left / max(self._pace, 1e-12)
                # Nothing is planned to take over half the time left, since the pace may change. A
                # batch can't be cut short, and a round that is cut short gives no estimate.
                half = int(affordable / 2)
                turn = Turn(min(int(affordable / (waiting + spare)), half), half, self._deadline)
            runs = {row: member.runs[row] for row in rows}
            orders = {row: plan[member][row] for row in rows}
            self._progress.hand_out(places[member], runs)
            yield Group(places[member], member.name, runs, orders, turn)
            waiting -= len(rows)

    def _do_here(self, job: Group) -> None:
        """The workers, if there are any, share out each of the group's rounds."""
        loaded = self._members[job.member].loaded
        assert loaded is not None
        if self._sharing is None or self._sharing[0] is not loaded:
            self._sharing = loaded, loaded[1].sharing(self._n_workers)
        try:
            evaluator = replace(self._sharing[1], tick=self._progress.tick)
            job.run(loaded[0], evaluator, self._progress.report)
        finally:
            self._keep(job)

    def _pool(self) -> Workers:
        """The members are sent to the workers once, and again only if one takes on more rows."""
        loaded: list[object] = [member.loaded for member in self._members]
        if self._workers is None or list(map(id, self._workers[0])) != list(map(id, loaded)):
            record = self._members[0].record
            functions = find((record.problem, record.settings), UserFunction)
            payload = tuple(
                each.loaded and (each.loaded[0], replace(each.loaded[1], workers=None))
                for each in self._members
            )
            workers = Workers(self._n_workers, payload, [one.function for one in functions])
            self._workers = loaded, workers
        return self._workers[1]

    def _keep_from_worker(self, job: Group) -> None:
        self._keep(job)
        for row, run in job.runs.items():
            self._progress.report(job.member, row, run, None)

    def _keep(self, job: Group) -> None:
        member = self._members[job.member]
        assert member.loaded is not None
        member.loaded[1].model.clipped |= job.clipped
        for row, run in job.runs.items():
            self._paid += run.spent - member.runs[row].spent
            member.runs[row], member.endings[row] = run.spilled(self._spill), job.endings.get(row)
        if self._paid > 0:
            self._pace = (time.time() - self._since) / self._paid


def _without_estimate(plan: Plan) -> Plan:
    found = (
        (member, {row: order for row, order in orders.items() if member.runs[row].fit is None})
        for member, orders in plan.items()
    )
    return {member: orders for member, orders in found if orders}


def _blocks(n: int, rows: set[int]) -> Iterator[range]:
    """The blocks of rows that go in step, up to the last of `rows`.

    They depend on the number of rows alone, so that workers change no answer. The last blocks
    are smaller, so that the workers finish together.
    """
    start, last = 0, max(rows)
    while start <= last:
        stop = start + max(min(n // 16, (n - start) // 4, 16), 1)
        yield range(start, stop)
        start = stop
