"""The example of data sources beside captum's estimators, at equal model calls. Needs captum.

    python -m benchmarks.captum_side_by_side [--quick] [--seeds N] [--rebuild]

The game is a table of every coalition's value, in benchmarks/values/. It has four training
runs a coalition: a call draws one, and the exact values are those of their mean.
Error is |estimate - exact| / |exact|, as a root mean square over seeds.
"""

from __future__ import annotations

import argparse
import runpy
import warnings
from pathlib import Path

import numpy as np

import bayeshap as bs
from cases.games import enumerated

HERE = Path(__file__).parent
NAME, PLAYERS = "data_sources", 10
BITS = 1 << np.arange(PLAYERS)
PEERS = ("KernelShap", "ShapleyValueSampling")


def rebuild(name: str) -> None:
    example = runpy.run_path(str(HERE.parent / "examples" / f"{name}.py"))
    coalitions = (np.arange(2**PLAYERS)[:, None] & BITS) > 0
    values = [[example["accuracy"](kept) for _ in range(4)] for kept in coalitions]
    np.save(HERE / "values" / f"{name}.npy", np.asarray(values, np.float32))


class Lookup:
    def __init__(self, table: np.ndarray, seed: int) -> None:
        self.table, self.rng, self.calls = table, np.random.default_rng(seed), 0

    def __call__(self, coalitions: np.ndarray) -> np.ndarray:
        self.calls += len(coalitions)
        runs = self.rng.integers(self.table.shape[1], size=len(coalitions))
        return self.table[coalitions @ BITS, runs]


def captum(name: str, game: Lookup, budget: int, seed: int) -> np.ndarray:
    import torch
    from captum import attr

    torch.manual_seed(seed)
    method = getattr(attr, name)(lambda kept: torch.as_tensor(game(kept.numpy() > 0.5)))
    samples = budget if name == "KernelShap" else (budget - 1) // PLAYERS
    return method.attribute(torch.ones(1, PLAYERS), n_samples=samples)[0].numpy()


def compare(name: str, budgets: list[int], seeds: int, peers: tuple[str, ...]) -> tuple:
    """Prints each budget's figures, and returns the last one's error and coverage."""
    table = np.load(HERE / "values" / f"{name}.npy").astype(float)
    exact = enumerated(lambda coalitions: table.mean(axis=1)[coalitions @ BITS], PLAYERS)[1]
    print(f"\n{name:14}{'bayeshap':>10}{'coverage':>10}" + "".join(f"{p:>22}" for p in peers))
    for budget in budgets:
        found, held = [], []
        for seed in range(seeds):
            ours, *theirs = games = [Lookup(table, seed) for _ in range(1 + len(peers))]
            result = bs.explain_game(
                ours, PLAYERS, budget=budget, noisy=table.shape[1] > 1, seed=seed
            )
            others = (captum(p, game, budget, seed) for p, game in zip(peers, theirs, strict=True))
            found.append([result.values, *others])
            low, high = result.interval()
            held.append((low <= exact) & (exact <= high))
            assert all(game.calls <= budget for game in games)
        error, *others = np.sqrt(((found - exact) ** 2).sum(axis=2).mean(axis=0) / (exact @ exact))
        figures = f"{error:10.3f}{np.mean(held):10.2f}" + "".join(f"{e:22.3f}" for e in others)
        print(f"{budget:4} calls    {figures}")
    return error, np.mean(held)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="one budget, and without captum")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--rebuild", action="store_true", help="make the table")
    options = parser.parse_args()
    if options.rebuild:
        return rebuild(NAME)
    warnings.simplefilter("ignore")
    if options.quick:
        error, coverage = compare(NAME, [128], 20, ())
        assert error < 0.1
        assert coverage > 0.85
    else:
        compare(NAME, [64, 128, 256], options.seeds, PEERS)
    return None


if __name__ == "__main__":
    main()
