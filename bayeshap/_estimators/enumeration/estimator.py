"""Every coalition in every row, summed a tile at a time so that memory stays bounded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import comb

import numpy as np

from bayeshap._core.evidence import Permutations
from bayeshap._core.known import Known
from bayeshap._core.posterior import MOST_DOF, Posterior
from bayeshap._core.query import Step
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.base import MOST_HELD, Estimator
from bayeshap._estimators.permutations.data_rows import with_data_rows

MOST_PAIRS = 2**17  # in one tile
ROUNDING = 1e-14  # a value this small beside the game's range is a null player's


@dataclass(frozen=True)
class Sums:
    """The Shapley sums so far: of the mean game, or of each row if the game generalises."""

    values: Floats  # (1 or rows, d, k), beyond equal shares of the total
    largest: Floats  # (k,) the largest difference seen between a coalition and its complement
    tiles: int
    cost: int  # counting the answers that were known
    known: Known | None = field(default=None, kw_only=True)  # from the sampling that came before


class Enumeration(Estimator[Sums]):
    whole = True

    @cached_property
    def n_pairs(self) -> int:
        return max((1 << self.game.n_players) // 2 - 1, 0)

    @property
    def least(self) -> int:
        return self.n_pairs * self.pair_price

    def to_exact(self, evidence: Sums) -> float:
        return float(self.least - evidence.cost)

    def start(self) -> Sums:
        game = self.game
        totals = game.full - game.empty
        shape = (game.n_rows if game.generalises else 1, game.n_players, totals.shape[1])
        return Sums(np.zeros(shape), np.abs(totals).max(axis=0), 0, 0)

    def propose(
        self, evidence: Sums, posterior: Posterior | None, allowance: int, rng: np.random.Generator
    ) -> Step[Sums] | None:
        if self.n_pairs == 0:
            return Step((), lambda answers: evidence)
        rows, members = self._tile(evidence.tiles)
        coalitions = np.concatenate([members, ~members])

        def cells(start: int, stop: int) -> tuple[Ints, Bools]:
            which, row = np.divmod(np.arange(start, stop), len(rows))
            return rows[row], coalitions.take(which, axis=0)

        size = len(coalitions) * len(rows)
        step = self.game.remembering(evidence.known).ask_once(size, cells)
        cost = evidence.cost + size * self.game.price

        def finish(answers: Sequence[Floats]) -> Sums:
            inside, outside = step.finish(answers).reshape(2, len(members), len(rows), -1)
            added = self._added(evidence, rows, members, inside, outside)
            known = evidence.known if cost < self.least else None
            return replace(added, tiles=evidence.tiles + 1, cost=cost, known=known)

        return Step(step.queries, finish) if step.cost <= allowance else None

    def fit(self, evidence: Sums, previous: Posterior | None, seed: int) -> Posterior:
        game, d = self.game, self.game.n_players
        empty, full = game.ends
        totals = game.full - game.empty if game.generalises else (full - empty)[None]
        values = evidence.values + totals[:, None] / max(d, 1)
        values[np.abs(values) < ROUNDING * evidence.largest] = 0
        posterior = Posterior.certain(values.mean(axis=0))
        if evidence.cost < self.least:
            # A part of the sum bounds nothing, so a run cut short claims only an order of size.
            scale = evidence.largest[:, None, None] ** 2 * (np.eye(d) - 1 / d)
            dof = np.full(posterior.mean.shape, MOST_DOF)
            sources = {"coalitions": float(np.einsum("kjj->", scale))}
            posterior = Posterior(posterior.mean, scale, dof, trusted=False, sources=sources)
        elif game.generalises and d:
            ranks = np.zeros((game.n_rows, d), np.uint8)
            each = Permutations.none(d, 1).extended(np.arange(game.n_rows), ranks, values)
            posterior = with_data_rows(posterior, each, game, stratified=False)
        return self.with_cautions(posterior, previous)

    def _tile(self, number: int) -> tuple[Ints, Bools]:
        """Some rows, and some pairs, each as its member without the last player."""
        game = self.game
        room = max(MOST_HELD // (8 * game.price), 1)  # pairs times rows
        width = min(game.n_rows, room)
        height = self.n_pairs if self.settings.rounds else min(room // width, MOST_PAIRS)
        down, across = divmod(number, -(-game.n_rows // width))
        rows = np.arange(across * width, min((across + 1) * width, game.n_rows))
        codes = np.arange(down * height, min((down + 1) * height, self.n_pairs), dtype="<u8") + 1
        bits = np.unpackbits(
            codes.view(np.uint8).reshape(-1, 8), axis=1, count=game.n_players, bitorder="little"
        )
        return rows, bits.view(bool)

    def _added(
        self, sums: Sums, rows: Ints, members: Bools, inside: Floats, outside: Floats
    ) -> Sums:
        """`inside` and `outside` (pairs, rows, k) are each member's value and its complement's."""
        game, d, gaps = self.game, self.game.n_players, inside - outside
        chance = np.array([1 / (d * comb(d - 1, size)) for size in range(d)])
        size = members.sum(axis=1, keepdims=True)
        shares = np.where(members, chance[size - 1], -chance[size])
        values = sums.values.copy()
        if game.generalises:
            values[rows] += np.tensordot(shares, gaps, (0, 0)).swapaxes(0, 1)
        elif game.weights is None:
            values[0] += shares.T @ gaps.sum(axis=1) / game.n_rows
        else:
            values[0] += shares.T @ (game.weights[rows] @ gaps)
        largest = np.maximum(sums.largest, np.abs(gaps).max(axis=(0, 1)))
        return replace(sums, values=values, largest=largest)
