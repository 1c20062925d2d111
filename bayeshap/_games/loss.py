"""Loss SHAP and Global SHAP: v(S) = -loss(mean prediction given S, label)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np

from bayeshap._core.query import Cells, Step, answer_to, traced
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.base import GROUPS, Game, NestedGame
from bayeshap._games.local import DerivedProblem, TableProblem
from bayeshap._games.losses import LOG_CAUTION, Loss
from bayeshap._models.model import Outputs

# The loss of a mean of g groups is off by a / g + b / g^2 + ... From the mean losses of all 4,
# of any 3 and of any 2 groups, the jackknife removes a, and a second difference measures b.
_SUBSETS = [subset for size in (4, 3, 2) for subset in combinations(range(GROUPS), size)]
_MEANS = np.array([np.isin(range(GROUPS), subset) / len(subset) for subset in _SUBSETS])
_JACKKNIFE = np.repeat([[4, -4], [-3 / 4, 6 / 4], [0, -2 / 6]], [1, 4, 6], axis=0)


@dataclass(frozen=True)
class LossProblem(DerivedProblem):
    """One game for each row."""

    loss: Loss

    per_row: ClassVar[bool] = True
    covers: ClassVar[str] = "the coalitions and background rows not tried"
    title: ClassVar[str] = "Loss SHAP value"
    ends: ClassVar[str] = "Minus the loss: {} with no features, {} with all."

    def __len__(self) -> int:
        return len(self.predictions)

    def take(self, indices: Ints) -> Self:
        return type(self)(self.predictions.take(indices), self.loss.take(indices))

    @property
    def data(self) -> Any:
        return self.predictions.data

    def output_names(self, outputs: Outputs) -> None:
        return None

    def feature_values(self, index: int) -> list[Any] | None:
        return self.predictions.feature_values(index)

    def game(self, index: int, own: Floats, shared: Floats, noisy: bool) -> Game:
        local = self.predictions.game(index, own, shared, noisy)
        game = LossGame(self.predictions, self.loss, np.array([index]), own, shared, local.noisy)
        game.players, game.key = local.players, local.key
        return game


@dataclass(frozen=True)
class GlobalProblem(DerivedProblem):
    """One game, whose rows are the data rows."""

    loss: Loss
    population: bool  # whether the target is the rows' population, or these rows

    title: ClassVar[str] = "Global SHAP value"
    ends: ClassVar[str] = "Minus the mean loss: {} with no features, {} with all."

    @property
    def covers(self) -> str:  # type: ignore[override]
        if self.population:
            return "the coalitions and background rows not tried, and the data rows not collected"
        return "the coalitions, background rows and data rows not tried, for this data set alone"

    def output_names(self, outputs: Outputs) -> None:
        return None

    def game(self, index: int, own: Floats, shared: Floats, noisy: bool) -> Game:
        rows = np.arange(len(self.predictions))
        first = self.predictions.game(0, own[: len(own) // len(rows)], shared, noisy)
        game = LossGame(self.predictions, self.loss, rows, own, shared, first.noisy)
        game.generalises = self.population
        return game


class LossGame(NestedGame):
    possible_cautions = (LOG_CAUTION,)

    def __init__(
        self,
        problem: TableProblem,
        loss: Loss,
        indices: Ints,
        own: Floats,
        shared: Floats,
        noisy: bool,
    ) -> None:
        self.problem, self.loss, self.indices, self.noisy = problem, loss, indices, noisy
        self.players = np.arange(len(problem.feature_names))
        self.price = problem.table.n_background
        initial = own.reshape(len(indices), -1, own.shape[1])
        # (rows or 1, background rows, outputs): with fixed columns each row has its own.
        self.background = initial[:, 1:] if problem.players.has_fixed else shared[None]
        mean = np.average(self.background, axis=1, weights=problem.weights)
        if np.isnan(own).all():  # placeholders, which the user's loss is never shown
            self.full = self.empty = np.zeros((len(indices), 1))
        else:
            self.full = self.value(initial[:, 0], indices)
            self.empty = self.value(np.broadcast_to(mean, initial[:, 0].shape), indices)

    def value(self, predictions: Floats, indices: Ints) -> Floats:
        """(m, 1) minus the loss of each prediction (m, outputs), for the label of its row."""
        if len(indices) == 0:
            return np.empty((0, 1))
        losses, clipped = self.loss(predictions, indices)
        if clipped:
            self.cautions = (LOG_CAUTION,)
        return -losses[:, None]

    def ask(self, size: int, cells: Cells) -> Step[Floats]:
        def values(predictions: Floats) -> Floats:
            means = np.average(predictions, axis=1, weights=self.problem.weights)
            return self.value(means, self.indices[rows_of(size, cells)])

        step = self.predict(size, cells, self.indices, self.price, lambda rows, places: places)
        return traced(step.then(values), cells)

    def predict(
        self, size: int, cells: Cells, indices: Ints, each: int, pick: Callable[[Ints, Ints], Ints]
    ) -> Step[Floats]:
        """(size, each, outputs) each cell's predictions, against the rows `pick(row, place)`."""

        def inputs(start: int, stop: int) -> tuple[int | Ints, Ints, Bools]:
            cell, places = np.divmod(np.arange(start, stop), each)
            rows, coalitions = cells(int(cell[0]), int(cell[-1]) + 1)
            wide = np.zeros((len(rows), len(self.problem.feature_names)), bool)
            wide[:, self.players] = coalitions
            cell -= cell[0]
            own = int(self.indices[0]) if len(self.indices) == 1 else indices[rows][cell]
            return own, pick(rows[cell], places), wide.take(cell, axis=0)

        step = answer_to(self.problem.query(size * each, inputs))
        return step.then(lambda found: found.reshape(size, each, found.shape[1]))

    def on_blocks(self, rows: Ints, size: int, rng: np.random.Generator) -> Game:
        if size == self.price and not self.noisy:
            return WholeBlocks(self, rows)
        # Each group takes one row from each of its strata, which are cut by the prediction.
        order, edges = self._strata
        strata = size // GROUPS
        at = (np.arange(strata) + rng.random((len(rows), GROUPS, strata))) / strata
        return SampledBlocks(self, rows, order[np.searchsorted(edges, at)].reshape(-1, size))

    @cached_property
    def _strata(self) -> tuple[Ints, Floats]:
        """The background rows in order of prediction, and the weight up to each but the last."""
        predictions = self.background.mean(axis=0)
        order = np.argsort(predictions[:, predictions.var(axis=0).argmax()], kind="stable")
        weights = self.problem.weights
        ordered = np.full(self.price, 1 / self.price) if weights is None else weights[order]
        return order, np.cumsum(ordered)[:-1]


