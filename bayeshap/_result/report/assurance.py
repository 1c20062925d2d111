"""Whether to rely on a result, and the record of how it was made."""

from __future__ import annotations

import json
import re
from typing import Any

from bayeshap._result.audit_record import audit_record
from bayeshap._result.diagnosis.diagnosis import diagnose
from bayeshap._result.reasons import MEMBERS
from bayeshap._run import notes
from bayeshap._run.members import pooled_of
from bayeshap._run.record import Record
from bayeshap._stopping.limited import in_words
from bayeshap._stopping.rule import Rule

POSITIONS = re.compile(r" \(positions? [\d, ]+\)")  # which only a program has use for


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
        "assumption": f"{record.problem.assumption} {notes.own_targets(record)}".strip(),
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
