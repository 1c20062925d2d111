"""Which pairs of coalitions to evaluate next, and how many."""

from __future__ import annotations

import numpy as np

from bayeshap._algebra import centred, pairs_of_size, sides, size_counts, spread_over
from bayeshap._evidence import Pairs
from bayeshap._posterior import Posterior
from bayeshap._samplers.unseen import draw_unseen, whole_numbers
from bayeshap._types import Bools


def least_pairs(d: int) -> int:
    """The fewest pairs that give a posterior with honest intervals."""
    return min(d + 2, (1 << max(d - 1, 0)) - 1)


def next_count(evidence: Pairs, testing: bool) -> int:
    """How many pairs the next round should have. `testing`: a stopping rule is looking."""
    n, d = len(evidence), evidence.n_players
    if n == 0:
        return max(least_pairs(d), 2 * d)
    return max(4, n // 4 if testing else n // 2)


def propose_pairs(
    evidence: Pairs,
    posterior: Posterior | None,
    count: int,
    rng: np.random.Generator,
    sampler: str,
) -> Bools:
    """(count, d) one member each of distinct pairs that are not in the evidence."""
    if count > evidence.unseen:
        raise ValueError(f"{count} pairs were asked for, and only {evidence.unseen} are left.")
    return _random(evidence.coalitions, count, rng)


def _random(seen: Bools, count: int, rng: np.random.Generator) -> Bools:
    """Pairs that bring the sample towards equal effort on each size."""
    n, d = seen.shape
    if count == 0:
        return seen[:0]
    have, available = size_counts(seen), pairs_of_size(d)
    short = np.maximum(spread_over(n + count, sides(d), available) - have, 0)
    counts = whole_numbers(short * count / short.sum(), rng)
    new = draw_unseen(seen, counts, rng)
    if n == 0 and count >= d - 1:
        while not _identifies(new):  # ends: with d - 1 single players the design has full rank
            if counts[0] < d - 1:
                counts[1 + counts[1:].argmax()] -= 1
                counts[0] += 1
            new = draw_unseen(seen, counts, rng)
    return new


def _identifies(coalitions: Bools) -> bool:
    design = centred(coalitions)
    return bool(np.linalg.eigvalsh(design.T @ design + 1)[0] > 1e-7)
