"""Time and memory at scale: wide and long tables, many rows and saved files.

Each case runs in a process of its own. Memory is that process's peak resident size, on Linux or
macOS. Time is CPU time.
"""

from __future__ import annotations

import argparse
import gc
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import bayeshap as bs


def peak() -> float:
    """In MB."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def normal(rows: int, columns: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((rows, columns))


def predict_proba(x: np.ndarray) -> np.ndarray:
    """Cheap, so that the time is the library's."""
    weights = np.linspace(0.1, 1, x.shape[1]) * np.sqrt(5 / x.shape[1])
    p = 1 / (1 + np.exp(-x @ weights - x[:, 0] * x[:, 1]))
    return np.column_stack([1 - p, p])


def one_row(features: int, background: int) -> dict[str, float]:
    train = normal(background, features)
    started = time.process_time()
    result = bs.explain(predict_proba, normal(1, features, 1), train)
    return {
        "CPU s": time.process_time() - started,
        "evaluations": int(result.n_evaluations[0]),
        "peak MB beyond the data": peak() - train.nbytes / 1e6,
    }


def many_rows(rows: int) -> dict[str, float]:
    started = time.process_time()
    result = bs.explain(predict_proba, normal(rows, 20, 1), normal(1000, 20))
    values = result.values
    found = {
        "CPU s": time.process_time() - started,
        "evaluations a row": result.n_evaluations.mean(),
        "peak MB": peak(),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "result.bayeshap"
        started = time.process_time()
        result.save(path)
        found |= {"save CPU s": time.process_time() - started, "file MB": path.stat().st_size / 1e6}
        del result
        gc.collect()
        started = time.process_time()
        loaded = bs.load(path)
        found |= {"load CPU s": time.process_time() - started, "peak MB with those": peak()}
    assert np.array_equal(loaded.values, values)
    return found


# A title -> its function, its arguments, and those of the quick mode, which may leave it out.
CASES = {
    "wide: 1 row, 1,000 features, 1,000 background rows": (one_row, (1000, 1000), (30, 30)),
    "long: 1 row, 20 features, 1,000,000 background rows": (one_row, (20, 10**6), None),
    "rows: 1,000 rows of 20 features": (many_rows, (1000,), (5,)),
    "rows: 10,000 rows of 20 features": (many_rows, (10_000,), None),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, for correctness only")
    parser.add_argument("--only", default="", help="the start of a title, such as wide or rows")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        function, full, quick = CASES[options.here]
        print(json.dumps(function(*(quick if options.quick else full))))
        return
    for title, (_, _, quick) in CASES.items():
        if title.startswith(options.only) and (quick or not options.quick):
            command = [sys.executable, "-m", "benchmarks.scale", "--here", title]
            command += ["--quick"] * options.quick
            env = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            found = json.loads(subprocess.check_output(command, env=env))
            print(title + " (at a tiny size)" * options.quick)
            for name, value in found.items():
                print(f"  {name:25}{value:14,.2f}", flush=True)


if __name__ == "__main__":
    main()
