"""A reason's `p_refit`, beside the chance that a model trained on fresh data gives it too.

    python -m benchmarks.refits [--quick]

The population is a public table of telephone customers, and a training set is a fresh sample of
1,000 of them. Each trial trains a model, refits it 20 times, and takes three reasons for each of
40 customers. Models trained on other samples give each reason's true chance.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

import bayeshap as bs
from benchmarks.uncertainty import customers

LEARNERS = {
    "Boosting that stops early": (
        HistGradientBoostingClassifier(early_stopping=True, max_leaf_nodes=8),
        {"link": "logit"},
    ),
    "Forest": (RandomForestClassifier(30, max_depth=6), {}),
    "Linear model": (LogisticRegression(), {"link": "logit"}),
    "Network": (MLPClassifier(12, solver="lbfgs", alpha=1, max_iter=60), {"method": "exact"}),
}
K = 3


def reasons_with_truth(learner, options, X, y, trials, n_fresh):
    """Every trial's reasons, each with the share of fresh models that give it too."""
    rng, rows, background = np.random.default_rng(0), X[:40], X[40:70]

    def trained():
        chosen = rng.choice(len(y), 1000, replace=False)
        model = clone(learner).set_params(random_state=int(rng.integers(2**31)))
        return model.fit(X[chosen], y[chosen]), X[chosen], y[chosen]

    def reasons(model, **more):
        result = bs.explain(model, rows, background, output=1, progress=False, **options, **more)
        return result.reasons(K).set_index(["row", "feature"])

    fresh = pd.concat(reasons(trained()[0]) for _ in range(n_fresh))
    chances, found = fresh.groupby(["row", "feature"]).size() / n_fresh, []
    for seed in range(trials):
        model, *data = trained()
        own = reasons(model, refits=bs.Ensemble.bootstrap(model, *data, seed=seed, progress=False))
        found.append(own.assign(truth=chances.reindex(own.index, fill_value=0)))
    return pd.concat(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    sizes = (1, 8) if parser.parse_args().quick else (5, 40)
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(
        "| Learner | Mean `p_refit` | Mean chance on fresh data | Stable reasons | Their chance "
        "| The others' chance |\n|---|---|---|---|---|---|"
    )
    for name, (learner, options) in LEARNERS.items():
        found = reasons_with_truth(learner, options, *customers(), *sizes)
        stable, truth = found["p_refit"] >= 0.9, found["truth"]
        figures = found["p_refit"], truth, stable, truth[stable], truth[~stable]
        print(f"| {name} | {' | '.join(f'{each.mean():.0%}' for each in figures)} |", flush=True)
        assert truth[stable].mean() > truth[~stable].mean() + 0.1


if __name__ == "__main__":
    main()
