"""Error, coverage and cost of explain_game with few evaluations for its players.

python -m benchmarks.few_evaluations accuracy [--players 100] [--games 12]
python -m benchmarks.few_evaluations cost [--players 1000] [--budget 1000]
"""

import argparse
import resource
import time

import numpy as np

import bayeshap as bs
from cases import synthetic


def accuracy(options: argparse.Namespace) -> None:
    d, rng = options.players or 100, np.random.default_rng(options.seed)
    games = [synthetic.draw(d, rng) for _ in range(options.games)]
    print("evaluations  median error  95% coverage  that of the ten leaders")
    for budget in (d // 4, d, 2 * d):
        found = []
        for seed, (value, exact) in enumerate(games):
            result = bs.explain_game(lambda s, f=value: f(1.0 * s), d, budget=budget, seed=seed)
            (low, high), leaders = result.interval(0.95), np.argsort(-np.abs(result.values))[:10]
            held = (low <= exact) & (exact <= high)
            error = np.linalg.norm(result.values - exact) / np.linalg.norm(exact)
            found.append((error, held.mean(), held[leaders].mean()))
        error, (_, covered, leading) = np.median(found, axis=0)[0], np.mean(found, axis=0)
        print(f"{budget:11}{error:14.2f}{covered:14.1%}{leading:25.1%}")


def cost(options: argparse.Namespace) -> None:
    """On a quadratic game whose weights have heavy tails."""
    d = options.players or 1000
    weights = np.random.default_rng(options.seed).standard_t(1.5, d)
    weights /= np.abs(weights).sum()
    exact = weights * (1 + weights.sum())

    def value(coalitions: np.ndarray) -> np.ndarray:
        sums = np.array([weights[members].sum() for members in coalitions])
        return sums + sums**2

    bs.explain_game(value, d, budget=2)  # loads the compiled sampler
    start = time.process_time()
    result = bs.explain_game(value, d, budget=options.budget)
    seconds, (low, high) = time.process_time() - start, result.interval(0.95)
    print(
        f"{seconds:.1f} CPU seconds, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB at the peak, "
        f"error {np.linalg.norm(result.values - exact) / np.linalg.norm(exact):.3f}, "
        f"coverage {np.mean((low <= exact) & (exact <= high)):.1%}"
    )


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, cost)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--players", type=int)
    parser.add_argument("--games", type=int, default=12)
    parser.add_argument("--budget", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
