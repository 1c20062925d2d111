"""A result in words."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from bayeshap._run.record import Record

ENDINGS = {
    "exact": "exact",
    "met": "rule met",
    "tied": "rule met with a tie",
    "budget": "budget spent",
    "time": "time limit reached",
    "interrupted": "interrupted",
}


def is_missing(value: Any) -> bool:
    return value is None or str(value) in ("<NA>", "NaT") or bool(np.any(value != value))


def ending(record: Record) -> str:
    """What the runs cost, and why they stopped."""
    runs, rule = record.answers, record.settings.rule
    least, most = min(runs.spent), max(runs.spent)
    cost = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    reasons = Counter(runs.reasons)
    words = {**ENDINGS, "budget": "budget spent, rule not met"} if rule is not None else ENDINGS
    (usual, count), *others = reasons.most_common()
    why = words[usual] + f" ({count:,} of {len(runs):,} rows)" * (len(runs) > 1)
    for reason, _ in others:
        rows = [i for i, run in enumerate(runs) if run.reason == reason]
        why += f"; {words[reason]} in {record.name_rows(rows)}"
    path = f"\n{record.path}" * bool(record.path)
    under = "" if rule is None or set(reasons) == {"exact"} else f" Rule: {rule!r}."
    return f"{cost} evaluations{' a row' * (len(runs) > 1)}: {why}.{under}" + path


def coverage(record: Record) -> str:
    assumption = record.problem.assumption
    return (
        f"The intervals cover {record.covers}. They do not cover how the model would "
        f"change if it were trained again."
        + f" {assumption} They do not cover any error in that."
        * bool(assumption)
    )
