"""Whether to trust a result, where its error comes from, and what to do next."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field, replace
from html import escape

from bayeshap._result import notes
from bayeshap._result.diagnosis import findings as find
from bayeshap._result.diagnosis import members as member_findings
from bayeshap._result.diagnosis.findings import Finding
from bayeshap._result.diagnosis.stability import Correlated, Stability
from bayeshap._result.reasons import percent
from bayeshap._run.ensemble import pooled_of
from bayeshap._run.record import Record

FAILED = "FAILED: "
MEAN_OF_REFITS = (
    "These values are the mean over the refits, which made no decision. For a deployed model's own "
    "values and reasons, explain that model, and pass the Ensemble as refits=."
)
NOTHING = "Nothing: more evaluations would change no value."
NOTHING_MORE = (
    "Nothing more is needed. To test the intervals against exact values on this model, run "
    "check_calibration with a few groups of features."
)


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `diagnose()` found. It prints as a short report.

    Attributes
    ----------
    trustworthy : bool
        Whether every check passed, so that the intervals can be taken at their word.
        Intervals may be trustworthy and still too wide for the purpose.
    settled : bool
        Whether the run's rule holds for every row; with no rule, `Width(relative=0.05)`.
    sources : dict
        Each source of error, with its share of the variance, largest first.
    verdict : str
        The conclusion, in a sentence.
    findings, advice : tuple of str
        What each check showed, and what to do next.
    stable : float or None
        With `refits=`, or for an `Ensemble`: the share of the lines of `reasons()` that at least
        90% of the refits, or members, list too.
    groups : dict
        Where leading features depend strongly on one another, the `groups=` that joins them.
        Otherwise empty.
    """

    trustworthy: bool
    settled: bool
    sources: dict[str, float]
    verdict: str
    findings: tuple[str, ...]
    advice: tuple[str, ...]
    stable: float | None = None
    groups: dict[str, list[str]] = field(default_factory=dict)

    def __repr__(self) -> str:
        lines = [textwrap.fill(self.verdict, 96)]
        for heading, items in (("Findings", self.findings), ("What to do", self.advice)):
            lines += ["", heading]
            lines += [
                textwrap.fill(x, 96, initial_indent="- ", subsequent_indent="  ") for x in items
            ]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        lists = "".join(
            f"<p>{heading}</p><ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"
            for heading, items in (("Findings", self.findings), ("What to do", self.advice))
        )
        verdict = f"<p><b>{escape(self.verdict)}</b></p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{verdict}{lists}</div>'


def diagnose(record: Record) -> Diagnosis:
    return concluded(record.with_all_features(), Stability.of(record), Correlated.of(record))


def concluded(record: Record, stability: Stability | None, correlated: Correlated) -> Diagnosis:
    """The diagnosis of the estimate, with what even exact values leave open."""
    found, doubts = _of_estimate(record), []
    more = [*([stability.finding()] if stability else []), *correlated.findings()]
    if stability and stability.few:
        doubts.append(f"only {percent(stability.share)} of the reasons are stable")
    if correlated.sets:
        first = " and ".join([", ".join(correlated.sets[0][:-1]), correlated.sets[0][-1]])
        rest = len(correlated.sets) - 1
        others = f" (as it is within {rest} more set{'s' * (rest > 1)} of features)" * bool(rest)
        doubts.append(f"the credit between {first} is arbitrary{others}")
    if (pooled := pooled_of(record)) is not None and pooled.kind == "refits":
        more.append(Finding(MEAN_OF_REFITS))

    verdict = found.verdict
    if doubts and found.trustworthy:
        estimate = "These values are exact" if record.answers.certain else "No check found a fault"
        verdict = f"{estimate}, but {', and '.join(doubts)}."
        verdict += " The run has not settled yet." * (not found.settled)
    elif stability and found.trustworthy:
        verdict += f" {percent(stability.share)} of the reasons are stable."
    failures = sum(text.startswith(FAILED) for text in found.findings)
    texts = (*found.findings[:failures], *(each.text for each in more), *found.findings[failures:])
    advice = tuple(dict.fromkeys(each.advice for each in more if each.advice))
    own = [text for text in found.advice if not (advice and text in (NOTHING, NOTHING_MORE))]
    return replace(
        found,
        verdict=verdict,
        findings=texts,
        advice=(*own, *advice),
        stable=stability.share if stability else None,
        groups=correlated.groups,
    )


def _of_estimate(record: Record) -> Diagnosis:
    answers, covered = record.answers, notes.coverage(record)
    if answers.certain:
        verdict = "Trust these values: they are exact."
        return Diagnosis(True, True, {}, verdict, (covered,), (NOTHING,))
    if pooled_of(record) is not None:
        checks, progress, sources = member_findings.of(record)
        return _judged([*checks, *progress, Finding(covered)], progress, sources, record)
    fits = [answer.fit for answer in answers]
    if fits[0] is not None and fits[0].exact and fits[0].scale.any():
        return Diagnosis(
            True, True, {"data rows": 1.0}, "Trust these values: they are exact for these rows.",
            ("The intervals are for the population that the rows came from.", covered),
            ("Only more data rows would narrow them.",),
        )  # fmt: skip
    rows = [row for row, fit in enumerate(fits) if fit is not None and not fit.exact]
    sources, progress = find.shares(record, rows), find.progress(record, rows)
    found = [
        *find.evidence(record),
        *find.precision(record, rows),
        *progress,
        *find.source(sources),
        *find.checks(record, rows),
        Finding(covered),
    ]
    return _judged(found, progress, sources, record)


def _judged(
    found: list[Finding], progress: list[Finding], sources: dict[str, float], record: Record
) -> Diagnosis:
    found = sorted(dict.fromkeys(found), key=lambda finding: not finding.failed)
    trustworthy = not any(finding.failed for finding in found)
    whole = not any(finding.advice == find.FINISH for finding in found)
    settled = whole and not any(finding.advice for finding in progress)
    if not trustworthy:
        verdict = "Do not rely on these intervals yet: a check failed."
    elif settled:
        verdict = "Trust this result: no check found a fault, and the run has settled."
    else:
        verdict = "Trust the intervals, since no check found a fault. The run has not settled yet."
    doubled = f"{find.DOUBLE}: {find.GO_ON.format(2 * max(record.answers.spent))}."
    advice = dict.fromkeys(doubled if f.advice == find.DOUBLE else f.advice for f in found)
    findings = tuple(FAILED * finding.failed + finding.text for finding in found)
    given = tuple(filter(None, advice)) or (NOTHING_MORE,)
    return Diagnosis(trustworthy, settled, sources, verdict, findings, given)
