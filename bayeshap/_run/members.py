"""An ensemble's record and its members' records, each from the other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeshap._core.answer import Answer, Reason
from bayeshap._core.answers import Answers, Listed
from bayeshap._core.pooled import Judged, Pooled
from bayeshap._core.run import Run
from bayeshap._estimators.settings import Settings
from bayeshap._run.record import Record
from bayeshap._stopping.limited import LimitedByData
from bayeshap._stopping.rounds import Rounds
from bayeshap._stopping.rule import Rule

NOT_BEGUN = "none"  # the estimator of a member that an interrupted call never reached


def pooled_of(record: Record) -> Pooled | None:
    """The answers, if they are an ensemble's."""
    return record.found if isinstance(record.found, Pooled) else None


def member_settings(settings: Settings, n_members: int, rounds: int = 1) -> Settings:
    """Each member has an equal share of a budget. A rule is judged on all of them together."""
    budget = None if settings.budget is None else settings.budget // n_members
    return replace(settings, budget=budget, until=None if settings.rule is None else Rounds(rounds))


def member_record(record: Record, member: int) -> Record:
    pooled = pooled_of(record)
    assert pooled is not None
    answers, settings = (
        pooled.members[member],
        member_settings(record.settings, len(pooled.members)),
    )
    shared = pooled.shared[member] if pooled.shared else record.shared
    own = replace(record, settings=settings, shared=shared, earlier=(), found=answers)
    runs = [run for run in answers if isinstance(run, Run)] if isinstance(answers, Listed) else []
    return replace(own, runs=tuple(runs), found=None) if runs else own


def ensemble_record(
    call: Record, members: Sequence[Record | None], kind: str, endings: Sequence[Reason]
) -> Record:
    """`call` gives the settings and the lineage. None stands for a member not yet begun."""
    first = next(member for member in members if member is not None)
    blank = _not_begun(first.answers) if None in members else first.answers
    found = Pooled(
        tuple(blank if member is None else member.answers for member in members),
        kind,
        tuple(endings),
        tuple(first.shared[:0] if member is None else member.shared for member in members),
    )
    lineage = {"settings": call.settings, "earlier": call.earlier, "version": call.version}
    return replace(first, shared=first.shared[:0], runs=(), found=found, **lineage)  # type: ignore[arg-type]


def out_of_reach(record: Record) -> list[int]:
    """The rows in which the members' own spread breaks the rule, whatever is spent."""
    pooled, rule = pooled_of(record), record.settings.rule
    if pooled is None or rule is None or LimitedByData() in rule._leaves():
        return []
    rows = (row for row, reason in enumerate(pooled.reasons) if reason in ("budget", "exact"))
    names = record.problem.feature_names
    return [row for row in rows if unreachable([m[row] for m in pooled.members], rule, names)]


def unreachable(answers: Sequence[Answer], rule: Rule, names: Sequence[str]) -> bool:
    """Whether the rule would fail with no estimator's error left, in one row's members."""
    posteriors = [answer.posterior for answer in answers]
    lasting = float(np.mean([1 - each.reducible_share for each in posteriors]))
    looks = min(answer.looks for answer in answers)
    return rule._test(Judged.of(posteriors, lasting), names, looks) is None


def _not_begun(like: Answers) -> Answers:
    n, d, k = like.shape
    ends = np.full(k, np.nan)
    blank = Answer(
        base=ends, prediction=ends, n_features=d, players=np.arange(d), key=0,
        estimator=NOT_BEGUN, upfront=0, spent=0,
    )  # fmt: skip
    return Listed((blank,) * n)
