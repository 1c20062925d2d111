"""Global SHAP by the sage package at its defaults, and by bayeshap with a share of its model rows.

The case is a small network on modeldata's credit_data: 13 features, 1,114 held-out rows, 64
background rows and the log loss. Error is |estimate - exact| / |exact|, against the exact values
for these rows. It needs Python 3.12 and the `peers` dependency group; `--quick` does without.
"""

from __future__ import annotations

import argparse
import warnings
from importlib.util import find_spec

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import bayeshap as bs
from cases.tables import public_table, standardised


class Network:
    """The fitted network's two probabilities, in plain numpy. It counts the rows that it gets."""

    def __init__(self, X: np.ndarray, y: np.ndarray) -> None:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = MLPClassifier((12,), learning_rate_init=0.01, random_state=0).fit(X, y)
        self.weights = [w.astype(np.float32) for w in (*fitted.coefs_, *fitted.intercepts_)]
        self.rows = 0

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        self.rows += len(batch)
        first, second, shift, offset = self.weights
        good = expit((np.maximum(batch @ first + shift, 0) @ second + offset).astype(float))
        return np.hstack([1 - good, good])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="6 features and 100 rows")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    d, n, seeds = (6, 100, range(1)) if options.quick else (13, 1114, range(options.seeds))
    X, y = public_table("modeldata", "credit_data", "Status", 4454)
    X = standardised(np.where(np.isnan(X), np.nanmedian(X, axis=0), X))[:, :d].astype(np.float32)
    model = Network(X[n:], y[n:])
    case = (model, X[:n], y[:n].astype(int), X[n : n + 64])
    exact = bs.explain_global(*case, loss="log", method="exact")
    size = np.linalg.norm(exact.values)
    print(f"exact: {exact.n_evaluations:,} model rows")
    print(f"error of having only these data rows: {np.linalg.norm(exact.std) / size:.4f}")

    def report(name: str, runs: list[tuple[np.ndarray, int]]) -> None:
        values, rows = map(np.array, zip(*runs, strict=True))
        error = np.sqrt(((values - exact.values) ** 2).sum(axis=1).mean()) / size
        print(f"{name:24}{rows.mean():14,.0f} model rows, error {error:.4f}", flush=True)

    spent = 500_000
    if find_spec("sage") or not options.quick:
        import sage

        runs = []
        for seed in seeds:
            model.rows = 0
            imputer = sage.MarginalImputer(model, case[3])
            estimator = sage.PermutationEstimator(imputer, "cross entropy", random_state=seed)
            runs.append((estimator(case[1], case[2], bar=False).values, model.rows))
        report("sage", runs)
        spent = np.mean([rows for _, rows in runs])
    for share in (5, 20, 50):
        asked = {"loss": "log", "population": False, "budget": int(spent / share)}
        results = [bs.explain_global(*case, **asked, seed=seed) for seed in seeds]
        report(f"bayeshap at 1/{share}", [(r.values, r.n_evaluations) for r in results])
    results = [bs.explain_global(*case, loss="log", seed=seed) for seed in seeds]
    report("bayeshap at its defaults", [(r.values, r.n_evaluations) for r in results])


if __name__ == "__main__":
    main()
