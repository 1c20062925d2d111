"""The warnings that a call ends with."""

from __future__ import annotations

import heapq
import math

import numpy as np

from bayeshap._core.answers import Answer, Listed
from bayeshap._core.checks import warn
from bayeshap._run.ensemble import out_of_reach, pooled_of, rows_without_values
from bayeshap._run.record import Record
from bayeshap._run.repeats import RANDOM
from bayeshap._stopping.importance import Importance, needs
from bayeshap._stopping.rule import Rule
from bayeshap._stopping.width import as_subject

MOST_FORECASTS = 16  # each takes many tests of the rule


def warned(record: Record, of_refits: bool = False) -> Record:
    """The record, once its warnings are given. `of_refits`: the call also explained those."""
    _of_model(record)
    if of_refits:
        _of_refits(record)
    return record


def _of_model(record: Record) -> None:
    if beyond := out_of_reach(record):
        warn(_out_of_reach(record, beyond))
    cautions, reasons = _cautions_of(record), record.answers.reasons
    for text in cautions:
        warn(text)
    if "interrupted" in reasons:
        warn(_interrupted(record))
    elif RANDOM in cautions:  # no budget would mend those intervals, so none is advised
        return
    elif "time" in reasons:
        if (blank := rows_without_values(record)) or record.settings.until is not None:
            warn(_out_of_time(record, blank, reasons.count("time")))
    elif record.settings.rule is not None and "budget" in reasons:
        short = np.setdiff1d(np.flatnonzero(np.array(reasons) == "budget"), beyond).tolist()
        if short:
            warn(_cut_short(record, short))


def _of_refits(record: Record) -> None:
    """The model's rule is not one that the refits must meet, so they warn of less."""
    assert record.refits is not None
    for text in _cautions_of(record.refits):
        if text not in _cautions_of(record):
            warn(f"Of the refits: {text}")
    reasons = record.refits.answers.reasons
    if "interrupted" in reasons or "time" in reasons:
        missing = rows_without_values(record.refits)
        if missing or "interrupted" in reasons:
            rows = f", and have no values for {missing:,} of {len(reasons):,} rows" * (missing > 0)
            warn(
                f"The refits were cut short{rows}. result.refine(model, refits=refits) goes on "
                f"from here."
            )


def _cautions_of(record: Record) -> list[str]:
    """What the estimators found to warn of, each once. Exact answers have no cautions."""
    pooled = pooled_of(record)
    members = (record.answers,) if pooled is None else pooled.members
    fits = (run.fit for each in members if isinstance(each, Listed) for run in each.rows)
    return list(dict.fromkeys(text for fit in fits if fit is not None for text in fit.cautions))


def _out_of_reach(record: Record, rows: list[int]) -> str:
    by_row = len(record.answers) > 1 and not isinstance(record.settings.rule, Importance)
    where = f" in {record.name_rows(rows)}" * by_row
    return (
        f"{record.settings.rule!r} does not hold{where}, and more evaluations would not make "
        f"it: the Ensemble's members differ by too much. The intervals are right. Only more "
        f"training data would narrow them, so loosen the rule or leave it out."
    )


def _interrupted(record: Record) -> str:
    runs = record.answers
    unfinished = runs.reasons.count("interrupted")
    blank = rows_without_values(record)
    rows = f" with {unfinished} of {len(runs)} rows unfinished" * (len(runs) > 1)
    missing = f" The values of {blank} rows that have no estimate yet are NaN." * (blank > 0)
    return (
        f"The run was interrupted{rows}. This is the result so far.{missing} "
        f"result.refine(model) goes on from here."
    )


def _out_of_time(record: Record, blank: int, late: int) -> str:
    runs, rule = record.answers, record.settings.until
    rows = f" for {blank or late} of {len(runs)} rows" * (len(runs) > 1)
    if blank:
        return (
            f"The time ran out before a first estimate{rows}, so those values are NaN"
            f"{', and so is any mean over all rows' * bool(rows)}. Allow more seconds"
            f"{', or slice off those rows' * (blank < len(runs))}. result.refine(model) goes on "
            f"from here."
        )
    assert rule is not None
    return (
        f"The time ran out before {as_subject(rule)} held{rows}. The intervals still hold, and "
        f"result.refine(model) goes on from here."
    )


def _cut_short(record: Record, short: list[int]) -> str:
    answers, rule, names = record.answers, record.settings.rule, record.problem.feature_names
    assert rule is not None
    widest = heapq.nlargest(MOST_FORECASTS, short, key=lambda row: _relative_width(answers[row]))
    needed, row = max(zip(needs(answers, rule, names, widest), widest, strict=True))
    if math.isinf(needed) and answers[widest[0]].posterior.sources.get("data rows"):
        return (
            f"{as_subject(rule)} does not hold, and more evaluations would not make it: the error "
            f"left is that of having only these data rows. Give more rows, loosen the rule, or "
            f"pass population=False for the values of this data set alone."
        )
    rows = f" for {len(short)} of {len(answers)} rows" * (len(answers) > 1)
    limit = "rounds" if len(answers[row].history) == record.settings.rounds else "budget"
    start = f"The {limit} ran out before {as_subject(rule)} held{rows}."
    if math.isinf(needed):
        return (
            f"{start} No number of further evaluations is forecast to be enough, so loosen the "
            f"rule. The intervals still hold."
        )
    which = "the hardest row" if len(short) == len(widest) else "the rows of widest intervals"
    return (
        f"{start} About {_range_of(needed, rule, answers[row])} more evaluations are needed"
        f"{f' for {which}' * bool(rows)}, beyond the {answers[row].spent:,} spent. The intervals "
        f"still hold, and result.refine(model, budget=...) goes on from here."
    )


def _range_of(needed: float, rule: Rule, answer: Answer) -> str:
    """A forecast is good to a factor of about 2 for a width. For a sign or a rank it rests on
    gaps that are not yet known, and is good to an order of magnitude."""
    leaves = (rule.rule if isinstance(rule, Importance) else rule)._leaves()
    factor = 4 if any(leaf._makes_claims for leaf in leaves) else 2
    low, high = (max(float(f"{end:.1g}"), 1) for end in (needed / factor, needed * factor))
    to_exact = float(f"{answer.exact_at - answer.spent:.2g}")
    return f"{low:,.0f} to {max(min(high, to_exact), low + 1):,.0f}"


def _relative_width(run: Answer) -> float:
    last = run.history[-1]
    return float(last.spread.max() / (np.abs(last.mean).max() or 1))
