"""Random games against the exact values of their means, at 32 evaluations a player.

    python -m benchmarks.noisy [--quick]

Normal noise has a standard deviation of some share of the largest value. A "0 or 1" answer is 1
with a chance equal to the game's value, scaled to [0, 1]. Error is |estimate - exact| / |exact|, as
a root mean square over runs, and means over games are geometric.
"""

import argparse
import warnings

import numpy as np

import bayeshap as bs
from cases.games import REAL, load

METHODS = {"noisy=True": {"noisy": True}, "default": {}, "Kernel SHAP": {"method": "kernel"}}
NOISES = {"none": 0.0, "1%": 0.01, "10%": 0.1, "0 or 1": None}


def with_noise(game, share, rng):
    """The random game, and the exact values of its mean."""
    if share is not None:
        sd = share * np.abs(game.shapley).max()
        return lambda s: game.value(s) + rng.normal(0, sd, len(s)), game.shapley
    d = game.n_players
    every = game.value((np.arange(2**d)[:, None] >> np.arange(d) & 1).astype(bool))
    low, span = every.min(), np.ptp(every)
    return lambda s: rng.random(len(s)) < (game.value(s) - low) / span, game.shapley / span


def run(game, share, options, seed):
    value, exact = with_noise(game, share, np.random.default_rng(seed))
    result = bs.explain_game(value, len(exact), budget=32 * len(exact), seed=seed, **options)
    low, high = result.interval(0.95)
    squared = ((result.values - exact) ** 2).sum() / (exact @ exact)
    return squared, np.mean((low - 1e-9 <= exact) & (exact <= high + 1e-9))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="two games, and one run of each")
    quick = parser.parse_args().quick
    warnings.simplefilter("ignore")
    names = ["diabetes", "wine"] if quick else [family.__name__ for family in REAL]
    games = [game for game in load(names) if game.n_players <= 16]
    print(f"{len(games)} games. Error, and coverage of the 95% intervals")
    print(f"{'noise':8}" + "".join(f"{name:>18}" for name in METHODS))
    held = []
    for label, share in NOISES.items():
        runs = [
            [
                [run(game, share, options, seed) for seed in range(1 if quick else 4)]
                for game in games
            ]
            for options in METHODS.values()
        ]
        squared, covered = np.moveaxis(np.mean(runs, axis=2), -1, 0)
        cells = zip(np.exp(np.log(squared).mean(axis=1) / 2), covered.mean(axis=1), strict=True)
        print(f"{label:8}" + "".join(f"{error:11.3f}{cover:7.0%}" for error, cover in cells))
        held.append(covered[0].mean())
    assert np.mean(held) > 0.88, "noisy=True covers too little"


if __name__ == "__main__":
    main()
