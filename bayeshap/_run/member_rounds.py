"""Between an ensemble's rounds: whether a row is settled, and else which members go on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from bayeshap._core.answer import Answer, Reason
from bayeshap._core.answers import Answers
from bayeshap._core.pooled import pooled_posterior
from bayeshap._run import multilevel
from bayeshap._run.members import SMALL_ERROR, Case, corrected, ends_with_the_data, is_multilevel
from bayeshap._run.record import Record
from bayeshap._stopping.importance import Importance

Judge = Callable[[], Reason | None]
Orders = dict[int, int]  # member -> the rounds that it is to reach


def verdicts(members: Sequence[Answers], call: Record) -> Callable[[int], Reason | None]:
    """From a row to the rule's verdict on it."""
    rule, names = call.settings.rule, call.problem.feature_names
    if isinstance(rule, Importance):
        overall = cache(lambda: Case.of_all(members, rule, names).verdict)
        return lambda row: overall()
    reported = corrected if is_multilevel(call) else list
    return lambda row: _verdict(reported([each[row] for each in members]), call)


def next_step(answers: Sequence[Answer], call: Record, judge: Judge) -> Reason | Orders:
    """The row's ending, or its orders. They rest on the answers alone, so a resumed call agrees."""
    shared = is_multilevel(call)
    rounds = [sum(shared or past.trusted for past in answer.history) for answer in answers]
    if shared and multilevel.applies(answers):
        return _multilevel_step(answers, rounds, call)
    done = {m: rounds[m] for m, answer in enumerate(answers) if _can_go_on(answer)}
    # Members that are uneven are levelled first.
    verdict = judge() if len(set(done.values())) <= 1 else None
    if verdict or not done:
        return verdict or "budget"
    least = min(done.values())
    return {m: least + 1 for m, own in done.items() if own == least}


def budget_shares(call: Record, members: Sequence[Record | None]) -> list[int | None]:
    """For each row, a member's equal share of what is left by those that have spent more than that.

    In a row that is over the budget already, it is less than any member has spent.
    """
    budget, count, rows = call.settings.budget, len(members), len(call.problem)
    if budget is None:
        return [None] * rows
    spent = np.array([member.answers.spent if member else [0] * rows for member in members])
    spent = np.sort(spent, axis=0)[::-1]
    above, others = np.cumsum(spent, axis=0) - spent, np.arange(count, 0, -1)[:, None]
    return [max(int(share), 1) for share in ((budget - above) // others).min(axis=0)]


def _verdict(reported: Sequence[Answer], call: Record) -> Reason | None:
    rule = call.settings.rule
    return None if rule is None else Case.of(reported, rule, call.problem.feature_names).verdict


def _multilevel_step(answers: Sequence[Answer], rounds: list[int], call: Record) -> Reason | Orders:
    """All go on while their unshared error blurs the spread, and else only the first few."""

    def orders(wanted: list[int]) -> Orders:
        return {m: n for m, n in enumerate(wanted) if n > rounds[m] and _can_go_on(answers[m])}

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
    able = [own for own, answer in zip(rounds, answers, strict=True) if _can_go_on(answer)]
    if not able:
        return verdict or "budget"
    # The furthest member can remove no more than its own variance.
    variances = [np.einsum("kjj->", posterior.scale) for posterior in posteriors]
    futile = blurred or np.mean(variances) > 2 * variances[np.argmax(rounds)]
    deeper = {} if futile else orders(multilevel.due(rounds, min(rounds), max(rounds) + 1))
    return deeper or orders(multilevel.due(rounds, min(able) + 1, max(rounds)))


def _can_go_on(answer: Answer) -> bool:
    return answer.reason != "budget" and not (answer.fit is not None and answer.fit.exact)
