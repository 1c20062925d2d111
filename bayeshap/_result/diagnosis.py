"""Whether to trust a result, where its error comes from, and what to do next."""

from __future__ import annotations

import math
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, stdtrit

from bayeshap._core.answer import Answer
from bayeshap._estimators.nuts.mixing import LEAST_ESS, MOST_RHAT, Mixing
from bayeshap._run.held_out import MOST_CHECKED, held_out_counts
from bayeshap._run.record import Record
from bayeshap._stopping import importance
from bayeshap._stopping.width import Width

GO_ON = "result.refine(model, budget={:_.0f})"
RETRAINED = "Nothing here says how the values would change if the model were trained again."
SOURCES = {
    "data rows": "having only these data rows",
    "network": "the network",
    "noise": "the model's noise",
}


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
    """

    trustworthy: bool
    settled: bool
    sources: dict[str, float]
    verdict: str
    findings: tuple[str, ...]
    advice: tuple[str, ...]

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


class Finding(NamedTuple):
    text: str
    advice: str = ""
    failed: bool = False


def diagnose(record: Record) -> Diagnosis:
    answers = record.answers
    if answers.certain:
        return Diagnosis(
            True, True, {}, "Trust these values: they are exact.",
            ("Nothing was left to try, so the intervals have no width.", RETRAINED),
            ("Nothing: more evaluations would change no value.",),
        )  # fmt: skip
    if answers[0].fit is not None and answers[0].fit.exact and answers[0].fit.scale.any():
        return Diagnosis(
            True, True, {"data rows": 1.0}, "Trust these values: they are exact for these rows.",
            ("The intervals are for the population that the rows came from.", RETRAINED),
            ("Only more data rows would narrow them.",),
        )  # fmt: skip
    rows = [
        i for i, answer in enumerate(answers) if answer.fit is not None and not answer.fit.exact
    ]
    sources = _sources([answers[i] for i in rows])
    progress = _progress(record, rows)
    covers = "the network's error" if "network" in sources else record.covers
    found = [
        *_evidence(record),
        *_precision(record, rows),
        *progress,
        *_source(sources),
        *_stability(record, rows),
        *_regression(record, rows),
        *_sampler(record, rows),
        *_prior(record),
        Finding(f"The intervals cover {covers}. {RETRAINED}"),
    ]
    found.sort(key=lambda finding: not finding.failed)
    trustworthy = not any(finding.failed for finding in found)
    settled = all(answer.fit is not None for answer in answers) and not any(
        f.advice for f in progress
    )
    if not trustworthy:
        verdict = "Do not rely on these intervals yet: a check failed."
    elif settled:
        verdict = "Trust this result: no check found a fault, and the run has settled."
    else:
        verdict = "Trust the intervals, since no check found a fault. The run has not settled yet."
    advice = tuple(dict.fromkeys(finding.advice for finding in found if finding.advice)) or (
        "Nothing more is needed. To test the intervals against exact values on this model, run "
        "check_calibration with a few groups of features.",
    )
    findings = tuple("FAILED: " * finding.failed + finding.text for finding in found)
    return Diagnosis(trustworthy, settled, sources, verdict, findings, advice)


def _which(record: Record, rows: list[int]) -> str:
    """The words that name these rows. A result of one row needs none."""
    if len(record.answers) == 1:
        return ""
    if len(rows) == len(record.answers):
        return " in every row"
    return f" in {record.name_rows(rows)}"


def _doubled(record: Record, rows: list[int]) -> str:
    return f"Double the evidence: {GO_ON.format(2 * max(record.answers[i].spent for i in rows))}."


def _evidence(record: Record) -> Iterator[Finding]:
    answers = record.answers
    if empty := [i for i, answer in enumerate(answers) if answer.fit is None]:
        text = f"The run ended before its first round{_which(record, empty)}, and gave no values."
        yield Finding(text, "Finish the run: result.refine(model).", True)
    network = [
        i
        for i, answer in enumerate(answers)
        if answer.fit and not answer.fit.exact and answer.outlook is None
    ]
    if network:
        yield Finding(
            f"The values come from a network{_which(record, network)}. Their intervals rest on "
            f"its errors on other rows, so they hold only for rows like those."
        )
    thin = [
        i
        for i, answer in enumerate(answers)
        if answer.fit and answer.outlook is not None and not answer.fit.trusted
    ]
    overall = isinstance(record.settings.until, importance.Importance)
    if thin and overall and not importance.too_thin(answers):
        yield Finding(
            f"The evidence is thin{_which(record, thin)}. That is too few rows to move the "
            f"importances, but refine them before you quote their own values."
        )
    elif thin:
        text = f"There is too little evidence to measure the error{_which(record, thin)}."
        yield Finding(text, _doubled(record, thin), True)
    cautions = {
        text: i for i, answer in enumerate(answers) if answer.fit for text in answer.fit.cautions
    }
    for caution, i in cautions.items():
        # A game's caution is about what is explained, and leaves the intervals right.
        kept = answers[i].diagnostics
        failed = caution not in (kept.game_cautions if kept else record.game(i).possible_cautions)
        yield Finding(caution, "Act on the engine's warning, given above." * failed, failed)


def _precision(record: Record, rows: list[int]) -> Iterator[Finding]:
    shares, doubts, count = [], 0, 0
    for i in rows:
        posterior = record.answers[i].posterior
        low, high = posterior.interval(0.95)
        largest = np.maximum(np.abs(posterior.mean).max(axis=0), 1e-290)
        shares.append(((high - low) / largest).max())
        doubts += int(((low < 0) & (high > 0)).sum())
        count += low.size
    if shares:
        worst = int(np.argmax(shares))
        size = (
            f"{100 * shares[worst]:.2g}% as wide as"
            if shares[worst] < 0.99
            else "at least as wide as"
        )
        where = f", in {record.name_rows([rows[worst]])}" * (len(record.answers) > 1)
        yield Finding(
            f"The widest 95% interval is {size} the largest value{where}. {doubts:,} of the "
            f"{count:,} estimated values have an interval that holds zero."
        )


def _progress(record: Record, rows: list[int]) -> list[Finding]:
    given, names = record.settings.rule, record.problem.feature_names
    rule = Width(relative=0.05) if given is None else given
    name = repr(rule) if given is not None else f"The run had no rule. The usual one, {rule!r},"
    unmet = [
        i
        for i in rows
        if record.answers[i].reason not in ("met", "tied") and record.answers[i].outlook is not None
    ]
    found = importance.needs(record.answers, rule, names, unmet)
    needs = dict(zip(unmet, found, strict=True))
    if any(record.answers[i].outlook is None for i in rows):
        advice = "For intervals that rest on the row itself: result.refine(model)."
        return [Finding("No stopping rule has been tested on these rows.", advice)]
    short = [i for i, need in needs.items() if need > 0]
    if not short:
        tied = [i for i in rows if record.answers[i].reason == "tied"]
        tie = f", with values too close to tell apart{_which(record, tied)}" * bool(tied)
        return [Finding(f"{name} holds{tie}.")] * bool(rows)
    cut = any(record.answers[i].reason in ("interrupted", "time") for i in short)
    text = f"{name} is unmet{_which(record, short)}."
    text += " The run was cut short." if cut else " The budget is spent." * (given is not None)
    more = max(needs.values())
    if math.isinf(more):
        return [Finding(text, "Accept wider intervals: more evaluations will not meet that rule.")]
    # The forecast is good to a factor of about two, and the rule stops the run in any case.
    total = max(record.answers[i].spent + 2 * needs[i] for i in short)
    unit = 10 ** max(int(math.log10(total)) - 1, 0)
    call = GO_ON.format(math.ceil(total / unit) * unit)
    call = call if given is not None else f"{call[:-1]}, until=bs.Width(relative=0.05))"
    row = " for the hardest row" * (len(short) > 1)
    rounded = float(f"{more:.2g}")
    advice = f"Go on for about {rounded:,.0f} more evaluations{row}: {call}."
    return [Finding(text, advice)]


def _sources(answers: list[Answer]) -> dict[str, float]:
    """Each row counts the same, whatever the size of its values."""
    shares: Counter[str] = Counter()
    for answer in answers:
        parts = answer.fit.sources if answer.fit else {}
        for source, part in parts.items():
            if part > 0:
                shares[source] += part / sum(parts.values())  # type: ignore[assignment]
    return {source: share / shares.total() for source, share in shares.most_common()}


def _source(sources: dict[str, float]) -> Iterator[Finding]:
    if not sources:
        return
    (main, share), *others = (
        (SOURCES.get(name, f"the {name} not tried"), part) for name, part in sources.items()
    )
    rest = "".join(f", then {name} with {part:.0%}" for name, part in others)
    text = f"The main source of error is {main}, with {share:.0%} of the variance{rest}."
    if next(iter(sources)) == "data rows":
        yield Finding(text, "To narrow the intervals much, pass more data rows, not more budget.")
    else:
        yield Finding(text + " More evaluations reduce it." * ("network" not in sources))


def _stability(record: Record, rows: list[int]) -> Iterator[Finding]:
    """Estimates that leave an earlier round's intervals show that those were too narrow."""
    held = count = 0
    for i in rows:
        history = record.answers[i].history
        earlier = [
            past for past in history if past.trusted and past.spent < 0.8 * history[-1].spent
        ]
        if earlier:
            before, now = earlier[-1], history[-1]
            half = -stdtrit(before.dof, 0.025) * before.spread
            rounding = 1e-9 * np.abs(now.mean).max(axis=0)
            moves = np.abs(now.mean - before.mean)
            counted = (half > rounding) | (moves > rounding)
            # Outputs err together, as two classes do, so that they count as one.
            held += int((counted & (moves <= half + rounding)).sum()) // moves.shape[1]
            count += int(counted.sum()) // moves.shape[1]
    if count:
        failed = bool(held < 0.7 * count and bdtr(held, count, 0.9) < 0.001)
        text = (
            f"{held / count:.0%} of the values lie within their 95% intervals of an earlier round."
        )
        yield Finding(text, _doubled(record, rows) * failed, failed)


