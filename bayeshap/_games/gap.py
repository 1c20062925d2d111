"""The gap between two groups' mean predictions, as a game on the model's features."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeshap._core.population import Covariates, Population
from bayeshap._core.posterior import DATA_ROWS, Posterior
from bayeshap._core.query import Cells, Query, Step, answer_to
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.base import Game, Sides
from bayeshap._games.description import Description
from bayeshap._games.local import DerivedProblem
from bayeshap._games.prefixes import Prefixes
from bayeshap._models.model import Outputs


@dataclass(frozen=True)
class PeopleError:
    """The error of having only this sample of people: a Student-t about zero."""

    scale: Floats  # (d, d)
    dof: Floats  # (d,)


@dataclass(frozen=True)
class GapProblem(DerivedProblem):
    """v(S) is the first group's mean of the local game's v(S), less the second group's.

    So each value is the gap between the groups' mean Shapley values of that feature.
    """

    n_first: int  # the rows of the first group, which come before those of the second
    people: PeopleError | None = None  # set where the target is the population behind these people

    def describe(self, outputs: Outputs) -> Description:
        whom = "the population behind these people" if self.people else "this data set alone"
        return replace(
            self.predictions.describe(outputs),
            kind="gap",
            ends="The gap: {} with no features, {} with all.",
            covers=f"the coalitions, background rows and data rows not tried, for {whom}",
            rows=None,
        )

    def initial_queries(self) -> tuple[Query, Query]:
        """The rows alone: the background's predictions cancel."""

        def cells(start: int, stop: int) -> tuple[Ints, Ints, Bools]:
            rows = np.arange(start, stop)
            return rows, 0 * rows, np.ones((len(rows), len(self.feature_names)), bool)

        return self.predictions.query(len(self.predictions), cells), self.predictions.query(
            0, cells
        )

    def game(self, index: int, own: Floats, shared: Floats, noisy: bool) -> Game:
        return GapGame(self, own)


class GapGame(Game):
    """The game's rows are pairs of data rows, one of each group, against one background row.

    That row is drawn anew for each permutation, so the game is noisy, and never enumerated. But it
    cancels at the two ends, so each pair's total is known.
    """

    price = 2

    def __init__(self, problem: GapProblem, scores: Floats, pairs: Ints | None = None) -> None:
        self.people = problem.people
        self.problem, self.scores = problem.predictions, scores[:, 0]
        self.players = np.arange(len(problem.feature_names))
        self.noisy = self.n_players > 1
        self.pairs, self.weights = _pairs(self.scores, problem.n_first)
        if pairs is not None:
            self.pairs, self.weights = pairs, None
        self.full = scores[self.pairs[:, 0]] - scores[self.pairs[:, 1]]
        self.empty = np.zeros_like(self.full)

    @cached_property
    def population(self) -> Population:
        levels = np.zeros(self.n_players, int)
        covariates = Covariates(lambda rows: self._differences[rows], levels, {})
        return Population(self.full, self.weights, covariates, np.zeros(self.n_players))

    @cached_property
    def _differences(self) -> Floats:
        """(pairs, d) between the pair's cells, with a level standing for its mean prediction."""
        table, columns = self.problem.table, [own[0] for own in self.problem.players.members]
        cells = table.row_numbers(slice(None))[:, columns]
        for j in np.flatnonzero(table.levels[columns]):
            codes = cells[:, j].astype(int) + 1
            cells[:, j] = (np.bincount(codes, self.scores) / (np.bincount(codes) + 1e-9))[codes]
        cells[np.isinf(cells)] = np.nan
        apart = np.nan_to_num(cells[self.pairs[:, 0]] - cells[self.pairs[:, 1]])
        size = np.sqrt((apart**2).mean(axis=0))
        scaled: Floats = apart / np.where(size > 0, size, 1)
        return scaled

    def widened(self, posterior: Posterior) -> Posterior:
        if self.people is None:
            return posterior
        return posterior.with_error(self.people.scale[None], self.people.dof[:, None], DATA_ROWS)

    def prefixes(self, rows: Ints, ranks: Ints) -> Prefixes:
        return Prefixes.along(rows, ranks, None, with_ends=False)

    def ask_prefixes(self, prefixes: Prefixes) -> Step[Sides]:
        partners = np.repeat(self._partners(prefixes.rows, prefixes.places), prefixes.costs)
        step = self._against(partners, prefixes.cells)
        totals = self.full[prefixes.rows]
        return step.then(
            lambda v: (prefixes.contributions(v, totals), prefixes.half_gaps(v, totals / 2))
        )

    def ask(self, size: int, cells: Cells) -> Step[Floats]:
        return self._against(self._partners(*cells(0, size)), cells)

    def _partners(self, rows: Ints, plans: Any) -> Ints:
        """A background row for each. The round's plan comes from the seed, and so these do too."""
        digest = hashlib.blake2b(rows.astype("<i8").tobytes() + plans.tobytes()).digest()
        rng = np.random.default_rng(list(digest[:16]))
        return rng.choice(self.problem.table.n_background, len(rows), p=self.problem.weights)

    def _against(self, partners: Ints, cells: Cells) -> Step[Floats]:
        def inputs(start: int, stop: int) -> tuple[Ints, Ints, Bools]:
            cell, side = np.divmod(np.arange(start, stop), 2)
            rows, coalitions = cells(int(cell[0]), int(cell[-1]) + 1)
            own = cell - cell[0]
            return self.pairs[rows[own], side], partners[cell], coalitions[own]

        step = answer_to(self.problem.query(2 * len(partners), inputs))
        return step.then(lambda values: values[0::2] - values[1::2])


def _pairs(scores: Floats, n_first: int) -> tuple[Ints, Floats]:
    """Pairs (n, 2) of rows at like quantiles, weighted so that a group's rows count alike."""
    m, n = n_first, len(scores) - n_first
    edges = np.union1d(np.arange(m + 1) * n, np.arange(n + 1) * m)
    first = np.argsort(scores[:m], kind="stable")[edges[:-1] // n]
    second = m + np.argsort(scores[m:], kind="stable")[edges[:-1] // m]
    return np.column_stack([first, second]), np.diff(edges) / (m * n)
