"""The checks that `diagnose` makes. Each gives findings, with what to do about them."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, stdtrit

from bayeshap._estimators.nuts.mixing import LEAST_ESS, MOST_RHAT, Mixing
from bayeshap._result.cautions import MOST_FORECASTS
from bayeshap._run.held_out import MOST_CHECKED, held_out_counts
from bayeshap._run.record import Record
from bayeshap._stopping import importance
from bayeshap._stopping.rule import Both, Either, Rule
from bayeshap._stopping.sign import Sign
from bayeshap._stopping.topk import TopK
from bayeshap._stopping.width import LimitedByData, Width

GO_ON = "result.refine(model, budget={:_.0f})"
DOUBLE = "Double the evidence"  # the diagnosis adds the call
FINISH = "Finish the run: result.refine(model)."
USUAL_RULE = Width(relative=0.05)
SOURCES = {
    "data rows": "having only these data rows",
    "models": "the spread between the members",
    "network": "the network",
    "noise": "the model's noise",
}


class Finding(NamedTuple):
    text: str
    advice: str = ""
    failed: bool = False


def which(record: Record, rows: list[int]) -> str:
    """The words that name these rows. A result of one row needs none."""
    if len(record.answers) == 1:
        return ""
    if len(rows) == len(record.answers):
        return " in every row"
    return f" in {record.name_rows(rows)}"


def evidence(record: Record) -> Iterator[Finding]:
    answers = record.answers
    if empty := [i for i, answer in enumerate(answers) if answer.fit is None]:
        text = f"The run ended before its first round{which(record, empty)}, and gave no values."
        yield Finding(text, FINISH, True)
    network = [
        i
        for i, answer in enumerate(answers)
        if answer.fit and not answer.fit.exact and answer.outlook is None
    ]
    if network:
        yield Finding(
            f"The values come from a network{which(record, network)}. Their intervals rest on "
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
            f"The evidence is thin{which(record, thin)}. That is too few rows to move the "
            f"importances, but refine them before you quote their own values."
        )
    elif thin:
        text = f"There is too little evidence to measure the error{which(record, thin)}."
        yield Finding(text, DOUBLE, True)
    cautions = {
        text: i for i, answer in enumerate(answers) if answer.fit for text in answer.fit.cautions
    }
    for caution, i in cautions.items():
        # A game's caution is about what is explained, and leaves the intervals right.
        kept = answers[i].diagnostics
        own = record.game(i).possible_cautions if record.has_evidence else ()
        failed = caution not in (kept.game_cautions if kept else own)
        yield Finding(caution, "Act on the engine's warning, given above." * failed, failed)


def precision(record: Record, rows: list[int]) -> Iterator[Finding]:
    if not rows:
        return
    answers = record.answers.take(np.array(rows))
    low, high = answers.interval(0.95)
    largest = np.maximum(np.abs(answers.mean).max(axis=1, keepdims=True), 1e-290)
    widths = ((high - low) / largest).max(axis=(1, 2))
    worst = int(widths.argmax())
    size = f"{100 * widths[worst]:.2g}% as" if widths[worst] < 0.99 else "at least as"
    where = f", in {record.name_rows([rows[worst]])}" * (len(record.answers) > 1)
    doubted = ((low < 0) & (high > 0)).sum()
    yield Finding(
        f"The widest 95% interval is {size} wide as the largest value{where}. "
        f"{doubted:,} of the {low.size:,} estimated values {'has' if doubted == 1 else 'have'} "
        f"an interval that holds zero."
    )


def in_prose(rule: Rule) -> str:
    """Completes "until ...", for a reader who does not know the rules' names."""
    if isinstance(rule, Both | Either):
        link = ", and until " if isinstance(rule, Both) else ", or until "
        return in_prose(rule.first) + link + in_prose(rule.second)
    if isinstance(rule, importance.Importance):
        return f"{in_prose(rule.rule)}, for the importances over all rows"
    what = "interaction" if getattr(rule, "of", "") == "interactions" else "value"
    if isinstance(rule, Width):
        limits = [f"{100 * rule.relative:g}% of the largest {what}"] if rule.relative else []
        limits += [f"{rule.absolute:.3g}"] if rule.absolute else []
        return (
            f"every {what}'s {100 * rule.level:g}% interval is narrower than {' or '.join(limits)}"
        )
    if isinstance(rule, Sign):
        return f"the sign of each {'chosen ' * (rule.features is not None)}{what} is known"
    if isinstance(rule, TopK):
        lead = f"the {rule.k} leading {what}s are" if rule.k > 1 else f"the leading {what} is"
        return f"{lead} known{', in order' * rule.ordered}"
    return "only more data would help" if isinstance(rule, LimitedByData) else repr(rule)


