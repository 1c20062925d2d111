"""Which (member, row) tasks take the next rounds, and when a row is settled.

A policy decides from the members' answers alone. So a call that was interrupted and resumed makes
the same decisions as an unbroken one.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from bayeshap._core.answers import Answer, Answers, Reason
from bayeshap._core.evidence import Permutations, Screen
from bayeshap._core.guidance import Guidance
from bayeshap._core.pooled import pooled_posterior
from bayeshap._core.posterior import Posterior
from bayeshap._core.run import Run
from bayeshap._core.types import Floats
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.local import DerivedProblem
from bayeshap._models.members import require_alike
from bayeshap._models.model import Model
from bayeshap._run import multilevel
from bayeshap._run.ensemble import (
    SMALL_ERROR,
    Case,
    corrected,
    ends_with_the_data,
    ensemble_record,
    is_multilevel,
)
from bayeshap._run.member import Member, Start
from bayeshap._run.paths import Quickest
from bayeshap._run.record import Record
from bayeshap._run.task import Order
from bayeshap._stopping.importance import Importance
from bayeshap._stopping.rule import shortfalls

Plan = dict[Member, dict[int, Order]]  # for each member that goes on, its rows and their orders
Endings = Sequence[Reason | None]  # each row's status: None while it is open


class Policy(ABC):
    members: Sequence[Member]

    @abstractmethod
    def plan(self, stop: int) -> Plan:
        """End the settled rows among the first `stop`, and give the tasks of the others."""

    @abstractmethod
    def record(self, cut: Reason) -> Record:
        """The result so far. `cut` is the stop reason of the rows that are still open."""

    def due(self, stop: int) -> Sequence[Member]:
        """The members that must have taken on the first `stop` rows before the next plan."""
        return self.members

    def admit(self, member: Member) -> None:  # noqa: B027
        """Raise if this member, which has given its first answers, does not fit the others."""


class EachRow(Policy):
    """One model, whose runs each go on until the rule holds of them."""

    def __init__(self, member: Member) -> None:
        self.members, self._member = [member], member

    def plan(self, stop: int) -> Plan:
        order = Order(self._member.record.settings.budget)
        return self._tasks(dict.fromkeys(self._open(stop), order))

    def record(self, cut: Reason) -> Record:
        return self._member.collected(lambda row: cut)

    def _open(self, stop: int) -> list[int]:
        member = self._member
        rows = range(stop if member.runs else 0)
        return [row for row in rows if member.endings[row] is None]

    def _tasks(self, orders: dict[int, Order]) -> Plan:
        return {self._member: orders} if orders else {}


class AllRows(EachRow):
    """One model under `Importance`. The rows take one round at a time, and end together."""

    def __init__(self, member: Member, rule: Importance) -> None:
        super().__init__(member)
        self._rule = rule

    def plan(self, stop: int) -> Plan:
        member, settings = self._member, self._member.record.settings
        if not member.runs:
            return {}
        answers, names = member.answers, member.record.problem.feature_names
        if verdict := self._rule._test_rows(answers, names):
            for row, ending in enumerate(member.endings):
                if ending != "exact":
                    member.end(row, verdict)
        rows = self._open(stop)
        chosen = sorted(self._rule._next_rows(answers, rows)) if rows else []
        lacking = self._rule._shortfalls_of_rows(answers, names) if rows else None
        guidance = Guidance(alone=False, shortfalls=lacking)
        return self._tasks(
            {row: Order(settings.budget, len(answers[row].history) + 1, guidance) for row in chosen}
        )


class Pooling(Policy):
    """An ensemble. The rule is judged on each row's members together, between their rounds."""

    def __init__(
        self,
        call: Record,
        kind: str,
        members: Sequence[Member],
        budgets: Sequence[int | None],
        endings: Endings,
    ) -> None:
        """`budgets` has a member's share for each row."""
        self.members, self._call, self._kind, self._budgets = members, call, kind, budgets
        self._endings, self._shared = list(endings), is_multilevel(call)
        rule = call.settings.rule
        self._screens = rule is not None and not isinstance(rule, Importance)

    def plan(self, stop: int) -> Plan:
        sampled = [member for member in self.members if member.exact is None]
        late = np.zeros(stop, bool)  # the rows that a time limit left out of an exact answer
        for member in self.members:
            late |= member.exact is not None and member.exact.late[:stop]
        answers = [member.answers for member in self.members]
        judge = verdicts(answers, self._call)
        plan: Plan = {member: {} for member in sampled}
        mean_shared = cache(lambda: _mean([member.record.shared for member in sampled]))
        for row in np.flatnonzero(~late).tolist():
            if self._endings[row] is not None:
                continue
            if all(member.endings[row] == "exact" for member in sampled):
                self._endings[row] = "exact"
            elif isinstance(step := self._step([each[row] for each in answers], row, judge), str):
                self._endings[row] = step
            else:
                guided, mean = cache(partial(self._guidance, answers[0][row])), None
                if self._shared:
                    mean = _mean([member.runs[row].initial for member in sampled]), mean_shared()
                lead = answers[0][row]
                if self._screens and not self._shared and not lead.history and 0 in step:
                    step = {0: step[0]}  # the others' first round may be their last, so they wait
                for number, rounds in step.items():
                    done = len(answers[number][row].history)
                    one_more = rounds and min(rounds, done + 1)  # each round has its own guidance
                    screens = number == done == 0 and self._screens
                    # In a shared design, every member's first round is drawn without the screen.
                    screen = _screen_of(lead) if done or not self._shared else None
                    guidance = replace(
                        guided(done), screens=screens, screen=screen, mean_initial=mean
                    )
                    plan[self.members[number]][row] = Order(self._budgets[row], one_more, guidance)
        return {member: orders for member, orders in plan.items() if orders}

    def record(self, cut: Reason, like: Record | None = None) -> Record:
        """`like` gives the shape of the answers, should no member have begun."""
        call, members = self._call, self.members
        endings = [ending or cut for ending in self._endings]
        records = [each.collected(endings.__getitem__) if each.begun else None for each in members]
        derived = isinstance(call.problem, DerivedProblem)
        plain = call.outputs.link in (None, "identity") and not derived
        probabilities = plain and all(member.model.scale == "probability" for member in members)
        return ensemble_record(call, records, self._kind, endings, probabilities, like)

    def admit(self, member: Member) -> None:
        compared = (self.members[0], member)
        names = [each.record.outputs.names if each in compared else None for each in self.members]
        require_alike("outputs", names)

    def _guidance(self, lead: Answer, done: int) -> Guidance:
        """For a member that has had `done` rounds.

        All members must be guided alike in the same round, whenever they take it. So the guidance
        comes from the first member's estimate at that round, and from the first call's rule.
        """
        call, guidance = self._call, Guidance(alone=False, shared_design=self._shared)
        rule = (call.earlier[0] if call.earlier else call).settings.rule
        if rule is None or isinstance(rule, Importance) or not 0 < done <= len(lead.history):
            return guidance
        then = lead.history[done - 1]
        if ends_with_the_data(rule):
            # The summed variance has to fall. Under Neyman's allocation, each value's variance is
            # in proportion to its standard deviation at equal counts, as in the first rounds.
            first = lead.history[min(done - 1, 1)].spread
            unit = first.max(axis=0) + 1e-300
            return replace(
                guidance, shortfalls=shortfalls(then.spread / unit, np.sqrt(first / unit))
            )
        scale = then.spread.T[:, None] ** 2 * np.eye(len(then.mean))
        posterior = Posterior(then.mean, scale, then.dof)
        return replace(guidance, shortfalls=rule._shortfalls(posterior, call.problem.feature_names))

    def _step(
        self, answers: Sequence[Answer], row: int, judge: Callable[[int], Reason | None]
    ) -> Reason | dict[int, int | None]:
        """The row's ending, or the rounds that some members are to reach. None: all they can."""
        able = [m for m, own in enumerate(self.members) if own.runs and own.endings[row] is None]
        if self._shared and multilevel.applies(answers):
            return _multilevel_step(answers, able, self._call)
        if self._call.settings.rule is None and not self._shared:
            return dict.fromkeys(able) or "budget"
        done = {m: sum(self._shared or past.trusted for past in answers[m].history) for m in able}
        # Members that have had fewer rounds catch up before the row is judged.
        verdict = judge(row) if len(set(done.values())) <= 1 else None
        if verdict or not able:
            return verdict or "budget"
        least = min(done.values())
        return {m: len(answers[m].history) + 1 for m in able if done[m] == least}


