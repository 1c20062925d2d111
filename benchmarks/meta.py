"""MetaSHAP against exact values, beside Kernel SHAP, its own ablation and the default method.

    python -m benchmarks.meta [--quick] [--rows N] [--only TEXT] [--per-player N ...]

"constant" is MetaSHAP with the networks taken out: the same prior, posterior and sampler, with the
best constants for the synthetic games. Error is |estimate - exact| / |exact|, as a root mean square
over runs, and means over games are geometric. Time is CPU time outside the game.
"""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

import bayeshap as bs
from cases.games import MADE_UP, REAL, WIDE, Game, load

METHODS = ("meta", "constant", "kernel", "bayes")
CONSTANTS = dict(np.load(Path(__file__).parent.parent / "training" / "constants.npz"))


def run(game: Game, budget: int, method: str, seed: int) -> list[float]:
    """Squared error, claimed squared error, coverage and own seconds."""
    in_game = 0.0

    def value(coalitions: np.ndarray) -> np.ndarray:
        nonlocal in_game
        began = time.process_time()
        found = game.value(coalitions)
        in_game += time.process_time() - began
        return found

    ablated = patch("bayeshap._estimators.meta.network.shipped", lambda: CONSTANTS)
    with ablated if method == "constant" else nullcontext():
        method, start = method.replace("constant", "meta"), time.process_time()
        result = bs.explain_game(value, game.n_players, budget=budget, method=method, seed=seed)
        seconds = time.process_time() - start - in_game
    errors, size = np.abs(result.values - game.shapley), game.shapley @ game.shapley
    half = result.interval()[1] - result.values
    covered = np.mean(errors <= half + 1e-9 * size**0.5)
    return [errors @ errors / size, half @ half / 1.96**2 / size, covered, seconds]


def report(title: str, games: list[Game], per_player: int) -> tuple[np.ndarray, np.ndarray]:
    """Print a table, and return each method's error over Kernel SHAP's, and its coverage."""
    runs = defaultdict(list)
    for game in games:
        budget = per_player * game.n_players
        runs[game.name].append([run(game, budget, method, game.index) for method in METHODS])
    means = np.array([np.mean(each, axis=0) for each in runs.values()])  # (games, methods, 4)
    errors, claimed = np.sqrt(means[..., 0]) + 1e-9, np.sqrt(means[..., 1]) + 1e-9

    def line(label: str, numbers: np.ndarray, digits: int = 2, more: str = "") -> None:
        print(f"{label:26}" + "".join(f"{number:10.{digits}f}" for number in numbers) + more)

    print(f"\n{f'{title}, {per_player} a player':26}" + "".join(f"{m:>10}" for m in METHODS))
    for name, row, covered in zip(runs, errors, means[:, 0, 2], strict=True):
        line(name, row, 4, f"   meta covers {covered:.0%}")
    line("error / kernel's", ratios := np.exp(np.log(errors / errors[:, 2:3]).mean(axis=0)))
    line("95% coverage", means[..., 2].mean(axis=0), 3)
    line("claimed / made error", np.exp(np.log(claimed / errors).mean(axis=0)))
    line("own milliseconds", 1000 * np.exp(np.log(means[..., 3]).mean(axis=0)), 0)
    return ratios, means[..., 2].mean(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="three models at one budget")
    parser.add_argument("--rows", type=int, default=4, help="explained rows for each model")
    parser.add_argument("--only", default="", help="the games whose name holds this")
    parser.add_argument("--per-player", type=int, nargs="+", default=[8, 32], help="evaluations")
    options = parser.parse_args()
    if options.quick:
        ratios, coverage = report("real", list(load(["diabetes", "houses", "survey"], 5)), 8)
        assert ratios[0] < 0.75, "MetaSHAP gains too little on Kernel SHAP"
        assert coverage[0] > 0.89, "95% less 3 standard errors of 15 runs"
        return
    for title, families in (("real", REAL), ("made up", MADE_UP), ("wide", WIDE)):
        names = [family.__name__ for family in families if options.only in family.__name__]
        if games := list(load(names, options.rows)):
            for method in METHODS:  # so that no import is timed
                run(games[0], 4 * games[0].n_players, method, 0)
            for per_player in options.per_player:
                report(title, games, per_player)


if __name__ == "__main__":
    main()
