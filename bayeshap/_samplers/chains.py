"""Which units get the next chains, and in which orders."""

from __future__ import annotations

import numpy as np

from bayeshap._evidence import Chains
from bayeshap._population import Population
from bayeshap._posterior import Posterior
from bayeshap._types import Ints


def least_chains(population: Population) -> int:
    """The fewest chains that give honest intervals."""
    return 8


def next_count(evidence: Chains, population: Population, testing: bool) -> int:
    """How many chains the next round asks for."""
    return max(32, len(evidence) // 2) if testing else max(256, 3 * len(evidence))


def propose_chains(
    evidence: Chains,
    population: Population,
    posterior: Posterior | None,
    count: int,
    rng: np.random.Generator,
    active: bool,
) -> tuple[Ints, Ints]:
    """The units (count,) and ranks (count, d) of the next chains. Any prefix is a valid design."""
    size = len(population)
    if population.weights is None:
        seen = np.bincount(evidence.units, minlength=size)
        turns = seen + np.arange(count // size + 2)[:, None] + rng.random((count // size + 2, size))
        units = np.argsort(turns.ravel())[:count] % size
    else:
        units = rng.choice(size, count, p=population.weights)
    ranks = rng.permuted(np.tile(np.arange(evidence.n_players), (count, 1)), axis=1)
    return units, ranks
