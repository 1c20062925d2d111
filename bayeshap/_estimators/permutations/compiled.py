"""Permutations on a compiled model, whose margin is the control variate."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeshap._backends.compiled import CompiledModel, compiled_of
from bayeshap._core.evidence import Permutations
from bayeshap._core.posterior import Posterior
from bayeshap._core.query import Cells, Query, Step, answer_to, traced
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.permutations.control_variate import ControlVariate, Fit
from bayeshap._estimators.permutations.margin import Margins
from bayeshap._games.base import Game
from bayeshap._games.local import LocalGame
from bayeshap._games.prefixes import Prefixes
from bayeshap._games.targeted import TargetedProblem


class MarginControl(ControlVariate):
    """Should `refine` be handed the model behind a function, it goes on without the control."""

    game: LocalGame
    cheap = True

    def __init__(self, game: Game, under_rule: bool) -> None:
        self.compiled = compiled = compiled_of(game)
        if compiled is not None and compiled.control is not None and under_rule:
            # Beside the control variate, the regression over background rows takes longer than
            # the permutations that it saves. It is still worth having where a budget is spent.
            game = copy.copy(game)
            game.population = replace(game.population, covariates=None)
        super().__init__(game)

    def start(self) -> Margins | None:
        if self.compiled is None or (control := self.compiled.control) is None:
            return None
        means = self._own(control.means[self.game.row][:, self.game.players])
        return Margins(np.empty((0, *means.shape[1:])), control.labels, means)

    def along(
        self, evidence: Permutations, prefixes: Prefixes, ranks: Ints, exact: bool
    ) -> Step[Permutations]:
        compiled, held = self.compiled, evidence.control
        if compiled is not None and compiled.leaves is not None and not compiled.leaves.affordable:
            step = self._exact_for_each(compiled, prefixes)
            return step.then(lambda found: evidence.extended(prefixes.rows, ranks, found))
        if compiled is None or not self._continues(held):
            return super().along(replace(evidence, control=None), prefixes, ranks, exact)
        step, slopes = self._along(compiled, prefixes), compiled.control.slopes[self.game.row]
        slopes = self._own(slopes)[compiled.control.labels[prefixes.rows]]

        def finish(answers: Sequence[Floats]) -> Permutations:
            totals = self.game.population.totals[prefixes.rows]
            moves = self._margin_totals(compiled, prefixes.rows)
            contributions = prefixes.contributions(answers[0][:, : totals.shape[1]], totals)
            margins = prefixes.contributions(answers[0][:, totals.shape[1] :], moves)
            controls = margins * slopes if moves.shape[1] == 1 else margins @ slopes
            longer = replace(held, controls=np.concatenate([held.controls, controls]))
            return replace(evidence.extended(prefixes.rows, ranks, contributions), control=longer)

        return Step(step.queries, finish)

    def _continues(self, held: Margins | None) -> bool:
        """Whether this is the control that the evidence holds. A saved result's may have had other
        slopes, and its known mean would then be wrong for new rounds."""
        own = self.start()
        if held is None or own is None or not np.array_equal(held.clusters, own.clusters):
            return False
        gap = np.abs(held.control_means - own.control_means).max()
        return bool(gap <= 1e-6 * np.abs(own.control_means).max())

    def can_flip(self, evidence: Permutations) -> bool:
        leaves = None if self.compiled is None else self.compiled.leaves
        return leaves is None or leaves.affordable

    def at(self, evidence: Permutations, size: int, cells: Cells) -> Step[Floats]:
        compiled = self.compiled
        if compiled is None or not self._continues(evidence.control):
            return super().at(evidence, size, cells)
        row, owners = compiled.rows[self.game.row], self._places[compiled.owners]
        slopes, labels = self._own(compiled.control.slopes[self.game.row]), compiled.control.labels

        def evaluate(parts: Sequence[tuple[Ints, Bools]]) -> Floats:
            rows, coalitions = (np.concatenate(each) for each in zip(*parts, strict=True))
            margins = compiled.mixer.mixed(
                row, rows, coalitions.take(owners, axis=1) | (owners < 0)
            )
            controls = np.einsum("ns,nsk->nk", margins, slopes[labels[rows]])
            return np.hstack([self._own(compiled.outputs(margins)), controls])

        step, k = answer_to(Query(size, cells, list, evaluate)), self.game.empty.shape[1]
        return Step(traced(step.then(lambda found: found[:, :k]), cells).queries, step.finish)

    def fit(self, evidence: Permutations, plain: Fit, has_priors: bool) -> Posterior:
        fit = plain(evidence)
        if has_priors or evidence.control is None:
            return fit
        # The exact margin shows that a player is unused, which a sample can only suggest.
        unused = np.asarray(~evidence.control.control_means.any(axis=(0, 2)))
        if evidence.flips is not None:
            moved = evidence.flips.contributions.any(axis=1)
            unused[np.arange(len(unused)).repeat(evidence.flips.counts)[moved]] = False
        if unused.any():
            unused[unused] = ~evidence.contributions[:, unused].any(axis=(0, 2))
        return _known_null(fit, unused) if 0 < unused.sum() < len(unused) else fit

    def _own(self, values: Floats) -> Floats:
        """From a last axis of the explained outputs, this row's."""
        problem = self.game.problem
        if isinstance(problem, TargetedProblem) and values.shape[-1] > 1:
            return values[..., [problem.targets[self.game.row]]]
        return values

    @cached_property
    def _places(self) -> Ints:
        """Each of the problem's players among this game's, or -1; and then -1 for FIXED."""
        places = np.full(len(self.game.problem.feature_names) + 1, -1, np.intp)
        places[self.game.players] = np.arange(self.game.n_players)
        return places

    def _along(self, compiled: CompiledModel, prefixes: Prefixes) -> Step[Floats]:
        """Its query's answers are each coalition's outputs, and then its margins."""
        row, owners = compiled.rows[self.game.row], self._places[compiled.owners]

        def evaluate(parts: Sequence[tuple[Prefixes, int, int]]) -> Floats:
            margins = np.concatenate([compiled.mixer.along(row, owners, *part) for part in parts])
            return np.hstack([self._own(compiled.outputs(margins)), margins])

        query = Query(prefixes.size, lambda start, stop: (prefixes, start, stop), list, evaluate)
        k = self.game.empty.shape[1]
        return traced(answer_to(query).then(lambda found: found[:, :k]), prefixes.cells)

    def _margin_totals(self, compiled: CompiledModel, background_rows: Ints) -> Floats:
        row, empty = self.game.row, compiled.background_margins[background_rows]
        if self.game.problem.players.has_fixed:
            empty = compiled.mixer.mixed(compiled.rows[row], background_rows, compiled.owners < 0)
        totals: Floats = compiled.margins[row] - empty
        return totals

    def _exact_for_each(self, compiled: CompiledModel, prefixes: Prefixes) -> Step[Floats]:
        """A background row's exact values, in place of a permutation and at its price."""
        leaves, game, n = compiled.leaves, self.game, len(prefixes)
        assert leaves is not None

        def evaluate(parts: Sequence[Ints]) -> Floats:
            rows = np.concatenate(parts)
            values = leaves.against_each(compiled.cells[game.row], rows)[:, game.players]
            return self._own(values @ compiled.matrix).reshape(len(rows), -1)

        price = prefixes.size // max(n, 1)
        query = Query(n, lambda start, stop: prefixes.rows[start:stop], list, evaluate, price)
        shape = (n, game.n_players, game.empty.shape[1])
        return answer_to(query).then(lambda found: found.reshape(shape))


def _known_null(fit: Posterior, null: Bools) -> Posterior:
    """What those players were given goes to the others, in proportion to their variances."""
    shares = (fit.spread.T**2 + 1e-300) * ~null
    moved = np.diag(~null) + (shares / shares.sum(axis=1, keepdims=True))[:, :, None] * null
    mean = np.einsum("kij,jk->ik", moved, fit.mean)
    return replace(fit, mean=mean, scale=moved @ fit.scale @ moved.swapaxes(1, 2))
