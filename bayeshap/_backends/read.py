"""Whether a call's model is read, and the reading that its rows share with later calls."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from threading import RLock
from typing import Any, TypeVar

import numpy as np

from bayeshap._backends.additive import PREDICTING, Marginal, Unreadable, is_from
from bayeshap._backends.check import (
    MIXES,
    PROBES,
    Encoded,
    Reading,
    batch_of,
    read_model,
    read_rows,
)
from bayeshap._backends.libraries import FORESTS
from bayeshap._backends.transformed import Transformed, through_steps
from bayeshap._backends.wrappers import opened
from bayeshap._core.prepared import Prepared
from bayeshap._core.types import Floats, Ints
from bayeshap._games.local import TableProblem
from bayeshap._games.removal import Removal
from bayeshap._models.estimators import unwrap
from bayeshap._models.links import margin_of
from bayeshap._models.model import Model
from bayeshap._tables.base import Table
from bayeshap._tables.coded import CodedTable
from bayeshap._tables.dense import MatrixTable

T = TypeVar("T")
FEWEST_PROBES = 16
FEW_ROWS = 32
LARGEST = 1e38  # a cell that float32 still holds


@dataclass(frozen=True)
class Read:
    """A checked reading of the model, with the rows of one call."""

    problem: TableProblem
    reading: Reading
    rows: Encoded
    matrix: Floats  # (margins, explained outputs) that of the inverse link
    is_sum: bool  # whether the explained outputs, on the link's scale, are margins @ matrix

    @property
    def has_exact(self) -> bool:
        """Whether they are a sum, and one whose exact values can be computed."""
        return self.is_sum and bool(self.reading.additive.exact[self.margins].all())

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
        if key not in reading.cache and self.problem.path_dependent:
            reading.cache[key] = reading.additive.path_dependent(
                self.owners, n_players, self.margins
            )
        elif key not in reading.cache:
            reading.cache[key] = reading.additive.against(
                reading.background.cells, self.weights, self.owners, n_players, self.margins
            )
        marginal: Marginal = reading.cache[key]
        return marginal


def read(
    problem: TableProblem,
    model: Model,
    budget: int | None,
    batch_size: int,
    prepared: Prepared | None,
) -> Read:
    """Raises `Unreadable`. `model` learns the names of its outputs."""
    _require_open(problem, model)
    table, probes = problem.with_stand_in().table, PROBES
    if budget is not None:
        left = budget - len(model.predicted)
        probes = min(probes, (left - table.n_background - 2 - MIXES) // 2)
    probes *= probes >= FEWEST_PROBES
    # A refusal is kept too, so that later calls do not predict the background for it again.
    refusals = {} if prepared is None or problem.path_dependent else prepared.cache
    if ("refusal", probes) in refusals:
        why, model.checked = refusals["refusal", probes]
        raise Unreadable(why)

    def with_rows(reading: Reading | None) -> tuple[Read, Reading]:
        if reading is None:
            try:
                with _reasoned():
                    reading = read_model(model, table, probes, batch_size)
            except Unreadable as reason:
                refusals["refusal", probes] = str(reason), model.checked
                raise
        elif (rows := _familiar_rows(reading, table)) is not None:
            return seen(reading, rows), reading
        elif problem.path_dependent:  # its stand-in for a background was another call's rows
            cells = reading.coder(batch_of(table, 0, np.arange(table.n_background), False))
            reading = replace(reading, background=Encoded(cells, reading.additive.margins(cells)))
        rows = read_rows(reading, model, table, batch_size)
        if (numbers := _few_numbers(reading, table)) is not None:
            if (missing := reading.cache.get("missing")) is None:
                missing = np.isnan(table.numbers(slice(0, 4096))).any(axis=0)
            reading.cache["missing"] = missing | np.isnan(numbers).any(axis=0)
        return seen(reading, rows), reading

    def seen(reading: Reading, rows: Encoded) -> Read:
        link = model.outputs.link if model.outputs.link in ("logit", "log") else "identity"
        matrix = model.select(reading.link.matrix)
        return Read(problem, reading, rows, matrix, link == reading.link.name)

    return _kept(prepared, ("reading", probes), with_rows)


def _few_numbers(reading: Reading, table: Table) -> Floats | None:
    """The rows, if they are few plain numbers, which go straight to trees' numeric splits."""
    additive, has_steps = reading.additive, any(steps for steps, _, _ in reading.coder.parts)
    if (
        table.n_rows > FEW_ROWS
        or has_steps
        or additive.has_terms
        or not isinstance(table, MatrixTable)
    ):
        return None
    if "numeric" not in reading.cache:
        reading.cache["numeric"] = not additive.categorical.any()
    numbers = table.plain_numbers() if reading.cache["numeric"] else None
    return None if numbers is None else numbers.astype(float)


