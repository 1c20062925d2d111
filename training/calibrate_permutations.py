"""Fit the constants in `bayeshap/_estimators/permutations/two_stage.py`, and ablate each.

    python -m training.calibrate_permutations [--cache FILE] [--quick]

Runs on generated tables and on those of `cases/tables.py` are made once. Their held-out errors
are cached, so that trying other constants repeats only the variance's formula. The loss is the log
of the 95% intervals' width, plus a penalty where a cell (a family at a budget) covers too little.
"""

from __future__ import annotations

import argparse
import pickle
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

import bayeshap as bs
from bayeshap._estimators.permutations.data_rows import sampling_error
from bayeshap._estimators.permutations.fit import raw_statistics
from bayeshap._estimators.permutations.two_stage import FITTED, Calibration, estimate
from cases.generated_tables import FAMILIES, LOSSES, N_ROWS, Table, loss_values
from cases.tables import load

Score = tuple[float, float, float]
Measure = Callable[[Calibration], Score]
DATA_ROWS = (200, 500)
PERMUTATIONS = (8, 26, 100, None)  # None: until a rule holds
RULE, MOST = bs.Width(relative=0.1), 1500
STEPS = (2 / 3, 3 / 2)
PENALTY = 20  # a point of coverage under 95% costs as much as 20% of width
# Rules on signs and ranks rest on the far tails, so 99.9% intervals are scored too.
FAR, FAR_MISSES, FAR_PENALTY = 0.999, 0.003, 30


def tables(count: int, quick: bool) -> Iterator[tuple[str, Table, int]]:
    """Each table's family, the table, and its number of seeds."""
    for number, (family, make) in enumerate(FAMILIES.items()):
        for i in range(count):
            yield family, make(np.random.default_rng([number, i])), 1
    for case in () if quick else load():
        exact = np.array([case.exact(i) for i in range(N_ROWS)])
        yield "fitted", Table(case.predict, case.rows[:N_ROWS], case.background, exact), 4


def collect(count: int, quick: bool) -> dict:
    """(family, permutations) -> each run's sample, prediction, exact values and players."""
    cells = defaultdict(list)
    for number, (family, table, seeds) in enumerate(tables(count, quick)):
        for seed, n in ((100 * number + s, n) for s in range(seeds) for n in PERMUTATIONS):
            budget = len(table.background) + 1 + (n or MOST) * (2 * table.rows.shape[1] - 2)
            options = {"budget": budget, "until": None if n else RULE, "seed": seed}
            record = bs.explain(table.predict, table.rows, table.background, **options)._record
            for i, run in enumerate(record.runs):
                if run.estimator == "chains" and not run.fit.exact and run.evidence.flips is None:
                    unit, *raw = next(raw_statistics(run.evidence, record.game(i).population))
                    cells[family, n].append(
                        (*raw, table.shapley[i, run.players] / unit, run.players)
                    )
    return dict(cells)


def measure(runs: list, constants: Calibration) -> Score:
    """The mean log width, the 95% coverage and the far misses. Null players are left out.

    The coverage is that of the worst kind of column: plain, flag or long-tailed.
    """
    widths, held, kinds = [], [], []
    for sample, prediction, exact, players in runs:
        found = estimate(sample, prediction, constants=constants)
        spread = np.sqrt(np.maximum(np.diag(found.scale), 0)) + 1e-9
        half = spread * stdtrit(found.dof, [[0.975], [(1 + FAR) / 2]])
        widths.append(np.log(half[0].mean()))
        held.append((np.abs(found.mean - exact) <= half)[:, np.abs(exact) > 1e-9])
        kinds.append(players[np.abs(exact) > 1e-9] % 3)
    (usual, far), kind = np.concatenate(held, axis=1), np.concatenate(kinds)
    return float(np.mean(widths)), min(usual[kind == k].mean() for k in range(3)), 1 - far.mean()


