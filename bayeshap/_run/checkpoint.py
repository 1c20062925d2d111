"""Opening a checkpoint, and making sure that its answers came from this call's model."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayeshap._backends.read import Read
from bayeshap._core.run import Run
from bayeshap._core.types import Floats
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Problem
from bayeshap._models.model import Outputs
from bayeshap._run.digest import digest
from bayeshap._run.evaluate import Evaluator, Request, evaluate
from bayeshap._run.fingerprint import (
    Question,
    about_input,
    about_inputs,
    about_request,
    contradiction,
    explained_rows,
    noise_bound,
)
from bayeshap._run.journal.database import Answered, Entry, Journal
from bayeshap._run.journal.input_digests import input_digests
from bayeshap._run.task import Task
from bayeshap._run.threads import one_thread

# Stored inputs that are asked again. Two models that differ on a quarter of the inputs then pass
# for one with a chance of 0.75^24 = 0.001.
ASKED_AGAIN = 24
CLAIM = (-2, 0)  # a place in a checkpoint that no round has
FALSE_ALARM = 1e-4  # the chance that a random model's own checkpoint is refused


@dataclass(frozen=True)
class Checkpoint(os.PathLike[str]):
    """`claim` records a call in a new file, or refuses a file that another call wrote."""

    path: str
    claim: Callable[[Journal, Problem, Outputs, Sequence[Settings]], None]

    def __fspath__(self) -> str:
        return self.path


def open_journal(
    checkpoint: object, problem: Problem, outputs: Outputs, calls: Sequence[Settings], member: int
) -> Journal:
    """The members of a call share one file. `calls` ends with this call's settings."""
    assert isinstance(checkpoint, Checkpoint)
    checkpoint.claim(Journal(checkpoint), problem, outputs, calls)
    return Journal(checkpoint, member)


def bind_reading(journal: Journal, seen: Read) -> None:
    """For a model that is read, the file keeps only the call's identity, to refuse other calls.

    Storing our own evaluations would take ten times as long as repeating them.
    """
    ends = digest(seen.rows.margins, seen.reading.background.margins)
    journal.bind("margins", [ends], "another model")
    if CLAIM[0] not in journal.games():  # a file with no answers is free for any call
        first = seen.rows.margins[:1]
        journal.note([Entry(CLAIM, 0, 0, True, Answered(input_digests(first), first))], False)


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


def check_rounds(evaluator: Evaluator, stored: Iterable[tuple[int, Task, Run]]) -> None:
    """Two models may agree on the initial evaluations, so some answers of a round are tried too.

    `stored` has the rows that had answers in the file before this call.
    """
    for row, task, run in stored:
        if questions := about_next_round(evaluator, task, row, run):
            sample = _sample(evaluator, task, row, run)
            if task.settings.noisy:
                _require_same_model(evaluator, questions)
                return _require_same_distribution(evaluator, sample)
            return _require_same_model(evaluator, (questions + sample)[:ASKED_AGAIN])
    return None


def about_next_round(evaluator: Evaluator, task: Task, index: int, run: Run) -> list[Question]:
    """Two questions for each function of which the run's next round has answers."""
    with one_thread:
        proposal = task.ask(run)
    place = index, len(run.history)
    requests = evaluator.requests(proposal.queries if proposal else (), place, run.pending)
    known = {one.query.function is None: one for one in reversed(requests) if one.known.any()}
    return [question for one in known.values() for question in about_request(one, task.game.noisy)]


def _sample(evaluator: Evaluator, task: Task, index: int, run: Run) -> list[Question]:
    """Questions on stored inputs, chosen without a look at their answers.

    Coalitions of middle size come first, since they separate the most pairs of players. A game's
    first rounds may hold few of those, so its rounds are replayed until there are enough.
    """
    assert evaluator.journal is not None
    replay = replace(evaluator, journal=copy.copy(evaluator.journal))  # which serves answers anew
    plain = task.game.n_rows == task.game.price == 1
    middle: list[Question] = []
    others: list[Question] = []
    with one_thread:
        while len(middle) < ASKED_AGAIN and (proposal := task.ask(run)) is not None:
            requests = replay.requests(proposal.queries, (index, len(run.history)), run.pending)
            for request in (one for one in requests if one.query.function is None):
                query, known = request.query, np.flatnonzero(request.known)
                for at in np.random.default_rng(0).permutation(known)[: 4 * ASKED_AGAIN].tolist():
                    cells = query.origin.cells(at, at + 1) if plain and query.origin else None
                    central = not plain or (cells and abs(cells[1].mean() - 0.5) <= 0.25)
                    question = about_input(query, at, request.values[at], 0.0)
                    (middle if central else others).append(question)
            if len(middle) >= ASKED_AGAIN or not all(one.known.all() for one in requests):
                break
            replay.fill(requests)
            run = task.tell(proposal, [request.values for request in requests])
    return (middle + others)[:ASKED_AGAIN]


def _require_same_model(evaluator: Evaluator, questions: Sequence[Question]) -> None:
    assert evaluator.journal is not None
    why = contradiction(evaluator.model, questions, evaluator.batch_size) if questions else None
    if why:
        evaluator.journal.refuse(
            f"belongs to a call with another model, or with a random one that needs noisy=True: "
            f"{why}"
        )


def _require_same_distribution(evaluator: Evaluator, questions: Sequence[Question]) -> None:
    """A random model answers each input 1, 3 and then 15 times, for as long as there is doubt."""
    assert evaluator.journal is not None
    if not questions:
        return
    queries = [question.step.queries[0] for question in questions]
    answers = [np.concatenate([question.known for question in questions])]
    for repeats in (1, 3, 15):
        while len(answers) <= repeats:
            answers.append(np.concatenate(evaluate(evaluator.model, queries, evaluator.batch_size)))
        chance = _exchangeable(np.stack(answers, axis=1))
        if np.array_equal(answers[0], answers[1]) or (repeats > 1 and chance > 0.1):
            return
    if chance < FALSE_ALARM:
        evaluator.journal.refuse(
            "belongs to a call with another model: its answers differ from this model's by more "
            "than their noise"
        )


def _exchangeable(answers: Floats) -> float:
    """A permutation test's p-value, that each input's first answer is like its others.

    `answers` is (inputs, answers, outputs). The statistic sums the first answers' squared
    deviations. Each input's are divided by their total plus the mean total, so that no one very
    noisy input hides the others.
    """
    squares = ((answers - answers.mean(axis=1, keepdims=True)) ** 2).sum(axis=2)
    totals = squares.sum(axis=1, keepdims=True)
    shares = squares / (totals + totals.mean() + np.finfo(float).tiny)
    n, m = shares.shape
    picks = np.random.default_rng(0).integers(m, size=(int(10 / FALSE_ALARM), n), dtype=np.uint8)
    return float(np.mean(shares[np.arange(n), picks].sum(axis=1) >= shares[:, 0].sum() - 1e-9))
