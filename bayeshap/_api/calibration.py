"""Test the intervals against exact values, on the user's own model."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from bayeshap._core.checks import whole
from bayeshap._estimators.base import allowance, exact_cost
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Game, Problem
from bayeshap._games.local import table_problem
from bayeshap._models.members import require_single
from bayeshap._models.model import Model, Outputs
from bayeshap._result.calibration import Calibration
from bayeshap._result.cautions import warned
from bayeshap._run.long_wait import in_parts
from bayeshap._run.own_gradient import with_own_gradient
from bayeshap._run.plan import check_plan
from bayeshap._run.progress import DELAY, wants_bar
from bayeshap._run.scheduler import solve
from bayeshap._stopping.rule import Rule

FEWEST_FEATURES = 4  # with fewer, even the smallest run is nearly exact


def check_calibration(
    model: Any,
    X: Any,
    background: Any,
    *,
    repeats: int = 20,
    exact_budget: int = 10_000_000,
    output: str | int | None = None,
    link: str | None = None,
    groups: Mapping[str, Any] | None = None,
    fixed: Any = None,
    background_weights: Any = None,
    gradient: Callable[[Any], Any] | Literal[True] | None = None,
    feature_names: Sequence[str] | None = None,
    budget: int | None = None,
    until: Rule | None = None,
    method: str = "bayes",
    engine: Engine | None = None,
    sampler: str = "active",
    antithetic: bool = True,
    seed: int = 0,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Calibration:
    """How often the intervals hold the exact Shapley values, on your own model.

    It computes the exact values of each row once, at a cost of 2 ** features evaluations for each
    background row, and then explains the rows `repeats` times with different seeds. Use `groups`
    or `fixed` to bring the features down to about 6 to 12.

    The options from `output` on are those of `explain`. A run that is exact tests nothing, so
    `budget` must be less than the exact values cost, and by default it is at most half of that.

    Parameters
    ----------
    model, X, background
        As for `explain`. A few rows are enough. The model must not be random.
    repeats : int
        The runs for each row, at least 2.
    exact_budget : int
        The most evaluations that the exact values may cost, over all rows. A check that needs
        more is refused before any model call.

    Returns
    -------
    Calibration
        Real against nominal coverage. It prints as a table with a verdict, and has `plot()`.

    Examples
    --------
    >>> import numpy as np
    >>> import bayeshap as bs
    >>> train = np.random.default_rng(0).normal(size=(100, 6))
    >>> model = lambda x: np.tanh(x.sum(axis=1) / 2)
    >>> check = bs.check_calibration(model, train[:2], train, budget=500, repeats=5)
    >>> check.n_runs, check.n_values
    (10, 60)
    """
    settings = Settings(budget, until, method, engine, sampler, seed, antithetic)
    execution = Execution(batch_size, n_jobs, progress)
    repeats, exact_budget = whole("repeats", repeats, 2), whole("exact_budget", exact_budget)
    if method == "exact":
        raise ValueError("method='exact' has no intervals to check. Name another method.")
    require_single(model, "check_calibration")
    asked = Model(model, Outputs(output, link))
    problem = table_problem(
        X,
        background,
        asked.estimator,
        groups=groups,
        fixed=fixed,
        background_weights=background_weights,
        gradient=None if gradient is True else gradient,
        feature_names=feature_names,
    )
    if gradient is True:
        problem = with_own_gradient(problem, asked)
    upfront, games = _sizes(problem)
    _require_affordable(games, upfront, exact_budget)
    settings = _short_of_exact(settings, games, upfront)
    check_plan(problem, settings)

    exact = solve(problem, asked, Settings(method="exact"), execution, quickest="black box")
    truth = warned(exact).runs
    trials = []
    quiet = replace(execution, progress=False)  # one bar counts the repeats
    with warnings.catch_warnings(), _bar(repeats, progress) as bar:
        # A run that the budget cuts short has intervals to check like any other.
        warnings.filterwarnings("ignore", "The budget ran out")
        for repeat, part in enumerate(in_parts(quiet, settings, repeats)):
            seeded = replace(settings, seed=settings.seed * repeats + repeat)
            runs = warned(solve(problem, asked, seeded, part, quickest="sampled")).runs
            trials += [(run, one.posterior.mean) for run, one in zip(runs, truth, strict=True)]
            bar.update()
    return Calibration._of(trials)


def _bar(repeats: int, progress: bool | None) -> Any:
    from tqdm import tqdm

    return tqdm(
        total=repeats,
        desc="bayeshap",
        unit=" repeats",
        delay=0 if progress else DELAY,
        leave=bool(progress),
        disable=not wants_bar(progress),
    )


def _sizes(problem: Problem) -> tuple[int, list[Game]]:
    """The initial cost for each row, and the games on placeholder answers."""
    own_query, shared_query = problem.initial_queries()
    own = np.full((own_query.size // len(problem), 1), 0.5)
    shared = np.full((shared_query.size, 1), 0.5)
    return len(own) + len(shared), [
        problem.game(i, own, shared, False) for i in range(len(problem))
    ]


def _require_affordable(games: Sequence[Game], upfront: int, exact_budget: int) -> None:
    d, background_rows = max(game.n_players for game in games), games[0].n_rows
    if d < FEWEST_FEATURES:
        raise ValueError(
            f"Only {d} features vary, and with so few every run is exact or nearly so. "
            f"The check needs at least {FEWEST_FEATURES}."
        )
    cost = sum(upfront + exact_cost(game) for game in games)
    if cost <= exact_budget:
        return
    count = (
        f"{cost:,.0f}"
        if cost < 1e15
        else f"about 2^{d + math.log2(len(games) * background_rows):.0f}"
    )
    most = int(math.log2(exact_budget / (len(games) * background_rows)))
    grouping = f"Leave at most {most} features by groups= or fixed=, or pass"
    raise ValueError(
        f"The exact values need {count} evaluations ({d} features, {len(games):,} rows and "
        f"{background_rows:,} background rows), more than exact_budget={exact_budget:,}. "
        f"{grouping if most >= FEWEST_FEATURES else 'Pass'} fewer rows or background rows, or "
        f"raise exact_budget."
    )


def _short_of_exact(settings: Settings, games: Sequence[Game], upfront: int) -> Settings:
    """The settings of the runs to check, with a budget that can't buy the exact values."""
    game = max(games, key=exact_cost)
    exact = upfront + int(exact_cost(game))
    half = (upfront + exact) // 2
    if settings.budget is None:
        usual = upfront + allowance(game, settings, upfront, upfront)
        return replace(settings, budget=min(half, usual), until=settings.rule)
    if settings.budget >= exact:
        raise ValueError(
            f"budget={settings.budget} buys the exact values, which cost {exact:,} evaluations a "
            f"row and have no intervals to check. Give a smaller one, such as budget={half}."
        )
    return settings
