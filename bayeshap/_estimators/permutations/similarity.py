"""In what ways rows are alike, judged by the table and the totals, which cost nothing more."""

from __future__ import annotations

import heapq
import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeshap._core.population import Population
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.permutations.columns import Columns, chunks, once, squash, standardised

MOST_PLAYERS = 16  # whose cells are compared
MINOR = 0.5  # the weight of totals, squares and products, beside that of the cells
BITS = 16  # of a place on the curve
GRID = 64  # steps in a standard deviation: neither rounding nor the output's unit changes a choice


@dataclass(frozen=True)
class Similarity:
    columns: Columns
    players: Ints  # (p,) those whose cells tell most of the totals
    importance: Floats  # (p,) of length 1
    centre: Floats  # (p,) of their squashed cells
    sd: Floats  # (p,)
    totals: Floats  # (rows,) standardised

    def scores(self, rows: Ints) -> Floats:
        """(p + 1, n) those rows' standardised cells, and their totals."""
        scores = np.empty((len(self.players) + 1, len(rows)))
        for part in chunks(len(rows), self.columns.n_players):
            scores[:-1, part] = self.columns.read(rows[part])[1].T[self.players]
        scores[:-1] -= self.centre[:, None]
        scores[:-1] /= self.sd[:, None]
        scores[-1] = self.totals[rows]
        return scores

    def places(self, scores: Floats) -> Ints:
        """(n,) places on a Z-order curve, along which neighbours are alike."""
        widths = [(-width, i, 0) for i, width in enumerate([*self.importance.tolist(), MINOR])]
        heapq.heapify(widths)
        cuts = []
        for _ in range(BITS):  # each bit halves the widest side
            width, side, depth = widths[0]
            heapq.heapreplace(widths, (width / 2, side, depth + 1))
            cuts.append((side, BITS - 1 - depth))
        sides, shifts = np.array(cuts).T
        shares = ((squash(1.6 * scores[sides]) + 1) * 2 ** (BITS - 1)).astype(np.intp)
        places: Ints = 2 ** np.arange(BITS)[::-1] @ (shares >> shifts[:, None] & 1)
        return places

    @cached_property
    def curve(self) -> Ints:
        """(rows,) every row's place. The explained rows of a call mostly share it."""

        def place() -> Floats:
            rows = np.arange(len(self.totals))
            parts = [self.places(self.scores(rows[part])) for part in chunks(len(rows), BITS)]
            return np.concatenate(parts).astype(np.uint16)

        given = (self.totals + 0.0, self.players, self.importance)
        version = zlib.crc32(b"".join(part.tobytes() for part in given))
        return self.columns.latest("curve", version, place).astype(np.uint16, copy=False)

    @cached_property
    def along_curve(self) -> Ints:
        """(rows,) the rows in the order of their places."""
        return self.curve.argsort(kind="stable")

    def traits(self, scores: Floats) -> Floats:
        """(n, 3p + 1) the terms of a rough model of a row's values, each at its likely size."""
        cells, totals, size = scores[:-1], scores[-1:], self.importance[:, None]
        sized = cells * size
        terms = [sized, MINOR * (sized * cells - size), sized * (MINOR * totals), MINOR * totals]
        return np.ascontiguousarray(np.concatenate(terms).T)


@once
def similarity_of(population: Population) -> Similarity | None:
    """A player's importance is the size of its slopes in a ridge regression of the totals."""
    if population.covariates is None:
        return None
    columns = Columns(population.covariates, len(population))
    d, totals = columns.n_players, _leading(population.totals)
    part = slice(None, None, -(-len(population) // int(np.clip(2**17 // d, 64, 1024))))

    def moments() -> Floats:
        cells = columns.read(part)[1]
        return np.stack([cells.mean(axis=0), np.maximum(cells.std(axis=0), 0.02)])

    def ridge() -> Floats:
        cells = (columns.read(part)[1] - centre) / sd
        terms = np.vstack([cells.T, standardised(cells.T**2)])
        left, sizes, right = np.linalg.svd(terms, full_matrices=False)
        solver: Floats = left * (sizes / (sizes**2 + 0.1 * len(cells))) @ right
        return solver

    centre, sd = columns.shared("similarity moments", moments)
    slopes = np.hypot(*(columns.shared("similarity ridge", ridge) @ totals[part]).reshape(2, d))
    importance = np.round(GRID * slopes / (slopes.max() + 1e-6)) + 1
    players = np.argsort(-importance, kind="stable")[:MOST_PLAYERS]
    importance = importance[players] / np.linalg.norm(importance[players])
    return Similarity(columns, players, importance, centre[players], sd[players], totals)


def _leading(totals: Floats) -> Floats:
    """(rows,) the totals of the output that varies most, standardised and on the grid."""
    totals = totals / (np.abs(totals).max() or 1.0)
    spread = totals[:: -(-len(totals) // 1024)].std(axis=0)
    output = int(np.argmax(spread >= 0.99 * spread.max()))
    coarse: Floats = np.round(GRID * standardised(totals[:, output])) / GRID
    return -coarse if coarse[np.argmax(coarse != 0)] < 0 else coarse
