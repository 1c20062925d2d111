"""An ensemble's members through the one loop, a round at a time, until each row is settled.

Each member takes the path that it would take alone. Between rounds, `member_rounds` judges the
rule on the pooled posterior and says who goes on.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from bayeshap._core.answer import Reason
from bayeshap._core.checks import warn
from bayeshap._core.prepared import Prepared
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._games.local import DerivedProblem
from bayeshap._models.members import Members, require_alike
from bayeshap._models.model import Model
from bayeshap._run.cautions import give_warnings
from bayeshap._run.checkpoint import Checkpoint
from bayeshap._run.driver import Salvage, refit
from bayeshap._run.member_rounds import budget_shares, next_step, verdicts
from bayeshap._run.members import (
    NOT_BEGUN,
    SMALL_ERROR,
    ensemble_record,
    is_multilevel,
    member_record,
    member_settings,
    out_of_reach,
    pooled_of,
)
from bayeshap._run.paths import advance_by_path, finish_exactly, solve_by_path
from bayeshap._run.plan import BudgetTooSmall, check_execution
from bayeshap._run.progress import DELAY, wants_bar
from bayeshap._run.record import Record
from bayeshap._run.refining.refine import refine
from bayeshap._stopping.importance import Importance
from bayeshap._stopping.rule import Rule

T = TypeVar("T")
Goal = tuple[int, int | None]  # the rounds that a member is to reach, and its share of the budget


def solve_ensemble(
    problem: Problem, model: Model, settings: Settings, execution: Execution, salvage: Salvage
) -> Record:
    if settings.until is not None:
        settings.until._check(problem.feature_names)
    elif settings.rule is not None:
        settings = replace(settings, until=settings.rule | SMALL_ERROR)
    call = Record(problem, settings, model.outputs, np.empty((0, 0)), ())
    return _Work(call, model, execution, [None] * len(model.ensemble or ())).finish(salvage)


def refine_ensemble(
    record: Record,
    model: Any,
    budget: int | None,
    until: Rule | None,
    execution: Execution,
    salvage: Salvage,
) -> Record:
    pooled = pooled_of(record)
    assert pooled is not None
    if not isinstance(model, Members) or len(model) != len(pooled.members):
        raise ValueError(
            f"This result is that of an Ensemble of {len(pooled.members):,} {pooled.kind}. Pass "
            f"the same Ensemble, not {model!r}."
        )
    reopen = budget is not None or until is not None
    if reopen:
        record = record.under(_new_settings(record, budget, until))
    members: list[Record | None] = []
    for number, answers in enumerate(pooled.members):
        member = member_record(record, number)
        runs = (
            run.but(reason="interrupted", renewed=run.spent * (budget is None))
            if reopen and run.reason != "exact"
            else run.but(reason="interrupted" if run.reason == "time" else run.reason)
            for run in member.runs
        )
        member = replace(member, runs=tuple(runs))
        members.append(None if answers[0].estimator == NOT_BEGUN else member)
    asked = Model(model, record.outputs, record.settings.noisy)
    return _Work(record, asked, execution, members).finish(salvage)


def refit_ensemble(record: Record, settings: Settings) -> Record:
    pooled = pooled_of(record)
    assert pooled is not None
    record = record.under(settings)
    own = member_settings(settings, len(pooled.members), shared=is_multilevel(record))
    members = [refit(member_record(record, m), own) for m in range(len(pooled.members))]
    verdict = verdicts([member.answers for member in members], record)
    endings = [
        reason if reason in ("exact", "interrupted", "time") else verdict(row) or "budget"
        for row, reason in enumerate(pooled.reasons)
    ]
    return _concluded(ensemble_record(record, members, pooled.kind, endings, pooled.probabilities))


def member_bar(items: Iterable[T], total: int, unit: str, progress: bool | None) -> Iterable[T]:
    if not wants_bar(progress):
        return items
    from tqdm import tqdm

    options = {"delay": 0 if progress else DELAY, "leave": bool(progress), "unit": f" {unit}"}
    bar: Iterable[T] = tqdm(items, "bayeshap", total, **options)
    return bar


class _Work:
    """One call's state. Whatever is raised, `members` holds all that was paid for."""

    def __init__(
        self, call: Record, model: Model, execution: Execution, members: list[Record | None]
    ) -> None:
        check_execution(execution)
        assert model.ensemble is not None
        self.call, self.execution, self.members = call, execution, members
        self.ensemble, self.models = model.ensemble, model.members()
        self.turn = replace(execution, progress=False)  # for the member whose turn it is
        self.endings: list[Reason] = ["interrupted"] * len(call.problem)
        self.unchecked = {number for number, member in enumerate(members) if member is not None}
        self.prepared = Prepared() if execution.prepared is None else execution.prepared
        self.shares = budget_shares(call, members)

    def finish(self, salvage: Salvage) -> Record:
        try:
            for number in self._each([m for m, begun in enumerate(self.members) if not begun]):
                self._begin(number)
            while orders := self._next_round():
                for number in self._each(list(orders)):
                    for goal, rows in orders[number].items():
                        self._advance(number, rows, goal)
        except BaseException as error:
            if not any(self.members):
                raise
            record = self._record()
            if not isinstance(error, KeyboardInterrupt) or np.isnan(record.answers.mean).all():
                salvage(error, record)
                raise
        return _concluded(self._record())

    def _record(self) -> Record:
        call, kind = self.call, self.ensemble._kind
        derived = isinstance(call.problem, DerivedProblem)
        plain = call.outputs.link in (None, "identity") and not derived
        probabilities = plain and all(model.scale == "probability" for model in self.models)
        return ensemble_record(call, self.members, kind, self.endings, probabilities)

    def _each(self, numbers: list[int]) -> Iterator[int]:
        """The members in turn, each with an equal share of the time that is left."""
        progress, seconds = self.execution.progress if numbers else False, self.execution.seconds
        for place, number in enumerate(member_bar(numbers, len(numbers), "members", progress)):
            if seconds is not None:
                now = time.time()
                left = max(self.execution.started + seconds - now, 1e-6)
                self.turn = replace(self.turn, seconds=left / (len(numbers) - place), started=now)
            yield number

    def _begin(self, number: int) -> None:
        count, total = len(self.members), self.call.settings.budget
        share = min(self.shares, key=lambda share: share or 0)
        settings, model = self._settings(1, share), self.models[number]
        try:
            self._run(number, partial(solve_by_path, self.call.problem, model, settings))
        except BudgetTooSmall as error:
            raise ValueError(
                f"budget={total} is too small for {count:,} members, which share it: the least "
                f"that works is budget={count * error.least}."
            ) from None
        names: list[Any] = [member and member.outputs.names for member in self.members]
        require_alike("outputs", [own if m in (0, number) else None for m, own in enumerate(names)])

    def _advance(self, number: int, rows: list[int], goal: Goal) -> None:
        member = self.members[number]
        assert member is not None
        if member.found is not None:  # exact, but for rows that a time limit left out
            finish = partial(finish_exactly, member, self.models[number])
            return self._run(number, lambda execution, _: finish(execution))
        runs, wanted = member.runs, set(rows)
        runs = tuple(
            run.but(reason="interrupted")
            if row in wanted
            else run.but(reason="met")  # so that it waits for its own turn
            if run.reason == "interrupted"
            else run
            for row, run in enumerate(runs)
        )
        member = replace(member, settings=self._settings(*goal), runs=runs)
        if number in self.unchecked:  # which `refine` does before it goes on
            self._run(number, partial(refine, member, self.ensemble[number], None, None))
            self.unchecked.remove(number)
        else:
            self._run(number, partial(advance_by_path, member, self.models[number]))

    def _run(self, number: int, work: Callable[[Execution, Salvage], Record]) -> None:
        def keep(error: BaseException, record: Record) -> None:
            self.members[number] = record

        own = self.prepared.cache.setdefault(("member", number), Prepared())
        execution = replace(self.turn, prepared=own)
        if isinstance(execution.checkpoint, Checkpoint):
            calls = (*(call.settings for call in self.call.earlier), self.call.settings)
            checkpoint = replace(execution.checkpoint, member=number, calls=calls)
            execution = replace(execution, checkpoint=checkpoint)
        try:
            self.members[number] = record = work(execution, keep)
        except Exception as error:
            error.add_note(f"This came from member {number} of the Ensemble.")
            raise
        if "interrupted" in record.answers.reasons:  # the loop took the user's Ctrl-C
            raise KeyboardInterrupt

    def _next_round(self) -> dict[int, dict[Goal, list[int]]]:
        """End the rows that are settled. For the others: member -> goal -> rows."""
        answers = [member.answers for member in self.members if member is not None]
        orders: dict[int, dict[Goal, list[int]]] = defaultdict(lambda: defaultdict(list))
        judge, seconds = verdicts(answers, self.call), self.execution.seconds
        past_deadline = seconds is not None and time.time() >= self.execution.started + seconds
        for row, reasons in enumerate(zip(*(each.reasons for each in answers), strict=True)):
            if self.endings[row] != "interrupted":
                continue
            if set(reasons) == {"exact"}:
                self.endings[row] = "exact"
            elif past_deadline and "time" in reasons:  # else a member only outran its share
                self.endings[row] = judge(row) or "time"
            else:
                step = next_step([each[row] for each in answers], self.call, partial(judge, row))
                if isinstance(step, str):
                    self.endings[row] = step
                    continue
                for number, rounds in step.items():
                    orders[number][rounds, self.shares[row]].append(row)
        return dict(sorted(orders.items()))

    def _settings(self, rounds: int, share: int | None) -> Settings:
        call, count = self.call, len(self.members)
        settings = member_settings(call.settings, count, rounds, is_multilevel(call))
        return replace(settings, budget=share)


