"""Local SHAP: a prediction for each row, against a whole background."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.checks import require_few_players
from bayeshap._core.population import Population
from bayeshap._core.query import Cells, Query, Step, UserFunction, answer_to, traced
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.base import Backend, Game, Problem
from bayeshap._games.conditional.choose import read_removal
from bayeshap._games.description import Description, Rows, TableRows
from bayeshap._games.removal import ByBranches, Removal
from bayeshap._models.model import Outputs
from bayeshap._tables.base import Table
from bayeshap._tables.covariates import Encoding
from bayeshap._tables.players import Players
from bayeshap._tables.read import Inputs

STAND_INS = 32  # rows


@dataclass(frozen=True)
class TableProblem(Problem):
    """v(S) is the mean prediction over the background, with the row's own values for S."""

    table: Table
    players: Players
    weights: Floats | None = None  # (background rows,) positive, adding to 1
    removal: Removal = field(default_factory=Removal)
    gradient: UserFunction | None = None
    # Set only while a call runs, by `on`. No result or file holds one.
    backend: Backend | None = field(default=None, kw_only=True, compare=False, repr=False)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.players.names

    def describe(self, outputs: Outputs) -> Description:
        return replace(
            super().describe(outputs),
            kind="prediction",
            game=self.removal.game,
            covers="the coalitions"
            + " and background rows" * (not self.path_dependent)
            + " not tried",
            assumption=self.removal.caveat,
            rows=Rows.of([TableRows(self.table, self.players)]),
        )

    def __len__(self) -> int:
        return self.table.n_rows

    def take(self, indices: Ints) -> Self:
        return replace(self, table=self.table.take(indices))

    def with_rows(self, rows: Any) -> Self:
        """The problem of the user's new rows, with whatever is known of the background."""
        if self.path_dependent:
            return replace(self, table=_with_background(self._stood_in.with_rows(rows), 0))
        problem = replace(self, table=self.table.with_rows(rows))
        if "encoding" in vars(self):
            vars(problem)["encoding"] = self.encoding.with_table(problem.table)
        return problem

    @property
    def on_table(self) -> TableProblem:
        return self

    @property
    def path_dependent(self) -> bool:
        return isinstance(self.removal, ByBranches)

    def with_stand_in(self) -> Self:
        """Inputs are built from a background. Where there is none, the first rows stand in."""
        return replace(self, table=self._stood_in) if self.path_dependent else self

    @cached_property
    def _stood_in(self) -> Table:
        return _with_background(self.table, STAND_INS)

    def on(self, backend: Backend | None) -> Self:
        problem = copy.copy(self)  # with all that it has cached
        vars(problem).update(backend=backend, encoding=self.encoding)
        return problem

    @property
    def batch_size(self) -> int:
        return self.table.batch_size

    def pick(self, array: NDArray[Any]) -> NDArray[Any]:
        """Of (rows, ..., outputs), the outputs that each row is explained for."""
        return array

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.table, self.players)

    def assemble(self, parts: Sequence[Any]) -> Any:
        if self.backend is not None:
            return self.backend.assemble(parts)
        return self.removal.assemble(self.table, parts)

    def query(
        self, size: int, cells: Callable[[int, int], tuple[int | Ints, Ints, Bools]]
    ) -> Query:
        """`cells(start, stop)` gives the rows, the background rows and the coalitions."""

        def part(start: int, stop: int) -> Any:
            rows, background_rows, coalitions = cells(start, stop)
            keep = self.players.columns(coalitions)
            if self.backend is not None:
                return self.backend.part(rows, background_rows, keep)
            return self.removal.part(self.table, rows, background_rows, keep)

        return Query(size, self.removal.parts(part, size), self.assemble)

    def initial_queries(self) -> tuple[Query, Query]:
        """Each row, and the background. With fixed columns, each row has its own background."""
        d, background_rows = len(self.players.names), self.table.n_background
        each = 1 + background_rows * self.players.has_fixed

        def own(start: int, stop: int) -> tuple[Ints, Ints, Bools]:
            rows, place = np.divmod(np.arange(start, stop), each)
            return rows, np.maximum(place - 1, 0), np.repeat((place == 0)[:, None], d, axis=1)

        def shared(start: int, stop: int) -> tuple[int, Ints, Bools]:
            return 0, np.arange(start, stop), np.zeros((stop - start, d), bool)

        n_shared = 0 if self.players.has_fixed else background_rows
        return self.query(len(self) * each, own), self.query(n_shared, shared)

    def game(self, index: int, own: Floats, shared: Floats, noisy: bool) -> Game:
        empty = own[1:] if self.players.has_fixed else shared
        return LocalGame(self, index, own[:1], empty, noisy)


