"""A member's runs under the new settings of `refine`, with as much of their evidence as helps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayeshap._core.answers import ExactAnswers, Reason
from bayeshap._core.evidence import Pairs, Permutations
from bayeshap._core.run import Run
from bayeshap._estimators.base import exact_cost
from bayeshap._estimators.choose import choose_estimator, takes_repeats
from bayeshap._estimators.coalitions.estimator import unseen_pairs
from bayeshap._estimators.coalitions.sampler import least_pairs
from bayeshap._estimators.settings import Settings
from bayeshap._run.ensemble import NOT_BEGUN
from bayeshap._run.fingerprint import explained_rows
from bayeshap._run.member import Start
from bayeshap._run.plan import check_plan
from bayeshap._run.record import Record
from bayeshap._run.task import Order, Task
from bayeshap._run.threads import one_thread

CHECKS = 4  # inputs asked again for a game of one explained row, at most


def reopened(
    record: Record, old: Settings, budgets: Sequence[int | None], sharers: int, renew: bool
) -> Start:
    """`record` has the new settings, and runs that were made under the `old` ones.

    `budgets` has this member's share for each row, and `sharers` counts the members. With `renew`,
    the default budget is granted anew.
    """
    new = record.settings
    noisy, second_order = new.noisy and not old.noisy, new.order > old.order
    if record.found is not None and (noisy or second_order):  # it has no evaluations to build on
        return Start(replace(record, found=None), before=None if noisy else record.found)
    if isinstance(record.found, ExactAnswers) or not len(record.answers):
        return Start(record)
    runs = list(record.runs or _runs_for_answers(record))
    unfitted = [row for row, run in enumerate(runs) if run.fit is None and run.spent]
    if unfitted:
        check_plan(record.problem.take(np.array(unfitted)), new, sharers)
    rows = int(explained_rows(record.problem).sum()) // len(runs)
    endings: list[Reason | None] = [None] * len(runs)
    for row, run in enumerate(runs):
        if run.estimator == NOT_BEGUN:
            continue
        if run.reason == "exact" and not (noisy or second_order):
            endings[row] = "exact"
            continue
        task = Task.of(record, row, run, Order(budgets[row]))
        run = run.but(renewed=run.spent * renew)
        if noisy:
            run = _as_noisy(task, run, sharers)
        elif second_order:
            runs[row] = _with_second_order(task, run, sharers)
            continue
        if run.fit is None:
            upfront = len(run.initial) + len(record.shared)
            kept = {"pending": run.pending, "spent": run.spent, "renewed": run.renewed}
            run = task.begin(run.initial, upfront).but(**kept)
        runs[row] = run.but(owed=_charge(task, run, rows))
    return Start(replace(record, runs=tuple(runs), found=None), endings)


def _runs_for_answers(record: Record) -> Iterator[Run]:
    """A new run for each of FastSHAP's answers, from which it takes only the prediction."""
    for row, answer in enumerate(record.answers):
        task = Task(record.game(row), record.settings, record.problem.feature_names)
        yield task.begin(answer.prediction[None], 1 + len(record.shared))


def _charge(task: Task, run: Run, rows: int) -> int:
    """What the check of the model costs this run, whose game has `rows` explained rows.

    The charge is cut where the budget would otherwise just miss a first or an exact answer. For
    an exact answer, earlier calls' checks are refunded too, so the charge may be negative.
    """
    charge, budget = CHECKS if run.fingerprint is not None else CHECKS // 2, task.settings.budget
    charge += rows - 1
    if budget is None:
        return charge
    exact_at = min(run.exact_at, run.spent + exact_cost(task.game))
    if exact_at - run.checks <= budget:
        return min(charge, int(budget - exact_at))
    if run.fit is None:
        return min(charge, budget - run.spent - task.estimator(run.estimator).least)
    return charge


def _as_noisy(task: Task, run: Run, sharers: int) -> Run:
    """Evaluated coalitions are kept. Sums and permutations are dropped, because each of them
    holds the one noisy answer for the explained row, whose error would never average out."""
    fresh = task.begin(run.initial, run.upfront)
    fresh = fresh.but(spent=run.spent, checks=run.checks, renewed=run.renewed)
    if (
        isinstance(run.evidence, Pairs)
        and run.fit is not None
        and takes_repeats(task.game, task.settings)
    ):
        fit = replace(run.fit, exact=False, trusted=False)
        return fresh.but(estimator="noisy", evidence=run.evidence, fit=fit, history=run.history)
    return _affordable(task, fresh, sharers, "noisy=True")


def _with_second_order(task: Task, run: Run, sharers: int) -> Run:
    """Evaluated coalitions already hold the interactions, and permutations still serve the values.
    An enumeration of a background kept only sums, so it starts afresh."""
    run = run.but(pending=(), owed=CHECKS)
    if (coalitions := kept_coalitions(run)) is not None:
        run = run.but(estimator="pairs", history=run.history[:-1])
        with one_thread:
            return task.fitted(run, coalitions, run.spent)
    evidence = run.evidence
    if run.fit and task.settings.method == "bayes" and isinstance(evidence, Permutations):
        fit = replace(run.fit, exact=False, trusted=False)
        run = run.but(estimator="chains", evidence=replace(evidence, control=None), fit=fit)
    elif run.estimator == "pairs" and isinstance(evidence, Pairs):  # a first round completes them
        run = run.but(fit=None)
    else:
        name = choose_estimator(task.game, task.settings, task.left(run))
        run = run.but(estimator=name, evidence=None, fit=None)
    return _affordable(task, run, sharers, "order=2")


def _affordable(task: Task, run: Run, sharers: int, option: str) -> Run:
    least, budget = run.spent + run.owed + task.estimator(run.estimator).least, task.settings.budget
    if budget is not None and budget < least:
        raise ValueError(
            f"The budget is too small: it is the new total, and the least that works with {option} "
            f"is budget={least * sharers}."
        )
    return run


def kept_coalitions(run: Run) -> Pairs | None:
    """The pairs of coalitions that a run has evaluated, if it has kept enough of them for a fit."""
    if run.estimator == "pairs" and isinstance(run.evidence, Pairs):
        return run.evidence if len(run.evidence) >= least_pairs(len(run.players)) else None
    d, kept = len(run.players), run.evaluations
    if run.estimator != "exact" or kept is None or len(kept.values) < 2**d:
        return None
    table = np.empty((2**d, len(run.base)))
    table[kept.coalitions(run.n_features)[:, run.players] @ (1 << np.arange(d))] = kept.values
    none = Pairs.none(d, run.base, run.prediction)
    members = unseen_pairs(none) if d else none.coalitions
    codes = members @ (1 << np.arange(d))
    return none.extended(members, table[codes], table[2**d - 1 - codes])
