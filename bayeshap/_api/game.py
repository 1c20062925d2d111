"""Explain any cooperative game."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from bayeshap._core.checks import require_few_players, whole
from bayeshap._core.types import Bools
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.plain import PlainProblem
from bayeshap._models.model import Model, Outputs
from bayeshap._result.explanation import Explanation, solved
from bayeshap._stopping.rule import Rule


def explain_game(
    value: Callable[[Bools], Any],
    n_players: int,
    *,
    feature_names: Sequence[str] | None = None,
    order: int = 1,
    budget: int | None = None,
    until: Rule | None = None,
    method: str = "bayes",
    engine: Engine | None = None,
    sampler: str = "active",
    antithetic: bool = True,
    noisy: bool = False,
    seed: int = 0,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    seconds: float | None = None,
    rounds: int | None = None,
) -> Explanation:
    """Shapley values of a cooperative game, with credible intervals.

    The options from `order` on are those of `explain`.

    Parameters
    ----------
    value : callable
        From coalitions, a bool array (m, n_players), to their values, (m,) or (m, outputs).
    n_players : int
        The number of players.
    feature_names : sequence of str, optional
        A name for each player.
    rounds : int, optional
        The most round trips to the model. Each is one call, unless `batch_size` or `n_jobs` splits
        it. Three lose little accuracy.

    Returns
    -------
    Explanation
        With `values` of shape (n_players,) or (n_players, outputs).

    Examples
    --------
    The voting power of the six members of the EEC of 1958:

    >>> import bayeshap as bs
    >>> result = bs.explain_game(lambda s: s @ [4, 4, 4, 2, 2, 1] >= 12, 6)
    >>> abs(result.values).round(3)
    array([0.233, 0.233, 0.233, 0.15 , 0.15 , 0.   ])
    """
    settings = Settings(
        budget, until, method, engine, sampler, seed, antithetic, noisy, rounds=rounds, order=order
    )
    execution = Execution(batch_size, n_jobs, progress, checkpoint, seconds=seconds)
    problem = game_problem(n_players, feature_names)
    return solved(problem, Model(value, Outputs()), settings, execution)


def game_problem(n_players: int, feature_names: Sequence[str] | None) -> PlainProblem:
    n_players = whole("n_players", n_players)
    require_few_players(n_players)
    if feature_names is None:
        feature_names = [f"x{j}" for j in range(n_players)]
    names = tuple(map(str, feature_names))
    if isinstance(feature_names, str) or not len(set(names)) == len(names) == n_players:
        raise ValueError(f"feature_names must be {n_players} distinct names, one for each player.")
    return PlainProblem(names)
