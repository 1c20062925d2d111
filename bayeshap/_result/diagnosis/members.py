"""What `diagnose` finds in an ensemble: would more evaluations, members or data help?"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri, stdtrit

from bayeshap._core.pooled import Pooled
from bayeshap._core.posterior import DATA_ROWS, MODELS
from bayeshap._core.spread import MANY
from bayeshap._result.diagnosis import findings as find
from bayeshap._result.diagnosis.findings import Finding
from bayeshap._run.ensemble import member_record, out_of_reach, pooled_of
from bayeshap._run.record import Record

WORTH_IT = 0.1  # of the width: the least gain for which more of something is advised


def of(record: Record) -> tuple[list[Finding], list[Finding], dict[str, float]]:
    """The checks, the findings on the rule, and the sources' shares of the variance."""
    pooled = pooled_of(record)
    assert pooled is not None
    rows = np.flatnonzero(np.isfinite(pooled.mean).all(axis=(1, 2))).tolist()
    sampled = [member_record(record, m) for m, own in enumerate(pooled.members) if not own.certain]
    sources = find.shares(record, rows) if sampled else {MODELS: 1.0}
    found = [finding for member in sampled for finding in find.evidence(member)]
    found += [*find.precision(record, rows), *find.source(sources), *_remedies(pooled, sources)]
    for member in sampled[:1]:  # the others share its estimator and its random numbers
        own = [row for row in rows if not member.answers[row].posterior.exact]
        found += find.checks(member, own)
    return found, _progress(record, rows, sources), sources


def _progress(record: Record, rows: list[int], sources: dict[str, float]) -> list[Finding]:
    rule, beyond, reasons = record.settings.rule, out_of_reach(record), record.answers.reasons
    if rule is None and _gain_from_evaluations(sources) < WORTH_IT:
        return []
    rest = [row for row in np.setdiff1d(rows, beyond).tolist() if reasons[row] != "exact"]
    found = find.progress(record, rest)
    if beyond:
        text = f"The rule is out of reach{find.which(record, beyond)}: the members differ too much."
        found.append(Finding(text, "Loosen the rule or leave it out: no budget will meet it."))
    return found


def _gain_from_evaluations(sources: dict[str, float]) -> float:
    """The share of the width that endless evaluations would remove."""
    return 1 - math.sqrt(min(sources.get(MODELS, 0) + sources.get(DATA_ROWS, 0), 1))


def _remedies(pooled: Pooled, sources: dict[str, float]) -> Iterator[Finding]:
    if not sources:
        return
    count, gain = len(pooled.members), _gain_from_evaluations(sources)
    if gain > 0:
        text = f"More evaluations could narrow the intervals by at most {max(gain, 0.01):.0%}."
        yield Finding(text)
    else:
        yield Finding("Every member's values are exact, so more evaluations would change nothing.")
    # Against endless members, whose interval is the normal one.
    widening = float(stdtrit(count - 1, 0.975) * math.sqrt(1 + 1 / count) / ndtri(0.975))
    share = sources.get(MODELS, 0.0)
    gain = 1 - math.sqrt(1 - share + share / widening**2)
    skew = f" From {MANY} members on, the intervals also follow their skew." * (count < MANY)
    yield Finding(
        f"The {count:,} members give their spread to about ±{(2 * count - 2) ** -0.5:.0%}, and "
        f"more members could narrow the intervals by about {gain:.0%}.{skew}",
        "Use more members: 20 or more." * (gain > WORTH_IT),
    )
    if share > 0.5:
        yield Finding(
            "The rest of the width is the model's own uncertainty.",
            "Report the values with their intervals. Only more training data, or a steadier "
            "model, would narrow those much.",
        )