def _screen_of(answer: Answer) -> Screen | None:
    evidence = answer.evidence if isinstance(answer, Run) else None
    return evidence.screen if isinstance(evidence, Permutations) else None


def _mean(arrays: Sequence[Floats]) -> Floats:
    return sum(arrays[1:], arrays[0]) / len(arrays)


def policy_for(
    call: Record,
    model: Model,
    execution: Execution,
    starts: Sequence[Start] = (),
    endings: Endings = (),
    quickest: Quickest = "exact",
) -> Policy:
    """To go on with an earlier call, `starts` has each member's, and `endings` the rows' status."""
    calls = call.calls
    if model.ensemble is not None:
        return pooling(call, model, execution, starts, endings, calls)
    member = Member(
        starts[0] if starts else Start(call), model, execution, calls, quickest=quickest
    )
    rule = call.settings.until
    return AllRows(member, rule) if isinstance(rule, Importance) else EachRow(member)


def pooling(
    call: Record,
    model: Model,
    execution: Execution,
    starts: Sequence[Start],
    endings: Endings,
    calls: Sequence[Settings],
    are_refits: bool = False,
) -> Pooling:
    """In a checkpoint, refits are numbered after the model that they stand beside."""
    assert model.ensemble is not None
    starts = starts or [Start(call)] * len(model.ensemble)
    budgets = budget_shares(call, [start.record for start in starts])
    settings = replace(call.settings, budget=call.settings.budget and min(filter(None, budgets)))
    members = [
        Member(
            replace(start, record=replace(start.record, settings=settings)),
            each,
            execution,
            calls,
            number=number + are_refits,
            name=f"refit {number}" if are_refits else f"member {number} of the Ensemble",
            sharers=1 if are_refits else len(starts),
        )
        for number, (each, start) in enumerate(zip(model.members(), starts, strict=True))
    ]
    return Pooling(call, model.ensemble._kind, members, budgets, endings or [None] * len(budgets))


