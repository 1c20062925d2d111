"""Record seeded results of every method, or compare with a record: a refactoring must change none.

python -m benchmarks.seeded record before.npz
python -m benchmarks.seeded compare before.npz
"""

import argparse
import sys
import warnings

import numpy as np

import bayeshap as bs
from tests.run_cases import CASES, TRAIN, gap_of_audit, score

MANY = np.random.default_rng(0).normal(size=(300, 8))


def results():
    for name, case in CASES.items():
        yield name, (result := case())
        yield f"{name}, refined", result.refine(case.model, budget=2 * case.budget)
    yield "game, top 2", CASES["game"](until=bs.TopK(2), budget=None)
    yield "game, exact", CASES["game"](method="exact", budget=None)
    yield "game, noisy", CASES["game"](noisy=True, budget=400)
    yield "game, NUTS", CASES["game"](engine=bs.NumPyro(draws=20, warmup=20, chains=2))
    yield "vote", bs.explain_game(lambda s: s @ range(20) > 95, 20, budget=200)
    yield "table, defaults", bs.explain(score, TRAIN[:3], MANY)
    yield "gap", gap_of_audit()
    yield "FastSHAP", bs.FastSHAP(score, TRAIN).fit(MANY, max_steps=50).explain(TRAIN[:2])


def numbers():
    for name, result in results():
        yield f"{name}: values", result.values
        yield f"{name}: intervals", np.array(result.interval())
        yield f"{name}: evaluations", result.n_evaluations
        if name != "FastSHAP":
            yield f"{name}: forecast", result.evaluations_to_go(bs.Width(relative=0.002))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("path")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    found = dict(numbers())
    if options.action == "record":
        return np.savez(options.path, **found)
    before = np.load(options.path)
    changed = [name for name in before if not np.array_equal(before[name], found[name])]
    print(f"{len(changed)} of {len(before)} arrays changed.", *changed, sep="\n")
    return bool(changed)


if __name__ == "__main__":
    sys.exit(main())
