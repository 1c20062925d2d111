"""What the network learns from: rows, each with its own evaluated pairs of coalitions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.algebra import kernel_mass
from bayeshap._core.query import Query
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.local import TableProblem

Ask = Callable[[Query], Floats]
PAIRS_AT_ONCE = 2**15


@dataclass(frozen=True)
class Examples:
    """A pair is evaluated against one background row, so it is unbiased for the mean game's."""

    coalitions: NDArray[np.uint8]  # (rows, pairs, bytes) packed bits
    background_rows: Ints  # (rows, pairs) the background row of each
    odd: Floats  # (rows, pairs, k) half of v(coalition) - v(complement)


def predictions(problem: TableProblem, ask: Ask) -> Floats:
    """(rows, k) the model's answer for each row."""
    return ask(problem.initial_queries()[0])


def with_neighbours(problem: TableProblem, count: int, rng: np.random.Generator) -> TableProblem:
    """The rows, and copies with some cells from a background row, up to `count` rows in all.

    The model can be asked about any row, so the network need not generalise from few.
    """
    n, d = len(problem), len(problem.feature_names)
    if count <= n:
        return problem
    keep = rng.random((count, d)) > rng.uniform(0.1, 0.5, (count, 1))
    keep[:n] = True
    rows, background_rows = np.arange(count) % n, _draw_background(problem, count, rng)
    query = problem.query(count, lambda start, stop: (rows, background_rows, keep))
    cells = query.assemble([query.part(0, count)])
    return replace(problem, table=problem.table.with_rows(cells))


def evaluated(
    problem: TableProblem,
    pairs: int,
    ask: Ask,
    rng: np.random.Generator,
    advance: Callable[[int], object],
) -> Examples:
    """`pairs` pairs for each row, drawn by the Shapley kernel."""
    n, d = len(problem), len(problem.feature_names)
    mass, parts = kernel_mass(d), []
    for first in range(0, n * pairs, PAIRS_AT_ONCE):
        rows = np.arange(first, min(first + PAIRS_AT_ONCE, n * pairs)) // pairs
        sizes = 1 + rng.choice(len(mass), (len(rows), 1), p=mass / mass.sum())
        coalitions, background_rows = (
            rng.permuted(np.arange(d) < sizes, axis=1),
            _draw_background(problem, len(rows), rng),
        )
        values = ask(_both_sides(problem, rows, background_rows, coalitions))
        parts.append(
            (np.packbits(coalitions, axis=1), background_rows, (values[0::2] - values[1::2]) / 2)
        )
        advance(len(values))
    packed, background_rows, odd = (np.concatenate(each) for each in zip(*parts, strict=True))
    return Examples(
        packed.reshape(n, pairs, -1), background_rows.reshape(n, pairs), odd.reshape(n, pairs, -1)
    )


def _both_sides(
    problem: TableProblem, rows: Ints, background_rows: Ints, coalitions: Bools
) -> Query:
    def cells(start: int, stop: int) -> tuple[Ints, Ints, Bools]:
        pair, side = np.divmod(np.arange(start, stop), 2)
        return rows[pair], background_rows[pair], coalitions[pair] ^ (side == 1)[:, None]

    return problem.query(2 * len(rows), cells)


def _draw_background(problem: TableProblem, count: int, rng: np.random.Generator) -> Ints:
    return rng.choice(problem.table.n_background, count, p=problem.weights).astype(np.int32)
