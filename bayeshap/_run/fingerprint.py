"""Recognising a model, by asking it again for a few answers that were kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from bayeshap._core.nested import find
from bayeshap._core.query import Cells, Query, Step, answer_to
from bayeshap._core.run import Fingerprint
from bayeshap._core.types import Bools, Floats
from bayeshap._games.base import Game, Problem
from bayeshap._models.model import Model
from bayeshap._run.evaluate import Request, evaluate, ranges
from bayeshap._tables.base import Table

CANDIDATES = 256  # the first evaluations of a run, from which its fingerprint is chosen
_QUARTILES: Any = ((0.25, "lower"), (0.5, "linear"), (0.75, "higher"))


def fingerprint_of(
    game: Game, queries: Sequence[Query], answers: Sequence[Floats]
) -> Fingerprint | None:
    """Two of a round's answers, kept because an estimator's evidence may hold only their sums."""
    for query, answer in zip(queries, answers, strict=True):
        if query.size and (origin := query.origin) is not None:
            return _most_telling(game, origin.cells, origin.values([answer])[:CANDIDATES])
    return None


def _most_telling(game: Game, cells: Cells, values: Floats) -> Fingerprint:
    """The two values furthest above and below what the game's ends alone would suggest."""
    rows, coalitions = cells(0, len(values))
    empty = game.empty[rows, -1]
    full = game.full[rows % len(game.full), -1]
    residuals = values[:, -1] - empty - coalitions.mean(axis=1) * (full - empty)
    order = np.argsort(residuals, kind="stable")
    picked = order[[0, -1]] if len(order) > 1 else order
    return Fingerprint(rows[picked], coalitions[picked], values[picked])


@dataclass(frozen=True)
class Question:
    step: Step[Floats]
    known: Floats  # what it gave before
    noise: float = 0.0  # how far chance alone may move that


def about_fingerprint(game: Game, fingerprint: Fingerprint) -> Question:
    step = game.ask(
        len(fingerprint.rows),
        lambda start, stop: (fingerprint.rows[start:stop], fingerprint.coalitions[start:stop]),
    )
    return Question(step, fingerprint.values)


def about_input(query: Query, index: int, known: Floats, noise: float) -> Question:
    one = replace(query, size=1, part=lambda start, stop: query.part(index, index + 1))
    return Question(answer_to(one), known[None], noise)


def require_not_transposed(model: Model, query: Query) -> None:
    """A square answer may be (outputs, inputs). The answer to a single input settles that."""
    if model.may_be_transposed:
        evaluate(model, [replace(query, size=1)], 1)


def explained_rows(problem: Problem) -> Bools:
    """Which of the games' own initial inputs are the explained rows themselves."""
    size = problem.initial_queries()[0].size
    table = next(find(problem, Table), None)  # type: ignore[type-abstract]
    rows = np.zeros(size, bool)
    rows[:: size // (len(problem) if table is None else table.n_rows)] = True
    return rows


def about_inputs(query: Query, wanted: Bools, known: Floats, noise: float) -> list[Question]:
    """Questions on the `wanted` inputs of a query whose answers were `known`."""

    def about(start: int, stop: int) -> Question:
        some = replace(
            query, size=stop - start, part=lambda low, high: query.part(start + low, start + high)
        )
        return Question(answer_to(some), known[start:stop], noise)

    return [about(*ends) for ends in ranges(wanted, len(wanted))]


def about_request(request: Request, noisy: bool, count: int = 2) -> list[Question]:
    """Up to `count` different answers so far, evenly spaced from the lowest to the highest."""
    positions = np.flatnonzero(request.known)
    known = request.values[positions]
    noise = noise_bound(known) if noisy else 0.0
    rising = np.unique(known[:, -1], return_index=True)[1]
    picked = set(rising[np.linspace(0, len(rising) - 1, count).astype(int)].tolist())
    return [about_input(request.query, int(positions[i]), known[i], noise) for i in sorted(picked)]


def noise_bound(answers: Floats) -> float:
    """A bound on how far two noisy answers to one input differ: twice the range of all answers.

    With under 16 answers, or no range, nothing is known, and the bound is infinite.
    """
    spread = float(np.ptp(answers, axis=0).max()) if len(answers) >= 16 else 0.0
    return 2 * spread or np.inf


def contradiction(model: Model, questions: Sequence[Question], batch_size: int) -> str | None:
    """How the model's answers differ from the known ones, beyond rounding and noise."""
    queries = [query for question in questions for query in question.step.queries]
    answers = iter(evaluate(model, queries, batch_size))
    # Near 0 and 1 the logit magnifies rounding, so probabilities are compared.
    shown = expit if model.outputs.link == "logit" else np.asarray
    known = np.concatenate([shown(question.known).ravel() for question in questions])
    # By quartiles, so that one huge prediction hides no change in the others.
    low, middle, high = (np.quantile(known, q, method=m) for q, m in _QUARTILES)
    relative, size = precision(known), max(abs(low), abs(high))
    for question in questions:
        now = question.step.finish([next(answers) for _ in question.step.queries])
        if now.shape != question.known.shape:
            return f"it gives {now.shape[1]} outputs, not {question.known.shape[1]}"
        before = shown(question.known)
        rounding = relative * np.maximum(np.abs(before), size)
        rounding += 1e-3 * np.maximum(np.abs(before - middle), high - low)
        apart = np.abs(shown(now) - before) > rounding
        apart &= np.abs(now - question.known) > question.noise
        if apart.any():
            return (
                f"it gives {now[apart][0]:.6g} for an input that gave "
                f"{question.known[apart][0]:.6g} before"
            )
    return None


def precision(known: Floats) -> float:
    """The relative rounding error to allow: that of long sums in float32.

    Where all the answers fit in half precision, and are not merely round numbers, it is larger.
    """
    short = np.frexp(known)[0] * 2**11 % 1 == 0
    return 2e-2 if short.all() and (known * 16 % 1).any() else 1e-5
