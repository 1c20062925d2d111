"""Loss SHAP and Global SHAP: v(S) = -loss(mean prediction given S, label)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Self

import numpy as np

from bayeshap._core.query import Cells, Step, answer_to, traced
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.base import GROUPS, Game, NestedGame
from bayeshap._games.blocks import Ranked
from bayeshap._games.description import Description
from bayeshap._games.local import DerivedProblem, TableProblem
from bayeshap._games.losses import LOG_CAUTION, Loss
from bayeshap._games.representative import rare_class_caution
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

    def describe(self, outputs: Outputs) -> Description:
        return replace(
            _of_loss(self.predictions.describe(outputs), self.loss),
            kind="loss",
            title="Loss SHAP value",
            ends="Minus the loss: {} with no features, {} with all.",
        )

    def __len__(self) -> int:
        return len(self.predictions)

    def take(self, indices: Ints) -> Self:
        return type(self)(self.predictions.take(indices), self.loss.take(indices))

    def game(self, index: int, own: Floats, shared: Floats, noisy: bool) -> Game:
        local = self.predictions.game(index, own, shared, noisy)
        game = LossGame(self.predictions, self.loss, np.array([index]), own, shared, local.noisy)
        game.players, game.key = local.players, local.key
        return game


@dataclass(frozen=True)
class GlobalProblem(DerivedProblem):
    """One game: the mean of the data rows' games."""

    loss: Loss
    population: bool  # whether the target is the rows' population, or these rows

    def describe(self, outputs: Outputs) -> Description:
        covers = "the coalitions, background rows and data rows not tried, for this data set alone"
        if self.population:
            covers = "the coalitions and background rows not tried, and the data rows not collected"
        return replace(
            _of_loss(self.predictions.describe(outputs), self.loss),
            kind="global",
            ranking="positive",
            title="Global SHAP value",
            ends="Minus the mean loss: {} with no features, {} with all.",
            covers=covers,
            rows=None,
        )

    def game(self, index: int, own: Floats, shared: Floats, noisy: bool) -> Game:
        rows = np.arange(len(self.predictions))
        first = self.predictions.game(0, own[: len(own) // len(rows)], shared, noisy)
        game = LossGame(self.predictions, self.loss, rows, own, shared, first.noisy)
        game.generalises = self.population
        if self.population and not np.isnan(own).all():
            predictions, weights = game.background.mean(axis=0), self.predictions.weights
            game.unrepresentative = rare_class_caution(self.loss, predictions, weights)
        return game


def _of_loss(predictions: Description, loss: Loss) -> Description:
    name = loss.kind if isinstance(loss.kind, str) else "a custom"
    return replace(predictions, output_names=None, game=f"{name} loss and {predictions.game}")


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

        step = self.predict(size, cells, np.arange(self.n_rows), self.price, lambda _, at: at)
        return traced(step.then(values), cells)

    def ask_once(self, size: int, cells: Cells) -> Step[Floats]:
        return self.ask(size, cells)  # it is the predictions that are remembered

    def predict(
        self, size: int, cells: Cells, owners: Ints, each: int, pick: Callable[[Ints, Ints], Ints]
    ) -> Step[Floats]:
        """(size, each, outputs) each cell's predictions.

        A cell's row stands for the data row `owners[row]`, against `pick(row, place)`.
        """

        def pairs(start: int, stop: int) -> tuple[Ints, Bools]:
            cell, places = np.divmod(np.arange(start, stop), each)
            rows, coalitions = cells(int(cell[0]), int(cell[-1]) + 1)
            cell -= cell[0]
            rows = rows.take(cell)
            return owners.take(rows) * self.price + pick(rows, places), coalitions.take(cell, 0)

        ask = self._ask_pairs if self.memo is None else partial(self.memo.ask, self._ask_pairs)
        return ask(size * each, pairs).then(lambda found: found.reshape(size, each, found.shape[1]))

    def _ask_pairs(self, size: int, cells: Cells) -> Step[Floats]:
        """Predictions, for cells whose row is: data row * background rows + background row."""

        def inputs(start: int, stop: int) -> tuple[int | Ints, Ints, Bools]:
            pairs, coalitions = cells(start, stop)
            if self.n_players < len(self.problem.feature_names):
                wide = np.zeros((len(pairs), len(self.problem.feature_names)), bool)
                wide[:, self.players] = coalitions
                coalitions = wide
            if len(self.indices) == 1:
                return int(self.indices[0]), pairs, coalitions
            rows, background_rows = np.divmod(pairs, self.price)
            return self.indices[rows], background_rows, coalitions

        return answer_to(self.problem.query(size, inputs))

    def on_blocks(self, rows: Ints, size: int, rng: np.random.Generator) -> Game:
        if size == self.price and not self.noisy:
            return WholeBlocks(self, rows)
        blocks, shares = np.empty((len(rows), size), np.intp), np.empty((len(rows), size // GROUPS))
        for output in np.unique(outputs := self._leading[rows]):
            ours = outputs == output
            blocks[ours], shares[ours] = self._ranked[output].draw(int(ours.sum()), size, rng)
        return SampledBlocks(self, rows, blocks, shares)

    @cached_property
    def least_block(self) -> int:
        """The median of the sizes that the data rows need, weighted by their squared totals."""
        if np.isnan(self.background).any():  # placeholders
            return 0
        totals = np.abs(self.full - self.empty)[:, 0]
        rows = np.argsort(-totals, kind="stable")[:256]
        sizes = np.empty(len(rows), np.intp)
        for output in np.unique(outputs := self._leading[rows]):
            ours = outputs == output
            sizes[ours] = self._ranked[output].least_sizes(self._probe, self.indices[rows[ours]])
        order = np.argsort(sizes, kind="stable")
        below = np.cumsum((totals[rows[order]] / (totals.max() or 1)) ** 2)
        return int(sizes[order[below.searchsorted(below[-1] / 2)]])

    def _probe(self, predictions: Floats, indices: Ints) -> Floats:
        """The losses of predictions that are no coalition's, and so give no reason to warn."""
        return self.loss(predictions, indices)[0]

    @cached_property
    def _ranked(self) -> list[Ranked]:
        predictions = self.background.mean(axis=0)
        outputs = range(predictions.shape[1])
        return [Ranked.of(predictions, self.problem.weights, output) for output in outputs]

    @cached_property
    def _leading(self) -> Ints:
        """(rows,) the output whose extreme background rows move that data row's loss most."""
        if len(self._ranked) == 1:
            return np.zeros(self.n_rows, np.intp)
        moves = np.zeros((len(self._ranked), self.n_rows))
        for move, ranked in zip(moves, self._ranked, strict=True):
            for mean in ranked.trimmed[:, 0]:
                losses = self._probe(np.tile(mean, (self.n_rows, 1)), self.indices)
                move += np.abs(losses + self.empty[:, 0])
        leading: Ints = np.argmax(moves >= 0.99 * moves.max(axis=0), axis=0)
        return leading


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

    def __init__(self, game: LossGame, rows: Ints, blocks: Ints, shares: Floats) -> None:
        self.game, self.rows, self.blocks, self.shares = game, rows, blocks, shares
        self.players, self.price, self.noisy = game.players, blocks.shape[1], game.noisy
        self.full = game.full[rows] * [1, 0]
        whose = rows[:, None] if len(game.background) > 1 else 0
        self.empty = self._values(game.background[whose, blocks], np.arange(len(rows)))

    def ask(self, size: int, cells: Cells) -> Step[Floats]:
        step = self.game.predict(
            size, cells, self.rows, self.price, lambda rows, places: self.blocks[rows, places]
        )
        return step.then(lambda found: self._values(found, rows_of(size, cells)))

    def _values(self, predictions: Floats, rows: Ints) -> Floats:
        """(m, 2) the jackknife's value and its bias, from predictions (m, block, outputs)."""
        groups = predictions.reshape(len(rows), GROUPS, -1, predictions.shape[2])
        groups = np.einsum("mgsk,ms->mgk", groups, self.shares[rows])
        indices = self.game.indices[self.rows[rows]]
        means = np.tensordot(_MEANS, groups, (1, 1))
        values = np.hstack([self.game.value(mean, indices) for mean in means])
        # Taken about the plain value, so that equal groups give that very value and no bias.
        found: Floats = (values - values[:, :1]) @ _JACKKNIFE + values[:, :1] * [1, 0]
        return found


def rows_of(size: int, cells: Cells) -> Ints:
    """(size,) each cell's row."""
    parts = [cells(start, min(start + 4096, size))[0] for start in range(0, size, 4096)]
    return np.concatenate([np.empty(0, int), *parts])