def _regression(record: Record, rows: list[int]) -> Iterator[Finding]:
    checked = list(islice(filter(None, (held_out_counts(record, i) for i in rows)), MOST_CHECKED))
    count = sum(size for _, size in checked)
    if not count:
        return
    share = sum(within for within, _ in checked) / count
    failed = bool(share < 0.75 and bdtr(round(share * count), count, 0.85) < 0.001)
    part = f" of {len(checked)} rows" * (len(checked) < len(rows))
    yield Finding(
        f"Held out in turn, {share:.0%} of the {count:,} observations{part} fall within the "
        f"regression's 95% prediction of them.",
        "See the misfit with plot.diagnostics(), and test the intervals with check_calibration."
        * failed,
        failed,
    )


def _sampler(record: Record, rows: list[int]) -> Iterator[Finding]:
    fits = [record.answers[i].fit for i in rows]
    mixings = [Mixing.of(fit) for fit in fits if fit is not None and fit.samples is not None]
    if not mixings:
        return
    rhat = np.fmax.reduce([mixing.worst_rhat for mixing in mixings])
    ess = np.fmin.reduce([mixing.least_ess for mixing in mixings])
    divergences = sum(mixing.divergences for mixing in mixings)
    failed = bool(rhat > MOST_RHAT or ess < LEAST_ESS or divergences)
    figures = [f"R-hat at most {rhat:.3f}"] * bool(rhat > 0)
    figures += [f"effective sample size at least {ess:,.0f}"] * bool(ess > 0)
    figures.append(f"{divergences:,} divergences")
    advice = (
        f"Give NumPyro more draws, or a higher target_accept against divergences, until R-hat is "
        f"under {MOST_RHAT} and the effective size over {LEAST_ESS}. result.refit(engine) makes "
        f"no model call."
    )
    yield Finding(
        f"NUTS {'did not mix well' if failed else 'mixed'}: {', '.join(figures)}. That is about "
        f"the sampler alone, and says nothing of whether enough coalitions were tried.",
        advice * failed,
        failed,
    )


def _prior(record: Record) -> Iterator[Finding]:
    engine = record.settings.engine
    options = ("prior_mean", "prior_scale", "prior", "s0", "noise")
    given = [x for x in options if not isinstance(getattr(engine, x, None), str | None)]
    if given:
        yield Finding(
            f"The intervals rest on your prior ({', '.join(given)}), and are wrong if it is. "
            f"result.refit(bs.Conjugate()) shows how much it matters."
        )