def _new_settings(record: Record, budget: int | None, until: Rule | None) -> Settings:
    old, answers = record.settings, record.answers
    new = replace(old, budget=budget, until=until, rounds=None)  # which checks them
    if new.until is not None:
        new.until._check(record.problem.feature_names)
    pairs = zip(answers.spent, answers.reasons, strict=True)
    spent = min((spent for spent, reason in pairs if reason != "exact"), default=0)
    if new.budget is not None and new.budget < spent:
        raise ValueError(
            f"budget={budget} is less than the {spent:,} evaluations that the members have spent "
            f"together. It is the new total, so give more than that."
        )
    unmet = sum(reason in ("budget", "time", "interrupted") for reason in answers.reasons)
    if new.until is None and unmet > len(out_of_reach(record)):
        return replace(new, until=old.rule)
    return new


def _concluded(record: Record) -> Record:
    answers, rows = record.answers, out_of_reach(record)
    if rows:
        by_row = len(answers) > 1 and not isinstance(record.settings.rule, Importance)
        where = f" in {record.name_rows(rows)}" * by_row
        warn(
            f"{record.settings.rule!r} does not hold{where}, and more evaluations would not make "
            f"it: the Ensemble's members differ by too much. The intervals are right. Only more "
            f"training data would narrow them, so loosen the rule or leave it out."
        )
    rest = np.setdiff1d(np.flatnonzero(np.array(answers.reasons) != "exact"), rows)
    if len(rest):
        give_warnings(record.take(rest) if rows else record)
    return record
