"""The error of having only this sample of people, in each feature's part of the gap.

It is the covariance of a person's Shapley values within each group, over the group's size. Two
people of one group face the same background row and permutation, whose error then mostly cancels.
Each pair does so twice, which tells what is left of that error from the people's own spread.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeshap._core.query import Step
from bayeshap._core.types import Floats, Ints
from bayeshap._games.gap import GapGame, GapProblem, PeopleError

FEWEST_PAIRS, USUAL_PAIRS = 16, 200  # for each group


def price(problem: GapProblem) -> int:
    """Of one more pair in each group: 2 groups, 2 people, 2 permutations, each with its reverse."""
    return 16 * (len(problem.feature_names) - 1)


def ask_pairs(problem: GapProblem, scores: Floats, count: int, seed: int) -> Step[PeopleError]:
    """`scores` are the predictions for the problem's rows, and `count` the pairs in each group."""
    rng, d = np.random.default_rng([seed, 2]), len(problem.feature_names)
    groups = np.split(np.arange(len(scores)), [problem.n_first])
    pairs = np.concatenate([_pairs(rows, count, rng) for rows in groups])
    game = GapGame(problem, scores[:, None], pairs)
    ranks = rng.permuted(np.tile(np.arange(d), (2 * len(pairs), 1)), axis=1)
    step = game.ask_prefixes(game.prefixes(np.repeat(np.arange(len(pairs)), 2), ranks))
    sizes = [len(rows) for rows in groups]
    return step.then(lambda sides: _error(sides[0].reshape(2, count, 2, d), sizes))


def _pairs(rows: Ints, count: int, rng: np.random.Generator) -> Ints:
    """(count, 2) of different people. Nobody comes twice before nearly all have come once."""
    each = len(rows) // 2
    turns = [rng.permutation(rows)[: 2 * each] for _ in range(-(-count // each))]
    return np.concatenate(turns).reshape(-1, 2)[:count]


def _error(differences: Floats, sizes: Sequence[int]) -> PeopleError:
    """From (group, pair, repeat, feature)."""
    count = differences.shape[1]
    weights = 1 / np.sqrt(2 * count * np.array(sizes))[:, None, None]
    first, second = (weights * differences[:, :, repeat] for repeat in (0, 1))
    means, noise = np.concatenate(first + second) / 2, np.concatenate(first - second) / 2
    scale = means.T @ means
    variance = np.where(np.diag(scale) > 0, np.diag(scale), 1)
    kept = np.sqrt(np.clip(1 - (noise**2).sum(axis=0) / variance, 0.25, 1))
    # A variance that rests on a few pairs, or on a small group, has few degrees of freedom.
    uneven = ((means**2 / variance) ** 2).sum(axis=0)
    dof = np.maximum(1 / (uneven + 1 / (min(sizes) - 1)), 3)
    return PeopleError(scale * np.outer(kept, kept), dof)
