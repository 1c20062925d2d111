"""Which route a game takes. The choice rests on sizes and options, never on timings."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from bayeshap._games.base import Game
from bayeshap._routes.base import Route, exact_cost
from bayeshap._settings import Settings

# Saved files hold these names.
ROUTES = {
    "pairs": "pairs.PairsRoute",
    "exact": "pairs.ExactRoute",
    "chains": "chains.ChainsRoute",
    "gradient": "gradient.GradientRoute",
    "meta": "meta.MetaRoute",
}
MOST_EXACT = 2**31  # evaluations


def route_named(name: str, game: Game, settings: Settings, n_features: int) -> Route[Any]:
    module, _, kind = ROUTES[name].partition(".")
    route: Route[Any] = getattr(import_module(f"bayeshap._routes.{module}"), kind)(
        game, settings, n_features
    )
    return route


def allowance(game: Game, settings: Settings, spent: int, upfront: int) -> int:
    """The evaluations left: of the user's budget, or else of the default one."""
    if settings.budget is not None:
        return settings.budget - spent
    if settings.method == "exact":
        return MOST_EXACT
    coalitions = max(4096, 32 * game.n_players)
    return upfront + coalitions * min(game.n_units, 100) * game.price - spent


def choose_route(game: Game, settings: Settings, left: int) -> str:
    """The name of the route for a game with `left` evaluations to spend."""
    d = game.n_players
    if d == 0 or (d == 1 and not game.noisy) or settings.method == "exact":
        return "exact"
    if settings.method != "bayes":
        return settings.method
    if game.noisy:
        return "chains"
    if _pairs_pay(game, settings, left):
        return "pairs"
    return "gradient" if game.has_gradient else "chains"


def _pairs_pay(game: Game, settings: Settings, left: int) -> bool:
    """Whether the mean game's regression beats a chain for each unit."""
    d, units, exact = game.n_players, game.n_units, exact_cost(game)
    generous = left >= min(16 * d * units * game.price, exact)
    if units == 1 or settings.rule is None:
        return units == 1 or generous
    # Under a rule, chains give a first verdict far sooner, and seldom need more than a thousand.
    return generous and (units <= 16 or exact <= 1000 * (2 * d - 2) * game.price)


def should_enumerate(game: Game, settings: Settings, used: int, left: int, coming: int) -> bool:
    """Whether a run that samples units should now pay for the exact answer.

    It should once it has `used` as much as that costs, or when the `coming` round would leave
    too little of the user's own budget for it.
    """
    exact = exact_cost(game)
    if settings.method != "bayes" or exact > left:
        return False
    last_chance = settings.budget is not None and exact > left - coming
    return settings.rule is None or last_chance or exact <= used + coming
