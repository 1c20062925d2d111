"""Networks that stand in for the model in one row's game, at no cost in evaluations."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeshap._core.evidence import Permutations
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.gradients.evidence import Gradients
from bayeshap._estimators.gradients.network import Examples, Network, Singles, train
from bayeshap._estimators.permutations.allocation import propose_permutations
from bayeshap._estimators.permutations.columns import chunks
from bayeshap._estimators.permutations.fit import fit_permutations
from bayeshap._games.local import LocalGame

MOST_EXAMPLES = 4096  # background rows whose predictions the networks learn
FEWEST_STEPS, MOST_STEPS = 150, 2000  # between these, one step for each gradient
FARTHEST = 8  # an input is cut off at so many of its standard deviations


class Surrogate:
    """Its inputs are the players' columns. A category is a flag for differing from the row."""

    def __init__(self, game: LocalGame) -> None:
        self.game, self.table = game, game.problem.table
        owners = game.problem.players.owners
        self.columns = np.flatnonzero(np.isin(owners, game.players))
        self.owners = np.searchsorted(game.players, owners[self.columns])
        self.numeric = self.table.levels[self.columns] == 0
        self.raw_row = self.table.row_numbers(slice(game.row, game.row + 1))[0, self.columns]
        self.examples = slice(None, None, -(-game.n_rows // MOST_EXAMPLES))

        cells = np.ma.masked_invalid(self._cells(self.examples))
        self.usual = cells.mean(axis=0).filled(0)
        self.row = np.where(np.isfinite(self.raw_row), self.raw_row, self.usual) * self.numeric
        # Centred and scaled as the mixes of the row and the background are.
        apart = cells.filled(self.usual) - self.row
        self.centre = self.row + apart.mean(axis=0) / 2
        spread = np.sqrt(apart.var(axis=0) / 2 + apart.mean(axis=0) ** 2 / 4)
        spread = np.maximum(1.3 * spread, np.abs(apart).max(axis=0) / FARTHEST)
        self.spread = np.where(spread > 0, spread, np.maximum(np.abs(self.row), 1))

    def _cells(self, rows: Ints | slice) -> Floats:
        cells = self.table.numbers(rows)[:, self.columns]
        return np.where(self.numeric, cells, cells != self.raw_row)

    def _inputs(self, cells: Floats) -> Singles:
        scaled = (np.where(np.isfinite(cells), cells, self.usual) - self.centre) / self.spread
        inputs = np.ones((len(cells), len(self.columns) + 1), np.float32)
        inputs[:, :-1] = np.clip(scaled, -FARTHEST, FARTHEST)
        return inputs

    @cached_property
    def _row_inputs(self) -> Singles:
        return self._inputs(self.row[None])

    def _values(self, evidence: Gradients, inputs: Singles) -> Floats:
        values = np.zeros((len(inputs), len(evidence.sizes)))
        for output in np.flatnonzero(evidence.sizes):
            values[:, output] = Network.of(evidence.networks[output], inputs.shape[1])(inputs)
        return values * evidence.sizes

    def _totals(self, evidence: Gradients, inputs: Singles) -> Floats:
        return self._values(evidence, self._row_inputs) - self._values(evidence, inputs)

    def contributions(self, evidence: Gradients, rows: Ints, ranks: Ints) -> Floats:
        """(n, d, k) the surrogate's estimates from those permutations."""
        found = np.zeros((*ranks.shape, len(evidence.sizes)))
        owners = np.append(self.owners, 0)  # the column of ones is the same on both sides
        for part in chunks(len(rows), 4 * len(owners)) if evidence.sizes.any() else ():
            prefixes, theirs = (
                self.game.prefixes(rows[part], ranks[part]),
                self._cells(rows[part]),
            )
            prefixes, inputs = (
                replace(prefixes, rows=np.arange(len(prefixes))),
                self._inputs(theirs),
            )
            values = np.empty((prefixes.size, len(evidence.sizes)))
            for cells in chunks(prefixes.size, 64):
                which, coalitions = prefixes.cells(cells.start, cells.stop)
                mixed = np.where(coalitions[:, owners], self._row_inputs, inputs[which])
                values[cells] = self._values(evidence, mixed)
            found[part] = prefixes.contributions(values, self._totals(evidence, inputs))
        return found

    def trained(
        self, evidence: Gradients, free_permutations: int, rng: np.random.Generator
    ) -> Gradients:
        """With networks fitted to all its gradients, and their own Shapley values estimated."""
        game, theirs = self.game, self._cells(evidence.sites)
        totals = game.population.totals
        points = np.where(evidence.coalitions[:, self.owners], self.raw_row, theirs)
        known = np.isfinite(points) & self.numeric
        steps = np.where(np.isfinite(theirs) & known, self.row - theirs, 0)
        rises = np.einsum("mc,mco->mo", steps, evidence.slopes)
        inputs, cells = self._inputs(points), self._inputs(self._cells(self.examples))
        n_steps = int(np.clip(len(points), FEWEST_STEPS, MOST_STEPS))

        networks = np.zeros((totals.shape[1], Network.size(inputs.shape[1])), np.float32)
        sizes = np.zeros(len(networks))
        for output, total in enumerate(totals.T):
            if output and np.abs(total + totals[:, 0]).max() < 1e-5 * np.abs(total).max():
                networks[output], sizes[output] = networks[0], -sizes[0]
            elif (match := _matching(rises, total[evidence.sites])) is not None:
                source, sign = match
                values = -total[self.examples]
                size = max(values.std(), 0.1 * np.abs(total).mean())
                slopes, mask = np.zeros((2, *inputs.shape), np.float32)
                mask[:, :-1] = known
                slopes[:, :-1] = evidence.slopes[:, :, source] * known * (sign * self.spread / size)
                targets = ((values - values.mean()) / size).astype(np.float32)
                weights = train(Examples(inputs, slopes, mask, cells, targets), n_steps, rng)
                if np.isfinite(weights).all():
                    networks[output], sizes[output] = weights, size
        evidence = replace(evidence, networks=networks, sizes=sizes)
        return self._with_own_values(evidence, free_permutations, rng) if sizes.any() else evidence

    def _with_own_values(
        self, evidence: Gradients, count: int, rng: np.random.Generator
    ) -> Gradients:
        parts = chunks(self.game.n_rows, max(len(self.columns), 64))
        totals = [self._totals(evidence, self._inputs(self._cells(part))) for part in parts]
        population = replace(self.game.population, totals=np.concatenate(totals))
        permutations = Permutations.none(self.game.n_players, len(evidence.sizes))
        rows, ranks = propose_permutations(permutations, population, None, count, rng, True)
        permutations = permutations.extended(rows, ranks, self.contributions(evidence, rows, ranks))
        own = fit_permutations(permutations, population, None)
        return replace(evidence, proxy_mean=own.mean, proxy_scale=own.scale)


def _matching(rises: Floats, totals: Floats) -> tuple[int, int] | None:
    """Which of the gradient's outputs, with which sign, is the gradient of this output, if any.

    Over the points between a background row and the row, the slope along the way between them,
    `rises` (m, outputs), averages to about the difference of their predictions, `totals` (m,).
    """
    size = np.abs(totals).max()
    if size == 0:
        return None
    # Far beyond any true slope; it only keeps the squares finite.
    rises, totals = np.clip(rises, -1e9 * size, 1e9 * size) / size, totals / size
    slope = totals @ rises / (totals @ totals)
    error = np.sqrt(totals**2 @ (rises - np.outer(totals, slope)) ** 2) / (totals @ totals)
    plausible = (abs(slope) > 0.4 - 3 * error) & (abs(slope) < 2.5 + 3 * error) & (error < 10)
    if not plausible.any():
        return None
    source = int(np.argmax(np.where(plausible, np.round(abs(slope) / (error + 1e-3), 6), -1)))
    return source, 1 if slope[source] > 0 else -1
