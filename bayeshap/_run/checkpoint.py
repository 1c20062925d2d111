"""Whether a checkpoint belongs to this call."""

from __future__ import annotations

import os
from collections.abc import Sequence

from bayeshap._core.run import Run
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Problem
from bayeshap._games.substitute import as_given
from bayeshap._models.model import Outputs
from bayeshap._run.digest import digest
from bayeshap._run.evaluate import Evaluator
from bayeshap._run.fingerprint import Question, about_request, contradiction
from bayeshap._run.journal import Journal
from bayeshap._run.record import Record
from bayeshap._run.request import Request
from bayeshap._run.task import Task
from bayeshap._run.threads import one_thread


def open_journal(
    path: str | os.PathLike[str], problem: Problem, outputs: Outputs, calls: Sequence[Settings]
) -> Journal:
    """`calls` ends with this call's settings. It may go on in the file of an earlier one."""
    journal = Journal(path)
    journal.bind("seed", [str(calls[-1].seed)], "another seed")
    journal.bind(
        "data", [digest(as_given(problem))], "other data, or other options for its features"
    )
    journal.bind("output", [digest(outputs.wanted, outputs.link)], "another output or link")
    lineage = [digest(calls[: last + 1]) for last in range(len(calls))]
    journal.bind("settings", lineage, "other settings (budget, until, method, engine or sampler)")
    return journal


def check_initial(evaluator: Evaluator, requests: Sequence[Request], noisy: bool) -> None:
    questions = [about_request(request, noisy)[-1] for request in requests if request.known.any()]
    _require_same_model(evaluator, questions)


def check_rounds(evaluator: Evaluator, record: Record) -> None:
    """Two models may agree on the initial evaluations, so some answers of a round are tried too."""
    assert evaluator.journal is not None
    initial = digest(record.shared, [run.initial for run in record.runs])
    evaluator.journal.bind("model", [initial], "another model")
    places = evaluator.journal.places()
    for index, run in enumerate(record.runs):
        if run.reason == "interrupted" and (index, len(run.history)) in places:
            questions = about_next_round(evaluator, Task.of(record, index, run), index, run)
            if questions:
                return _require_same_model(evaluator, questions)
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
