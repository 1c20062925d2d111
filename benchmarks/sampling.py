"""Active, random and focused sampling of coalitions at equal budgets, against exact values.

    python -m benchmarks.sampling [--quick] [--rows N] [--only TEXT]

"focused" is the sampling of Slack et al. (2021): it takes the coalitions whose own values are
least certain. "plain" is `Conjugate(interactions=False)` on random pairs. Error is
|estimate - exact| / |exact|, as a root mean square over runs, and means over games are geometric.
"""

from __future__ import annotations

import argparse
from collections import defaultdict
from unittest.mock import patch

import numpy as np

import bayeshap as bs
from bayeshap._estimators.coalitions.sampler import propose_pairs
from cases.games import REAL, Game, load

METHODS = ("active", "random", "focused", "plain")


def run(game: Game, budget: int, method: str) -> list[float]:
    """Squared error, claimed squared error, and coverage at 95% and at 80%."""
    chosen = "random" if method == "plain" else method

    def propose(evidence, posterior, count, rng, sampler):  # "focused" is not a public option
        return propose_pairs(evidence, posterior, count, rng, chosen)

    with patch("bayeshap._estimators.coalitions.estimator.propose_pairs", propose):
        engine = bs.Conjugate(interactions=method != "plain")
        result = bs.explain_game(
            game.value, game.n_players, budget=budget, engine=engine, seed=game.index
        )
    errors, size = np.abs(result.values - game.shapley), game.shapley @ game.shapley
    wide, narrow = (result.interval(level)[1] - result.values for level in (0.95, 0.8))
    covered = [np.mean(errors <= half + 1e-9 * size**0.5) for half in (wide, narrow)]
    return [errors @ errors / size, wide @ wide / 1.96**2 / size, *covered]


def report(games: list[Game], per_player: int) -> tuple[np.ndarray, np.ndarray]:
    """Print a table, and return each method's error over random's, and its coverage."""
    runs = defaultdict(list)
    for game in games:
        runs[game.name].append([run(game, per_player * game.n_players, m) for m in METHODS])
    means = np.array([np.mean(each, axis=0) for each in runs.values()])  # (games, methods, 4)
    errors, claimed = np.sqrt(means[..., 0]), np.sqrt(means[..., 1])

    def line(label: str, numbers: np.ndarray, digits: int = 2) -> None:
        print(f"{label:26}" + "".join(f"{number:9.{digits}f}" for number in numbers))

    print(f"\n{f'{per_player} evaluations a player':26}" + "".join(f"{m:>9}" for m in METHODS))
    for name, row in zip(runs, errors, strict=True):
        line(name, row, 4)
    line("error / random's", ratios := np.exp(np.log(errors / errors[:, 1:2]).mean(axis=0)))
    line("95% coverage", means[..., 2].mean(axis=0), 3)
    line("  on the worst game", means[..., 2].min(axis=0), 3)
    line("80% coverage", means[..., 3].mean(axis=0), 3)
    line("claimed / made error", np.exp(np.log(claimed / errors).mean(axis=0)))
    return ratios, means[..., 2].mean(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="three models at one budget")
    parser.add_argument("--rows", type=int, default=3, help="explained rows for each model")
    parser.add_argument("--only", help="games whose name holds this; all real ones by default")
    options = parser.parse_args()
    if options.quick:
        ratios, coverage = report(list(load(["diabetes", "houses", "survey"], 5)), 8)
        assert ratios[0] < 1 < ratios[3], "active sampling, or the prior, gains nothing"
        assert coverage.min() > 0.89, "95% less 3 standard errors of 15 runs"
        return
    games = list(load(options.only or [family.__name__ for family in REAL], options.rows))
    for per_player in (8, 32):
        report(games, per_player)


if __name__ == "__main__":
    main()
