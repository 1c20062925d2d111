"""The warnings that a call ends with."""

from __future__ import annotations

import heapq
import math

import numpy as np

from bayeshap._core.answer import Answer
from bayeshap._core.checks import warn
from bayeshap._run.record import Record
from bayeshap._run.repeats import RANDOM
from bayeshap._stopping.forecast import evaluations_to_go

MOST_FORECASTS = 16  # each takes many tests of the rule


def give_warnings(record: Record) -> None:
    cautions = [text for run in record.answers if run.fit is not None for text in run.fit.cautions]
    for text in dict.fromkeys(cautions):
        warn(text)
    if any(run.reason == "interrupted" for run in record.answers):
        warn(_interrupted(record))
    elif RANDOM in cautions:  # whose intervals do not hold, whatever the budget
        return
    elif record.settings.rule is not None and any(run.reason == "budget" for run in record.answers):
        warn(_cut_short(record))


def _interrupted(record: Record) -> str:
    runs = record.answers
    unfinished = sum(run.reason == "interrupted" for run in runs)
    blank = sum(run.fit is None for run in runs)
    rows = f" with {unfinished} of {len(runs)} rows unfinished" * (len(runs) > 1)
    missing = f" The values of {blank} rows that have no estimate yet are NaN." * (blank > 0)
    return (
        f"The run was interrupted{rows}. This is the result so far.{missing} "
        f"result.refine(model) goes on from here."
    )


def _cut_short(record: Record) -> str:
    rule, names = record.settings.rule, record.problem.feature_names
    assert rule is not None
    short = [run for run in record.answers if run.reason == "budget"]
    widest = heapq.nlargest(MOST_FORECASTS, short, key=_relative_width)
    needed, spent = max((evaluations_to_go(run, rule, names), run.spent) for run in widest)
    if math.isinf(needed) and widest[0].posterior.sources.get("data rows"):
        return (
            f"{rule!r} does not hold, and more evaluations would not make it: the error left is "
            f"that of having only these data rows. Give more rows, loosen the rule, or pass "
            f"population=False for the values of this data set alone."
        )
    rows = f" for {len(short)} of {len(record.answers)} rows" * (len(record.answers) > 1)
    start = f"The budget ran out before {rule!r} held{rows}."
    if math.isinf(needed):
        return (
            f"{start} No number of further evaluations is forecast to be enough, so loosen the "
            f"rule. The intervals still hold."
        )
    which = "the hardest row" if len(short) == len(widest) else "the rows of widest intervals"
    return (
        f"{start} About {needed:,.0f} more evaluations are needed{f' for {which}' * bool(rows)}, "
        f"{spent + needed:,.0f} in all. The intervals still hold, and "
        f"result.refine(model, budget=...) goes on from here."
    )


def _relative_width(run: Answer) -> float:
    last = run.history[-1]
    return float(last.spread.max() / (np.abs(last.mean).max() or 1))
