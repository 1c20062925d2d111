"""An ensemble's record and its members' records, each from the other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayeshap._core.answers import Answer, Answers, ExactAnswers, Listed, Reason
from bayeshap._core.path import common_path
from bayeshap._core.pooled import Judged, Pooled
from bayeshap._core.posterior import Posterior
from bayeshap._core.run import Run
from bayeshap._estimators.conjugate import Conjugate
from bayeshap._estimators.settings import Settings
from bayeshap._run import multilevel
from bayeshap._run.digest import digest
from bayeshap._run.record import Record
from bayeshap._stopping.importance import Importance, too_thin
from bayeshap._stopping.rule import Rule
from bayeshap._stopping.width import LimitedByData

NOT_BEGUN = "none"  # the estimator of a row or a member that its call never reached
# Removing an eighth of the variance would narrow the intervals by only 7%.
SMALL_ERROR = LimitedByData(share=0.125)


def pooled_of(record: Record) -> Pooled | None:
    """The answers, if they are an ensemble's."""
    return record.found if isinstance(record.found, Pooled) else None


def rows_without_values(record: Record) -> int:
    pooled, missing = pooled_of(record), np.zeros(len(record.answers), bool)
    for each in (record.answers,) if pooled is None else pooled.members:
        missing |= each.late if isinstance(each, ExactAnswers) else [not run.fit for run in each]
    return int(missing.sum())


def is_multilevel(call: Record) -> bool:
    """Whether some members may stop before the others, and be corrected as in `multilevel`.

    The members must have shared a design from the first call on, which a budget prevents. Their
    estimates must be of first order, and free of a prior, which would hide their spread.
    """
    calls = call.calls
    return calls[0].budget is None and all(
        settings.method == "bayes"
        and settings.engine in (None, Conjugate())
        and (settings.rounds, settings.order) == (None, 1)
        and not (settings.noisy or isinstance(settings.rule, Importance))
        for settings in calls
    )


def with_default_rule(settings: Settings) -> Settings:
    """Unless the user says otherwise, an ensemble also stops once only its spread is left."""
    if settings.until is None and settings.rule is not None:
        return replace(settings, until=settings.rule | SMALL_ERROR)
    return settings


def corrected(answers: Sequence[Answer]) -> list[Answer]:
    """One row's members, with the multilevel correction for those that stopped early."""
    fits = multilevel.corrections(answers) if multilevel.applies(answers) else {}
    return [
        answer.but(fit=fits[m]) if m in fits and isinstance(answer, Run) else answer
        for m, answer in enumerate(answers)
    ]


def member_records(record: Record) -> list[Record]:
    """One record for each member, or for a lone model its own.

    A member that the call never reached has no answers.
    """
    pooled = pooled_of(record)
    if pooled is None:
        return [record]
    members = (member_record(record, member) for member in range(len(pooled.members)))
    return [
        replace(each, found=None) if each.found and each.found[0].estimator == NOT_BEGUN else each
        for each in members
    ]


