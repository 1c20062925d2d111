"""Sampled second differences: unbiased estimates of the index against single background rows.

A draw is a background row and a coalition S that holds each player with one chance q, uniform
from 0 to 1. For a pair, v(S + i + j) - v(S + i) - v(S + j) + v(S) then has the index as its mean,
where S leaves out i and j. The same difference at the complement is averaged with it. The pairs of
a draw share S and its single flips, so each costs two more evaluations.

A draw takes each pair with the chance min(1, the pair's rate * the sizes of its two gaps).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeshap._core.feature_pairs import n_pairs, pair_members
from bayeshap._core.query import Step
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.interactions.gaps import CHUNK_CELLS, Gaps
from bayeshap._games.base import Game

ROUNDING = 1e-14  # of the terms' absolute sum: a smaller difference is zero
LEAST_SHARE = 0.15  # no pair is taken to be less in doubt than this share of the typical one


@dataclass(frozen=True)
class Differences:
    rows: Ints  # (m,) each draw's background row
    lopsided: Floats  # (m,) the mean of z_i z_j over its moving players, less the expected 1 / 3
    counts: Ints  # (rounds,) the draws of each
    rates: Floats  # (rounds, p)
    draws: Ints  # (e,) the draw that each difference is from
    pairs: Ints  # (e,)
    values: Floats  # (e, k)
    cost: int  # in evaluations

    @classmethod
    def none(cls, d: int, k: int) -> Self:
        empty = np.empty(0, np.int32)
        rates = np.empty((0, n_pairs(d)))
        return cls(empty, np.empty(0), empty, rates, empty, empty, np.empty((0, k)), 0)

    def __len__(self) -> int:
        return len(self.rows)

    def joined(self, more: Self) -> Self:
        return type(self)(
            np.concatenate([self.rows, more.rows]),
            np.concatenate([self.lopsided, more.lopsided]),
            np.concatenate([self.counts, more.counts]),
            np.concatenate([self.rates, more.rates]),
            np.concatenate([self.draws, more.draws + len(self)]),
            np.concatenate([self.pairs, more.pairs]),
            np.concatenate([self.values, more.values]),
            self.cost + more.cost,
        )


def draw_price(moving: float | Ints) -> Floats:
    """The inputs of a draw that takes every pair of so many players."""
    return np.asarray(moving * (moving + 1.0) + 2)


def rates_for(gaps: Gaps, doubt: Floats | None) -> Floats:
    """(p,) Neyman's allocation, for the variance `doubt` of each pair's differences.

    Low rates give more draws, and each draw pays for its single flips. The rates' common factor
    is the one that minimises the summed variance times the cost.
    """
    mass = gaps.mass
    if doubt is None or not doubt @ mass > 0:
        return np.full(len(mass), 2.0 if doubt is None else 1.0)
    doubt = doubt / (doubt @ mass / mass.sum()) + LEAST_SHARE**2
    sd = np.exp(np.round(4 * np.log(doubt)) / 8)  # coarse, so that rounding can't change a choice
    factors = 2.0 ** np.arange(-6, 4, 0.5)
    chances = np.minimum(np.outer(factors, sd), 1)
    cost = 1 + gaps.chances @ gaps.moving + chances @ mass
    rates: Floats = factors[np.argmin((sd**2 / chances) @ mass * cost)] * sd
    return rates


def ask_differences(
    game: Game, gaps: Gaps, rates: Floats, allowance: int, rng: np.random.Generator
) -> Step[Differences] | None:
    """As many draws as cost at most `allowance`, or None if not even one does."""
    d, (first, second) = game.n_players, pair_members(game.n_players)
    usual = 2 * (1 + gaps.chances @ gaps.moving + np.minimum(rates, 1) @ gaps.mass) * game.price
    # Pairs are drawn for each row in turn until the allowance is spent, so some rows are spare.
    rows, shares = _spread_out(gaps, int(1.5 * allowance / usual) + 8, rng)
    coalitions = rng.random((len(rows), d)) < shares[:, None]
    parts, spent, step = [], 0, max(CHUNK_CELLS // len(rates), 1)
    for start in range(0, len(rows), step):
        sizes = gaps.sizes(rows[start : start + step])
        chances = rates * sizes[:, first] * sizes[:, second]
        draws, pairs = np.nonzero(rng.random(chances.shape) < chances)
        flipped = np.zeros(sizes.shape, bool)
        flipped[draws, first[pairs]] = flipped[draws, second[pairs]] = True
        inputs = flipped.any(axis=1) + flipped.sum(axis=1) + np.bincount(draws, None, len(sizes))
        costs = spent + 2 * game.price * inputs.cumsum()
        count = np.searchsorted(costs, allowance, side="right")
        parts.append((draws[draws < count] + start, pairs[draws < count], flipped[:count]))
        if (spent := costs[-1]) > allowance:
            break
    draws, pairs, flipped = (np.concatenate(each) for each in zip(*parts, strict=True))
    if not len(draws):
        return None
    rows, coalitions = rows[: len(flipped)], coalitions[: len(flipped)]
    asked = _ask(game, rows, coalitions, flipped, draws, pairs)
    signs = np.where(coalitions, 1.0, -1.0) * gaps.differs(rows)
    moving = np.abs(signs).sum(axis=1)
    lopsided = (signs.sum(axis=1) ** 2 - moving) / (moving * (moving - 1)) - 1 / 3
    whose = draws.astype(np.int32), pairs.astype(np.int32)
    design = rows, lopsided, np.array([len(rows)]), rates[None], *whose
    return asked.then(lambda values: Differences(*design, values, asked.cost))


def _spread_out(gaps: Gaps, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Rows by their chances, and values of q: each a systematic sample, in a random order."""
    order = rng.permutation(len(gaps.chances))
    ends = gaps.chances[order].cumsum()
    points = (
        np.stack([rng.permutation(count), rng.permutation(count)]) + rng.random((2, 1))
    ) / count
    return order[np.searchsorted(ends, points[0] * ends[-1])], points[1] / 2


