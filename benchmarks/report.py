"""The time that a report takes, and its size.

python -m benchmarks.report [--quick]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import bayeshap as bs


def results(rows):
    rng = np.random.default_rng(0)
    for d in (12, 100):
        X = pd.DataFrame(rng.normal(size=(rows + 200, d))).add_prefix("feature ")
        y = X @ (0.9 ** np.arange(d)) + rng.normal(size=len(X))
        yield f"Exact, {d} features", bs.explain(Ridge().fit(X, y), X[:rows], X[rows:])
        refits = bs.Ensemble.bootstrap(Ridge(), X, y)
        yield f"20 refits, {d} features", bs.explain(refits, X[:rows], X[rows:])
    X = rng.normal(size=(rows + 200, 12))
    sampled = bs.explain(lambda x: np.tanh(x.sum(axis=1) / 3), X[:rows], X[rows:], budget=700)
    yield "Estimated, 12 features", sampled


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    rows = 20 if parser.parse_args().quick else 1000
    print(f"| {rows:,} rows | Seconds | MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"
        for name, result in results(rows):
            start = time.process_time()
            result.report(path)
            seconds, megabytes = time.process_time() - start, path.stat().st_size / 1e6
            print(f"| {name} | {seconds:.1f} | {megabytes:.1f} |", flush=True)
            assert path.read_text("utf-8").count('<button aria-expanded="false">') == rows
            assert megabytes < 10


if __name__ == "__main__":
    main()