def member_record(record: Record, member: int) -> Record:
    """One member's own record, with an equal share of the budget."""
    pooled, budget = pooled_of(record), record.settings.budget
    assert pooled is not None
    answers = pooled.members[member]
    settings = replace(record.settings, budget=budget and budget // len(pooled.members))
    shared = pooled.shared[member] if pooled.shared else record.shared
    own = replace(record, settings=settings, shared=shared, earlier=(), found=answers)
    runs = [run for run in answers if isinstance(run, Run)] if isinstance(answers, Listed) else []
    return replace(own, runs=tuple(runs), found=None) if runs else own


def ensemble_record(
    call: Record,
    members: Sequence[Record | None],
    kind: str,
    endings: Sequence[Reason],
    probabilities: bool,
    like: Record | None = None,
) -> Record:
    """`call` gives the settings and the lineage. None stands for a member not yet begun.

    Where none has begun, the answers are shaped as those of `like`.
    """
    first = next(filter(None, members), like)
    assert first is not None
    blank = _not_begun(first.answers) if None in members else first.answers
    answers = tuple(blank if member is None else member.answers for member in members)
    if is_multilevel(call) and all(isinstance(each, Listed) for each in answers):
        rows = (corrected(row) if row[0].fit else row for row in zip(*answers, strict=True))
        answers = tuple(map(Listed, zip(*rows, strict=True)))
    found = Pooled(
        answers,
        kind,
        tuple(endings),
        tuple(first.shared[:0] if member is None else member.shared for member in members),
        probabilities,
    )
    lineage: dict[str, Any] = {
        "settings": call.settings,
        "earlier": call.earlier,
        "version": call.version,
    }
    begun = [member for member in members if member is not None]
    digests = [member and member.model_digest for member in members]
    lineage["model_digest"] = call.model_digest or digest(digests)
    path = common_path([member.path for member in begun or [first]])
    return replace(
        first, shared=first.shared[:0], runs=(), found=found, path=path, refits=None, **lineage
    )


def ends_with_the_data(rule: Rule | None) -> bool:
    """Whether the rule holds once the estimator's error is small, however wide the spread."""
    return rule is not None and any(isinstance(leaf, LimitedByData) for leaf in rule._leaves())


def out_of_reach(record: Record) -> list[int]:
    """The rows in which the members' own spread breaks the rule, whatever is spent."""
    pooled, rule = pooled_of(record), record.settings.rule
    if pooled is None or rule is None or ends_with_the_data(rule):
        return []
    rows = [row for row, reason in enumerate(pooled.reasons) if reason in ("budget", "exact")]
    names = record.description.feature_names
    if isinstance(rule, Importance):
        overall = bool(rows) and Case.of_all(pooled.members, rule, names).unreachable
        return rows if overall else []
    cases = (Case.of([member[row] for member in pooled.members], rule, names) for row in rows)
    return [row for row, case in zip(rows, cases, strict=True) if case.unreachable]


@dataclass(frozen=True)
class Case:
    """A rule, and the members' posteriors that it is judged on together."""

    posteriors: Sequence[Posterior]  # empty while some member's evidence is too thin
    rule: Rule
    names: Sequence[str]
    looks: int

    @classmethod
    def of(cls, answers: Sequence[Answer], rule: Rule, names: Sequence[str]) -> Self:
        """For one row."""
        ready = all(answer.fit is not None and answer.fit.trusted for answer in answers)
        posteriors = [answer.posterior for answer in answers] if ready else []
        return cls(posteriors, rule, names, max(answer.looks for answer in answers))

    @classmethod
    def of_all(cls, members: Sequence[Answers], rule: Importance, names: Sequence[str]) -> Self:
        """For the importances over all rows."""
        ready = not any(np.isnan(member.mean).any() or too_thin(member) for member in members)
        posteriors = [rule._posterior(member) for member in members] if ready else []
        return cls(posteriors, rule.rule, names, max(answer.looks for answer in members[0]))

    @property
    def verdict(self) -> Reason | None:
        """A rule that is out of reach ends the run as soon as the spread is well measured."""
        if not self.posteriors:
            return None
        posterior = Judged.of(self.posteriors)
        if verdict := self.rule._test(posterior, self.names, self.looks):
            return verdict
        measured = SMALL_ERROR._test(posterior, self.names, 0)
        return "budget" if measured and self.unreachable else None

    @property
    def unreachable(self) -> bool:
        """Whether the rule would fail with none of the estimator's error left."""
        if not self.posteriors or ends_with_the_data(self.rule):
            return False
        lasting = float(np.mean([1 - each.reducible_share for each in self.posteriors]))
        return not self.rule._test(Judged.of(self.posteriors, lasting), self.names, self.looks)


def _not_begun(like: Answers) -> Answers:
    n, d, k = like.shape
    ends = np.full(k, np.nan)
    blank = Answer(
        base=ends, prediction=ends, n_features=d, players=np.arange(d), key=0,
        estimator=NOT_BEGUN, upfront=0, spent=0,
    )  # fmt: skip
    return Listed((blank,) * n)
