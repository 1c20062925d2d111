"""Pair interactions against exact ones, beside shapiq's ProxySHAP and KernelSHAP-IQ, and Woodelf.

    python -m benchmarks.interactions [--quick] [--only games table trees cost]

Error is |estimate - exact| / |exact| over all pairs, as a root mean square over runs, and means
over games are geometric. Times are CPU seconds. It needs Python 3.12 and the `peers` group.
"""

import argparse
import contextlib
import io
import time
import warnings
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd

import bayeshap as bs
from cases.games import REAL, load


def exact_index(value, d):
    """(pairs,) each one's mean second difference, over every coalition."""
    coalitions = (np.arange(2**d)[:, None] >> np.arange(d) & 1).astype(bool)
    worth, sizes = value(coalitions), coalitions.sum(axis=1)
    weight = np.array([1 / ((d - 1) * comb(d - 2, size)) for size in range(d - 1)])
    index = []
    for i, j in combinations(range(d), 2):
        at = np.flatnonzero(~coalitions[:, i] & ~coalitions[:, j])
        second = worth[at + 2**i + 2**j] - worth[at + 2**i] - worth[at + 2**j] + worth[at]
        index.append(weight[sizes[at]] @ second)
    return np.array(index)


def squared_error(found, exact):
    return ((found - exact) ** 2).sum() / (exact @ exact)


def judged(result, exact):
    """The squared error, and the coverage of the 95% intervals."""
    table, slack = result.interactions.to_frame(), 1e-9 * np.abs(exact).max()
    held = (table["lower"] - slack <= exact) & (exact <= table["upper"] + slack)
    return squared_error(table["value"].to_numpy(), exact), held.mean()


def peers(value, d, budget, seed, exact):
    """The squared errors of ProxySHAP and of KernelSHAP-IQ, both on complementary coalitions."""
    from shapiq.approximator import KernelSHAPIQ, ProxySHAP

    for kind in (ProxySHAP, KernelSHAPIQ):
        peer = kind(d, max_order=2, index="k-SII", pairing_trick=True, random_state=seed)
        found = peer.approximate(budget, value)
        yield squared_error(np.array([found[pair] for pair in combinations(range(d), 2)]), exact)


def timed(call):
    start = time.process_time()
    return call(), time.process_time() - start


def network(d):
    rng = np.random.default_rng(0)
    first = rng.normal(size=(d, 8)) * rng.exponential(size=(d, 1)) / d**0.5
    shift, second = rng.normal(size=(2, 8))
    return lambda x: np.tanh(x @ first + shift) @ second


def games(quick):
    names = ["diabetes"] if quick else [family.__name__ for family in REAL[:8]]
    cases = [game for game in load(names) if game.n_players <= 16]
    exact = [exact_index(game.value, game.n_players) for game in cases]
    print(f"{len(cases)} games\nbudget  bayeshap  coverage  ProxySHAP  KernelSHAP-IQ")
    for each in (16,) if quick else (16, 64):
        rows = []
        for game, index in zip(cases, exact, strict=True):
            d, runs = game.n_players, []
            for seed in range(2):
                result = bs.explain_game(game.value, d, order=2, budget=each * d, seed=seed)
                runs.append([*judged(result, index), *peers(game.value, d, each * d, seed, index)])
            rows.append(np.mean(runs, axis=0))
        ours, _, proxy, kernel = np.exp(np.log(rows).mean(axis=0) / 2)
        held = np.mean(rows, axis=0)[1]
        print(f"{each:4} d{ours:10.3f}{held:10.3f}{proxy:11.3f}{kernel:15.3f}")
        assert ours < min(proxy, kernel)
        assert held > 0.88


def table(quick):
    """shapiq takes the best of three sizes of a subsampled background."""
    d, n, budget = (8, 500, 20_000) if quick else (12, 2000, 100_000)
    background, model, runs = np.random.default_rng(1).normal(size=(n, d)), network(d), []
    for seed, row in enumerate(background[: 1 if quick else 4]):

        def against(rows, row=row):
            return lambda s: np.array([model(np.where(kept, row, rows)).mean() for kept in s])

        index = exact_index(against(background), d)
        result = bs.explain(model, row, background, order=2, budget=budget, seed=seed)
        sizes = (200,) if quick else (50, 150, 450)
        theirs = [peers(against(background[-m:]), d, budget // m, seed, index) for m in sizes]
        runs.append([*judged(result, index), *(error for both in theirs for error in both)])
    ours, held, *theirs = np.mean(runs, axis=0)
    print(f"A network of {d} features against {n:,} rows, at {budget:,} evaluations")
    print(f"error {ours**0.5:.3f}, coverage {held:.3f}; shapiq's best {min(theirs) ** 0.5:.3f}")
    assert ours < min(theirs)
    assert held > 0.8


def trees(quick):
    import lightgbm
    from woodelf import WoodelfExplainer

    n, rows, count = (300, 20, 5) if quick else (4000, 1000, 200)
    X = pd.DataFrame(np.random.default_rng(2).normal(size=(n, 19))).add_prefix("x")
    model = lightgbm.LGBMRegressor(n_estimators=count, verbose=-1, n_jobs=1)
    model.fit(X, network(19)(X.to_numpy()))

    def woodelf():
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return WoodelfExplainer(model, X).shap_interaction_values(X[:rows], verbose=False)

    bs.explain(model, X[:1], X[:9], order=2)  # which loads the compiled code
    found, ours = timed(lambda: bs.explain(model, X[:rows], X, order=2).interactions.values)
    values, theirs = timed(woodelf)
    print(f"{count} trees, {rows:,} rows against {n:,}: {ours:.1f} s; Woodelf {theirs:.1f} s")
    np.testing.assert_allclose(found, values, atol=1e-5 * np.abs(found).max())


def cost(quick):
    """The model is so quick that nearly all the time is bayeshap's own."""
    background = np.random.default_rng(1).normal(size=(2000, 200))
    print("features  evaluations  rows  order=1  order=2")
    sizes = [(12, 768, 1), (60, 3840, 1), (200, 3200, 1), (60, 200_000, 2000), (200, 640_000, 2000)]
    for d, budget, n in [(12, 100, 1)] if quick else sizes:
        model, row, rows = network(d), background[-1, :d], background[:n, :d]
        first, second = (
            timed(lambda: bs.explain(model, row, rows, order=order, budget=budget))  # noqa: B023
            for order in (1, 2)
        )
        print(f"{d:8}{budget:13,}{n:6}{first[1]:9.2f}{second[1]:9.2f}")
        np.testing.assert_allclose(second[0].interactions.values.sum(axis=2), second[0].values)


def main():
    parts = {part.__name__: part for part in (games, table, trees, cost)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="small cases, for correctness only")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.only:
        parts[name](options.quick)


if __name__ == "__main__":
    main()
