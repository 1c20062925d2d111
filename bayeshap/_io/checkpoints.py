"""The digests by which a checkpoint knows the call that wrote it.

They are taken over the schema's stored names, so classes and attributes may be renamed freely.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bayeshap._core.nested import changed_fields, is_record
from bayeshap._core.query import UserFunction
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._games.removal import Removal
from bayeshap._io import schema
from bayeshap._io.codec import Part
from bayeshap._io.tables.trees import to_plain
from bayeshap._models.model import Outputs
from bayeshap._run.checkpoint import Checkpoint
from bayeshap._run.digest import digest
from bayeshap._run.journal.database import Journal
from bayeshap._run.journal.input_digests import background_digest, input_digests
from bayeshap._tables.base import Table

# Frozen. A tag -> the name under which its class is hashed, then its fields in format 1, in order.
# A part that is not listed is hashed under its tag.
_NAMES = {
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
    # New in format 2
    "problem.targeted": "TargetedProblem",
    "problem.tensor_image": "TensorImageProblem",
    "tensor": "TensorType",
    "people_error": "PeopleError",
    "rule.importance": "Importance",
}
_OTHERWISE = {
    "seed": "another seed",
    "data": "other data, or other options for its features",
    "output": "another output or link",
    "settings": "other settings (budget, until, method, engine or sampler)",
}


def with_identity(execution: Execution) -> Execution:
    """The same options, with a checkpoint that can tell its own call from any other."""
    if not isinstance(execution.checkpoint, str | os.PathLike):
        return execution
    return replace(execution, checkpoint=Checkpoint(os.fspath(execution.checkpoint), _claim))


def _claim(journal: Journal, problem: Problem, outputs: Outputs, calls: Sequence[Settings]) -> None:
    """`calls` ends with this call's settings. It may go on in the file of an earlier one."""
    facts = {
        "seed": [str(calls[-1].seed)],
        "data": [_identity(problem)],
        "output": [digest(outputs.wanted, outputs.link)],
        "settings": [_identity(tuple(calls[: last + 1])) for last in range(len(calls))],
    }
    journal.free_if_empty()
    if journal.version == 1:
        then = {name: facts[name][-1] for name in ("seed", "output")}
        then["data"] = digest(_in_format_1(problem))
        if len(calls) == 1:  # `refine` may go on in the file of any earlier call
            then["settings"] = digest([_in_format_1(calls[0])])
        for name, value in then.items():
            if journal.fact(name) not in (None, value):
                journal.refuse(f"belongs to a call with {_OTHERWISE[name]}")
        journal.upgrade({name: values[-1] for name, values in facts.items()})
    for name, values in facts.items():
        journal.bind(name, values, _OTHERWISE[name])


def _part(record: Any) -> Part | None:
    return next((part for part in schema.parts() if part.kind is record.__class__), None)


def _identity(value: Any) -> str:
    """A digest that later releases reach too.

    It leaves out options at their defaults, what a removal has fitted, and how a table is held.
    """
    if isinstance(value, Table):
        return digest(input_digests(value.data), background_digest(value))
    if isinstance(value, tuple):
        return digest([_identity(item) if is_record(item) else item for item in value])
    if not is_record(value) or isinstance(value, UserFunction):
        return digest(value)
    given = {} if isinstance(value, Removal) else changed_fields(value)
    name = value.__class__.__name__  # of a user's own rule or engine
    if (part := _part(value)) is not None:
        name = _NAMES.get(part.tag, part.tag).split()[0]
        given = {stored: given[own] for stored, own in part.attributes.items() if own in given}
    return digest(name, [(field, _identity(given[field])) for field in sorted(given)])


def _in_format_1(value: Any) -> Any:
    """What format 1 hashed: every field, and a table as it is saved."""
    if isinstance(value, tuple):
        return [_in_format_1(item) for item in value]
    if isinstance(value, Table):
        try:
            return to_plain(value)
        except TypeError:  # cells that no file can hold
            return value
    if (part := _part(value)) is None or part.tag not in _NAMES:
        return value
    name, *stored = _NAMES[part.tag].split()
    then = {field: _in_format_1(getattr(value, part.attributes[field])) for field in stored}
    # A call that uses an option of a later release is another call.
    later = changed_fields(value).keys() - {part.attributes[field] for field in stored}
    return name, then | dict.fromkeys(later)
