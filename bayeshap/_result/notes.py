"""A result in words."""

from __future__ import annotations

from collections import Counter

import numpy as np

from bayeshap._run.ensemble import out_of_reach, pooled_of
from bayeshap._run.record import Record
from bayeshap._stopping.width import in_words

ENDINGS = {
    "exact": "exact",
    "met": "rule met",
    "tied": "rule met with a tie",
    "budget": "budget spent",
    "time": "time limit reached",
    "interrupted": "interrupted",
}
EXACT = "The values have no sampling error, so the intervals have no width."
# By the kind of ensemble: what its intervals say, and what its members are called.
MEMBERS = {
    "models": ("where one more member's exact value would fall", "the spread between {:,} members"),
    "refits": ("where one more refit's exact value would fall", "the spread between {:,} refits"),
    "draws": ("where the exact value lies under the posterior", "the spread between {:,} draws"),
}


def ending(record: Record, with_rule: bool = True) -> str:
    """What the runs cost, and why they stopped."""
    answers, rule = record.answers, record.settings.rule
    least, most = min(answers.spent), max(answers.spent)
    cost = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    cost += f" evaluation{'s' * (most != 1)}{' a row' * (len(answers) > 1)}"
    words = {**ENDINGS, "budget": "budget spent, rule not met"} if rule is not None else ENDINGS
    if (pooled := pooled_of(record)) is not None:
        cost += f", for all {len(pooled.members):,} members"
        words = {**words, "exact": "each member exact"}
    endings = [words[reason] for reason in answers.reasons]
    for row in out_of_reach(record):
        endings[row] = "rule out of reach, as the members differ too much"
    (usual, count), *others = Counter(endings).most_common()
    why = usual + f" ({count:,} of {len(answers):,} rows)" * (len(answers) > 1)
    for other, _ in others:
        rows = [row for row, own in enumerate(endings) if own == other]
        why += f"; {other} in {record.name_rows(rows)}"
    under = ""
    if with_rule and rule is not None and set(endings) != {words["exact"]}:
        under = f" Rule: {in_words(rule)}."
    if answers[int(np.argmax(answers.spent))].untested:
        under += " The budget left no room to test whether the model is random."
    under += little_known(record)
    return f"{cost}: {why}.{under}" + f"\n{record.path}" * bool(record.path)


def little_known(record: Record) -> str:
    """A sentence for runs that ended on thin evidence, with an error of half the values' size."""
    rows = []
    for row, reason in enumerate(record.answers.reasons):
        fit = None if reason in ("exact", "met", "tied") else record.answers[row].fit
        if fit and not fit.trusted and 4 * (fit.std**2).sum() > (fit.mean**2).sum():
            rows.append(row)
    if not rows:
        return ""
    where = f" of {record.name_rows(rows)}" * (len(record.answers) > 1)
    return (
        f" Little is known{where} yet: the error is over half the size of the values, so refine "
        f"with a larger budget before you rank them."
    )


def ends(record: Record, level: float) -> str:
    """The values of no feature and of all, for one row and one output."""
    answers, pooled = record.answers, pooled_of(record)
    texts = [f"{end[0, 0]:z.5g}" for end in (answers.base, answers.prediction)]
    for place, (low, high) in enumerate(pooled.end_intervals(level)[..., 0, 0] if pooled else ()):
        texts[place] += f" [{low:z.5g}, {high:z.5g}]" * bool(high > low)
    return record.description.ends.format(*texts)


def coverage(record: Record) -> str:
    """What the intervals cover, and what they do not."""
    if (pooled := pooled_of(record)) is None:
        own = EXACT if record.answers.certain else f"The intervals cover {record.covers}."
        text = f"{own} {retraining(record)}".strip()
    else:
        where, spread = MEMBERS[pooled.kind]
        error = f", and {record.covers}" * bool(pooled.error.any())
        text = f"The intervals say {where}. They cover {spread.format(len(pooled.members))}{error}."
    assumption = record.description.assumption
    text += f" {assumption} They do not cover any error in that." * bool(assumption)
    return f"{text} {own_targets(record)}".strip()


def own_targets(record: Record) -> str:
    return "Each row's values are for its own target." * record.description.targets_differ


def retraining(record: Record) -> str:
    """The caveat for a single model. A game or a language model is not the user's to refit."""
    kind, caveat = record.description.kind, "They do not cover how the model would change"
    if (refits := record.refit_answers) is not None:
        text = f"{caveat} if it were trained again: its {len(refits.members):,} refits show that."
        if late := np.flatnonzero(np.isnan(refits.spread.values[:, :, 0, 0]).any(axis=0)).tolist():
            rows = record.name_rows(late)
            text += f" They have no values yet for {rows}: go on with refine(model, refits=refits)."
        return text
    if kind == "game" or record.description.generation is not None:
        return ""
    remedy = "pass refits=bs.Ensemble.bootstrap(model, X, y)"
    if kind in ("text", "image"):  # whose models are not fitted by scikit-learn's interface
        remedy = "pass other trainings of it as refits="
    if kind != "prediction":  # of the entry points, only `explain` takes refits
        remedy += " to the gap's refine" if kind == "gap" else " to refine"
    return f"{caveat} if it were trained again: for that, {remedy}."
