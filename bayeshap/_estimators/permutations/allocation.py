"""Which rows get the next permutations, and in which orders."""

from __future__ import annotations

import numpy as np

from bayeshap._core.evidence import Permutations
from bayeshap._core.population import Population
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.permutations.balance import (
    Similarity,
    balanced,
    contrasted,
    neighbours,
    similarity_of,
    spread,
    uniform_ranks,
)
from bayeshap._estimators.permutations.strata import (
    EVEN_PERMUTATIONS,
    EXTREME,
    N_STRATA,
    OUTLYING,
    RARE,
    Strata,
    one_stratum,
    strata_for,
    sums,
)
from bayeshap._estimators.permutations.two_stage import Sampled

# A first guess at the variance of a permutation in each stratum, up to a factor.
GUESS = np.array([0.7, 1, 1.4, 1, 1.4, 2, 4, 4, 4, 4, 16, 64])
# The least share of the permutations for a stratum that is taken with certainty, until all its
# rows are seen. A sample can't speak for these rows, so Neyman's allocation does not apply.
LEAST_SHARES = {RARE: 0.15, OUTLYING: 0.08, EXTREME: 0.08}
# Drawing a row twice shows the variance within rows. That matters once this share of a stratum
# is seen; from then on every so manyth row is drawn twice, up to so many in all.
TWINS_FROM, TWINS_EVERY, MOST_TWINS = 0.15, 10, 48
STRATIFIED_FROM = 24  # so many balanced permutations fill the strata, and need no even start
FEWEST_TO_BALANCE = 64  # candidates: among fewer, the balanced samples are too much alike
POOL = 32  # candidates for each row of a balanced sample


def propose_permutations(
    evidence: Permutations,
    population: Population,
    posterior: Posterior | None,
    count: int,
    rng: np.random.Generator,
    active: bool,
    sure: int | None = None,
    balance: bool = True,
) -> tuple[Ints, Ints]:
    """The rows (count,) and ranks (count, d) of the next permutations. Any prefix is valid.

    Rows are drawn by weight without replacement, then round again. Active sampling does that
    within strata, by Neyman's allocation. Among the first `sure` permutations, which the budget is
    not expected to cut off, it also spreads the rows evenly through each stratum, and gives like
    rows unlike orders. To `balance` the rows as well cuts the error a little, but not the widths.
    """
    sure = count if sure is None else min(sure, count)
    rows = propose_rows(evidence, population, posterior, count, rng, active, sure, balance)
    ranks = uniform_ranks(count, evidence.n_players, rng)
    if active and (similarity := similarity_of(population)) is not None:
        first, second = neighbours(rows[:sure], strata_for(evidence, population), similarity)
        ranks[second] = contrasted(ranks[first], rng)
    return rows, ranks


def propose_rows(
    evidence: Permutations,
    population: Population,
    posterior: Posterior | None,
    count: int,
    rng: np.random.Generator,
    active: bool,
    sure: int,
    balance: bool,
) -> Ints:
    """The rows of `propose_permutations`, which follow those of any flips too."""
    rows = evidence.rows
    if evidence.flips is not None:
        rows = np.concatenate([rows, evidence.flips.rows])
    done = len(rows)
    similarity = similarity_of(population) if active else None
    even = min(max(EVEN_PERMUTATIONS - done, 0), count) if active else count
    if similarity is not None and sure >= STRATIFIED_FROM:
        even = 0
    if even:
        labels = np.zeros(even, np.uint8)
        rows = _more(
            rows, population, one_stratum(population), labels, rng, False, similarity, balance
        )
    if even < count:
        strata = strata_for(evidence, population)
        chosen = _allocate(strata, rows, _variances(strata, posterior), count - even)
        head, tail = np.split(chosen, [max(sure - even, 0)])
        rows = _more(rows, population, strata, head, rng, True, similarity, balance)
        rows = _more(rows, population, strata, tail, rng, True, None, False)
    return rows[done:].astype(np.intp)


def _variances(strata: Strata, posterior: Posterior | None) -> Floats:
    """(2, strata) the variance that a row's first permutation removes, and that a repeat does."""
    guess = GUESS / (GUESS @ strata.masses)
    state = None if posterior is None else posterior.state
    residual_squares = state.residual_squares if isinstance(state, Sampled) else None
    if residual_squares is None:
        return np.stack([guess, guess / 4])
    squares, counts = residual_squares[:, 0], residual_squares[:, 1]
    squares = squares + 1e-12 * counts  # below this, differences are rounding
    pooled = squares[0].sum() / (counts[0] @ guess)
    first = (squares[0] + 4 * pooled * guess) / (counts[0] + 4)
    # A stratum that has looked easy may only have hidden its worst rows.
    first += 0.2 * first @ strata.masses
    share = (squares[1].sum() + first @ strata.masses / 4) / (
        counts[1] @ first + first @ strata.masses
    )
    repeat = (squares[1] + 8 * share * first) / (counts[1] + 8)
    repeat += 0.1 * repeat @ strata.masses
    # On a coarse grid, so that rounding and the output's row can't change the choice.
    relative = np.stack([np.maximum(first, repeat), repeat]) / (first @ strata.masses)
    coarse: Floats = np.exp(np.round(8 * np.log(relative)) / 8)
    return coarse


