"""bayeshap beside its peers: error against model rows and wall time, coverage and peak memory.

    uv run --python 3.12 --group peers python -m benchmarks.peers [--defaults] [--plot FILE]

Error is |estimate - exact| / |exact|, as a root mean square over 6 rows, each with its seed.
Every tool runs on one thread, explains one row a call, and is warmed up first.
Run nothing else meanwhile.
"""

from __future__ import annotations

import argparse
import logging
import subprocess
import sys
import time
import tracemalloc
import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bayeshap as bs
from benchmarks.peer_tools import PEERS
from cases.peers import CASES, PeerCase

BUDGETS = (15_000, 60_000, 200_000)  # model rows
SPLITS = (100, 300, 1000)  # background rows that a peer may spend a budget on
SMALL = 20  # rows in the background that every tool uses whole
USUAL = "usual"
COLUMNS = ["model", "tool", "model rows", "error", "seconds", "coverage"]


def ours(case, row, background, budget, seed):
    model, output = (case.predict, None) if case.estimator is None else (case.estimator, 1)
    result = bs.explain(model, row, background, output=output, budget=budget, seed=seed)[0]
    return result.values, result


def measure(tool: str, case: PeerCase, exact: np.ndarray, size, effort) -> dict:
    """`size` background rows (None: all), and a peer's coalitions or our budget (None: default)."""
    asked = []

    def counted(batch):
        asked.append(len(batch))
        return case.predict(batch)

    def run(i: int):
        watched, row, background = replace(case, predict=counted), case.rows[i], case.background
        if tool == "bayeshap":
            row, background = case.native(row[None]), case.native(background)
        elif size:
            background = np.random.default_rng(i).permutation(background)[:size]
        start = time.perf_counter()
        values, error = PEERS.get(tool, ours)(watched, row, background, effort, i)
        if isinstance(error, bs.Explanation):
            asked.append(0 if case.estimator is None else error.n_evaluations)
            error = error.interval()
        elif isinstance(error, np.ndarray):
            error = values - 1.96 * error, values + 1.96 * error
        return values, error, time.perf_counter() - start

    found = []
    for i in range(len(exact)):
        values, bounds, seconds = run(i)
        slack = 1e-7 * abs(exact[i]).max()
        held = bounds and np.mean((bounds[0] - slack <= exact[i]) & (exact[i] <= bounds[1] + slack))
        squared = ((values - exact[i]) ** 2).sum() / (exact[i] ** 2).sum()
        found.append((squared, np.nan if bounds is None else held, seconds))
    squared, held, seconds = np.mean(found, axis=0)
    line = {"model rows": sum(asked) / len(found), "error": squared**0.5, "seconds": seconds}
    line["coverage"] = held
    if effort is None:
        tracemalloc.start()
        run(0)
        line["peak MB"] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    return {"model": case.name, "tool": tool, "background rows": size} | line