@dataclass(frozen=True)
class DerivedProblem(Problem):
    """A problem whose values are worked out from the predictions on a table."""

    predictions: TableProblem

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.predictions.feature_names

    @property
    def on_table(self) -> TableProblem:
        return self.predictions

    def on(self, backend: Backend | None) -> Self:
        return replace(self, predictions=self.predictions.on(backend))

    @property
    def batch_size(self) -> int:
        return self.predictions.batch_size

    def initial_queries(self) -> tuple[Query, Query]:
        return self.predictions.initial_queries()


class LocalGame(Game):
    def __init__(
        self, problem: TableProblem, row: int, full: Floats, empty: Floats, noisy: bool
    ) -> None:
        self.problem, self.row, self.full, self.empty = problem, row, full, empty
        self.weights, self.noisy = problem.weights, noisy or problem.removal.random
        self.has_gradient, self.backend = problem.gradient is not None, problem.backend
        # A random removal has nothing to draw for all players or none, unless columns are fixed.
        self._random_ends = noisy or (problem.removal.random and problem.players.has_fixed)
        self.key = problem.table.key(row)
        self.players = np.arange(len(problem.players.names))
        if problem.removal.skips_equal_cells:
            self.players = np.flatnonzero(problem.players.any(problem.table.varies(row)))
        self._all_play = len(self.players) == len(problem.players.names)

    @cached_property
    def population(self) -> Population:
        covariates, row = self.problem.encoding.of(self.row, self.players)
        differs = self._differs if self.problem.removal.skips_equal_cells else None
        totals = self.full - self.empty
        return Population(totals, self.weights, covariates, row, differs, self._random_ends)

    def _differs(self, background_rows: Ints | slice) -> Bools:
        differs = self.problem.players.any(self.problem.table.differs(self.row, background_rows))
        return differs if self._all_play else differs[:, self.players]

    def ask(self, size: int, cells: Cells) -> Step[Floats]:
        def with_row(start: int, stop: int) -> tuple[int, Ints, Bools]:
            background_rows, coalitions = cells(start, stop)
            if not self._all_play:
                wide = np.zeros((len(background_rows), len(self.problem.players.names)), bool)
                wide[:, self.players] = coalitions
                coalitions = wide
            return self.row, background_rows, coalitions

        return traced(answer_to(self.problem.query(size, with_row)), cells)


def table_problem(
    rows: Any,
    background: Any,
    estimator: Any,
    *,
    groups: Mapping[str, Any] | None = None,
    fixed: Any = None,
    background_weights: Any = None,
    removal: Any = "marginal",
    gradient: Callable[[Any], Any] | None = None,
    feature_names: Sequence[str] | None = None,
    axis: Any = None,
) -> TableProblem:
    """The problem that the user's tables and table options describe."""
    inputs = Inputs.of(rows, background, feature_names, estimator, axis)
    players = inputs.players(groups, fixed)
    require_few_players(len(players.names))
    table, weights = inputs.read(background_weights)
    if gradient is not None and not callable(gradient):
        raise TypeError("gradient must be a function from (m, columns) to (m, columns).")
    return TableProblem(
        table,
        players,
        weights,
        read_removal(removal, table, weights),
        None if gradient is None else UserFunction("gradient", gradient),
    )


def path_dependent_problem(
    rows: Any, estimator: Any, groups: Mapping[str, Any] | None, names: Sequence[str] | None
) -> TableProblem:
    """The problem of rows with no background."""
    inputs = Inputs.of(rows, rows, names, estimator)
    players = inputs.players(groups, None)
    require_few_players(len(players.names))
    table, _ = replace(inputs, background=inputs.rows.take(np.zeros(1, int))).read()
    return TableProblem(_with_background(table, 0), players, None, ByBranches())


def _with_background(table: Any, n: int) -> Table:
    """The table with its first n rows as its background."""
    own: Table = replace(table, background=table.rows[:n])
    return own
