"""Random games with exact Shapley values, shaped like the games that fitted models give."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, expit

from bayeshap._core.evidence import Pairs

Value = Callable[[np.ndarray], np.ndarray]
MOST_ENUMERATED = 14


class Game(NamedTuple):
    value: Value  # (m, d) of 0 and 1 -> (m,)
    shapley: np.ndarray


def initial(game: Game) -> Pairs:
    d = len(game.shapley)
    return Pairs.none(d, *game.value(np.repeat([[0.0], [1.0]], d, axis=1))[:, None])


def extended(evidence: Pairs, game: Game, new: np.ndarray) -> Pairs:
    return evidence.extended(new, game.value(1.0 * new)[:, None], game.value(1.0 - new)[:, None])


def draw(d: int, rng: np.random.Generator) -> Game:
    """A game of `d` players. With few players, any function will do, as it can be enumerated."""
    if d <= MOST_ENUMERATED and rng.random() < 0.8:
        return enumerated(d, rng)
    first, second = (
        family(d, rng) for family in rng.choice([trees, machine, ridges], 2, p=[0.4, 0.3, 0.3])
    )
    if rng.random() < 0.8:
        return first
    share = between(0.05, 1, rng) * np.linalg.norm(first.shapley)
    share /= np.linalg.norm(second.shapley) + 1e-9
    return Game(
        lambda s: first.value(s) + share * second.value(s), first.shapley + share * second.shapley
    )


def trees(d: int, rng: np.random.Generator) -> Game:
    """Rules that pay when some players are all in and some others all out."""
    count, depth = int(between(d / 2, 15 * d, rng)), rng.integers(3, 9)
    importance = random_weights(d, rng)
    ranks = (np.log(importance) + rng.gumbel(size=(count, d))).argsort(axis=1).argsort(axis=1)
    orders = np.minimum(1 + rng.binomial(depth - 1, rng.uniform(0.2, 0.7), count), d)
    inside = rng.random((count, d)) < rng.choice([0.5, 0.65, 1], p=[0.5, 0.4, 0.1])
    signs = (ranks >= d - orders[:, None]) * (2.0 * inside - 1)
    payoffs = rng.standard_t(4, count) * rng.uniform(0.5, 1.2) ** orders
    payoffs *= (np.abs(signs) @ importance / orders) ** rng.uniform(0, 1)
    return _rules(signs, payoffs)


def _rules(signs: np.ndarray, payoffs: np.ndarray) -> Game:
    needs, bars = (signs > 0).sum(axis=1), (signs < 0).sum(axis=1)
    gains = payoffs * np.exp(betaln(np.maximum(needs, 1), bars + 1))
    losses = payoffs * np.exp(betaln(needs + 1, np.maximum(bars, 1)))
    shapley = gains @ (signs > 0) - losses @ (signs < 0)
    return Game(lambda s: (s @ signs.T == needs) @ payoffs, shapley)


def machine(d: int, rng: np.random.Generator) -> Game:
    """A sum of radial bumps, between a row and a few background rows."""
    centres, rows = rng.integers(5, 30), rng.integers(1, 6)
    mixing = rng.normal(size=(3, d)) * rng.uniform(0, 0.8)
    points = rng.standard_t(rng.choice([4, 30]), (centres + rows + 1, d))
    points += rng.normal(size=(len(points), 3)) @ mixing
    points *= random_weights(d, rng) ** rng.choice([0, 0.4])
    points *= np.sqrt(between(0.2, 2.5, rng) / (points**2).mean() / d)
    far = (points[centres:, None] - points[:centres]) ** 2
    payoffs = (np.exp(-far[1:].sum(axis=2)) * rng.normal(size=centres)).ravel()
    slopes = (far[1:] - far[0]).reshape(-1, d)
    return Game(lambda s: np.exp(s @ slopes.T) @ payoffs, _of_products(np.exp(slopes), payoffs))


def ridges(d: int, rng: np.random.Generator, kind: str | None = None) -> Game:
    """Bent functions of weighted counts: a vote, a logistic model, or a small network."""
    kind = kind or rng.choice(["vote", "logistic", "network"], p=[0.25, 0.4, 0.35])
    common = random_weights(d, rng) * (
        1 if kind == "vote" else rng.normal(rng.uniform(0, 1.5), 1, d)
    )
    count, period, shapley = 1 if kind == "vote" else rng.integers(1, 5), 6 * d + 1, np.zeros(d)
    weights = common * (1 + (kind != "vote") * rng.uniform(0.2, 1.5) * rng.normal(size=(count, d)))
    weights = np.round(weights * 5 * d / np.abs(weights).sum(axis=1, keepdims=True))
    lows, tables = np.minimum(weights, 0).sum(axis=1), np.empty((count, period))
    for own, low, table in zip(weights, lows, tables, strict=True):
        score = low + np.arange(period) - own.sum() * rng.choice([0.5, rng.uniform(0.1, 0.9)])
        score = score / np.linalg.norm(own) * between(0.7, 6, rng)
        bent = {"vote": score > 0, "logistic": expit(score), "network": np.logaddexp(0, score)}
        table[:] = bent[kind] * (rng.normal() if kind == "network" else 1)
        # A function of a whole number is a sum of waves, and each is a product over players.
        pace = 2j * np.pi * np.arange(period // 2 + 1) / period
        payoffs = 2 * np.fft.rfft(table) / period * np.exp(-pace * low)
        shapley += _of_products(np.exp(np.outer(pace, own)), payoffs).real
    rows = np.arange(count)
    return Game(lambda s: tables[rows, (s @ weights.T - lows).astype(int)].sum(axis=1), shapley)


def awkward(d: int, rng: np.random.Generator) -> Game:
    """A largest cost, or an additive game with a few prizes that few coalitions win."""
    if rng.random() < 0.4:
        costs = np.ceil(random_weights(d, rng) * between(2, 100, rng))
        levels = np.unique(costs)
        pays = costs >= levels[:, None]
        shapley = np.diff(levels, prepend=0) / pays.sum(axis=1) @ pays
        return Game(lambda s: (s * costs).max(axis=1), shapley)
    count, effects = rng.integers(1, 5), rng.normal(size=d) * between(0.01, 1, rng)
    members = rng.permuted(np.arange(d) < rng.integers(3, 8, (count, 1)), axis=1)
    prizes = _rules(members * rng.choice([-1.0, 1, 1], (count, d)), rng.normal(size=count))
    return Game(lambda s: prizes.value(s) + s @ effects, prizes.shapley + effects)


def _of_products(factors: np.ndarray, payoffs: np.ndarray) -> np.ndarray:
    """The values of a sum of products over the players who are in, by Owen's integral."""
    gain, shapley = factors - 1, 0
    for node, weight in zip(*_legendre(2 * (factors.shape[1] // 4 + 1)), strict=True):
        mean = 1 + (node + 1) / 2 * gain
        shapley += weight / 2 * (payoffs * mean.prod(axis=1)) @ (gain / mean)
    return shapley


def enumerated(d: int, rng: np.random.Generator) -> Game:
    every = lattice(d)[0]
    kind = rng.choice(["network", "pooling", "trees", "largest"], p=[0.45, 0.25, 0.27, 0.03])
    if kind == "network":
        score = _network(every, rng)
    elif kind == "pooling":
        score = _pooling(every, rng)
    elif kind == "trees":
        score = trees(d, rng).value(every)[None]
    else:
        score = (every * random_weights(d, rng)).max(axis=1)[None]
    score = (score - score.mean()) / (score.std() + 1e-9)
    if rng.random() < (0.7 if kind == "pooling" else 0.1):  # roughness of every order
        by_size = (1 + every.sum(axis=1)) ** -rng.uniform(0, 1)
        score += between(0.02, 0.4, rng) * by_size / by_size.mean() * rng.normal(size=len(every))
    table = score.mean(axis=0)
    if rng.random() < 0.6:
        table = expit(between(0.4, 4, rng) * (score + rng.normal())).mean(axis=0)
        table = np.log(table + 1e-6) if rng.random() < 0.2 else table
    return tabulated(table)


def tabulated(table: np.ndarray) -> Game:
    """The game with these values, in the order of `lattice`."""
    d = len(table).bit_length() - 1
    bits = 2.0 ** np.arange(d)
    return Game(lambda s: table[(s @ bits).astype(int)], lattice(d)[1] @ table)


def _network(every: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(background rows, coalitions) the output of a random network."""
    d = every.shape[1]
    first = random_weights(d, rng)[:, None] ** 0.6 * (
        rng.normal(size=(d, 12)) + rng.uniform(0, 1.5) * np.outer(*_normals(rng, d, 12))
    )
    first /= np.sqrt((first**2).sum(axis=0).mean())
    row, bias, second, last = _normals(rng, d, 12, (12, 6), 6)
    deep, scores = rng.random() < 0.5, []
    for other in rng.normal(size=(rng.choice([1, 3, 8]), d)):
        hidden = np.maximum(every @ ((row - other)[:, None] * first) + other @ first + bias / 2, 0)
        scores.append(np.maximum(hidden @ second, 0) @ last if deep else hidden @ (second @ last))
    return np.array(scores)


def _pooling(every: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(1, coalitions) a read-out of the weighted mean of the parts present, as with attention."""
    d = every.shape[1]
    attention = random_weights(d, rng) ** 0.6
    parts = rng.normal(size=(d, 6)) + rng.uniform(0, 1.5) * rng.normal(size=6)
    mass = (every @ attention + between(0.1, 3, rng)) ** rng.uniform(0.3, 1)
    pooled = every @ (attention[:, None] * parts) / mass[:, None]
    return (np.tanh(pooled * between(0.2, 1.5, rng)) @ rng.normal(size=6))[None]


@cache
def lattice(d: int) -> tuple[np.ndarray, np.ndarray]:
    """Every coalition, and the matrix from their values to the Shapley values."""
    every = np.arange(1 << d)[:, None] >> np.arange(d) & 1
    others = every.sum(axis=1, keepdims=True) - every
    return every.astype(float), ((2 * every - 1) * np.exp(betaln(others + 1, d - others))).T


_legendre = cache(np.polynomial.legendre.leggauss)


def random_weights(d: int, rng: np.random.Generator) -> np.ndarray:
    sizes = rng.lognormal(0, rng.uniform(0.2, 1.6), d)
    return sizes / sizes.mean()


def _normals(rng: np.random.Generator, *shapes: int | tuple[int, int]) -> list[np.ndarray]:
    return [rng.normal(size=shape) for shape in shapes]


def between(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
