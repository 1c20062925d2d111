"""What is each source of training data worth, when training is random? Needs scikit-learn."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier

import bayeshap as bs

# Each source's rows, and the share of their labels that are drawn at random.
SOURCES = {
    "archive": (300, 0.0),
    "partner": (200, 0.0),
    "vendor A": (150, 0.1),
    "vendor B": (150, 0.3),
    "scraped": (200, 0.9),
    "lab": (80, 0.0),
    "forum": (80, 0.5),
    "survey": (60, 0.2),
    "pilot": (40, 0.0),
    "legacy": (40, 1.0),
}
rng = np.random.default_rng(0)
X, y = load_digits(return_X_y=True)
sizes, spoilt = np.transpose(list(SOURCES.values()))
source = np.repeat(np.arange(len(SOURCES)), sizes.astype(int))
train, test = np.split(rng.permutation(len(y)), [len(source)])
labels = np.where(
    rng.random(len(train)) < spoilt[source], rng.integers(10, size=len(train)), y[train]
)


def accuracy(kept):
    """Of a forest trained on these sources. It takes a fresh seed, also in each worker."""
    if not kept.any():
        return 0.1  # a guess
    rows = kept[source]
    forest = ExtraTreesClassifier(5).fit(X[train[rows]], labels[rows])
    return forest.score(X[test], y[test])


if __name__ == "__main__":
    result = bs.explain_game(
        bs.each(accuracy),
        len(SOURCES),
        feature_names=list(SOURCES),
        noisy=True,
        budget=256,
        n_jobs=2,
    )
    print(result.summary())
