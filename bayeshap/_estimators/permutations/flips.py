"""Measuring only the players that are in doubt.

A permutation measures every player. To measure one, it is enough to flip it in a coalition and in
that coalition's complement. If the coalition's size is uniform from 0 to d, the two changes have
the same distribution as the player's contributions along an order and its reverse. So a player
costs two evaluations in a draw, as it does in a permutation, and the draw itself costs two more.

Each player is flipped in the first so many draws of one sequence. Its sample is therefore one that
the sampler could have stopped at, and a player that falls into doubt later reuses the draws.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeshap._core.evidence import Flips
from bayeshap._core.query import Cells, Step
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.permutations.regression import differs_of
from bayeshap._estimators.permutations.screen import curvatures
from bayeshap._games.base import Game

Ask = Callable[[int, Cells], Step[Floats]]

# Every player keeps at least about this share of the sample that permutations of the same cost
# would give it. A player that has looked quiet by luck is then still tried.
FLOOR = 0.25
# Players with equal counts are fitted together, and each such level takes a fit of its own.
MOST_LEVELS = 5
LEVEL_SHARE = 0.035  # of the evaluations: to save a level, it is worth spending so much more
GRID = 2.0 ** (np.arange(1, 81) / 8)  # the growths that a round may have


@dataclass(frozen=True)
class Counts:
    """How often each player has been measured, in permutations and flips together."""

    done: Ints  # (d,)
    prices: Floats  # (d,) the mean evaluations of one flip

    def cost(self, wanted: Floats | Ints) -> Floats:
        """The mean evaluations that would bring the counts up to `wanted` (..., d)."""
        draws = wanted.max(axis=-1) - self.done.max()
        return np.asarray((wanted - self.done) @ self.prices + 2 * draws)

    def wanted(self, growths: Floats, sizes: Floats, least: float, most: float) -> Ints:
        """(d,) the counts after a round of about `least` to `most` evaluations.

        Each count should grow by its factor in `growths`. A round that would cost too much caps
        those factors, and one that would cost too little raises them all. `sizes` (d,), of mean
        1, scales each player's floor.
        """
        top, caps = growths.max(), GRID[:, None]
        options = self.done * np.clip(growths * np.maximum(caps / top, 1), 1, caps)
        # The floor's own cost is left out of the total that it is a share of.
        floors = FLOOR * (options @ self.prices) / self.prices.sum()
        floors = np.minimum(floors[:, None] * sizes, options.max(axis=1, keepdims=True))
        options = np.maximum(options, floors)
        costs = self.cost(options)
        place = max(np.searchsorted(GRID, top), np.searchsorted(costs, least))
        place = min(place, np.searchsorted(costs, most), len(GRID) - 1)
        return self._in_levels(options[place])

    def _in_levels(self, wanted: Floats) -> Ints:
        """Round the counts up to a few levels, by always merging the two that cost least."""
        top = wanted.max()
        coarse = top * 2 ** (np.ceil(8 * np.log2(wanted / top) - 1e-9) / 8)
        coarse = np.where(wanted > self.done, np.ceil(coarse - 1e-9), self.done).astype(np.intp)
        levels, places = np.unique(coarse, return_inverse=True)
        prices = np.bincount(places, self.prices)
        negligible = LEVEL_SHARE * coarse @ self.prices
        while len(levels) > 1:
            costs = prices[:-1] * np.diff(levels)
            lower = int(costs.argmin())
            if len(levels) <= MOST_LEVELS and costs[lower] > negligible:
                break
            prices[lower + 1] += prices[lower]
            levels, prices = np.delete(levels, lower), np.delete(prices, lower)
        return levels[np.searchsorted(levels, coarse)]


def random_coalitions(count: int, d: int, rng: np.random.Generator) -> Bools:
    """(count, d) each holds every player with one chance, which is uniform from 0 to 1. The
    chances are a systematic sample in a random order."""
    chances = (rng.permutation(count) + rng.random()) / max(count, 1)
    return rng.random((count, d), np.float32) < chances[:, None].astype(np.float32)


def ask_flips(
    game: Game,
    old: Flips,
    rows: Ints,
    counts: Ints,
    allowance: int,
    ask: Ask,
    rng: np.random.Generator,
) -> Step[Flips] | None:
    """Bring each player's flips up to `counts`, or as near as `allowance` permits.

    `rows` are those of the new draws. None if no flip that costs anything is affordable.
    """
    d, drawn = len(counts), len(old.rows)
    rows = np.concatenate([old.rows, rows.astype(old.rows.dtype)])
    fresh = np.packbits(random_coalitions(len(rows) - drawn, d, rng), axis=1)
    packed = np.concatenate([old.coalitions, fresh])
    # The flips to make, by player and then by draw. Those of an equal cell are zero, and free.
    more = counts - old.counts
    players = np.arange(d).repeat(more)
    draws = np.arange(len(players)) + (counts - more.cumsum()).repeat(more)
    start = int(draws.min())
    paid = differs_of(game.population, rows[start:], (len(rows) - start, d))[draws - start, players]
    if 2 * (paid.sum() + len(rows) - drawn) > allowance:
        # Scale all the counts down together: a flip is due at its draw's share of its count.
        due, due_draws = (draws + 1) / counts[players], np.arange(drawn + 1, len(rows) + 1)
        dues = np.concatenate([due[paid], due_draws / len(rows)])
        kept = due < np.partition(dues, allowance // 2)[allowance // 2]
        players, draws, paid = players[kept], draws[kept], paid[kept]
        counts = old.counts + np.bincount(players, minlength=d)
        rows, packed = rows[: counts.max()], packed[: counts.max()]
    new = np.arange(drawn, len(rows))
    if not len(new) and not paid.any():
        return None
    # Each input pair is a draw with one player flipped, or with none (player d).
    which = np.concatenate([new, draws[paid]])
    flipped = np.concatenate([np.full(len(new), d), players[paid]])
    # They are asked draw by draw, since a conditional removal is quicker for similar coalitions.
    order = np.argsort(which, kind="stable")
    which, flipped = which[order], flipped[order]

    def cells(first: int, stop: int) -> tuple[Ints, Bools]:
        pairs = slice(first // 2, (stop + 1) // 2)
        coalitions = np.unpackbits(packed[which[pairs]], axis=1, count=d + 1).view(bool)
        coalitions[np.arange(len(coalitions)), flipped[pairs]] ^= True
        both = np.empty((len(coalitions), 2, d), bool)
        both[:, 0] = coalitions[:, :d]
        np.logical_not(coalitions[:, :d], out=both[:, 1])
        wanted = slice(first % 2, first % 2 + stop - first)
        return rows[which[pairs]].repeat(2)[wanted], both.reshape(-1, d)[wanted]

    def extended(values: Floats) -> Flips:
        # Once a round has gone without the control variate, its columns are dropped for good.
        width = min(values.shape[1], old.bases.shape[2])
        asked = values[:, :width].reshape(len(which), 2, width)
        values = np.empty_like(asked)
        values[order] = asked
        bases = np.concatenate([old.bases[..., :width], values[: len(new)]])
        at, player = draws[paid], players[paid]
        changes = values[len(new) :] - bases[at]
        was_in = packed[at, player >> 3] >> (7 - (player & 7)) & 1
        found = np.zeros((len(players), width))
        found[paid] = (changes[:, 0] - changes[:, 1]) * (0.5 - was_in)[:, None]
        starts = counts.cumsum() - counts
        merged, is_old = np.empty((counts.sum(), width)), np.ones(counts.sum(), bool)
        merged[starts[players] + draws], is_old[starts[players] + draws] = found, False
        merged[is_old] = old.contributions[:, :width]
        bent = curvatures(game, rows[drawn:], bases[drawn:, :, : old.curvatures.shape[1]])
        return Flips(rows, packed, bases, np.concatenate([old.curvatures, bent]), counts, merged)

    return ask(2 * len(which), cells).then(extended)
