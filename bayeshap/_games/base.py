"""A problem is what the user asks about. It gives one game for each explained row."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayeshap._core.known import Known, Memo
from bayeshap._core.population import Population
from bayeshap._core.posterior import Posterior
from bayeshap._core.query import Cells, Query, Step
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.description import Description
from bayeshap._games.prefixes import Prefixes
from bayeshap._models.model import Model, Outputs

GROUPS = 4  # a block of background rows is made of this many independent samples
Sides = tuple[Floats, Floats | None]  # each (n, d, k): see `Permutations`


class Backend(ABC):
    """Evaluates mixes of a table's rows sooner than the model itself does. See `_backends`."""

    model: Model  # answers the batches that `assemble` makes, as the user's model would

    @abstractmethod
    def part(self, rows: int | Ints, background_rows: Ints, keep: Bools) -> Any:
        """A part of a batch: `keep` cells (m, columns) from `rows`, others from the background."""

    @abstractmethod
    def assemble(self, parts: Sequence[Any]) -> Any:
        """One batch for `model`."""


class Game(ABC):
    """The weighted mean of one or more games, called rows, on the same players.

    A table's rows are its background rows. A plain game has one row.
    """

    players: Ints  # the features that may matter; coalitions have a column for each of these
    empty: Floats  # (rows, k) each row's value of no player
    full: Floats  # (rows or 1, k) each row's value of all players
    weights: Floats | None = None  # (rows,) adding to 1; None for equal weights
    price: int = 1  # model inputs for one coalition of one row
    key: int = 0  # from the explained row's content; it keys the randomness
    noisy: bool = False  # asking twice may give two answers
    has_gradient: bool = False
    # Whether the rows are a sample of data rows, and the target is their population's mean.
    generalises: bool = False
    cautions: tuple[str, ...] = ()  # what the answers so far give reason to warn of
    possible_cautions: tuple[str, ...] = ()
    unrepresentative: str | None = None  # why the data rows can't speak for their population
    memo: Memo | None = None
    backend: Backend | None = None  # of a row's game, if it runs on one

    @abstractmethod
    def ask(self, size: int, cells: Cells) -> Step[Floats]:
        """(size, k) the value of each cell's coalition in that cell's row."""

    def remembering(self, known: Known | None) -> Self:
        """This game for one round, in which `ask_once` adds to what is known, if that is kept."""
        if known is None:
            return self
        other = copy.copy(self)
        other.memo = Memo(known, self.n_players)
        return other

    def ask_once(self, size: int, cells: Cells) -> Step[Floats]:
        """As `ask`, at no cost for the cells that are remembered."""
        return self.ask(size, cells) if self.memo is None else self.memo.ask(self.ask, size, cells)

    @property
    def known(self) -> Known | None:
        return None if self.memo is None else self.memo.known

    @property
    def n_players(self) -> int:
        return len(self.players)

    @property
    def n_rows(self) -> int:
        return len(self.empty)

    @cached_property
    def population(self) -> Population:
        return Population(self.full - self.empty, self.weights, noisy=self.noisy)

    @property
    def ends(self) -> tuple[Floats, Floats]:
        """The mean game's value of no player and of all, each (k,)."""
        return self._mean(self.empty), self._mean(self.full)

    def widened(self, posterior: Posterior) -> Posterior:
        """With any error that the game knows of, and that no estimator can see."""
        return posterior

    def ask_mean(self, coalitions: Bools) -> Step[Floats]:
        """(m, k) the mean game's value of each coalition."""
        rows = self.n_rows

        def cells(start: int, stop: int) -> tuple[Ints, Bools]:
            which, row = np.divmod(np.arange(start, stop), rows)
            return row, coalitions.take(which, axis=0)

        shape = (len(coalitions), rows, self.empty.shape[1])
        step = self.ask(len(coalitions) * rows, cells)
        return step.then(lambda values: self._mean(values.reshape(shape)))

    def prefixes(self, rows: Ints, ranks: Ints) -> Prefixes:
        """The coalitions along each order and its reverse, without those that change nothing."""
        differs = self.population.differs
        return Prefixes.along(rows, ranks, None if differs is None else differs(rows), self.noisy)

    def ask_prefixes(self, prefixes: Prefixes) -> Step[Sides]:
        """Each permutation's estimate of its row's Shapley values, and its two sides' half gap."""
        totals = self.population.totals[prefixes.rows]
        middles = self.empty[prefixes.rows] + totals / 2
        return self.ask_once(prefixes.size, prefixes.cells).then(
            lambda v: (prefixes.contributions(v, totals), prefixes.half_gaps(v, middles))
        )

    def _mean(self, values: Floats) -> Floats:
        """Over the axis of rows, the last but one. Equal values give that very value."""
        first = values[..., 0, :]
        if values.shape[-2] == 1:
            return first
        apart = values - first[..., None, :]
        mean: Floats = apart.mean(axis=-2) if self.weights is None else self.weights @ apart
        return first + mean


class NestedGame(Game):
    """A game whose value is a nonlinear function of a mean over `price` background rows."""

    @property
    @abstractmethod
    def least_block(self) -> int:
        """The fewest background rows on which the value's bias can be estimated."""

    @abstractmethod
    def on_blocks(self, rows: Ints, size: int, rng: np.random.Generator) -> Game:
        """A game with one row for each of `rows`, which has its own `size` background rows.

        Its first output estimates this game's value, and its second that estimate's bias.
        """


class Problem(ABC):
    """A frozen dataclass of plain data that holds no model, so that a result can keep it."""

    @property
    @abstractmethod
    def feature_names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def initial_queries(self) -> tuple[Query, Query]:
        """What is asked before any round: each game's own inputs in turn, and shared ones.

        The games have equally many of their own, and each is charged for the shared ones too.
        """

    @abstractmethod
    def game(self, index: int, own: Floats, shared: Floats, noisy: bool) -> Game:
        """Game `index`, given the initial evaluations.

        It is first built on answers that are all NaN, to check the budget before any model call.
        So building it must be cheap, and its sizes must not depend on the answers.
        """

    def describe(self, outputs: Outputs) -> Description:
        """All that a result shows of this problem. A subclass replaces the fields that differ."""
        return Description(
            kind="game",
            feature_names=self.feature_names,
            output_names=outputs.explained if len(outputs.names) > 1 else None,
            link=None if outputs.link == "identity" else outputs.link,
        )

    def __len__(self) -> int:
        return 1

    def take(self, indices: Ints) -> Self:
        """The problem of those games alone."""
        return self

    @property
    def on_table(self) -> Any:
        """The `TableProblem` of the predictions that this one is made of, or None."""
        return None

    def on(self, backend: Backend | None) -> Self:
        """This problem, with queries that `backend.model` answers. None gives the user's own."""
        return self

    @property
    def batch_size(self) -> int:
        """The default number of inputs in one model call."""
        return 4096
