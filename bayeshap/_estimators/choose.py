"""Which estimator a game takes. The choice rests on sizes and options, never on timings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from bayeshap._backends.compiled import compiled_of
from bayeshap._estimators.base import Estimator, exact_cost, left_to_enumerate
from bayeshap._estimators.classical.estimator import ClassicalEstimator
from bayeshap._estimators.classical.kernel import KernelEstimator
from bayeshap._estimators.coalitions.estimator import CoalitionEstimator
from bayeshap._estimators.conjugate import Conjugate
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.enumeration.estimator import Enumeration
from bayeshap._estimators.gradients.control_variate import GradientControl
from bayeshap._estimators.interactions import choose as interactions
from bayeshap._estimators.interactions.background import WithPairs
from bayeshap._estimators.meta.estimator import MetaEstimator
from bayeshap._estimators.noisy.estimator import NoisyEstimator
from bayeshap._estimators.permutations.compiled import MarginControl
from bayeshap._estimators.permutations.control_variate import ControlVariate
from bayeshap._estimators.permutations.estimator import Estimand, PermutationEstimator
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Game, NestedGame

# Saved files hold these names.
ESTIMATORS: dict[str, type[Estimator[Any]]] = {
    "pairs": CoalitionEstimator,
    "exact": Enumeration,
    "kernel": KernelEstimator,
    "draws": ClassicalEstimator,
    "meta": MetaEstimator,
    "noisy": NoisyEstimator,
}
# The permutation estimator has a name for each of its control variates.
CONTROLS: dict[str, Callable[[Game, Settings], ControlVariate]] = {
    "chains": lambda game, settings: ControlVariate(game),
    "gradient": lambda game, settings: GradientControl(game),
    "compiled": lambda game, settings: MarginControl(game, settings.rule is not None),
}
MANY_PLAYERS = 128  # with more, the prior on interactions gains little


def estimator_named(name: str, game: Game, settings: Settings, n_features: int) -> Estimator[Any]:
    if name in CONTROLS:
        control, estimand = (
            CONTROLS[name](game, settings),
            (Estimand, WithPairs)[settings.order - 1],
        )
        return PermutationEstimator(control, estimand, settings, n_features, engine_of(settings))
    kinds = ESTIMATORS if settings.order == 1 else interactions.WITH_INTERACTIONS
    return kinds[name](game, settings, n_features, engine_of(settings))


def engine_of(settings: Settings) -> Engine:
    return Conjugate() if settings.engine is None else settings.engine


def choose_estimator(game: Game, settings: Settings, left: int) -> str:
    """The name of the estimator for a game with `left` evaluations to spend.

    It is the best that `left` pays for, or else the cheapest. So every budget works from the
    least that the cheapest estimator needs.
    """
    names = _in_order_of_merit(game, settings, left)
    if len(names) == 1:
        return names[0]
    least = {}
    for name in names:
        least[name] = estimator_named(name, game, settings, game.n_players).least
        if least[name] <= left:
            return name
    return min(least, key=least.__getitem__)


def _in_order_of_merit(game: Game, settings: Settings, left: int) -> list[str]:
    if settings.order == 2:
        return interactions.in_order_of_merit(game, settings, left)
    d, method = game.n_players, settings.method
    if d == 0 or (d == 1 and not game.noisy) or method == "exact":
        return ["exact"]
    if method == "meta":
        return ["meta"]
    if method in ("permutation", "owen"):
        return ["draws"]
    if isinstance(game, NestedGame) or method == "kernel":
        apart = "draws"
    else:
        apart = "gradient" if game.has_gradient and not game.noisy else "chains"
    if takes_repeats(game, settings):
        return ["noisy", apart] if _pairs_pay(game, settings, left) else [apart, "noisy"]
    if apart == "chains" and compiled_of(game) is not None:
        apart = "compiled"
    if game.noisy:
        return [apart]
    if settings.rule is None and exact_cost(game) <= left:
        return ["exact"]
    if isinstance(game, NestedGame) and (game.n_rows > 1 or game.generalises):
        return [apart, "exact"]
    together = "kernel" if method == "kernel" else "pairs"
    return [together, apart] if _pairs_pay(game, settings, left) else [apart, together]


def takes_repeats(game: Game, settings: Settings) -> bool:
    """Whether the mean of a coalition's repeated evaluations is unbiased for its value."""
    plain = game.price == 1 and not isinstance(game, NestedGame)
    return plain and settings.noisy and settings.method == "bayes" and settings.order == 1


def _pairs_pay(game: Game, settings: Settings, left: int) -> bool:
    """Whether the mean game's regression beats giving each background row its own coalitions.

    The regression's error rests on the coalitions that it can afford for the whole background,
    and the other's on the evaluations in all. The constants are where the two were measured to
    cross. A loss gains less from sampled rows, so it crosses sooner.
    """
    d, rows, exact = game.n_players, game.n_rows * game.price, exact_cost(game)
    if rows == 1:
        return True
    nested, rule = isinstance(game, NestedGame), settings.rule
    each = (0.8 if nested else 2) * rows ** (1 / 3)  # coalitions for each player
    if settings.method == "kernel" or d > MANY_PLAYERS:
        each = max(each, 16)
    if left < min(max(each, 4) * d * rows, exact):
        return False
    if rule is None or exact <= 1000 * (2 * d - 2):
        return True
    if game.n_rows >= 8 and (game.full == game.empty).all():
        return False  # the model looks constant, which one round of permutations can confirm
    # Sampled rows give a first verdict far sooner, and that often settles a sign or a ranking.
    if settings.method == "kernel" or any(leaf._makes_claims for leaf in rule._leaves()):
        return rows <= (100 if nested else 16)
    return rows <= (2000 if nested else 64)


def should_enumerate(
    game: Game, settings: Settings, evidence: Any, used: int, left: int, coming: int
) -> bool:
    """Whether a run that samples rows should now pay for the exact answer.

    It should if that costs at most half of what it will have `used` after the `coming` round, or
    if that round would leave too little of the user's own budget for it.
    """
    exact = left_to_enumerate(game, evidence)
    if settings.method != "bayes" or exact > left:
        return False
    last_chance = settings.budget is not None and exact > left - coming
    return settings.rule is None or last_chance or exact - coming <= (used + coming) / 2