def measure_population(tables: list[np.ndarray], n: int, constants: Calibration) -> Score:
    """The same, for the mean of n data rows whose own values are exact."""
    rng, widths, held = np.random.default_rng(n), [], []
    for values in tables * 100:
        sample = values[rng.integers(len(values), size=n)].T
        covariance, dof = sampling_error(sample, np.full(n, 1 / n), n, constants)
        half = np.sqrt(np.diag(covariance)) * stdtrit(dof, [[0.975], [(1 + FAR) / 2]])
        widths.append(np.log(half[0].mean()))
        held.append(np.abs(sample.mean(axis=1) - values.mean(axis=0)) <= half)
    usual, far = np.mean(held, axis=(0, 2))
    return float(np.mean(widths)), usual, 1 - far


def calibrate(cells: list[tuple[str, Measure]], names: list[str], quick: bool) -> None:
    """Report on the constants of those names, given each cell's family and its measure."""
    families = np.array([family for family, _ in cells])
    every = families != ""

    @cache
    def scores(constants: Calibration) -> np.ndarray:
        return np.array([measured(constants) for _, measured in cells])

    def loss(constants: Calibration, among: np.ndarray) -> float:
        width, held, far = scores(constants)[among].T
        short = PENALTY * np.maximum(0.95 - held, 0) + FAR_PENALTY * np.maximum(far - FAR_MISSES, 0)
        return float(np.mean(width + short) + short.max() / 4)

    def search(among: np.ndarray, best: Calibration) -> Calibration:
        """Change one constant at a time by a factor of 1.5, for as long as that gains 2%."""
        while True:
            steps = [replace(best, **{n: getattr(best, n) * f}) for n in names for f in STEPS]
            step = min(steps, key=lambda constants: loss(constants, among))
            if loss(step, among) > loss(best, among) - 0.02:
                return best
            best = step

    print(
        f"95% coverage: {(coverage := scores(FITTED)[:, 1]).mean():.3f}, least {coverage.min():.3f}"
    )
    if quick:
        assert coverage.mean() > 0.92
        return
    print(f"{'without':14}   loss   width  least coverage")
    for name in names:
        without = replace(FITTED, **{name: 0.0})
        wider = np.exp((scores(without) - scores(FITTED))[:, 0].mean())
        change = loss(without, every) - loss(FITTED, every)
        print(f"{name:14}{change:+7.3f}{wider:8.3f}{scores(without)[:, 1].min():16.3f}", flush=True)
    best = search(every, FITTED)
    print("fitted:", {name: getattr(best, name) for name in names})
    print("coverage of each cell, with constants fitted to the other families")
    for family in dict.fromkeys(families):
        found = scores(search(families != family, best))[families == family, 1]
        print(f"{family:16}", found.round(3), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="a pickle of the runs, made if it is not there")
    parser.add_argument("--tables", type=int, default=16, help="of each generated family")
    parser.add_argument("--quick", action="store_true", help="two tables of each, and no search")
    options = parser.parse_args()
    count = 2 if options.quick else options.tables
    warnings.simplefilter("ignore")
    if options.cache and options.cache.exists():
        runs = pickle.loads(options.cache.read_bytes())
    else:
        runs = collect(count, options.quick)
        if options.cache:
            options.cache.write_bytes(pickle.dumps(runs))

    print("Populations, from samples of", *DATA_ROWS, "rows")
    cells = []
    for number, kind in enumerate(LOSSES):
        values = [loss_values(np.random.default_rng([number, i]), kind) for i in range(count // 2)]
        cells += [(kind, partial(measure_population, values, n)) for n in DATA_ROWS]
    calibrate(cells, ["data_kurtosis"], options.quick)

    print("\nBackgrounds, at", *PERMUTATIONS, "permutations")
    cells = [(family, partial(measure, own)) for (family, _), own in runs.items()]
    calibrate(cells, [name for name in asdict(FITTED) if name != "data_kurtosis"], options.quick)


if __name__ == "__main__":
    main()
