"""The permutation estimator against exact values: error, coverage and active sampling.

python -m benchmarks.background [budgets | rules | doubt] [--quick]
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np

import bayeshap as bs
from cases.tables import Case, load

RULES = {"Width(0.05)": bs.Width(relative=0.05), "Sign()": bs.Sign(), "TopK(3)": bs.TopK(3)}


def score(case: Case, exact: np.ndarray, seeds: int, **options: object) -> dict[str, float]:
    """Means over the first rows and the seeds. Errors are relative to the exact values' length."""
    found = []
    for seed in range(seeds):
        rows = case.rows[: len(exact)]
        result = bs.explain(case.predict, rows, case.background, seed=seed, **options)
        low, high = result.interval(0.95)
        size, slack = (exact**2).sum(axis=1), 1e-9 * np.abs(exact).max()
        made = ((result.values - exact) ** 2).sum(axis=1) / size
        claimed = (((high - low) / 3.92) ** 2).sum(axis=1) / size
        covered = (low - slack <= exact) & (exact <= high + slack)
        spent = result.n_evaluations - len(case.background) - 1
        found.append([made.mean(), claimed.mean(), covered.mean(), spent.mean()])
    made, claimed, covered, spent = np.mean(found, axis=0)
    return {"error": made**0.5, "claimed": claimed**0.5, "covered": covered, "spent": spent}


def cases(only: str, n_rows: int) -> Iterator[tuple[Case, np.ndarray]]:
    return ((case, np.array([case.exact(i) for i in range(n_rows)])) for case in load(only))


def budgets(only: str, n_rows: int, seeds: int, quick: bool) -> None:
    print(f"{'case':18}evaluations   error  cover95  claimed/made  /random  /permutation")
    ratios = []
    for case, exact in cases(only, n_rows):
        for extra in (2_000,) if quick else (2_000, 20_000):
            options = {"budget": len(case.background) + 1 + extra}
            active = score(case, exact, seeds, **options)
            others = [
                active["error"] / score(case, exact, seeds, **options, **other)["error"]
                for other in ({"sampler": "random"}, {"method": "permutation"})
            ]
            ratios.append(others)
            if quick:
                assert active["covered"] >= 0.9
                assert active["error"] < 0.1
                assert others[1] < 0.8
            print(
                f"{case.name:18}{extra:11,}{active['error']:8.4f}{active['covered']:9.3f}"
                f"{active['claimed'] / active['error']:14.2f}{others[0]:9.2f}{others[1]:14.2f}",
                flush=True,
            )
    to_random, to_permutation = np.exp(np.log(ratios).mean(axis=0))
    print(f"{'geometric mean':60}{to_random:9.2f}{to_permutation:14.2f}")


def rules(only: str, n_rows: int, seeds: int, quick: bool) -> None:
    print(f"{'case':18}" + "".join(f"{name:>13} cover95" for name in RULES))
    for case, exact in cases(only, n_rows):
        budget = len(case.background) + (5_000 if quick else 50_000)
        with warnings.catch_warnings(action="ignore"):  # some rules outlast the budget
            found = [score(case, exact, seeds, until=r, budget=budget) for r in RULES.values()]
        assert not quick or min(one["covered"] for one in found) >= 0.9
        cells = "".join(f"{one['spent']:13,.0f}{one['covered']:8.3f}" for one in found)
        print(f"{case.name:18}{cells}", flush=True)


def doubt(only: str, n_rows: int, seeds: int, quick: bool) -> None:
    """Flips beside whole permutations, and the coverage of the features that were sampled least."""
    print(f"{'case':18}{'rule':13}evaluations  /permutations  cover95  least sampled")
    for case, exact in cases(only, n_rows):
        for name in ("Width(0.05)", "TopK(3)"):
            found, least = [], []
            with warnings.catch_warnings(action="ignore"):  # some rules outlast the budget
                for seed in range(seeds):
                    options = {"until": RULES[name], "seed": seed}
                    result = bs.explain(
                        case.predict, case.rows[:n_rows], case.background, **options
                    )
                    off = np.abs(result.values - exact) - 1e-9 * np.abs(exact).max()
                    held = off <= result.interval(0.95)[1] - result.values
                    found.append([result.n_evaluations.mean(), held.mean()])
                    for own, run in zip(held, result._record.runs, strict=True):
                        if flips := getattr(run.evidence, "flips", None):
                            least += own[run.players][flips.counts == flips.counts.min()].tolist()
                with patch("bayeshap._estimators.permutations.sampler.FLIPS_PAY", 0):
                    plain = score(case, exact, seeds, until=RULES[name])["spent"]
            spent, covered = np.mean(found, axis=0) - [len(case.background) + 1, 0]
            assert not quick or covered >= 0.9
            figures = (
                f"{spent:11,.0f}{spent / plain:15.2f}{covered:9.3f}{sum(least):8} of {len(least)}"
            )
            print(f"{case.name:18}{name:13}{figures}", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (budgets, rules, doubt)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="all of them by default")
    parser.add_argument("--quick", action="store_true", help="two rows of one case")
    parser.add_argument("--only", default="", help="the cases whose name holds this")
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    sizes = ("cancer", 2, 2) if options.quick else (options.only, 6, options.seeds)
    for name in [options.part] if options.part else parts:
        parts[name](*sizes, options.quick)


if __name__ == "__main__":
    main()
