"""Slow, flaky and batched models: concurrent calls, retries, few rounds, and evaluations on hand.

    python -m benchmarks.costly [--quick] [calls] [rounds] [designs]

"calls" times a mock that sleeps, and counts the calls of one that fails at random. "rounds" and
"designs" compare with exact values. Error is |estimate - exact| / |exact|, as a root mean square
over runs, and means over games are geometric.
"""

from __future__ import annotations

import argparse
import asyncio
import itertools
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import joblib
import numpy as np

import bayeshap as bs
from cases.games import REAL, Game, load

PLAYERS, ANSWERS = 12, 128


def worth(coalition: np.ndarray) -> float:
    return float(np.tanh(np.arange(PLAYERS)[coalition].sum() / 30 - 1))


def explain(model: Callable, **options) -> bs.Explanation:
    return bs.explain_game(model, PLAYERS, budget=ANSWERS, **options)


def calls(quick: bool) -> None:
    pause = 0.002 if quick else 0.1

    def sleeping(coalition: np.ndarray) -> float:
        time.sleep(pause)
        return worth(coalition)

    async def waiting(coalition: np.ndarray) -> float:
        await asyncio.sleep(pause)
        return worth(coalition)

    usual, seconds = explain(bs.each(worth)).values, {}
    for name, (model, jobs) in {
        "one at a time": (bs.each(sleeping), 1),
        "each, 8 threads": (bs.each(sleeping, 8), 1),
        "each, 8 async": (bs.each(waiting, 8), 1),
        "n_jobs=8, on threads": (lambda batch: [sleeping(one) for one in batch], 8),
    }.items():
        start = time.perf_counter()
        with joblib.parallel_config(backend="threading"):
            assert np.array_equal(explain(model, n_jobs=jobs).values, usual), name
        seconds[name] = time.perf_counter() - start
        print(f"{name:24}{seconds[name]:7.2f} s{seconds['one at a time'] / seconds[name]:6.1f} x")

    print(f"\n5% of calls fail{'calls':>25}{'failures':>10}{'resumed':>9}")
    for name, retries in {"retries=5": 5, "no retries, with a checkpoint": 0}.items():
        fails, numbers = np.random.default_rng(0).random(10_000) < 0.05, itertools.count()

        def flaky(coalition: np.ndarray, fails=fails, numbers=numbers) -> float:
            if fails[next(numbers)]:
                raise ConnectionError
            return worth(coalition)

        with tempfile.TemporaryDirectory() as folder:
            for resumed in itertools.count():  # noqa: B007
                with suppress(ConnectionError):
                    found = explain(bs.each(flaky, 8, retries), checkpoint=f"{folder}/answers")
                    break
        made = next(numbers)
        print(f"{name:34}{made:7}{fails[:made].sum():10}{resumed:9}")
        assert np.array_equal(found.values, usual)
        assert made <= ANSWERS + fails[:made].sum() + 26 * resumed  # which checks the model again


def compare(games: list[Game], ways: dict[str, Callable[[Game], bs.Explanation]]) -> np.ndarray:
    """Prints each way's error beside the first way's, and its coverage. Returns the errors."""
    runs = defaultdict(list)
    for game, (column, way) in itertools.product(games, enumerate(ways.values())):
        result, size = way(game), game.shapley @ game.shapley
        misses, half = np.abs(result.values - game.shapley), result.interval()[1] - result.values
        held = np.mean(misses <= half + 1e-9 * size**0.5)
        runs[game.name, column].append((misses @ misses / size, held))
    means = np.array([np.mean(each, axis=0) for each in runs.values()]).reshape(-1, len(ways), 2)
    ratios = np.exp(np.log(means[..., 0] / means[:, :1, 0]).mean(axis=0) / 2)
    print(f"{'':16}" + "".join(f"{name:>12}" for name in ways))
    for label, numbers in {"error": ratios, "95% coverage": means[..., 1].mean(axis=0)}.items():
        print(f"{label:16}" + "".join(f"{number:12.3f}" for number in numbers))
    assert means[..., 1].mean() > 0.85
    return ratios


def rounds(games: list[Game], per_player: int) -> None:
    def within(most: int | None) -> Callable[[Game], bs.Explanation]:
        def way(game: Game) -> bs.Explanation:
            d = game.n_players
            return bs.explain_game(
                game.value, d, budget=per_player * d, rounds=most, seed=game.index
            )

        return way

    print(f"\n{per_player} evaluations a player")
    ratios = compare(games, {f"rounds={most}": within(most) for most in (None, 3, 2, 1)})
    assert ratios[1] < 1.3


def designs(games: list[Game]) -> None:
    """A study of 12 evaluations a player, which starts from 4 unpaired ones a player."""

    def having(draw: Callable[[int, np.random.Generator], np.ndarray]) -> Callable:
        def way(game: Game) -> bs.Explanation:
            d = game.n_players
            study = bs.Study(d, budget=12 * d, seed=game.index)
            if len(had := draw(d, np.random.default_rng(game.index))):
                study.tell(had, game.value(had))
            while len(coalitions := study.ask()):
                study.tell(coalitions, game.value(coalitions))
            return study.result()

        return way

    def prefixes(d: int, rng: np.random.Generator) -> np.ndarray:
        return np.vstack([np.tri(d, dtype=bool)[:, rng.permutation(d)] for _ in range(4)])

    print("\nEvaluations on hand")
    draws = {
        "none": lambda d, rng: np.empty((0, d), bool),
        "coin flips": lambda d, rng: rng.random((4 * d, d)) < 0.5,
        "few removed": lambda d, rng: rng.random((4 * d, d)) > 2 / d,
        "orders": prefixes,
    }
    compare(games, {name: having(draw) for name, draw in draws.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["calls", "rounds", "designs"])
    parser.add_argument("--quick", action="store_true", help="short sleeps, and two games")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if "calls" in options.parts:
        calls(options.quick)
    if options.parts == ["calls"]:
        return
    names = ["diabetes", "cancer"] if options.quick else [family.__name__ for family in REAL]
    games = list(load(names, 3))
    if "rounds" in options.parts:
        for per_player in (8,) if options.quick else (8, 32):
            rounds(games, per_player)
    if "designs" in options.parts:
        designs(games)


if __name__ == "__main__":
    main()
