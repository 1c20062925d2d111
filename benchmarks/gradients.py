"""What gradients gain on the permutation estimator, and what a wrong gradient costs.

python -m benchmarks.gradients [--quick] [--torch]

--torch times networks of several sizes with and without their own gradient, to show where it pays.
"""

from __future__ import annotations

import argparse
import time
import warnings

import numpy as np

import bayeshap as bs
from bayeshap._run import own_gradient
from benchmarks.background import score
from cases.tables import load

BUDGET = 20_000


def time_networks() -> None:
    """Under a fixed budget, variance falls as 1 / time. So their product tells which is quicker."""
    import torch
    from sklearn.datasets import load_breast_cancer
    from torch import nn

    own_gradient.LEAST_FLOPS = 0
    X, y = (torch.tensor(part, dtype=torch.float32) for part in load_breast_cancer(return_X_y=True))
    X = (X - X.mean(dim=0)) / X.std(dim=0)
    print("operations an input   with the gradient over without: time  variance  their product")
    for width in (128, 512, 1024):
        torch.manual_seed(0)
        hidden = nn.Linear(30, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        network = nn.Sequential(*hidden, nn.Linear(width, 1), nn.Sigmoid())
        optimiser = torch.optim.Adam(network.parameters(), 0.1 / width)
        for _ in range(30):
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy(network(X)[:, 0], y).backward()
            optimiser.step()
        bs.explain(network, X[:1], X, budget=2000, gradient=True)  # loads what both runs need
        found = []
        for gradient in (None, True):
            start = time.process_time()
            result = bs.explain(network, X[[3, 50]], X, budget=BUDGET, gradient=gradient)
            found.append([time.process_time() - start, (result.std**2).sum()])
        seconds, variance = np.divide(found[1], found[0])
        flops = 2 * width * (31 + width)
        print(f"{flops:19,}{seconds:39.1f}{variance:10.2f}{seconds * variance:15.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one row of one case")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--torch", action="store_true", help="time torch networks")
    options = parser.parse_args()
    if options.torch:
        time_networks()
        return
    n_rows, seeds = (1, 1) if options.quick else (6, options.seeds)
    print(f"{'case':18}{'gradient':10} error  variance/none  cover95  CPU seconds a row")
    for name in ("cancer",) if options.quick else ("cancer", "mortgage"):
        (case,) = load(name)
        exact = np.array([case.exact(i) for i in range(n_rows)])
        # Wrong by a factor for each column: too close to the truth to be turned away.
        factors = np.random.default_rng(0).uniform(-0.5, 2.5, exact.shape[1])
        gradients = {
            "none": None,
            "right": case.gradient,
            "wrong": lambda batch, case=case, factors=factors: case.gradient(batch) * factors,
        }
        found = {}
        for kind, gradient in gradients.items():
            start = time.process_time()
            with warnings.catch_warnings(action="ignore" if kind == "wrong" else "default"):
                one = found[kind] = score(case, exact, seeds, budget=BUDGET, gradient=gradient)
            seconds = (time.process_time() - start) / (n_rows * seeds)
            ratio = (one["error"] / found["none"]["error"]) ** 2
            print(
                f"{case.name:18}{kind:9}{one['error']:7.4f}{ratio:15.2f}{one['covered']:9.3f}"
                f"{seconds:19.2f}",
                flush=True,
            )
        if options.quick:
            assert found["right"]["claimed"] < 0.7 * found["none"]["claimed"]
            assert all(one["error"] < 1.5 * one["claimed"] for one in found.values())


if __name__ == "__main__":
    main()
