"""NumPyro's options against the default engine, on the same evaluations and exact values.

Error is |estimate - exact| / |exact|. Error and width are given as shares of the default
engine's, as geometric means over runs. Options other than the defaults get one chain, for speed.
"""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Iterator

import numpy as np

import bayeshap as bs
from cases import games, tables

Runs = Iterator[tuple[bs.Explanation, np.ndarray]]  # a result, and its exact values
OPTIONS = {
    "defaults": {},
    "by_size": {"noise": "by_size"},
    "student_t": {"likelihood": "student_t"},
    "student_t, by_size": {"likelihood": "student_t", "noise": "by_size"},
    "horseshoe": {"prior": "horseshoe"},
}


def real_games(seeds: int, only: str = "") -> Runs:
    for game in games.load(only):
        for seed, each in np.ndindex(seeds * game.real, 2):
            budget = (8, 32)[each] * game.n_players
            yield (
                bs.explain_game(game.value, game.n_players, budget=budget, seed=seed),
                game.shapley,
            )


def real_tables(seeds: int) -> Runs:
    for case in tables.load():
        for i in range(seeds):
            yield (
                bs.explain(case.predict, case.rows[i], case.background, budget=20_000)[0],
                case.exact(i),
            )


def wrong_evaluations(seeds: int) -> Runs:
    """Real games in which one evaluation in 50 is off by ten times the largest value."""
    for game in games.load(["cancer", "college", "houses", "body", "survey"]):
        for seed in range(seeds):
            rng = np.random.default_rng(seed)

            def value(coalitions, game=game, rng=rng):
                inner = coalitions.any(axis=1) & ~coalitions.all(axis=1)
                wrong = inner & (rng.random(len(coalitions)) < 0.02)
                return game.value(coalitions) + 10 * np.abs(game.shapley).max() * wrong

            budget = 32 * game.n_players
            yield bs.explain_game(value, game.n_players, budget=budget, seed=seed), game.shapley


def few_matter(seeds: int) -> Runs:
    """Real games of 12 to 16 players, hidden among 64 of whom the rest do nothing."""
    for game in games.load(["wine", "cancer", "college", "houses", "digits"]):
        d = game.n_players
        for seed in range(seeds):
            result = bs.explain_game(
                lambda s, game=game, d=d: game.value(s[:, :d]), 64, budget=4 * 64, seed=seed
            )
            yield result, np.pad(game.shapley, (0, 64 - d))


def compare(title: str, runs: Runs, names: list[str]) -> dict[str, tuple[float, float, float]]:
    """Print a table, and return each engine's relative error and width, and its divergences."""
    found: dict[str, list] = {name: [] for name in ["Conjugate()", *names]}
    for closed, exact in runs:
        for name, rows in found.items():
            chains = 4 if name == "defaults" else 1
            with warnings.catch_warnings(record=True, action="always") as caught:
                result = closed
                if name in names:
                    result = closed.refit(bs.NumPyro(**OPTIONS[name], chains=chains))
            diverged = any("divergent" in str(each.message) for each in caught)
            low, high = result.interval()
            slack = 1e-9 * np.abs(exact).max()
            covered = np.mean((low - slack <= exact) & (exact <= high + slack))
            error = np.linalg.norm(result.values - exact)
            rows.append((covered, error + slack, np.mean(high - low) + slack, diverged))
    summary, default = {}, np.array(found["Conjugate()"])
    print(f"\n{title}: {len(default)} runs\n{'':20}coverage  error  width  diverged")
    for name, rows in found.items():
        table = np.array(rows)
        error, width = np.exp(np.log(table[:, 1:3] / default[:, 1:3]).mean(axis=0))
        covered, diverged = table[:, 0].mean(), table[:, 3].sum()
        print(f"{name:20}{covered:8.1%}{error:7.2f}{width:7.2f}{diverged:10.0f}", flush=True)
        summary[name] = error, width, diverged
    return summary


def seconds() -> None:
    case = next(tables.load("cancer"))
    background = case.background[:1]  # the coalition estimator
    print("\nCPU seconds at 30 features and 960 evaluations")

    def timed(title, work):
        start = time.process_time()
        result = work()
        print(f"{title:46}{time.process_time() - start:6.2f}", flush=True)
        return result

    def explain(i, engine=None):
        return bs.explain(case.predict, case.rows[i], background, budget=960, engine=engine)

    first = timed("explain, Conjugate()", lambda: explain(0))
    timed("first refit of a new program", lambda: first.refit(bs.NumPyro(warmup=301)))
    later = explain(1)
    for name, options in OPTIONS.items():
        timed(f"later refit, {name}", lambda options=options: later.refit(bs.NumPyro(**options)))
    timed("later explain, NumPyro()", lambda: explain(2, bs.NumPyro()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one game, and one compiled program")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--seconds", action="store_true", help="the timings alone")
    options = parser.parse_args()
    if options.seconds:
        seconds()
        return
    if options.quick:
        found = compare("One real game", real_games(1, "diabetes"), ["defaults", "student_t"])
        np.testing.assert_allclose(found["defaults"], [1, 1, 0], atol=0.06)  # Monte Carlo error
        assert found["student_t"][1] > 1, "a robust fit must not narrow a sound model's intervals"
        return
    seeds = options.seeds
    compare("Real games, 8 and 32 evaluations a player", real_games(seeds), list(OPTIONS))
    compare("Wrong evaluations", wrong_evaluations(seeds), ["student_t"])
    compare("Few features matter", few_matter(seeds), ["horseshoe"])
    compare(
        "Real tables, 20,000 evaluations",
        real_tables(seeds),
        ["defaults", "student_t", "horseshoe"],
    )


if __name__ == "__main__":
    main()