def _allocate(strata: Strata, before: Ints, variances: Floats, count: int) -> Ints:
    """(count,) the stratum of each permutation: Neyman's allocation, at every prefix."""
    (live,) = np.nonzero(strata.sizes)
    if len(live) == 1:
        return np.full(count, live[0], np.uint8)
    done, seen = _progress(strata, before, np.bincount(before))
    given = strata.sizes, strata.masses, seen
    twins = [len(_twins(*each)) for each in zip(*(part.tolist() for part in given), strict=True)]
    fresh = done + strata.sizes - seen + twins  # permutations until all are seen
    rates = strata.masses * np.sqrt(variances)
    certain = list(LEAST_SHARES)
    least = np.array(list(LEAST_SHARES.values())) * rates[0].sum()
    rates[0, certain] = np.maximum(rates[0, certain], least)
    # A stratum's k-th permutation takes (rate / k)^2 off the variance, so is due at k / rate.
    # By `end`, more than `count` are due; only those need sorting.
    first, repeat, done, fresh = rates[0, live], rates[1, live], done[live], fresh[live]
    end = (count + done.sum() + len(live)) / repeat.sum()
    turns = np.maximum(np.minimum(first * end, fresh), repeat * end) - done
    turns = np.clip(turns.astype(np.intp) + 1, 0, count)
    which = np.repeat(np.arange(len(live)), turns)
    k = np.arange(len(which)) + (done - np.cumsum(turns) + turns)[which]
    due = (k + 0.5) * (k > 0) / np.where(k < fresh[which], first[which], repeat[which])
    return live.astype(np.uint8)[which[np.argsort(due, kind="stable")[:count]]]


def _progress(strata: Strata, before: Ints, drawn: Ints) -> tuple[Ints, Ints]:
    """Each stratum's permutations so far, and its seen rows."""
    labels = strata.labels[before]
    seen = np.rint(sums(labels, 1 / drawn[before])).astype(np.intp)
    return np.bincount(labels, minlength=N_STRATA), seen


def _twins(size: int, mass: float, seen: int) -> range:
    """Which of a stratum's unseen rows, in the order of their drawing, are drawn twice."""
    start = int(TWINS_FROM * size)
    stop = min(start + TWINS_EVERY * max(round(MOST_TWINS * mass), 1), size - 1)
    return range(max(start - seen, (start - seen) % TWINS_EVERY), stop - seen, TWINS_EVERY)


def _more(
    before: Ints,
    population: Population,
    strata: Strata,
    labels: Ints,
    rng: np.random.Generator,
    twins: bool,
    similarity: Similarity | None,
    balance: bool,
) -> Ints:
    """The rows of the permutations `before`, and one more from each of those strata."""
    if not len(labels):
        return before
    drawn, counts = np.bincount(before, minlength=len(population)), np.bincount(labels)
    seen, sizes = _progress(strata, before, drawn)[1].tolist(), strata.sizes.tolist()
    ordered = np.arange(len(drawn)) if similarity is None else similarity.along_curve
    ordered = ordered[strata.labels[ordered].argsort(kind="stable")]
    queues, repeats, ties = [], [], []
    for label in np.flatnonzero(counts).tolist():
        members, count = ordered[sum(sizes[:label]) : sum(sizes[: label + 1])], int(counts[label])
        times = np.ones(count, np.intp)
        if twins and (places := _twins(len(members), strata.masses[label], seen[label])):
            times[places.start : places.stop : places.step] = 2
            times = times[: times.cumsum().searchsorted(count) + 1]
            times[-1] -= times.sum() - count
        if population.weights is not None and label < OUTLYING:  # a light outlier matters too
            weights = population.weights[members]
            queue = members[_by_weight(drawn[members], weights, len(times), rng)]
        else:
            passes, pool = _passes(members, drawn[members], len(times), rng)
            rest = len(times) - len(passes)
            picks = rng.choice(pool, rest, False) if similarity is None else spread(pool, rest, rng)
            queue = np.concatenate([passes, picks])
            if balance and rest < len(pool):
                candidates = rng.choice(pool, min(POOL * rest, len(pool)), False)
                ties.append((candidates, queue[len(passes) :]))
        queues.append(queue)
        repeats.append(times)
    if similarity is not None and sum(len(pool) for pool, _ in ties) >= FEWEST_TO_BALANCE:
        better = balanced(similarity, [pool for pool, _ in ties], [len(at) for _, at in ties], rng)
        for (_, at), picks in zip(ties, better, strict=True):
            at[:] = picks
    rows = np.empty(len(labels), np.intp)
    by_stratum = np.concatenate(queues).repeat(np.concatenate(repeats))
    rows[np.argsort(labels, kind="stable")] = by_stratum
    return np.concatenate([before, rows])


def _passes(members: Ints, drawn: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The rows of the whole passes within `count` draws, and the pool for the remaining draws.

    A pass takes the rows that have been drawn least, in a random order.
    """
    passes, turn, most = [members[:0]], int(drawn.min()), int(drawn.max())
    while len(pool := members[drawn <= turn]) < count:
        whole = (count - 1) // len(pool) if turn >= most else 1
        passes.append(rng.permuted(np.tile(pool, (whole, 1)), axis=1).ravel())
        count, turn = count - whole * len(pool), turn + whole
    return np.concatenate(passes), pool


def _by_weight(drawn: Ints, weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """A row's k-th permutation is due at a uniform time from (k - 1) / weight to k / weight."""
    weights = weights / weights.sum()
    now = drawn.sum() * weights
    # Long enough for `count` arrivals: each row is at most one behind.
    horizon = drawn.sum() + count + min(len(drawn), count + 10 * np.sqrt(count + drawn.sum()) + 30)
    turns = np.maximum(np.ceil(horizon * weights).astype(np.intp) - drawn, 1)
    rows = np.repeat(np.arange(len(drawn)), turns)
    k = drawn[rows] + np.arange(len(rows)) - np.repeat(np.cumsum(turns) - turns, turns)
    start = np.clip(now[rows], k, k + 0.999)
    due = (start + rng.random(len(rows)) * (k + 1 - start)) / weights[rows]
    first = np.argpartition(due, count - 1)[:count]
    return rows[first[np.argsort(due[first])]]
