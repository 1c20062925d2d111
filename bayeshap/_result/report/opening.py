"""What a report says first: what the result is about, and whether to rely on it."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any, Self

from bayeshap._result.audit_record import audit_record
from bayeshap._result.diagnosis.diagnosis import diagnose
from bayeshap._result.reasons import MEMBERS
from bayeshap._run import notes
from bayeshap._run.members import pooled_of
from bayeshap._run.record import Record
from bayeshap._stopping.limited import in_words
from bayeshap._stopping.rule import Rule

SCALES = {"logit": "log odds", "log": "logarithm", "margin": "raw score"}
LOSS = "Positive contributions lower the loss, and negative ones raise it."
POSITIONS = re.compile(r" \(positions? [\d, ]+\)")  # which only a program has use for


@dataclass(frozen=True)
class Subject:
    title: str
    quantity: str  # what the contributions add up to
    part: str = "feature"
    meaning: str = ""
    start: str = "With no features"
    end: str = "With all features"
    reasons: str = ""  # the heading of the list of reasons; empty where one makes no sense
    scale: str = ""

    @property
    def log_odds(self) -> bool:
        return self.scale == SCALES["logit"]

    @classmethod
    def of(cls, record: Record) -> Self:
        kind, scale = record.description.kind, SCALES.get(record.description.link or "", "")
        if kind == "global":
            return cls("What the model's accuracy rests on", "mean loss", meaning=LOSS)
        if kind == "loss":
            title = "What drives the model's errors"
            return cls(title, "loss", meaning=LOSS, reasons="What helps most")
        if kind == "gap":
            return cls("What makes the gap between two groups", "gap between two groups")
        if kind == "prediction":
            title, part = "What drives the model's predictions", "feature"
            meaning = (
                "Each says how far a feature moves the prediction from the base value: the mean "
                "prediction for a reference group, called the background."
            )
        elif kind in ("text", "image"):
            title, part = f"What drives the prediction for one {kind}", "part"
            meaning = f"The base value is the prediction with the whole {kind} masked."
        else:
            ends = "With no players", "With all players"
            title = "What each player contributes"
            return cls(title, "value of a game", "player", "", *ends, "What adds most")
        return cls(title, "prediction", part, meaning, "Base value", "Prediction", "Reasons", scale)


def assurance(record: Record) -> dict[str, Any]:
    """What the templates' parts on reliability, diagnosis and the audit record read."""
    record = record.with_all_features()
    diagnosis, pooled, settings = diagnose(record), pooled_of(record), audit_record(record)
    if not diagnosis.trustworthy:
        standing = "failed"
    elif record.answers.certain:
        standing = "exact"
    else:
        standing = "settled" if diagnosis.settled else "unsettled"
    failures = [finding for finding in diagnosis.findings if finding.startswith("FAILED: ")]
    model = (settings["model"]["name"] or "").rpartition(".")[2]
    return {
        "standing": standing,
        "diagnosis": diagnosis,
        "failures": [POSITIONS.sub("", x.removeprefix("FAILED: ")) for x in failures],
        "ending": notes.ending(record).splitlines(),
        "members": pooled and len(pooled.members),
        "member": pooled and MEMBERS[pooled.kind],
        "trained": bool(notes.retraining(record)),
        "assumption": f"{record.description.assumption} {notes.own_targets(record)}".strip(),
        "model": "a function" if model == "<lambda>" else model,
        "background": settings["background"],
        "audit_record": _entries(settings),
    }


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