def progress(record: Record, rows: list[int]) -> list[Finding]:
    given, names, answers = record.settings.rule, record.description.feature_names, record.answers
    rule: Rule = USUAL_RULE if given is None else given
    name = "The run had no stopping rule. The usual one" if given is None else "The stopping rule"
    meaning = f"It is to go on until {in_prose(rule)}."
    if any(answers[i].outlook is None for i in rows):
        advice = "For intervals that rest on the row itself: result.refine(model)."
        return [Finding("No stopping rule has been tested on these rows.", advice)]
    doubted = {i: answers[i].posterior for i in rows if answers[i].reason not in ("met", "tied")}
    short = [
        i for i, p in doubted.items() if not (p.trusted and rule._test(p, names, answers[i].looks))
    ]
    if not short:
        tied = [i for i in rows if record.answers[i].reason == "tied"]
        tie = f", with values too close to tell apart{which(record, tied)}" * bool(tied)
        return [Finding(f"{name} holds{tie}. {meaning}")] * bool(rows)
    cut = any(record.answers[i].reason in ("interrupted", "time") for i in short)
    text = f"{name} is unmet{which(record, short)}. {meaning}"
    text += " The run was cut short." if cut else " The budget is spent." * (given is not None)
    width = {i: doubted[i].spread.max() / (np.abs(doubted[i].mean).max() or 1) for i in short}
    widest = heapq.nlargest(MOST_FORECASTS, short, key=width.__getitem__)
    needs = dict(zip(widest, importance.needs(answers, rule, names, widest), strict=True))
    more = max(needs.values())
    if math.isinf(more):
        return [Finding(text, "Accept wider intervals: more evaluations will not meet that rule.")]
    # The forecast is good to a factor of about two, and the rule stops the run in any case.
    total = max(record.answers[i].spent + 2 * needs[i] for i in widest)
    unit = 10 ** max(int(math.log10(total)) - 1, 0)
    call = GO_ON.format(math.ceil(total / unit) * unit)
    call = call if given is not None else f"{call[:-1]}, until=bs.Width(relative=0.05))"
    row = " for the hardest row" * (len(short) > 1)
    rounded = float(f"{more:.2g}")
    advice = f"Go on for about {rounded:,.0f} more evaluations{row}: {call}."
    return [Finding(text, advice)]


def shares(record: Record, rows: list[int]) -> dict[str, float]:
    """Of the variance, by source. Each row counts the same, whatever the size of its values."""
    sums: Counter[str] = Counter()
    for answer in record.answers.take(np.array(rows, int)):
        parts = answer.fit.sources if answer.fit else {}
        for name, part in parts.items():
            if part > 0:
                sums[name] += part / sum(parts.values())  # type: ignore[assignment]
    return {name: share / sums.total() for name, share in sums.most_common()}


def source(sources: dict[str, float]) -> Iterator[Finding]:
    if not sources:
        return
    (main, share), *others = (
        (SOURCES.get(name, f"the {name} not tried"), part) for name, part in sources.items()
    )
    shares = ((name, f"{part:.0%}" if part >= 0.01 else "under 1%") for name, part in others)
    rest = "".join(f", then {name} with {part}" for name, part in shares)
    size = "over 99%" if others and share > 0.99 else f"{share:.0%}"
    text = f"The main source of error is {main}, with {size} of the variance{rest}."
    if next(iter(sources)) == "data rows":
        yield Finding(text, "To narrow the intervals much, pass more data rows, not more budget.")
    else:
        reducible = "network" not in sources and next(iter(sources)) != "models"
        yield Finding(text + " More evaluations reduce it." * reducible)


def checks(record: Record, rows: list[int]) -> Iterator[Finding]:
    """Of the estimator's own assumptions, in rows that are not exact."""
    yield from _stability(record, rows)
    yield from _regression(record, rows)
    yield from _sampler(record, rows)
    yield from _prior(record)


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
        yield Finding(text, DOUBLE * failed, failed)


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