def budget_shares(call: Record, members: Sequence[Record]) -> list[int | None]:
    """For each row, the most that a member may have spent for all to stay within the budget.

    Members that have spent more than an equal share keep what they have, and the others divide
    the rest. In a row that is already over the budget, no member can go on.
    """
    budget, count, rows = call.settings.budget, len(members), len(call.problem)
    if budget is None:
        return [None] * rows
    spent = np.array([each.answers.spent or [0] * rows for each in members])
    spent = np.sort(spent, axis=0)[::-1]
    above, others = np.cumsum(spent, axis=0) - spent, np.arange(count, 0, -1)[:, None]
    return [max(int(share), 1) for share in ((budget - above) // others).min(axis=0)]


def verdicts(members: Sequence[Answers], call: Record) -> Callable[[int], Reason | None]:
    """From a row to the rule's verdict on its members together."""
    rule, names = call.settings.rule, call.problem.feature_names
    if isinstance(rule, Importance):
        overall = cache(lambda: Case.of_all(members, rule, names).verdict)
        return lambda row: overall()
    reported = corrected if is_multilevel(call) else list
    return lambda row: _verdict(reported([each[row] for each in members]), call)


def _verdict(reported: Sequence[Answer], call: Record) -> Reason | None:
    rule = call.settings.rule
    return None if rule is None else Case.of(reported, rule, call.problem.feature_names).verdict


def _multilevel_step(
    answers: Sequence[Answer], able: Sequence[int], call: Record
) -> Reason | dict[int, int | None]:
    """All members go on while the error that they don't share inflates their spread. After that,
    only the first few do."""
    rounds = [len(answer.history) for answer in answers]

    def orders(wanted: list[int]) -> dict[int, int | None]:
        return {m: wanted[m] for m in able if wanted[m] > rounds[m]}

    if unfinished := orders(multilevel.under_way(rounds)):
        return unfinished
    reported = corrected(answers)
    posteriors = [answer.posterior for answer in reported]
    scale = pooled_posterior(posteriors).scale
    blurred = multilevel.unshared_variance(answers) > SMALL_ERROR.share * np.einsum("kjj->", scale)
    verdict = _verdict(reported, call)
    on_spread = verdict == "budget" or ends_with_the_data(call.settings.rule)
    if verdict and not (blurred and on_spread):
        return verdict
    if not able:
        return verdict or "budget"
    # More rounds of the furthest member can remove only its own share of the variance.
    variances = [np.einsum("kjj->", posterior.scale) for posterior in posteriors]
    futile = blurred or np.mean(variances) > 2 * variances[np.argmax(rounds)]
    deeper = {} if futile else orders(multilevel.due(rounds, min(rounds), max(rounds) + 1))
    return deeper or orders(multilevel.due(rounds, min(rounds[m] for m in able) + 1, max(rounds)))