def _familiar_rows(reading: Reading, table: Table) -> Encoded | None:
    """A later call's rows, if the model need not be asked about them. For a few rows, that takes
    several times as long as their values do.

    The reading was checked on thresholds, and the model is known to be unchanged, so a number can
    tell nothing new. A model may refuse a missing or a huge cell, so it is asked about a huge one,
    and about a missing one until it has answered for one in that column.
    """
    if (numbers := _few_numbers(reading, table)) is None or "missing" not in reading.cache:
        return None
    if (np.abs(numbers) > LARGEST).any() or (np.isnan(numbers) & ~reading.cache["missing"]).any():
        return None
    if isinstance(table, CodedTable) and table.kind == "pandas":  # slow to build, and to code
        cells = reading.coder(numbers[:, table.order])
    else:
        rows = np.arange(table.n_rows)
        cells = reading.coder(batch_of(table, rows, 0 * rows, True))
    return Encoded(cells, reading.additive.margins(cells))


def read_trees(
    problem: TableProblem,
    model: Model,
    budget: int | None,
    batch_size: int,
    prepared: Prepared | None,
) -> Read:
    """As `read`, for the path-dependent game. It has no other path, so a refusal is an error."""
    try:
        seen = read(problem, model, budget, batch_size, prepared)
        if not seen.reading.additive.n_trees:
            raise Unreadable("it has no trees")
        if model.outputs.link == "margin" and is_from(model.final, "sklearn", "IsolationForest"):
            seen = replace(seen, matrix=_to_path_length(model.final), is_sum=True)
        if not seen.is_sum:
            link = seen.reading.link.name
            hint = f" (with link={link!r} it is)" if link in ("logit", "log") else ""
            if model.outputs.link != "margin" and has_raw_score(model.estimator):
                hint = " (its raw score is: pass the estimator itself, and no link)"
            raise Unreadable(f"this output is not a sum of leaves{hint}")
        seen.marginal()
    except Unreadable as reason:
        if reason.__cause__ is not None:  # the rows may be at fault, which the model says best
            rows = np.arange(len(problem))
            model(batch_of(problem.with_stand_in().table, rows, 0 * rows, True), len(rows))
        raise needs_background(str(reason)) from reason.__cause__
    return seen


def _to_path_length(forest: Any) -> Floats:
    """An isolation forest's raw score is its mean path length h, as in shap. Its reading's margin
    is the logarithm of 2 ** (-h / c), where c is the length that is expected of a random point."""
    from sklearn.ensemble._iforest import _average_path_length

    return np.array([-_average_path_length([forest._max_samples]) / np.log(2)])


def needs_background(why: str) -> ValueError:
    return ValueError(
        f"This call needs a background, because {why}. Pass the rows to compare with, usually the "
        f"training set: bs.explain(model, X, background=train). Only a tree model's raw score "
        f"can be explained without one."
    )


def has_raw_score(estimator: Any) -> bool:
    """Whether it has a score other than its prediction. A forest has none."""
    forest = is_from(unwrap(estimator)[1], "sklearn", *(f"{name}Regressor" for name in FORESTS))
    return not forest and margin_of(estimator) is not None


def read_steps(problem: TableProblem, model: Model, prepared: Prepared | None) -> Transformed:
    """Raises `Unreadable`."""
    _require_open(problem, model)
    attempt = partial(through_steps, model, problem.table)
    return _kept(prepared, "transformed background", attempt)


def _kept(prepared: Prepared | None, key: Any, attempt: Callable[[Any], tuple[T, Any]]) -> T:
    """`attempt` takes what an earlier call left, or None, and returns its result and what to leave.

    An `Explainer` drops `prepared` when its model changes, so what was left is never stale.
    """
    with _reasoned():
        if prepared is None:
            return attempt(None)[0]
        with prepared.cache.setdefault("lock", RLock()):  # threads wait for the first one's work
            if (known := prepared.cache.get(key)) is None:
                result, prepared.cache[key] = attempt(None)
                return result
        return attempt(known)[0]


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
    if type(problem.removal) is not Removal and not problem.path_dependent:
        raise Unreadable("the removal is not marginal")
    if problem.gradient is not None:
        raise Unreadable("a gradient was given")
    opened(estimator)
