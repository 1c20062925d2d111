"""The library's own time and memory on the coalition estimator, and its error, as games grow.

    python -m benchmarks.engine_cost [--quick]

Each game is a sum of products over players, whose exact values are known at any size. The error
is also given as a share of the plain regression's, so that a cliff between methods would show.
"""

from __future__ import annotations

import argparse
import resource
import sys
import time

import numpy as np

import bayeshap as bs
from cases.games import products

QUICK = [(16, 128), (40, 400)]
# Surrogates are fitted to about 2,100 pairs at most, so the runs of 100 players straddle that.
FULL = [(16, 128), (20, 2000), (100, 4000), (100, 5000), (100, 100_000), (200, 6400)]
FULL += [(1000, 32_000)]


def game(d: int):
    """Twenty terms, in each of which a few players matter much and most a little."""
    rng = np.random.default_rng(d)
    slopes = rng.standard_normal((20, d)) * rng.lognormal(0, 1, d)
    slopes *= 1.2 / np.linalg.norm(slopes, axis=1, keepdims=True)
    return products(slopes, rng.standard_normal(20) * np.exp(-slopes.sum(axis=1) / 2))


def measure(d: int, budget: int) -> str:
    value, exact = game(d)
    in_model = 0.0

    def timed(coalitions: np.ndarray) -> np.ndarray:
        nonlocal in_model
        start = time.process_time()
        found = value(coalitions)
        in_model += time.process_time() - start
        return found

    start = time.process_time()
    result = bs.explain_game(timed, d, budget=budget, progress=False)
    own = time.process_time() - start - in_model
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak /= 2**20 if sys.platform == "darwin" else 2**10
    plain = bs.explain_game(value, d, budget=budget, method="kernel", progress=False)
    error, plain_error = (np.linalg.norm(each.values - exact) for each in (result, plain))
    low, high = result.interval()
    assert error < plain_error, "the prior on interactions gains nothing"
    assert (np.abs(result.values - exact) < 6 * result.std).all(), "an interval is far off"
    return (
        f"{d:7}{budget:13}{own:13.2f}{peak:16.0f}{error / np.linalg.norm(exact):9.5f}"
        f"{error / plain_error:8.2f}{np.mean((low <= exact) & (exact <= high)):9.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="two small games")
    sizes = QUICK if parser.parse_args().quick else FULL
    measure(*QUICK[0])  # pays for the imports
    print("players  evaluations  own seconds  peak MB so far    error  /plain  cover95")
    for d, budget in sizes:
        print(measure(d, budget), flush=True)


if __name__ == "__main__":
    main()
