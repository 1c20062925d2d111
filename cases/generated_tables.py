"""Generated tables and models, with exact Shapley values against the whole background.

Most models are sums of products of one-feature functions, for which Owen's integrand is a
polynomial. The others have few enough features to enumerate.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import comb

import numpy as np
from scipy.special import expit

N_ROWS = 4
Factor = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]  # columns, and their factors


@dataclass(frozen=True)
class Table:
    predict: Callable[[np.ndarray], np.ndarray]
    rows: np.ndarray
    background: np.ndarray
    shapley: np.ndarray  # (rows, features)


def cells(rng: np.random.Generator, d: int, tail: float) -> np.ndarray:
    """Correlated columns: a third are flags, a third long-tailed counts. All are standardised."""
    n = int(rng.choice([300, 1000, 3000])) + N_ROWS
    z = rng.normal(size=(n, d)) + rng.normal(size=(n, 2)) @ rng.normal(size=(2, d)) / 2
    z /= z.std(axis=0)
    z[:, 1::3] = z[:, 1::3] > rng.uniform(0, 2.2, d)[1::3]
    z[:, 2::3] = np.floor(np.exp(tail * rng.uniform(0.5, 1, d) * z))[:, 2::3]
    return (z - z.mean(axis=0)) / (z.std(axis=0) + 1e-9)


def of_products(X: np.ndarray, terms: list[Factor], payouts: np.ndarray) -> Table:
    rows, background = X[:N_ROWS], X[N_ROWS:]
    values = np.zeros(rows.shape)
    for (columns, factors), payout in zip(terms, payouts, strict=True):
        theirs = factors(background[:, columns])
        nodes, weights = np.polynomial.legendre.leggauss(len(columns) // 2 + 1)
        for i, ours in enumerate(factors(rows[:, columns])):
            for node, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
                mixed = theirs + node * (ours - theirs) + 1e-30
                gains = mixed.prod(axis=1) @ ((ours - theirs) / mixed)
                values[i, columns] += payout * weight * gains / len(background)

    def predict(x: np.ndarray) -> np.ndarray:
        return payouts @ [factors(x[:, columns]).prod(axis=1) for columns, factors in terms]

    return Table(predict, rows, background, values)


def coalitions(d: int) -> tuple[np.ndarray, np.ndarray]:
    """Every coalition, and the matrix that turns their worths into Shapley values."""
    inside = (np.arange(2**d)[:, None] >> np.arange(d) & 1).astype(bool)
    chance = np.array([1 / (d * comb(d - 1, size)) for size in range(d)] + [0])
    size = inside.sum(axis=1, keepdims=True)
    return inside, np.where(inside, chance[size - 1], -chance[size])


def enumerated(X: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]) -> Table:
    rows, background, (inside, shares) = X[:N_ROWS], X[N_ROWS:], coalitions(X.shape[1])
    worth = [[predict(np.where(s, row, background)).mean() for s in inside] for row in rows]
    return Table(predict, rows, background, worth @ shares)


def counts(rng: np.random.Generator) -> Table:
    """An exponential link on long-tailed columns."""
    X = cells(rng, d := int(rng.integers(8, 20)), 1.6)
    slopes = np.clip(rng.laplace(0, 0.12, d), *np.outer([-3.5, 3.5], 1 / np.abs(X).max(axis=0)))
    return of_products(X, [(np.arange(d), lambda x: np.exp(x * slopes))], np.ones(1))


def rules(rng: np.random.Generator) -> Table:
    """A sum of leaves, each of two to five tests. Some columns are hardly used."""
    X = cells(rng, d := int(rng.integers(8, 24)), 1.2)
    use, terms = rng.dirichlet(np.full(d, 0.7)), []
    for _ in range(n := int(rng.choice([6, 25]))):
        columns = rng.choice(d, rng.integers(2, 6), replace=False, p=use)
        cuts = X[rng.integers(len(X), size=len(columns)), columns]
        cuts -= 1e-6 * (cuts > X[:, columns].min(axis=0))
        low = rng.random(len(columns)) < 0.5
        terms.append((columns, lambda x, cuts=cuts, low=low: 1.0 * ((x > cuts) ^ low)))
    return of_products(X, terms, rng.laplace(size=n))


def kernels(rng: np.random.Generator) -> Table:
    """A radial basis machine."""
    X = cells(rng, d := int(rng.integers(8, 20)), 0.8)
    gamma = rng.exponential(1 / d, d)
    terms = [(np.arange(d), lambda x, c=c: np.exp(-gamma * (x - c) ** 2)) for c in X[-4:]]
    return of_products(X, terms, rng.normal(size=4))


def networks(rng: np.random.Generator) -> Table:
    """A layer of rectifiers, which is unbounded in its long-tailed columns."""
    first = rng.normal(size=(8, 6)) * rng.exponential(size=(8, 1))
    shift, second = rng.normal(size=(2, 6))
    return enumerated(cells(rng, 8, 1.2), lambda x: np.maximum(x @ first + shift, 0) @ second)


def rare_events(rng: np.random.Generator) -> Table:
    """A probability that is near zero on most rows."""
    X, slopes = cells(rng, 8, 1.0), rng.laplace(size=8)
    slopes *= rng.uniform(1.5, 3) / (X @ slopes).std()
    cut = np.quantile(X @ slopes, rng.uniform(0.9, 0.995))
    return enumerated(X, lambda x: expit(x @ slopes - cut))


def loss_values(rng: np.random.Generator, kind: str) -> np.ndarray:
    """(rows, features) each row's exact Loss SHAP values, for a linear or a logistic model."""
    X, slopes = rng.normal(size=(4000, 6)) + rng.normal(size=(4000, 1)) / 2, rng.laplace(size=6)
    X = np.exp(0.6 * X) if kind == "skewed targets" else X
    inside, shares = coalitions(6)
    scores = X * slopes @ inside.T
    others = X[:50] * slopes @ ~inside.T
    if kind.endswith("targets"):
        y = scores[:, -1:] + rng.normal(size=(len(X), 1))
        return -((scores + others.mean(axis=0) - y) ** 2) @ shares
    scores -= np.quantile(scores[:, -1], 0.93 if kind == "uneven classes" else 0.5)
    y = rng.random((len(X), 1)) < expit(scores[:, -1:])
    chances = sum(expit(scores + other) for other in others) / len(others)
    return np.log(np.where(y, chances, 1 - chances)) @ shares


LOSSES = ("even classes", "uneven classes", "normal targets", "skewed targets")
FAMILIES = {make.__name__: make for make in (counts, rules, kernels, networks, rare_events)}