class WholeBlocks(Game):
    """Blocks that are the whole background, and so have no bias."""

    def __init__(self, game: LossGame, rows: Ints) -> None:
        self.game, self.rows, self.players, self.price = game, rows, game.players, game.price
        self.empty, self.full = game.empty[rows] * [1, 0], game.full[rows] * [1, 0]

    def ask(self, size: int, cells: Cells) -> Step[Floats]:
        def own(start: int, stop: int) -> tuple[Ints, Bools]:
            rows, coalitions = cells(start, stop)
            return self.rows[rows], coalitions

        return self.game.ask(size, own).then(lambda values: values * [1, 0])


class SampledBlocks(Game):
    """Each row is a data row with a block of background rows, in independent groups."""

    def __init__(self, game: LossGame, rows: Ints, blocks: Ints) -> None:
        self.game, self.indices, self.blocks = game, game.indices[rows], blocks
        self.players, self.price, self.noisy = game.players, blocks.shape[1], game.noisy
        self.full = game.full[rows] * [1, 0]
        whose = rows[:, None] if len(game.background) > 1 else 0
        self.empty = self._values(game.background[whose, blocks], self.indices)

    def ask(self, size: int, cells: Cells) -> Step[Floats]:
        step = self.game.predict(
            size, cells, self.indices, self.price, lambda rows, places: self.blocks[rows, places]
        )
        return step.then(lambda found: self._values(found, self.indices[rows_of(size, cells)]))

    def _values(self, predictions: Floats, indices: Ints) -> Floats:
        """(m, 2) the jackknife's value and its bias, from predictions (m, block, outputs)."""
        groups = predictions.reshape(len(indices), GROUPS, -1, predictions.shape[2]).mean(axis=2)
        means = np.tensordot(_MEANS, groups, (1, 1))
        values = np.hstack([self.game.value(mean, indices) for mean in means])
        # Taken about the plain value, so that equal groups give that very value and no bias.
        found: Floats = (values - values[:, :1]) @ _JACKKNIFE + values[:, :1] * [1, 0]
        return found


def rows_of(size: int, cells: Cells) -> Ints:
    """(size,) each cell's row."""
    parts = [cells(start, min(start + 4096, size))[0] for start in range(0, size, 4096)]
    return np.concatenate([np.empty(0, int), *parts])
