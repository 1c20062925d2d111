"""Whether a checkpoint belongs to this call."""

from __future__ import annotations

import os
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from bayeshap._core.nested import changed_fields, is_record
from bayeshap._core.query import UserFunction
from bayeshap._core.run import Run
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Problem
from bayeshap._games.removal import Removal
from bayeshap._games.substitute import as_given
from bayeshap._models.model import Outputs
from bayeshap._run.digest import digest
from bayeshap._run.evaluate import Evaluator
from bayeshap._run.fingerprint import (
    Question,
    about_inputs,
    about_request,
    contradiction,
    explained_rows,
    noise_bound,
)
from bayeshap._run.journal.database import Journal
from bayeshap._run.journal.input_digests import background_digest, input_digests
from bayeshap._run.journal.member import MemberCheckpoint, MemberJournal
from bayeshap._run.record import Record
from bayeshap._run.request import Request
from bayeshap._run.task import Task
from bayeshap._run.threads import one_thread
from bayeshap._tables.base import Table


def open_journal(
    path: str | os.PathLike[str], problem: Problem, outputs: Outputs, calls: Sequence[Settings]
) -> Journal:
    """`calls` ends with this call's settings. It may go on in the file of an earlier one."""
    member = path if isinstance(path, MemberCheckpoint) else None
    journal, calls = (MemberJournal(member), member.calls) if member else (Journal(path), calls)
    journal.bind("seed", [str(calls[-1].seed)], "another seed")
    data = _identity(as_given(problem))
    journal.bind("data", [data], "other data, or other options for its features")
    journal.bind("output", [digest(outputs.wanted, outputs.link)], "another output or link")
    lineage = [_identity(tuple(calls[: last + 1])) for last in range(len(calls))]
    journal.bind("settings", lineage, "other settings (budget, until, method, engine or sampler)")
    return journal


def _identity(value: Any) -> str:
    """A digest that later releases reach too.

    It passes over options at their defaults, what a removal has fitted, and how a table is held.
    """
    if isinstance(value, Table):
        return digest(input_digests(value.data), background_digest(value))
    if isinstance(value, tuple):
        return digest([_identity(item) if is_record(item) else item for item in value])
    if not is_record(value) or isinstance(value, UserFunction):
        return digest(value)
    given = {} if isinstance(value, Removal) else changed_fields(value)
    options = [(name, _identity(given[name])) for name in sorted(given)]
    return digest(value.__class__.__name__, options)


def check_initial(
    evaluator: Evaluator, problem: Problem, requests: Sequence[Request], noisy: bool
) -> None:
    """Every explained row is asked again, and one input of the background."""
    own, shared = requests
    known = [request.values[request.known] for request in requests if request.known.any()]
    if not known:
        return
    noise = noise_bound(np.concatenate(known)) if noisy else 0.0
    questions = about_inputs(own.query, explained_rows(problem) & own.known, own.values, noise)
    if shared.known.any():
        questions.append(about_request(shared, noisy)[-1])
    _require_same_model(evaluator, questions)


def check_rounds(evaluator: Evaluator, record: Record, games: Container[int]) -> None:
    """Two models may agree on the initial evaluations, so some answers of a round are tried too.

    `games` had answers in the file before this call, whose own need no check.
    """
    assert evaluator.journal is not None
    initial = digest(record.shared, [run.initial for run in record.runs])
    evaluator.journal.bind("model", [initial], "another model")
    for index, run in enumerate(record.runs):
        if run.reason == "interrupted" and index in games:
            questions = about_next_round(evaluator, Task.of(record, index, run), index, run)
            if questions:  # several rows have had a question each, and get one fewer here
                fewer = questions[1:] if len(record.runs) > 1 else ()
                return _require_same_model(evaluator, fewer or questions)
    return None


def about_next_round(evaluator: Evaluator, task: Task, index: int, run: Run) -> list[Question]:
    """Questions on what is already known of the run's next round, for each function in it."""
    with one_thread:
        step = task.ask(run)
    requests = evaluator.requests(
        step.queries if step else (), (index, len(run.history)), run.pending
    )
    known = {
        request.query.function is None: request
        for request in reversed(requests)
        if request.known.any()
    }
    return [question for one in known.values() for question in about_request(one, task.game.noisy)]


def _require_same_model(evaluator: Evaluator, questions: Sequence[Question]) -> None:
    assert evaluator.journal is not None
    why = contradiction(evaluator.model, questions, evaluator.batch_size) if questions else None
    if why:
        evaluator.journal.refuse(
            f"belongs to a call with another model, or with a random one that needs noisy=True: "
            f"{why}"
        )
