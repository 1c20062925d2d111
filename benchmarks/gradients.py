"""What gradients gain on the permutation estimator, and what a wrong gradient costs.

python -m benchmarks.gradients [--quick]
"""

from __future__ import annotations

import argparse
import time
import warnings

import numpy as np

from benchmarks.background import score
from cases.tables import load

BUDGET = 20_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one row of one case")
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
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