def whole_background(case: PeerCase, rows: int, quick: bool, defaults: bool) -> list[dict]:
    n, d = case.background.shape
    exact = np.array([case.solve(row, case.background) for row in case.rows[:rows]])
    plans = [("bayeshap", None, None, USUAL)]
    plans += [
        ("bayeshap", None, b, b) for b in (n + 2000, *(() if quick else (n + 32 * d, *BUDGETS)))
    ]
    for tool in PEERS:
        plans.append((tool, 5 if quick else 100, None, USUAL))
        for budget, size in product(() if quick else BUDGETS, SPLITS):
            if 2 * d + 2 <= budget // size <= 2**d:
                plans.append((tool, size, budget // size, budget))
    plans = [plan for plan in plans if plan[-1] == USUAL or not defaults]
    for tool in ("bayeshap", *PEERS):  # compiles, imports and caches are not timed
        measure(tool, case, exact[:1], 5, n + 2000 if tool == "bayeshap" else 12 * d)
    lines = []
    for tool, size, effort, budget in plans:
        try:
            lines.append(measure(tool, case, exact, size, effort) | {"budget": budget})
        except (ValueError, np.linalg.LinAlgError) as refusal:
            if tool == "bayeshap":
                raise
            print(f"{tool} refused {effort} coalitions: {refusal}", file=sys.stderr)
    return lines


def small_background(case: PeerCase, rows: int) -> list[dict]:
    case = replace(case, background=case.background[:SMALL])
    exact = np.array([case.solve(row, case.background) for row in case.rows[:rows]])
    coalitions = 32 * exact.shape[1]
    efforts = {"bayeshap": coalitions * SMALL} | dict.fromkeys(PEERS, coalitions)
    return [measure(tool, case, exact, None, effort) for tool, effort in efforts.items()]


def time_to_reach(lines: pd.DataFrame, error: float) -> float:
    """The least time at which a tool's best settings reach that error, between measured points."""
    lines = lines.sort_values("seconds")
    front = lines[lines["error"] <= lines["error"].cummin()]
    if front["error"].min() > 1.05 * error:  # tools on the same 100 rows differ by chance
        return np.nan
    x, y = np.log(front[["error", "seconds"]].to_numpy()[::-1].T)
    return float(np.exp(np.interp(np.log(error), x, y)))


def show(title: str, table: pd.DataFrame) -> None:
    def cell(value) -> str:
        if isinstance(value, str) or pd.isna(value):
            return value if isinstance(value, str) else "-"
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    print(f"\n### {title}\n\n| {' | '.join(table)} |\n|{'---|' * table.shape[1]}")
    for line in table.itertuples(index=False):
        print(f"| {' | '.join(map(cell, line))} |")


def report(whole: pd.DataFrame, small: pd.DataFrame) -> None:
    usual = whole[whole["budget"] == USUAL]
    most = whole[whole["budget"] == BUDGETS[-1]]
    best = most.loc[most.groupby(["model", "tool"], sort=False)["error"].idxmin()]
    show(f"The best split of {BUDGETS[-1]:,} model rows", best[[*COLUMNS, "background rows"]])
    target = usual[usual["tool"] == "shap Kernel"].set_index("model")["error"]
    times = {
        model: {tool: time_to_reach(own, target[model]) for tool, own in lines.groupby("tool")}
        for model, lines in whole.groupby("model", sort=False)
    }
    show(
        "Seconds to reach shap Kernel's usual error", pd.DataFrame(times).reset_index(names="tool")
    )
    show(f"{SMALL} background rows used whole, 32 coalitions a feature", small[COLUMNS])


def plot(whole: pd.DataFrame, path: Path) -> None:
    models = whole.groupby("model", sort=False)
    figure, axes = plt.subplots(
        2, len(models), figsize=(12, 7), layout="constrained", squeeze=False
    )
    colours = ("#000000", "#0072B2", "#56B4E9", "#D55E00", "#E69F00", "#009E73", "#CC79A7")
    for column, (model, lines) in zip(axes.T, models, strict=True):
        for ax, cost in zip(column, ("model rows", "seconds"), strict=True):
            for tool, colour, marker in zip(("bayeshap", *PEERS), colours, "osD^vPX", strict=True):
                own = lines[lines["tool"] == tool].sort_values(cost)
                front = own[own["error"] <= own["error"].cummin()]
                ax.loglog(front[cost], front["error"], color=colour, marker=marker, label=tool)
            ax.set(xlabel=f"{cost} for one explained row", ylabel="error")
            ax.grid(alpha=0.3)
            ax.tick_params(which="minor", labelbottom=False, labelleft=False)
        column[0].set_title(model)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one model and row, to check the code")
    parser.add_argument("--plot", type=Path, help="where to save the figure")
    parser.add_argument("--only-local", action="store_true", help="skip sage, and our own costs")
    parser.add_argument("--defaults", action="store_true", help="only each tool's default call")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    rows = 1 if options.quick else 6
    whole, small = [], []
    with threadpool_limits(1):
        for make in CASES[: 1 if options.quick else None]:
            case = make()
            print(f"Measuring {case.name}", file=sys.stderr)
            whole += whole_background(case, rows, options.quick, options.defaults)
            small += [] if options.defaults else small_background(case, rows)
    whole, small = pd.DataFrame(whole), pd.DataFrame(small)
    usual = whole[whole["budget"] == USUAL]
    show("At the defaults, peers with 100 background rows", usual[[*COLUMNS, "peak MB"]])
    if options.defaults:
        return
    report(whole, small)
    if options.plot:
        plot(whole, options.plot)
    if small.set_index("tool")["error"].drop("Bayes SHAP as published").max() > 0.5:
        raise SystemExit("A tool is far from the exact values: it is probably called wrongly.")
    for script in () if options.quick or options.only_local else ("sage_side_by_side", "speed"):
        print(f"\n### {script}.py\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{script}"], check=True)


if __name__ == "__main__":
    main()