def _ask(
    game: Game, rows: Ints, coalitions: Bools, flipped: Bools, draws: Ints, pairs: Ints
) -> Step[Floats]:
    """(e, k) the differences. `flipped` (m, d) marks the players of each draw's pairs."""
    d = game.n_players
    i, j = (members[pairs] for members in pair_members(d))
    # Each input is a draw with two players flipped. Player d is a spare, whose flip does nothing.
    needed = np.column_stack([flipped, flipped.any(axis=1)])
    owners, players = np.nonzero(needed)
    place = needed.cumsum().reshape(needed.shape) - 1
    which = np.concatenate([owners, draws])
    flips = np.concatenate([players, i]), np.concatenate([np.full(len(players), d), j])
    sides = np.pad(np.stack([coalitions, ~coalitions], axis=1), [(0, 0), (0, 0), (0, 1)])

    def cells(start: int, stop: int) -> tuple[Ints, Bools]:
        at, side = np.divmod(np.arange(start, stop), 2)
        inputs = sides.reshape(-1, d + 1).take(2 * which[at] + side, axis=0)
        for player in flips:
            inputs[np.arange(len(at)), player[at]] ^= True
        return rows[which[at]], inputs[:, :d]

    def differences(values: Floats) -> Floats:
        even = (values[0::2] + values[1::2]) / 2
        terms = even[len(owners) :], *(even[place[draws, player]] for player in (i, j, d))
        found = (terms[0] - terms[1]) - (terms[2] - terms[3])
        found[coalitions[draws, i] != coalitions[draws, j]] *= -1
        return np.where(np.abs(found) > ROUNDING * 4 * np.abs(values).max(axis=0), found, 0)

    return game.ask(2 * len(which), cells).then(differences)
