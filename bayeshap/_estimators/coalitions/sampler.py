"""Which pairs of coalitions to evaluate next, and how many."""

from __future__ import annotations

import numpy as np

from bayeshap._core.algebra import centred
from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Bools
from bayeshap._estimators.coalitions.active import MOST_CHOSEN, for_models, for_regression
from bayeshap._estimators.coalitions.models import capacity, recall
from bayeshap._estimators.coalitions.outputs import Outputs
from bayeshap._estimators.coalitions.unseen import draw_evenly, draw_unseen, even_counts

# With more players than this, choosing more pairs than this did no better than drawing them at
# random (trees, kernel machines and networks of 110 and 200 players), and took twice as long.
MANY_PLAYERS, _WORTH_CHOOSING = 100, 512
_SLOW_TO_FIT = 200  # pairs


def least_pairs(d: int) -> int:
    """The fewest pairs that give a posterior with honest intervals."""
    return min(d + 2, (1 << max(d - 1, 0)) - 1)


def next_count(evidence: Pairs, testing: bool, shortfall: float | None = None) -> int:
    """How many pairs the next round should have. `testing`: a stopping rule is looking.

    Rounds grow geometrically, so that all the fits cost a small multiple of the last, and a rule
    has few looks to account for. `shortfall` is how many times narrower a rule wants the intervals.
    """
    n, d = len(evidence), evidence.n_players
    if n == 0:
        return max(least_pairs(d), 5 * d // 4, 12)
    # Twice the pairs seldom make the intervals three times narrower, so no look is lost.
    far = n >= _SLOW_TO_FIT and shortfall is not None and shortfall > 3
    # A game with two values tells one bit at a time, so it gains most from being asked in turn.
    two_valued = len(np.unique([evidence.inside[:, 0], evidence.outside[:, 0]])) <= 2
    count = tested_count(n) if two_valued or (testing and not far) else n
    if not (two_valued or testing) and n >= 256:
        count = 2 * n
    # A round that all but fills the surrogate fills it, so that later rounds share its fit.
    return capacity(d) - n if 0.85 * capacity(d) <= n + count < capacity(d) else count


def tested_count(n: int) -> int:
    """How many pairs follow the first `n`, while a stopping rule is looking."""
    return max(6, n // 4) if n < 512 else n // 2


def propose_pairs(
    evidence: Pairs,
    posterior: Posterior | None,
    count: int,
    rng: np.random.Generator,
    sampler: str,
) -> Bools:
    """(count, d) one member each of distinct pairs that are not in the evidence.

    `sampler` is "active", "random", or "focused": the published baseline, which takes the pairs
    whose own values are least certain.
    """
    if sampler not in ("active", "random", "focused"):
        raise ValueError(f'sampler must be "active" or "random", not {sampler!r}.')
    if count > evidence.unseen:
        raise ValueError(f"{count} pairs were asked for, and only {evidence.unseen} are left.")
    seen = evidence.coalitions
    n, d = seen.shape
    if count == 0:
        return seen[:0]
    if d > MANY_PLAYERS and n + count // 2 >= _WORTH_CHOOSING:
        sampler = "random"
    room = max(capacity(d) - n, 0)
    outputs = Outputs.of(evidence) if posterior and room and sampler != "random" else None
    models = recall(posterior.state, outputs) if posterior and outputs else []
    if outputs and models and count < evidence.unseen:
        # Some pairs are left to chance. Else a surrogate that is wrongly sure of a region would
        # never be shown it.
        chosen = min(count - count // 8, room, MOST_CHOSEN)
        new = for_models(models, outputs, chosen, evidence.unseen, rng, sampler == "focused")
        for more, draw in ((min(count, room) - chosen, draw_evenly), (count - room, _random)):
            new = np.concatenate([new, draw(np.concatenate([seen, new]), max(more, 0), rng)])
        return new
    if sampler != "random" and count <= min(room, MOST_CHOSEN):
        new = for_regression(seen, even_counts(seen, count, rng), rng)
    else:
        new = _random(seen, count, rng)
    return _of_full_rank(new, rng) if n == 0 and count >= d - 1 else new


def _random(seen: Bools, count: int, rng: np.random.Generator) -> Bools:
    """Equal effort on each size. Pairs past a surrogate's capacity are a sample of their own."""
    n, d = seen.shape
    within = min(count, max(capacity(d) - n, 0))
    first = draw_unseen(seen, even_counts(seen, within, rng), rng)
    if within == count:
        return first
    seen = np.concatenate([seen, first])
    counts = even_counts(seen, count - within, rng, apart=capacity(d))
    return np.concatenate([first, draw_unseen(seen, counts, rng)])


def _of_full_rank(coalitions: Bools, rng: np.random.Generator) -> Bools:
    """The design, with as few pairs swapped as it takes to tell all the players apart."""
    n, d = coalitions.shape
    coalitions = coalitions.copy()
    while True:
        design = centred(coalitions)
        values, vectors = np.linalg.eigh(design.T @ design + 1)
        null = values < 1e-7
        if not null.any():
            return coalitions
        leverage = (design @ vectors[:, ~null]) ** 2 @ (1 / values[~null])
        # A player who has a part in a unidentified direction reveals it, alone; and a pair with
        # leverage under 1 tells nothing that the others don't.
        spare = rng.choice(np.flatnonzero(leverage < 1 - 0.5 / n))
        coalitions[spare] = np.arange(d) == (vectors[:, null] ** 2).sum(axis=1).argmax()
