"""What a report says first: what the result is about, and whether to rely on it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from bayeshap._core.nested import field_values
from bayeshap._core.types import Ints
from bayeshap._plots import words
from bayeshap._plots.view import PATH_DEPENDENT, SCALES
from bayeshap._result import notes
from bayeshap._result.audit_record import audit_record
from bayeshap._result.diagnosis.diagnosis import FAILED, concluded
from bayeshap._result.diagnosis.stability import Correlated, Stability
from bayeshap._result.reasons import member_name
from bayeshap._run.ensemble import pooled_of
from bayeshap._run.record import MOST_NAMED, Record
from bayeshap._stopping.rule import Rule
from bayeshap._stopping.width import in_words

LOSS = (
    "The loss measures how wrong a prediction is. A positive contribution lowers it, and so helps "
    "the model. A negative one raises it."
)


@dataclass(frozen=True)
class Subject:
    """What a result is about, in words for a reader who does not know Shapley values."""

    title: str
    quantity: str  # what the contributions add up to
    part: str = "feature"
    meaning: str = ""
    start: str = "With no features"
    end: str = "With all features"
    reasons: str = ""  # the heading of the list of reasons; empty where one makes no sense
    scale: str = ""
    game: str = ""  # what stands in for a background, where there is none
    base: str = ""  # what the base value is, where `meaning` does not say

    @property
    def log_odds(self) -> bool:
        return self.scale == SCALES["logit"]

    @classmethod
    def of(cls, record: Record) -> Self:
        about = record.description
        kind, scale, game = about.kind, SCALES.get(about.link or "", ""), ""
        base = ""
        if kind == "global":
            return cls("What the model's accuracy rests on", "mean loss", meaning=LOSS)
        if kind == "loss":
            title = "What drives the model's errors"
            return cls(title, "loss", meaning=LOSS, reasons="What helps most")
        if kind == "gap":
            return cls(
                "What makes the gap between two groups", "gap between two groups", scale=scale
            )
        if about.generation is not None:
            what = "the answer" if about.generation.is_whole else "the marked part of the answer"
            meaning = (
                f"Each says how far a part of the context moves the log-probability of {what}. A "
                f"part that adds 2.3 makes it ten times as likely."
            )
            title, ends = "What the model's answer rests on", ("With no context", "With all of it")
            quantity = "log-probability of an answer"
            return cls(title, quantity, "part", meaning, *ends, "Leading sources")
        if kind == "prediction":
            title, part = "What drives the model's predictions", "feature"
            over = "a reference group, called the background"
            if PATH_DEPENDENT in about.game:
                over, game = "the rows that its trees were trained on", f"{about.game} values"
            meaning = "Each says how far a feature moves the prediction from a base value."
            base = f"The model's mean {scale or 'prediction'} over {over}."
        elif kind in ("text", "image"):
            title, part = f"What drives the prediction for one {kind}", "part"
            meaning = f"The base value is the prediction with the whole {kind} masked."
        else:
            meaning = (
                "Each is what a player adds, on average over the orders in which all can join."
            )
            ends = "With no players", "With all players"
            title = "What each player contributes"
            return cls(title, "value of a game", "player", meaning, *ends, "What adds most")
        ends = "Base value", "Prediction"
        return cls(title, "prediction", part, meaning, *ends, "Reasons", scale, game, base)


@dataclass(frozen=True)
class Trust:
    """What the verdict at the top of a page is made of."""

    standing: str  # of the estimate: "failed", "exact", "settled" or "unsettled"
    failures: list[str]
    members: int  # of an Ensemble that was explained as the model; else 0
    refits: int
    member: str  # what one of either is called
    stability: Stability | None
    correlated: Sequence[Sequence[str]]

    @property
    def tone(self) -> str:
        if self.standing == "failed":
            return "failed"
        few = self.stability is not None and self.stability.few
        return "doubtful" if few or self.correlated or self.standing == "unsettled" else "sound"


@dataclass(frozen=True)
class _OnPage(Record):
    """A record whose messages name only the rows that a page lists, and count any others."""

    listed: frozenset[int] = frozenset()

    def name_rows(self, rows: Sequence[int]) -> str:
        named = [self.labels[row] for row in rows[:MOST_NAMED] if row in self.listed]
        if not named:
            return words.counted(len(rows), "row")
        more = f" and {len(rows) - len(named):,} more" * (len(rows) > len(named))
        return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, named))}{more}"


def assurance(record: Record, listed: Ints, stability: Stability | None = None) -> dict[str, Any]:
    """What the templates' parts on reliability, diagnosis and the audit record read."""
    correlated = Correlated.of(record)
    record = _OnPage(**field_values(record.with_all_features()), listed=frozenset(listed.tolist()))
    pooled, refits, settings = pooled_of(record), record.refit_answers, audit_record(record)
    diagnosis = concluded(record, stability, correlated)
    if not diagnosis.trustworthy:
        standing = "failed"
    elif record.answers.certain:
        standing = "exact"
    else:
        standing = "settled" if diagnosis.settled else "unsettled"
    trust = Trust(
        standing,
        [text.removeprefix(FAILED) for text in diagnosis.findings if text.startswith(FAILED)],
        len(pooled.members) if pooled else 0,
        len(refits.members) if refits else 0,
        member_name(record),
        stability,
        correlated.sets,
    )
    return {
        "trust": trust,
        "diagnosis": diagnosis,
        "ending": notes.ending(record, with_rule=False).splitlines(),
        "trained": record.description.kind != "game",
        "assumption": f"{record.description.assumption} {notes.own_targets(record)}".strip(),
        "model": model_name(record),
        "background": settings["background"],
        "audit_record": _entries(settings),
    }


def model_name(record: Record) -> str:
    name = record.outputs.source.rpartition(".")[2]
    return "a function" if name == "<lambda>" else name


def _entries(settings: Any, prefix: str = "") -> list[tuple[str, str]]:
    """Flat, as "model digest". A rule or an engine reads as it would be typed."""
    entries = []
    for name, value in settings.items():
        if name == "earlier":
            for number, call in enumerate(value, 1):
                given = ", ".join(
                    f"{key}: {text}" for key, text in _entries(call) if text != "none"
                )
                entries.append((f"earlier call {number}", given))
        elif name == "target":
            entries.append((name, "one for each row" if len(set(value)) > 1 else value[0]))
        elif isinstance(value, Rule):
            entries.append((name, in_words(value)))
        elif type(value) is dict:
            entries += _entries(value, f"{name} ")
        else:
            text = json.dumps(value) if isinstance(value, bool) else str(value)
            entries.append((prefix + name, "none" if value is None else text))
    return entries
