"""FastSHAP against exact values, and its time against explain's and shap's KernelExplainer.

Error is |estimate - exact| / |exact|, as a mean over rows that the network has not seen.
Seconds are CPU seconds. shap is timed where it is installed.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

import bayeshap as bs
from cases import tables


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def error(values: np.ndarray, exact: np.ndarray) -> float:
    return float(np.mean(np.linalg.norm(values - exact, axis=1) / np.linalg.norm(exact, axis=1)))


def measure(case: tables.Case, n_rows: int, budget: int | None, hidden: tuple[int, ...]) -> None:
    rows, background = case.rows[:n_rows], case.background
    exact = np.stack([case.exact(i) for i in range(len(rows))])
    fast = bs.FastSHAP(case.predict, background, hidden=hidden)
    _, training = timed(lambda: fast.fit(background, budget=budget))
    result = fast.explain(rows)
    low, high = result.interval()
    covered = np.mean((low <= exact) & (exact <= high))
    each = timed(lambda: fast.explain(background).values)[1] / len(background)
    print(
        f"\n{case.name} {background.shape}: trained in {training:.0f} s on {fast.n_evaluations:,}"
    )
    print(
        f"  FastSHAP  error {error(result.values, exact):.3f}  {each * 1e6:.0f} us a row"
        f"  coverage {covered:.1%}"
    )

    def rival(name: str, work: Callable[[], np.ndarray]) -> None:
        values, seconds = timed(work)
        seconds /= len(values)
        print(
            f"  {name:9} error {error(values, exact[: len(values)]):.3f}  {seconds * 1e3:.1f} ms"
            f" a row: {seconds / each:,.0f} times,"
            f" paid back after {training / (seconds - each):,.0f} rows",
            flush=True,
        )

    # About as accurate as the network: 32 permutations a row.
    small = len(background) + 64 * background.shape[1]
    rival("explain", lambda: bs.explain(case.predict, rows, background, budget=small).values)
    if find_spec("shap") and budget is None:
        import shap

        explainer = shap.KernelExplainer(case.predict, shap.sample(background, 100))
        explainer.shap_values(rows[0], silent=True, l1_reg=False)
        rival("shap", lambda: explainer.shap_values(rows[:5], silent=True, l1_reg=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one case, and a small network")
    parser.add_argument("--only", default="", help="the cases whose name holds this")
    options = parser.parse_args()
    if options.quick:
        measure(next(tables.load("credit")), 2, 600_000, (16,))
        return
    for case in tables.load(options.only):
        measure(case, len(case.rows), None, (128, 128))


if __name__ == "__main__":
    main()
