"""Taking a result for the values alone over to `order=2`, with as much of its evidence as helps.

Pairs of coalitions already hold the interactions. Permutations go on serving the values. Sums over
a background's coalitions kept nothing of the pairs, so those are asked for again.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bayeshap._core.answer import Reason
from bayeshap._core.evidence import Pairs, Permutations
from bayeshap._core.run import Run
from bayeshap._estimators.choose import choose_estimator
from bayeshap._estimators.coalitions.estimator import unseen_pairs
from bayeshap._estimators.interactions.choose import check_order
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._models.model import Model
from bayeshap._run.members import ensemble_record, member_record, member_settings, pooled_of
from bayeshap._run.paths import solve_by_path
from bayeshap._run.record import Record
from bayeshap._run.refining.refine import CHECKS
from bayeshap._run.task import Task
from bayeshap._run.threads import one_thread
from bayeshap._stopping.limited import LimitedByData
from bayeshap._stopping.rule import Rule


def with_second_order(
    record: Record, model: Any, budget: int | None, until: Rule | None, execution: Execution
) -> Record:
    """The record under `order=2`, as if interrupted, so that `refine` finishes it."""
    old, pooled = record.settings, pooled_of(record)
    if old.order == 2:
        raise ValueError("This result has order=2, which refine keeps. Leave out order.")
    first = record if pooled is None else member_record(record, 0)
    if budget is None and until is None:
        # The last budget stands where its evaluations give the pairs. Else more are needed.
        reused = bool(first.runs) and all(_coalitions(run) is not None for run in first.runs)
        budget = old.budget if reused else None
    settings = replace(old, budget=budget, until=until, rounds=None, order=2)
    check_order(record.problem, settings)
    if until is not None:
        until._check(record.problem.feature_names)
    asked = Model(model, record.outputs, old.noisy)
    if pooled is None:
        return _taken_over(record, asked, settings, execution, 1)
    count = len(pooled.members)
    if len(asked.ensemble or ()) != count:
        raise ValueError(
            f"This result is that of an Ensemble of {count:,} {pooled.kind}. Pass the same "
            f"Ensemble, not {model!r}."
        )
    if until is None and settings.rule is not None:
        settings = replace(settings, until=settings.rule | LimitedByData())
    own = member_settings(settings, count)
    members = [
        _taken_over(member_record(record, number), member, own, execution, count)
        for number, member in enumerate(asked.members())
    ]
    endings: list[Reason] = ["interrupted"] * len(record.problem)
    return ensemble_record(
        record.under(settings), members, pooled.kind, endings, pooled.probabilities
    )


def _taken_over(
    record: Record, model: Model, settings: Settings, execution: Execution, sharers: int
) -> Record:
    """`sharers` is the number of models among which the user's budget is divided."""
    record = record.under(settings)
    if record.runs:
        runs = (_run(Task.of(record, i, run), run, sharers) for i, run in enumerate(record.runs))
        return replace(record, runs=tuple(runs))
    fresh = solve_by_path(record.problem, model, settings, replace(execution, checkpoint=None))
    before, after = record.answers.prediction, fresh.answers.prediction
    if (np.abs(after - before) > 1e-5 * np.abs(before - record.answers.base).max()).any():
        raise ValueError(
            "This is not the model that was explained: its predictions for the explained rows "
            "have changed. Pass the same model, or explain this one afresh."
        )
    return replace(fresh, earlier=record.earlier)


def _run(task: Task, run: Run, sharers: int) -> Run:
    budget = task.settings.budget
    run = run.but(reason="interrupted", pending=(), owed=CHECKS, renewed=run.spent * (not budget))
    if (coalitions := _coalitions(run)) is not None:
        run = run.but(estimator="pairs", history=run.history[:-1])
        with one_thread:
            return task.fitted(run, coalitions, run.spent)
    evidence, kept = run.evidence, run.fit is not None and task.settings.method == "bayes"
    if kept and isinstance(evidence, Permutations):
        fit = run.fit and replace(run.fit, exact=False, trusted=False)
        run = run.but(estimator="chains", evidence=replace(evidence, control=None), fit=fit)
    else:
        name = choose_estimator(task.game, task.settings, task.left(run))
        run = run.but(estimator=name, evidence=None, fit=None)
    least = run.spent + run.owed + task.estimator(run.estimator).least
    if budget is not None and budget < least:
        raise ValueError(
            f"The budget is too small: it is the new total, and the least that works with order=2 "
            f"is budget={least * sharers}."
        )
    return run


def _coalitions(run: Run) -> Pairs | None:
    """The pairs of coalitions that a run has evaluated, if it has kept them."""
    if run.estimator == "pairs" and isinstance(run.evidence, Pairs):
        return run.evidence
    d, kept = len(run.players), run.evaluations
    if run.estimator != "exact" or kept is None or len(kept.values) < 2**d:
        return None
    table = np.empty((2**d, len(run.base)))
    table[kept.coalitions(run.n_features)[:, run.players] @ (1 << np.arange(d))] = kept.values
    none = Pairs.none(d, run.base, run.prediction)
    members = unseen_pairs(none) if d else none.coalitions
    codes = members @ (1 << np.arange(d))
    return none.extended(members, table[codes], table[2**d - 1 - codes])
