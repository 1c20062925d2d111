"""Going on with a result: with more evaluations, or with another engine.

One model's result and an ensemble's take the same steps, member by member.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from bayeshap._core.answers import ExactAnswers, Listed, Reason
from bayeshap._core.spill import Spill
from bayeshap._estimators.base import allowance
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.interactions.choose import check_order
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._models.members import Members
from bayeshap._models.model import Model
from bayeshap._run.ensemble import (
    NOT_BEGUN,
    ensemble_record,
    member_records,
    out_of_reach,
    pooled_of,
    with_default_rule,
)
from bayeshap._run.member import Start
from bayeshap._run.plan import check_execution
from bayeshap._run.policies import Endings, budget_shares, policy_for, verdicts
from bayeshap._run.record import Record
from bayeshap._run.refining.reopen import kept_coalitions, reopened
from bayeshap._run.refits import WithRefits, check_refits, refit_settings
from bayeshap._run.scheduler import Salvage, complete
from bayeshap._run.task import Task
from bayeshap._run.threads import one_thread
from bayeshap._stopping.importance import Importance
from bayeshap._stopping.rule import Rule, checked_order
from bayeshap._version import __version__

CUT_SHORT = ("time", "interrupted")


@dataclass(frozen=True)
class Changes:
    """The options of `refine` that decide the answer."""

    budget: int | None = None
    until: Rule | None = None
    order: int | None = None
    noisy: bool = False


def refine(
    record: Record,
    model: Any,
    refits: Members | None,
    changes: Changes,
    execution: Execution,
    salvage: Salvage,
) -> Record:
    """Without `refits`, the record keeps the refits that it has, as they are."""
    check_execution(execution)
    check_refits(model, refits)
    if refits is not None and record.description.generation is not None:
        raise TypeError("A result of explain_generation takes no refits. Leave out refits=.")
    _require_same_members(record, model)
    call, starts, endings = _resumed(record, changes)
    asked = Model(model, record.outputs, call.settings.noisy)
    policy = policy_for(call, asked, execution, starts, endings)
    if refits is not None:
        earlier = None
        if record.refits is not None:
            earlier = _resumed_refits(record.refits, refits, call, record.settings)
        policy = WithRefits.of(policy, refits, execution, earlier)
    return complete(policy, execution, salvage)


def refit(record: Record, engine: Engine) -> Record:
    """The same evidence, fitted by another engine."""
    if (method := record.settings.method) != "bayes":
        raise ValueError(
            f"This result was made with method={method!r}, which has no engine to change. "
            f"Explain afresh with the default method."
        )
    call = record.under(replace(record.settings, engine=engine))
    members, rule = [_fitted_again(each) for each in member_records(call)], call.settings.rule
    if (pooled := pooled_of(call)) is not None:
        verdict = verdicts([member.answers for member in members], call)
        endings = [
            reason if reason in ("exact", *CUT_SHORT) else verdict(row) or "budget"
            for row, reason in enumerate(pooled.reasons)
        ]
        record = ensemble_record(call, members, pooled.kind, endings, pooled.probabilities)
    else:
        record, names = members[0], call.problem.feature_names
        if isinstance(rule, Importance) and (overall := rule._test_rows(record.answers, names)):
            runs = (run if run.reason == "exact" else run.ended(overall) for run in record.runs)
            record = replace(record, runs=tuple(runs))
    return record


def _resumed(record: Record, changes: Changes) -> tuple[Record, list[Start], Endings]:
    """The record under this call's settings, each member's start, and the rows' status."""
    members = member_records(record)
    if (settings := _new_settings(record, members, changes)) is None:
        endings = _statuses(record.answers.reasons, CUT_SHORT)
        later = None in endings and record.version != __version__
        call = record.under(record.settings) if later else record
        # An ensemble's rule is judged on its row. So a member can go on whenever its row does.
        open_ = CUT_SHORT if len(members) == 1 else (*CUT_SHORT, "met", "tied")
        starts = [
            Start(each, _statuses(each.answers.reasons, open_)) for each in member_records(call)
        ]
    else:
        call, endings = record.under(settings), []
        budgets = budget_shares(call, members)
        starts = [
            reopened(each, record.settings, budgets, len(members), renew=changes.budget is None)
            for each in member_records(call)
        ]
    return call, starts, endings


