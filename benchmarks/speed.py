"""The library's own time, the gain from two workers, and the time to import.

python -m benchmarks.speed [--quick]
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

import bayeshap as bs
from cases.peers import lightgbm, pipeline


def timed(predict, rows, background, **options) -> tuple[float, float, int]:
    """Our own seconds, the model's seconds, and the model rows."""
    calls = []

    def model(batch):
        start = time.perf_counter()
        found = predict(batch)
        calls.append((time.perf_counter() - start, len(batch)))
        return found

    start = time.perf_counter()
    bs.explain(model, rows, background, **options)
    total, (inside, asked) = time.perf_counter() - start, np.sum(calls, axis=0)
    return total - inside, inside, asked


def import_seconds() -> float:
    program = (
        "import time, numpy, scipy.special, scipy.linalg\n"
        "start = time.perf_counter(); import bayeshap; print(time.perf_counter() - start)"
    )
    return float(subprocess.check_output([sys.executable, "-c", program]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one repeat, and few rows")
    quick = parser.parse_args().quick
    repeats = range(1 if quick else 5)
    settings = {"defaults": {}, "budget=200_000": {"budget": 200_000}}
    trees, network = lightgbm(), pipeline()

    def black_box(batch):
        return trees.predict(batch)

    with threadpool_limits(1):
        for label, options in settings.items():
            for case in (trees, network):
                given = case.predict, case.native(case.rows), case.native(case.background)
                own, inside, _ = min(timed(*given, **options) for _ in repeats)
                print(f"{case.name}, {label}: own time is {own / (own + inside):.0%} of the total")
            data = np.random.default_rng(0).normal(size=(2500, 30))
            given = lambda x: np.tanh(x @ np.linspace(0, 0.5, 30)), data[:10], data
            own, _, asked = min(timed(*given, **options) for _ in repeats)
            print(f"30 features, {label}: {1e9 * own / asked:.0f} ns of own time a model row")
        seconds, values = {}, {}
        for n_jobs in (1, 2):
            start, rows = time.perf_counter(), trees.background[: 4 if quick else 200]
            values[n_jobs] = bs.explain(black_box, rows, trees.background, n_jobs=n_jobs).values
            seconds[n_jobs] = time.perf_counter() - start
    np.testing.assert_array_equal(values[1], values[2])
    print(
        f"LightGBM, {len(rows)} rows: {seconds[1]:.1f} s, and {seconds[1] / seconds[2]:.2f} times "
        f"as fast with n_jobs=2, the workers' start included"
    )
    print(f"import bayeshap: {min(import_seconds() for _ in repeats):.3f} s beyond numpy and scipy")


if __name__ == "__main__":
    main()
