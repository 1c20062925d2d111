"""Problems with one game, whose model takes one input for each coalition."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeshap._core.query import Cells, Query, Step, answer_to, traced
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.base import Game, Problem


@dataclass(frozen=True)
class PlainProblem(Problem):
    """A cooperative game. A subclass may turn coalitions into other inputs, such as texts."""

    names: tuple[str, ...]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.names

    @property
    def players(self) -> Ints:
        """The features whose removal changes the input."""
        return np.arange(len(self.names))

    def inputs(self, coalitions: Bools) -> Any:
        """The model's batch for these coalitions, which it may keep or change."""
        return coalitions

    def values(self, answers: Floats) -> Floats:
        """(m, k) the game's values, from the model's answers."""
        return answers

    def model_from(self, given: Any, noisy: bool) -> Any:
        """The function of `inputs`, from the model as the user passes it."""
        return given

    def assemble(self, parts: Sequence[Bools]) -> Any:
        return self.inputs(np.concatenate(parts))

    def initial_queries(self) -> tuple[Query, Query]:
        everyone = np.ones((1, len(self.names)), bool)
        return (
            Query(1, lambda start, stop: everyone, self.assemble),
            Query(1, lambda start, stop: ~everyone, self.assemble),
        )

    def game(self, index: int, own: Floats, shared: Floats, noisy: bool) -> Game:
        return PlainGame(self, own, shared, noisy)


class PlainGame(Game):
    def __init__(self, problem: PlainProblem, full: Floats, empty: Floats, noisy: bool) -> None:
        self.problem, self.noisy, self.answered_ends = problem, noisy, (empty, full)
        self.empty, self.full = problem.values(empty), problem.values(full)
        self.players = problem.players

    def ask(self, size: int, cells: Cells) -> Step[Floats]:
        def part(start: int, stop: int) -> Bools:
            coalitions = cells(start, stop)[1]
            if self.n_players == len(self.problem.names):
                return coalitions
            wide = np.zeros((stop - start, len(self.problem.names)), bool)
            wide[:, self.players] = coalitions
            return wide

        step = answer_to(Query(size, part, self.problem.assemble))
        return traced(step.then(self.problem.values), cells)
