"""Whether a checkpoint of format 1 belongs to a call. This is frozen.

That format's digests were taken over the names of classes and fields as they were then.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from bayeshap._core.nested import changed_fields
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Problem
from bayeshap._io import schema
from bayeshap._io.tables.trees import to_plain
from bayeshap._models.model import Outputs
from bayeshap._run.digest import digest
from bayeshap._run.journal.database import Journal
from bayeshap._tables.base import Table

# A tag -> its class's name then, and its fields in order, by their names in saved files.
_CLASSES = {
    "settings": "Settings budget until method engine sampler seed antithetic noisy",
    "players": "Players names owners",
    "loss": "Loss kind labels n_classes logits",
    "problem.game": "PlainProblem names",
    "problem.text": "TextProblem names text spans mask",
    "problem.image": "ImageProblem names image segments fill channels_first",
    "problem.table": "TableProblem table players weights removal gradient",
    "problem.loss": "LossProblem predictions loss",
    "problem.global": "GlobalProblem predictions loss population",
    "problem.gap": "GapProblem predictions n_first",
    "removal.marginal": "Removal",
    "removal.gaussian": "Gaussian dependence",
    "removal.copula": "Copula margins mean dependence",
    "removal.empirical": "Empirical holders mass patterns places",
    "removal.custom": "Custom sampler",
    "dependence": "Dependence correlation units",
    "margin": "Margin values holders classes scores spare",
    "rule.width": "Width absolute relative level",
    "rule.sign": "Sign features tolerance alpha",
    "rule.top_k": "TopK k by ordered tolerance alpha",
    "rule.both": "Both first second",
    "rule.either": "Either first second",
    "rule.limited_by_data": "LimitedByData share",
    "engine.conjugate": "Conjugate prior_mean prior_scale n0 s0 noise interactions",
    "engine.numpyro": "NumPyro likelihood noise prior interactions draws warmup chains "
    "target_accept",
}


def require_own(path: Any, problem: Problem, outputs: Outputs, settings: Settings | None) -> None:
    """Refuse a file of format 1 that another call wrote. Any other path is the journal's to judge.

    `settings` is None for `refine`, which may go on in the file of any earlier call.
    """
    if not isinstance(path, str | os.PathLike) or not Path(path).expanduser().is_file():
        return
    journal = Journal(path)
    if journal.version != 1:
        return
    facts = {
        "seed": (settings and str(settings.seed), "another seed"),
        "data": (digest(_then(problem)), "other data, or other options for its features"),
        "output": (digest(outputs.wanted, outputs.link), "another output or link"),
        "settings": (
            settings and digest([_then(settings)]),
            "other settings (budget, until, method, engine or sampler)",
        ),
    }
    for name, (value, otherwise) in facts.items():
        if value is not None and journal.fact(name) not in (None, value):
            journal.refuse(f"belongs to a call with {otherwise}")


def _then(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_then(item) for item in value]
    if isinstance(value, Table):
        try:
            return to_plain(value)
        except TypeError:  # cells that no file can hold
            return value
    part = next((part for part in schema.parts() if part.kind is value.__class__), None)
    if part is None or part.tag not in _CLASSES:
        return value
    name, *stored = _CLASSES[part.tag].split()
    then = {field: _then(getattr(value, part.attributes[field])) for field in stored}
    # A call that uses an option of a later release is another call.
    later = changed_fields(value).keys() - {part.attributes[field] for field in stored}
    return name, then | dict.fromkeys(later)
