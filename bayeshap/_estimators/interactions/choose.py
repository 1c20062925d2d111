"""What `order=2` serves, and which estimator a game then takes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from bayeshap._core.feature_pairs import n_pairs
from bayeshap._estimators.base import Estimator, exact_cost
from bayeshap._estimators.coalitions.estimator import CoalitionEstimator
from bayeshap._estimators.interactions.coalitions import InteractionIndex
from bayeshap._estimators.interactions.differences import draw_price
from bayeshap._estimators.interactions.enumeration import EnumeratedInteractions
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Game, Problem
from bayeshap._games.local import TableProblem
from bayeshap._games.plain import PlainProblem

MOST_FEATURES = 200
USUAL_DRAWS = 400  # of second differences: about what the default rule takes

# Each goes by the name of the estimator that it extends, whose evidence it can take over.
WITH_INTERACTIONS: dict[str, Callable[..., Estimator[Any]]] = {
    "pairs": partial(CoalitionEstimator, estimands=(InteractionIndex(),)),
    "exact": EnumeratedInteractions,
}


def check_order(problem: Problem, settings: Settings) -> None:
    if settings.order == 1:
        return
    if not isinstance(problem, PlainProblem | TableProblem):
        raise ValueError(
            "order=2 is for predictions and games: explain, explain_game, explain_text and "
            "explain_image. For a loss, pass a function that returns it to explain."
        )
    if settings.method not in ("bayes", "exact"):
        raise ValueError(
            f"method={settings.method!r} gives no interactions. With order=2, leave out method, "
            f"or use method='exact'."
        )
    if settings.engine is not None and settings.engine._has_options:
        raise ValueError("order=2 has priors of its own, and takes no other. Leave out engine.")
    if (d := len(problem.feature_names)) > MOST_FEATURES:
        raise ValueError(
            f"order=2 takes up to {MOST_FEATURES} features, and these {d:,} have {n_pairs(d):,} "
            f"pairs. Join some into groups (or longer tokens, or larger segments), or hold those "
            f"that matter least fixed."
        )
    if d < 2:
        raise ValueError("order=2 needs two features or more. Leave it out.")
    if isinstance(problem, TableProblem) and problem.gradient is not None:
        raise ValueError("order=2 makes no use of a gradient. Leave out gradient, or order.")


def in_order_of_merit(game: Game, settings: Settings, left: int) -> list[str]:
    d = game.n_players
    if d == 0 or (d == 1 and not game.noisy) or settings.method == "exact":
        return ["exact"]
    if game.noisy:
        return ["chains"]
    if settings.rule is None and exact_cost(game) <= left:
        return ["exact"]
    if game.n_rows == 1:
        return ["pairs"]
    if settings.until is None and exact_cost(game) <= min(left, USUAL_DRAWS * int(draw_price(d))):
        return ["exact"]
    # The mean game's regression needs enough coalitions, each of which costs the whole background.
    # Under a rule, sampled rows give a first verdict far sooner.
    wanted = min(max(4 * game.n_rows ** (1 / 3), d / 2) * d * game.n_rows, exact_cost(game))
    together = left >= wanted and (settings.rule is None or game.n_rows <= 64)
    return ["pairs", "chains"] if together else ["chains", "pairs"]
