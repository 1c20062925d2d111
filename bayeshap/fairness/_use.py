"""How far a model's output moves with the sensitive feature, with bounds that hold at any size."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bayeshap._core.query import Step, answer_to
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.local import TableProblem

FEWEST_DRAWS, USUAL_DRAWS, MOST_DRAWS = 100, (2000, 100_000), 500_000
_STAKES = 0.95 * 0.5 ** np.arange(10)  # shares of the most that may be bet


@dataclass(frozen=True)
class Use:
    """The mean absolute marginal contribution, over rows, background rows and orders.

    A row's Shapley value is the mean of its marginal contributions. So this is at least the mean
    absolute Shapley value, and nothing in it can cancel.
    """

    mean: float
    low: float
    high: float
    limit: float  # the tolerance, in the output's units
    alpha: float

    @property
    def verdict(self) -> str:
        if self.high <= self.limit:
            return "not used"
        return "used" if self.low > self.limit else "undecided"


def draws_needed(scores: Floats, limit: float, alpha: float) -> int:
    """Enough that only zeros would put the upper bound at a fifth of the limit."""
    needed = 5 * np.log(2 * len(_STAKES) / alpha) * np.ptp(scores) / limit if limit else np.inf
    return int(np.clip(needed, *USUAL_DRAWS))


def ask_swaps(problem: TableProblem, player: int, draws: int, seed: int) -> Step[Floats]:
    """(draws, 2) the output without and with the player, at independent draws."""
    rng, d = np.random.default_rng([seed, 1]), len(problem.feature_names)
    rows = rng.integers(len(problem), size=draws)
    background_rows = rng.choice(problem.table.n_background, draws, p=problem.weights)
    # Keeping each other player with one uniform chance gives the Shapley weights (Owen).
    coalitions = np.empty((draws, -(-d // 8)), np.uint8)
    for block in np.array_split(coalitions, draws * d // 2**20 + 1):
        block[:] = np.packbits(rng.random((len(block), d)) < rng.random((len(block), 1)), axis=1)

    def cells(start: int, stop: int) -> tuple[Ints, Ints, Bools]:
        draw, side = np.divmod(np.arange(start, stop), 2)
        kept = np.unpackbits(coalitions[draw], axis=1, count=d).view(bool)
        kept[:, player] = side
        return rows[draw], background_rows[draw], kept

    return answer_to(problem.query(2 * draws, cells)).then(lambda found: found.reshape(-1, 2))


def measure(swaps: Floats, scores: Floats, limit: float, alpha: float) -> Use:
    """The upper bound takes no move to exceed the range of all the outputs seen."""
    moves = np.abs(swaps[:, 1] - swaps[:, 0])
    most = float(max(swaps.max(), scores.max()) - min(swaps.min(), scores.min()))
    if most == 0:
        return Use(0.0, 0.0, 0.0, limit, alpha)
    shares = np.where(moves > 1e-12 * most, moves / most, 0)  # a smaller move is rounding
    low, high = lower_bound(shares, alpha / 2), 1 - lower_bound(1 - shares, alpha / 2)
    return Use(most * float(shares.mean()), most * low, most * high, limit, alpha)


def lower_bound(sample: Floats, alpha: float) -> float:
    """For the mean of independent draws that are not negative; wrong with chance at most alpha.

    Were the mean m, the wealth prod(1 + stake (x / m - 1)) would have expectation 1 at each
    stake, so by Markov's inequality its average would seldom reach 1 / alpha.
    """
    from scipy.optimize import brentq

    mean = float(sample.mean())
    values, counts = np.unique(sample, return_counts=True)

    def excess(share: float) -> float:
        gains = values / (share * mean) - 1
        wealth = [counts @ np.log1p(stake * gains) for stake in _STAKES]
        return float(logsumexp(wealth) + np.log(alpha / len(_STAKES)))

    if mean == 0 or excess(1e-9) <= 0:
        return 0.0
    return mean * float(brentq(excess, 1e-9, 1))
