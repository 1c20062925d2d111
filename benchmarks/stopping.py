"""How often Sign and TopK verdicts are wrong.

python -m benchmarks.stopping [--quick]
"""

import argparse
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
from scipy.stats import binom

import bayeshap as bs
from cases import games, tables

ALPHA = 0.05
RULES = {
    "Sign()": bs.Sign(),
    "Sign(tolerance=0)": bs.Sign(tolerance=0),
    "TopK(3, ordered=True)": bs.TopK(3, ordered=True),
    "TopK(3, ordered=True, tolerance=0)": bs.TopK(3, ordered=True, tolerance=0),
}


def towards_ties(exact: np.ndarray) -> np.ndarray:
    """A shift that brings the third value next to the second, and the last next to zero."""
    order, gap = np.argsort(-abs(exact)), 1e-3 * abs(exact).max()
    moved = exact.copy()
    moved[order[2]] = exact[order[1]] - np.sign(exact[order[1]]) * gap
    moved[order[-1]] = gap
    return moved - exact


def game_cases(only: str):
    """(kind, run, exact values, budget), each also with near-ties."""
    for game in games.load(only):
        d = game.n_players
        kind = "rare events" if game.name.startswith("rare") else "ordinary"
        for label, shift in ((kind, np.zeros(d)), ("near-ties", towards_ties(game.shapley))):
            value = partial(lambda s, f, w: f(s) + s @ w, f=game.value, w=shift)
            if d <= 30:
                run = partial(bs.explain_game, value, d)
                yield label, run, game.shapley + shift, 40 * d


def table_cases(only: str):
    def shifted(predict, row, background, exact, shift):
        slope = shift / (row - np.nanmean(background, axis=0))
        missing = np.isnan(slope) | np.isinf(slope) | np.isnan(background).any(axis=0)
        slope, shift = np.where(missing, 0, slope), np.where(missing, 0, shift)

        def model(x):
            return predict(x) + np.nan_to_num(x) @ slope

        def run(**options):
            return bs.explain(model, row, background, **options)[0]

        return run, exact + shift, 60_000

    for case in tables.load(only):
        given = case.predict, case.rows[0], case.background, case.exact(0)
        yield "ordinary", *shifted(*given, np.zeros(len(case.rows[0])))
        yield "near-ties", *shifted(*given, towards_ties(case.exact(0)))

    rare, rows, background = rare_table()
    exact = tables.by_enumeration(rare, rows[0], background)
    yield "rare events", *shifted(rare, rows[0], background, exact, np.zeros(10))


def rare_table():
    """A model that pays on about one background row in 300, its rows and its background."""
    data = np.random.default_rng(0).normal(size=(2004, 10))
    rows = data[[0, -3, -2, -1]]
    return lambda x: (x[:, :3] > 1).all(axis=1) + 0.01 * x[:, 3:].sum(axis=1), rows, data[1:2001]


def is_wrong(rule, values: np.ndarray, exact: np.ndarray, reason: str) -> bool:
    signs = isinstance(rule, bs.Sign)
    slack = abs(exact).max() * (1e-9 + rule.tolerance * (signs or reason == "tied"))
    if signs:
        return bool((np.where(values < 0, -exact, exact) < -slack).any())
    sizes = abs(exact)[np.argsort(-abs(values))]
    return any(sizes[i] < sizes[i + 1 :].max() - slack for i in range(rule.k))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The budget ran out")
    estimators = {
        "coalition": game_cases("rare_jackpot" if options.quick else ""),
        "background": table_cases("cancer" if options.quick else ""),
    }
    verdicts = defaultdict(list)
    for estimator, cases in estimators.items():
        for number, (kind, run, exact, budget) in enumerate(cases):
            seeds = 1 if options.quick else options.seeds * (2 + (estimator == "coalition"))
            for seed in range(100 * number, 100 * number + seeds):
                for name, rule in RULES.items():
                    result = run(until=rule, budget=budget, seed=seed)
                    given = result.stop_reason in ("met", "tied")
                    wrong = given and is_wrong(rule, result.values, exact, result.stop_reason)
                    verdicts[estimator, name.partition("(")[0], kind].append((given, wrong))

    print("| estimator | rule | cases | runs | verdicts | wrong |\n|---|---|---|--:|--:|--:|")
    for key, rows in sorted(verdicts.items()):
        given, wrong = np.sum(rows, axis=0)
        print(f"| {' | '.join(key)} | {len(rows)} | {given} | {wrong} |")
    wrong = np.concatenate([np.array(rows)[:, 1] for rows in verdicts.values()])
    if wrong.sum() > binom.isf(1e-3, len(wrong), ALPHA):
        raise SystemExit(f"{wrong.sum()} of {len(wrong)} verdicts were wrong")
    assert any(given for rows in verdicts.values() for given, _ in rows), "no rule was ever met"


if __name__ == "__main__":
    main()
