"""Whether `refine` was given the model that was explained."""

from __future__ import annotations

import numpy as np

from bayeshap._core.answers import Answers
from bayeshap._core.run import Run
from bayeshap._core.types import Floats
from bayeshap._run.checkpoint import about_next_round
from bayeshap._run.evaluate import Evaluator
from bayeshap._run.fingerprint import (
    Question,
    about_fingerprint,
    about_input,
    about_inputs,
    contradiction,
    explained_rows,
    noise_bound,
)
from bayeshap._run.record import Record
from bayeshap._run.task import Task


def require_same_model(record: Record, index: int, task: Task | None, evaluator: Evaluator) -> None:
    """Asks every predicted row again, and up to three more inputs of the run `index`.

    Without its `task`, as for a run that never began, those inputs are from the background.
    """
    predictions = np.concatenate([one.initial for one in record.runs])
    predicted = np.isfinite(predictions).all(axis=1)
    run, rows = record.runs[index], explained_rows(record.problem) & predicted
    known = np.concatenate([run.initial, record.shared])
    own, shared = record.problem.initial_queries()
    noise = 0.0
    if record.settings.noisy:
        noise = 0.0 if task is None else _noise(run, task, known)
        if rows.sum() > 1 or task is None:  # other rows may be noisier than this one
            noise = max(noise, noise_bound(np.concatenate([predictions[predicted], record.shared])))
    questions = about_inputs(own, rows, predictions, noise)
    further = []
    if task is None:
        further = about_inputs(shared, np.arange(shared.size) < 3, record.shared, noise)
    elif run.fingerprint is not None:
        further = [about_fingerprint(task.game, run.fingerprint)]
    elif run.pending:
        further = about_next_round(evaluator, task, index, run)
    if task is not None and (not further or rows.sum() == 1):
        further += _about_background(record, index, known, noise)
    if not questions + further:
        return
    why = contradiction(evaluator.model, questions + further, evaluator.batch_size)
    if why:
        hint = "" if record.settings.noisy else " If it is random, pass noisy=True."
        raise ValueError(
            f"This is not the model that was explained: {why}. Pass the same model, or explain "
            f"this one afresh.{hint}"
        )


def require_same_predictions(now: Answers, before: Answers) -> None:
    """For a result that is made afresh. Rows that either has not predicted are passed over."""
    size = np.nanmax(np.abs(before.prediction - before.base), initial=0)
    if (np.abs(now.prediction - before.prediction) > 1e-5 * size).any():
        raise ValueError(
            "This is not the model that was explained: its predictions for the explained rows "
            "have changed. Pass the same model, or explain this one afresh."
        )


def _about_background(record: Record, index: int, known: Floats, noise: float) -> list[Question]:
    """A question on the initial input whose answer differs most from the row's prediction."""
    if len(known) == 1:
        return []
    own, shared = record.problem.initial_queries()
    at, each = (
        1 + int(np.abs(known[1:] - known[0]).sum(axis=1).argmax()),
        len(record.runs[0].initial),
    )
    query, position = (own, index * each + at) if at < each else (shared, at - each)
    return [about_input(query, position, known[at], noise)]


def _noise(run: Run, task: Task, known: Floats) -> float:
    """A generous bound on the difference between two answers to one input."""
    if (
        run.fit is None
        or not run.fit.trusted
        or not np.array_equal(task.game.full, run.initial[:1])
    ):
        return noise_bound(known)
    # Each 2 d evaluations add about one answer's variance to every value.
    permutations = (run.spent - run.upfront) / (2 * len(run.players) * task.game.price)
    return float(8 * np.sqrt(permutations * (run.fit.std**2).sum(axis=0).max()))
