"""Whether a call's model is read, and the reading that its rows share with later calls."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from bayeshap._backends.additive import Marginal, Unreadable, is_from
from bayeshap._backends.check import (
    MIXES,
    PROBES,
    Encoded,
    Reading,
    read_model,
    read_rows,
)
from bayeshap._backends.transformed import (
    Transformed,
    through_steps,
)
from bayeshap._core.types import Floats, Ints
from bayeshap._games.local import TableProblem
from bayeshap._games.removal import Removal
from bayeshap._models.model import Model
from bayeshap._tables.base import Table

T = TypeVar("T")
PREDICTING = ("predict", "predict_proba", "decision_function", "inplace_predict")
FEWEST_PROBES = 16


@dataclass(frozen=True)
class Read:
    """A checked reading of the model, with the rows of one call."""

    problem: TableProblem
    reading: Reading
    rows: Encoded
    matrix: Floats  # (margins, explained outputs) that of the inverse link
    is_sum: bool  # whether the explained outputs, on the link's scale, are margins @ matrix

    @property
    def owners(self) -> Ints:
        """(features,) each one's player."""
        return self.problem.players.owners[self.reading.columns]

    @property
    def weights(self) -> Floats:
        n = self.problem.table.n_background
        return np.full(n, 1 / n) if self.problem.weights is None else self.problem.weights

    @property
    def margins(self) -> Ints:
        """Those that `matrix` uses."""
        return np.flatnonzero(self.matrix.any(axis=1))

    def marginal(self) -> Marginal:
        """The game of `margins`. The reading keeps it, and so the background's counts."""
        reading, n_players = self.reading, len(self.problem.feature_names)
        key = ("marginal", *self.margins.tolist())
        if key not in reading.cache:
            reading.cache[key] = reading.additive.against(
                reading.background.cells, self.weights, self.owners, n_players, self.margins
            )
        marginal: Marginal = reading.cache[key]
        return marginal


def read(
    problem: TableProblem, model: Model, budget: int | None, batch_size: int, cache: dict[Any, Any]
) -> Read:
    """Raises `Unreadable`. `model` learns the names of its outputs."""
    _require_open(problem, model)
    table, probes = problem.table, PROBES
    if budget is not None:
        left = budget - len(model.predicted)
        probes = min(probes, (left - table.n_background - 2 - MIXES) // 2)

    def with_rows(reading: Reading | None) -> tuple[Read, Reading]:
        if reading is None:
            reading = _first_reading(model, table, probes, batch_size, cache)
        rows = read_rows(reading, model, table, batch_size)
        link = model.outputs.link if model.outputs.link in ("logit", "log") else "identity"
        matrix = model.select(reading.link.matrix)
        return Read(problem, reading, rows, matrix, link == reading.link.name), reading

    return _cached(cache, ("reading", probes), with_rows)


def _first_reading(
    model: Model, table: Table, probes: int, batch_size: int, cache: dict[Any, Any]
) -> Reading:
    """A refusal is kept too, so that later calls do not predict the background for it again."""
    if ("refusal", probes) not in cache:
        try:
            with _reasoned():
                return read_model(model, table, probes * (probes >= FEWEST_PROBES), batch_size)
        except Unreadable as reason:
            cache["refusal", probes] = str(reason), model.checked
    why, model.checked = cache["refusal", probes]
    raise Unreadable(why)


def read_steps(problem: TableProblem, model: Model, cache: dict[Any, Any]) -> Transformed:
    """Raises `Unreadable`."""
    _require_open(problem, model)
    return _cached(cache, "transformed background", partial(through_steps, model, problem.table))


def _cached(cache: dict[Any, Any], key: Any, attempt: Callable[[Any], tuple[T, Any]]) -> T:
    """`attempt` takes what an earlier call left, or None, and returns its result and what to leave.
    If it fails on what was left, the model may have been fitted again since."""
    if (known := cache.get(key)) is not None:
        with suppress(Unreadable), _reasoned():
            return attempt(known)[0]
    with _reasoned():
        result, cache[key] = attempt(None)
    return result


@contextmanager
def _reasoned() -> Iterator[None]:
    """Another library's model can fail a reading in any way. If the fault is the model's own or
    the table's, the black-box path meets it too, and reports it as it should be."""
    try:
        yield
    except (Unreadable, MemoryError):
        raise
    except Exception as error:
        text = str(error).partition("\n")[0][:120]
        raise Unreadable(f"reading it failed ({type(error).__name__}: {text})") from error


def _require_open(problem: TableProblem, model: Model) -> None:
    estimator = model.estimator
    if inspect.isroutine(estimator) or not any(hasattr(estimator, name) for name in PREDICTING):
        raise Unreadable("it is a function")
    if type(problem.removal) is not Removal:
        raise Unreadable("the removal is not marginal")
    if problem.gradient is not None:
        raise Unreadable("a gradient was given")
    if estimator is not model.final and not any(
        is_from(estimator, library) for library in ("sklearn", "imblearn")
    ):
        raise Unreadable(f"{type(estimator).__name__} may predict in its own way")
    for part in (estimator, model.final):
        if replaced := [name for name in PREDICTING if name in getattr(part, "__dict__", ())]:
            raise Unreadable(f"its {replaced[0]} has been replaced")
