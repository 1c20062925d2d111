"""Which units get the next chains, and in which orders."""

from __future__ import annotations

import numpy as np

from bayeshap._columns import weights_of
from bayeshap._evidence import Chains
from bayeshap._population import Population
from bayeshap._posterior import Posterior
from bayeshap._strata import EVEN_CHAINS, N_STRATA, RARE, Strata, one_stratum, strata_of
from bayeshap._types import Floats, Ints

MOST_CELLS = 2**23  # chains times players in one round
# A first guess at the variance of a chain in each stratum, up to a factor.
GUESS = np.array([0.7, 1, 1.4, 1, 1.4, 2, 4, 4, 4, 4])
# Drawing a unit twice shows the variance within units. That matters once this share of a stratum
# is seen; from then on every so manyth unit is drawn twice, up to so many in all.
TWINS_FROM, TWINS_EVERY, MOST_TWINS = 0.15, 10, 48


def least_chains(population: Population) -> int:
    """The fewest chains that give honest intervals."""
    return 8


def next_count(evidence: Chains, population: Population, testing: bool) -> int:
    """How many chains the next round asks for. `testing`: a stopping rule looks at each round."""
    n = len(evidence)
    wanted = max(n // 2, 16 if n else 32) if testing else max(5 * n, 64)
    return min(wanted, max(MOST_CELLS // evidence.n_players, n // 4))


def propose_chains(
    evidence: Chains,
    population: Population,
    posterior: Posterior | None,
    count: int,
    rng: np.random.Generator,
    active: bool,
) -> tuple[Ints, Ints]:
    """The units (count,) and ranks (count, d) of the next chains. Any prefix is a valid design.

    Units are drawn by weight without replacement, then round again. Active sampling does that
    within strata, and gives each chain to the stratum where it cuts the variance most.
    """
    drawn = np.bincount(evidence.units, minlength=len(population))
    even = min(max(EVEN_CHAINS - len(evidence), 0), count) if active else count
    units = np.empty(0, np.intp)
    if even:
        everywhere = np.zeros(even, np.uint8)
        units = _draw(population, one_stratum(population), everywhere, drawn, rng, twins=False)
        np.add.at(drawn, units, 1)
    if even < count:
        strata = strata_of(population)
        labels = _allocate(strata, drawn, _variances(strata, posterior), count - even)
        units = np.concatenate([units, _draw(population, strata, labels, drawn, rng, twins=True)])
    return units, _ranks(count, evidence.n_players, rng)


def _variances(strata: Strata, posterior: Posterior | None) -> Floats:
    """(2, strata) the variance that a unit's first chain removes, and that a repeat does."""
    guess = GUESS / (GUESS @ strata.masses)
    hardness = None if posterior is None else posterior.memo.get("hardness")
    if hardness is None:
        return np.stack([guess, guess / 4])
    squares, counts = hardness[:, 0], hardness[:, 1]
    squares = squares + 1e-12 * counts  # below this, differences are rounding
    pooled = squares[0].sum() / (counts[0] @ guess)
    first = (squares[0] + 4 * pooled * guess) / (counts[0] + 4)
    # A stratum that has looked easy may only have hidden its worst units.
    first += 0.2 * first @ strata.masses
    share = (squares[1].sum() + first @ strata.masses / 4) / (
        counts[1] @ first + first @ strata.masses
    )
    repeat = (squares[1] + 8 * share * first) / (counts[1] + 8)
    repeat += 0.1 * repeat @ strata.masses
    # On a coarse grid, so that rounding and the output's unit can't change the choice.
    relative = np.stack([np.maximum(first, repeat), repeat]) / (first @ strata.masses)
    coarse: Floats = np.exp(np.round(8 * np.log(relative)) / 8)
    return coarse


def _allocate(strata: Strata, drawn: Ints, variances: Floats, count: int) -> Ints:
    """(count,) the stratum of each chain: Neyman's allocation, at every prefix."""
    (live,) = np.nonzero(strata.sizes)
    if len(live) == 1:
        return np.full(count, live[0])
    done = np.bincount(strata.labels, drawn, N_STRATA)
    fresh = done + np.bincount(strata.labels, drawn == 0, N_STRATA)  # chains until all are seen
    rates = strata.masses * np.sqrt(variances)
    # Only its own few units can tell of a feature that seldom differs, so they come early.
    rates[0, RARE] = max(rates[0, RARE], 0.15 * rates[0].sum())
    # A stratum's k-th chain takes (rate / k)^2 off the variance, so it is due at time k / rate.
    k = done[live, None] + np.arange(count)
    due = (k + 0.5) / np.where(k < fresh[live, None], rates[0, live, None], rates[1, live, None])
    due[k == 0] = 0
    order = np.argsort(due.ravel(), kind="stable")[:count]
    return live[order // count]


def _draw(
    population: Population,
    strata: Strata,
    labels: Ints,
    drawn: Ints,
    rng: np.random.Generator,
    twins: bool,
) -> Ints:
    """A unit of each of those strata."""
    units, weights = np.empty(len(labels), np.intp), weights_of(population)
    for label in np.flatnonzero(np.bincount(labels)):
        places, members = np.flatnonzero(labels == label), np.flatnonzero(strata.labels == label)
        before = drawn[members]
        if population.weights is None:
            chosen = _in_turn(before, len(places), rng)
        else:
            chosen = _by_weight(before, weights[members], len(places), rng)
        if twins and not before.all():
            number = np.count_nonzero(before) + np.arange(len(chosen))
            turn, offset = np.divmod(number - int(TWINS_FROM * len(members)), TWINS_EVERY)
            most = max(MOST_TWINS * strata.masses[label], 1)
            twice = (offset == 0) & (turn >= 0) & (turn < most) & (number < len(members) - 1)
            chosen = np.repeat(chosen, 1 + twice)[: len(places)]
        units[places] = members[chosen]
    return units


def _in_turn(drawn: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Passes in random order, each over the units that are behind."""
    turn, ahead, passes = int(drawn.min()), int(drawn.max()), []
    while count and turn < ahead:
        behind = np.flatnonzero(drawn <= turn)
        passes.append(behind[rng.choice(len(behind), min(count, len(behind)), replace=False)])
        count, turn = count - len(passes[-1]), turn + 1
    whole, part = divmod(count, len(drawn))
    if whole:
        passes.append(rng.permuted(np.tile(np.arange(len(drawn)), (whole, 1)), axis=1).ravel())
    if part:
        passes.append(rng.choice(len(drawn), part, replace=False))
    return np.concatenate(passes)


def _by_weight(drawn: Ints, weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """A unit's k-th chain is due at a uniform time between (k - 1) / weight and k / weight."""
    weights = weights / weights.sum()
    now = drawn.sum() * weights
    # Long enough for `count` arrivals: each unit is at most one behind.
    horizon = drawn.sum() + count + min(len(drawn), count + 10 * np.sqrt(count + drawn.sum()) + 30)
    turns = np.maximum(np.ceil(horizon * weights).astype(np.intp) - drawn, 1)
    units = np.repeat(np.arange(len(drawn)), turns)
    k = drawn[units] + np.arange(len(units)) - np.repeat(np.cumsum(turns) - turns, turns)
    start = np.clip(now[units], k, k + 0.999)
    due = (start + rng.random(len(units)) * (k + 1 - start)) / weights[units]
    first = np.argpartition(due, count - 1)[:count]
    return units[first[np.argsort(due[first])]]


def _ranks(count: int, d: int, rng: np.random.Generator) -> Ints:
    """Uniform permutations. Sorting random keys that end in the index is quicker than shuffling."""
    kind = np.uint32 if d <= 256 else np.uint64
    low = kind((1 << d.bit_length()) - 1)
    keys = rng.integers(0, np.iinfo(kind).max, (count, d), dtype=kind, endpoint=True)
    keys &= ~low
    keys |= np.arange(d, dtype=kind)
    keys.sort(axis=1)
    ranks: Ints = (keys & low).astype(np.min_scalar_type(d))
    return ranks