def _resumed_refits(
    record: Record, refits: Members, call: Record, before: Settings
) -> tuple[Record, list[Start], Endings]:
    """As `_resumed`, for the refits' `record`.

    `call` is the deployed model's record under this call's settings, which were `before`. The
    refits take its problem and its engine, because those hold the user's functions.
    """
    if (count := len(member_records(record))) != len(refits):
        raise ValueError(
            f"This result has {count:,} refits, and refits= has {len(refits):,}. Pass the same "
            f"Ensemble, or explain afresh with this one."
        )
    settings = replace(record.settings, engine=call.settings.engine)
    record = replace(record, problem=call.problem, settings=settings)
    new = refit_settings(call.settings, len(refits))
    if call.settings is before and (new.order, new.noisy) == (settings.order, settings.noisy):
        return _resumed(record, Changes())
    budget = new.budget and max(new.budget, *record.answers.spent)
    return _resumed(record, Changes(budget, new.until, new.order, new.noisy))


def _statuses(reasons: list[Reason], open_: tuple[str, ...]) -> list[Reason | None]:
    return [None if reason in open_ else reason for reason in reasons]


def _require_same_members(record: Record, model: Any) -> None:
    pooled, count = pooled_of(record), len(model) if isinstance(model, Members) else None
    if pooled is None and count is not None:
        raise ValueError(f"This result is that of one model. Pass that model, not {model!r}.")
    if pooled is not None and count != len(pooled.members):
        raise ValueError(
            f"This result is that of an Ensemble of {len(pooled.members):,} {pooled.kind}. Pass "
            f"the same Ensemble, not {model!r}."
        )


def _new_settings(record: Record, members: list[Record], changes: Changes) -> Settings | None:
    """None where the call only finishes the last one."""
    old, budget, until = record.settings, changes.budget, changes.until
    order = old.order if changes.order is None else checked_order(changes.order, until)
    if order < old.order:
        raise ValueError("This result has order=2, which refine keeps. Leave out order.")
    newly_noisy, unchanged = changes.noisy and not old.noisy, budget is None and until is None
    # A network's answers came from no run, so there is none to finish.
    amortized = isinstance(record.found, Listed)
    if unchanged and order == old.order and not newly_noisy and not amortized:
        return None
    if unchanged and order == old.order:
        until = old.until
    method = "bayes" if newly_noisy and old.method == "exact" else old.method
    new = replace(  # which checks the options
        old,
        budget=budget,
        until=until,
        method=method,
        noisy=old.noisy or newly_noisy,
        rounds=None,
        order=order,
    )
    check_order(record.problem, new)
    if new.until is not None:
        new.until._check(record.problem.feature_names)
    if order > old.order:
        # The last budget stands where its evaluations already hold the interactions.
        runs = members[0].runs
        if unchanged and runs and all(kept_coalitions(run) is not None for run in runs):
            new = replace(new, budget=old.budget)
    elif new.budget is not None:
        _require_more_than_spent(record, new.budget, len(members))
        if new.until is None and _has_unmet_rows(record):
            new = replace(new, until=old.rule)
    elif old.budget is not None and _leaves_more_than_default(record, members, new):
        new = replace(new, budget=old.budget)
    return with_default_rule(new) if len(members) > 1 else new


def _has_unmet_rows(record: Record) -> bool:
    """Whether more evaluations could make the last rule hold where it does not."""
    unmet = sum(reason in ("budget", *CUT_SHORT) for reason in record.answers.reasons)
    return unmet > len(out_of_reach(record))


def _leaves_more_than_default(record: Record, members: list[Record], new: Settings) -> bool:
    """Whether the rest of the user's last budget is more than a default budget anew."""
    assert record.settings.budget is not None
    sampled = (each for each in members if not isinstance(each.found, ExactAnswers))
    games = (
        each.game(row)
        for each in sampled
        for row, answer in enumerate(each.answers)
        if answer.estimator != NOT_BEGUN
    )
    if (game := next(games, None)) is None:
        return True
    default = len(members) * allowance(game, new, 0, 0)
    return record.settings.budget - max(record.answers.spent) >= default


def _require_more_than_spent(record: Record, budget: int, count: int) -> None:
    answers = zip(record.answers.spent, record.answers.reasons, strict=True)
    least = min((spent for spent, reason in answers if reason != "exact"), default=0)
    if budget < least:
        raise ValueError(
            f"budget={budget} is less than the {least:,} evaluations already spent"
            f"{' by the members together' * (count > 1)}. It is the new total, so give more than "
            f"that."
        )


def _fitted_again(record: Record) -> Record:
    if isinstance(record.found, ExactAnswers):
        return record
    if all(run.evidence is None for run in record.runs):
        raise ValueError("This result holds no evaluations to fit. Use refine(model).")
    runs, spill = list(record.runs), Spill()
    for row, run in enumerate(runs):
        if (evidence := run.evidence) is not None:
            task = Task.of(record, row, run)
            with one_thread:
                new = task.fitted(run.but(history=run.history[:-1]), evidence, run.spent)
                unmet: Reason = run.reason if run.reason in CUT_SHORT else "budget"
                runs[row] = new.but(reason=task.verdict(new) or unmet).spilled(spill)
    return replace(record, runs=tuple(runs))
