"""Choosing the prior on interactions, and the link, by marginal likelihood."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from bayeshap._core.types import Floats
from bayeshap._estimators.coalitions.kernel import (
    Kernel,
    noise_shapes,
    parity_parts,
    size_curves,
    size_effects,
    sizes_of,
)
from bayeshap._estimators.coalitions.link import Link, LinkIntegrator
from bayeshap._estimators.coalitions.process import descend, profile_likelihood

# A row for each parameter: its prior mean and sd, its typical step, and its bounds.
_LAYERS = [
    (0.4, 0.7, 0.3, -3, 3),  # log of the sum of the rates in the smooth layer
    (1.4, 0.7, 0.5, -3, 3),  # and in the rough one
    (0.7, 0.3, 0.2, 0, 2.5),  # the power of the main effects that the rates follow
]
_TERMS = [
    (-3, 2.5, 1, -12, 5),  # log height of the rough layer
    (-2, 3, 1, -10, 12),  # log level
    (-4, 3, 1, -20, 6),  # log variance of the curve in size
    (-4.5, 3, 1, -18, 3),  # log variance of the noise, and its two trends in size
    (0, 2, 1, -12, 12),
    (0, 2, 1, -8, 8),
]
_SHAPE = [(0, 0.7, 0.15, 0, 1.2)] * 2 + [(-2, 2, 1, -7, 1)] * 2  # the link
_SIZE_EFFECT = [(0, 2, 2, -22, 6)] * 2  # log of its variance over the noise's, in each part
_OWN = (0, 1.1, 0.6, -5, 5)  # how far a player's log rate departs from that power, in each layer
_TERMS_AT = {True: slice(3, 9), False: slice(9, 15)}  # of the odd part, and of the even
_SHAPE_AT, _SIZE_EFFECT_AT, _OWN_AT = slice(15, 19), {True: 19, False: 20}, slice(21, None)
_INHERITED = 0.3  # the share of the smooth layer's log rates that the rough layer inherits
_MOST_RATE = 3.0
_CONSTANT = 30.0  # the even part's level is a vague prior on a constant


@lru_cache(maxsize=8)
def _table(d: int) -> Floats:
    return np.array(_LAYERS + _TERMS * 2 + _SHAPE + _SIZE_EFFECT + [_OWN] * (2 * d), dtype=float).T


@dataclass(frozen=True)
class Hyperparameters:
    """Everything that is chosen before the conjugate update."""

    numbers: Floats  # as in the tables above
    log_effects: Floats  # (d,) log size of each player's own effect, centred

    @classmethod
    def first(cls, d: int) -> Self:
        return cls(_table(d)[0].copy(), np.zeros(d))

    @classmethod
    def unpacked(cls, packed: Floats, d: int) -> Self:
        return cls(packed[:-d], packed[-d:])

    def packed(self) -> Floats:
        return np.concatenate([self.numbers, self.log_effects])

    @property
    def shape(self) -> Floats:
        return self.numbers[_SHAPE_AT]

    @property
    def linked(self) -> bool:
        return bool(self.shape[:2].any())

    def with_powers(self, power: float) -> Self:
        """With this power at both ends of the link. Zero is no link."""
        numbers = self.numbers.copy()
        numbers[_SHAPE_AT][:2] = power
        return replace(self, numbers=numbers)

    def with_main_effects(self, signs: Floats, values: Floats) -> Self:
        """With main effects estimated afresh: strong players tend to interact strongly."""
        inside, outside = Link.of(self.shape).forward(values) if self.linked else values
        gram = signs.T @ signs + 0.1 * np.eye(signs.shape[1])
        sizes = np.linalg.norm(np.linalg.solve(gram, signs.T @ (inside - outside)), axis=1)
        logs = np.log(sizes + 0.1 * sizes.mean() + 1e-12)
        return replace(self, log_effects=logs - logs.mean())

    @cached_property
    def shares(self) -> Floats:
        """(2, d) each player's share of each layer's rates."""
        own = self.numbers[_OWN_AT].reshape(2, -1)
        smooth = self.numbers[2] * self.log_effects + own[0]
        sizes = np.exp([smooth, _INHERITED * smooth + own[1]])
        shares: Floats = sizes / sizes.sum(axis=1, keepdims=True)
        return shares

    @cached_property
    def rates(self) -> Floats:
        rates = np.exp(self.numbers[:2, None]) * self.shares
        return rates / (1 + rates / _MOST_RATE)

    def kernel(self, odd: bool) -> Kernel:
        d, terms = len(self.log_effects), self.numbers[_TERMS_AT[odd]]
        rough, level, curve = np.exp(terms[:3])
        level *= 1 / d if odd else _CONSTANT
        noise = np.exp(noise_shapes(d) @ terms[3:])
        size_effect = np.exp(self.numbers[_SIZE_EFFECT_AT[odd]])
        return Kernel(odd, self.rates, np.array([1, rough]), level, curve, size_effect, noise)


class NegativeLogLikelihood:
    """Minus the log marginal likelihood, with each part's variance profiled out.

    Without a link only the odd part is scored. With one, the even part counts too: it shows the
    link's bend most clearly.
    """

    def __init__(self, signs: Floats, values: Floats, with_link: bool) -> None:
        d, sizes = signs.shape[1], sizes_of(signs)
        self.signs, self.values, self.sizes = signs, values, sizes
        self.stretch = LinkIntegrator(values) if with_link else None
        self.parities = (True, False) if with_link else (True,)
        self.shapes = noise_shapes(d)[sizes]
        self.overlap = signs @ signs.T
        curves = {odd: size_curves(d, odd)[sizes] for odd in self.parities}
        self.curves = {odd: each @ each.T for odd, each in curves.items()}
        self.size_effects = {
            odd: (each := size_effects(signs, odd)) @ each.T for odd in self.parities
        }

    @cached_property
    def additive_link(self) -> Floats:
        """The shape of the link under which a sum of the players' own effects fits best."""
        stretch, n = LinkIntegrator(self.values), len(self.signs)
        basis = np.linalg.qr(np.c_[np.vstack([self.signs, -self.signs]), np.ones(2 * n)])[0]

        def nll(shape: Floats) -> tuple[float, Floats]:
            values, moves, jacobian, slope = stretch(shape)
            left = values.ravel() - basis @ (values.ravel() @ basis)
            squares = left @ left + 1e-14
            gradient = 2 * n * moves.reshape(4, -1) @ left / squares
            return n * np.log(squares) - jacobian, gradient - slope

        return descend(nll, [np.array([0.6, 0.6, -3, -3])], np.array(_SHAPE, float).T, 20)

    def __call__(self, hyper: Hyperparameters) -> tuple[float, Floats]:
        """The value, and its gradient in `hyper.numbers`."""
        signs, values = self.signs, self.values
        total, gradient = 0.0, np.zeros(len(hyper.numbers))
        if self.stretch is not None:
            values, moves, jacobian, slope = self.stretch(hyper.shape)
            moves -= moves.mean(axis=(1, 2), keepdims=True)
            values = values - values.mean()
            total, gradient[_SHAPE_AT] = -jacobian, -slope
        layers = [parity_parts((signs * rates) @ signs.T, rates.sum()) for rates in hyper.rates]
        by_rate = np.zeros(hyper.rates.shape)
        for odd in self.parities:
            kernel, side = hyper.kernel(odd), -1 if odd else 1
            noise = kernel.noise[self.sizes]
            sd = kernel.size_effect_sd[self.sizes]
            size_effect = self.size_effects[odd] * sd
            size_effect *= sd[:, None]
            gram = kernel.curve * self.curves[odd]
            gram += size_effect
            gram += kernel.level * self.overlap if odd else kernel.level
            gram += layers[0][not odd]
            gram += kernel.heights[1] * layers[1][not odd]
            gram.flat[:: len(gram) + 1] += noise
            nll, by_gram, by_observed = profile_likelihood(gram, (values[0] + side * values[1]) / 2)
            total += nll
            terms = gradient[_TERMS_AT[odd]]
            terms[1] = kernel.level * (np.vdot(by_gram, self.overlap) if odd else by_gram.sum())
            terms[2] = kernel.curve * np.vdot(by_gram, self.curves[odd])
            by_size_effect = np.vecdot(by_gram, size_effect)
            gradient[_SIZE_EFFECT_AT[odd]] = by_size_effect.sum()
            terms[3:] = (by_gram.diagonal() * noise + by_size_effect) @ self.shapes
            for layer, (height, parts) in enumerate(zip(kernel.heights, layers, strict=True)):
                whole = np.vdot(by_gram, parts[not odd])
                each = np.einsum("nj,nj->j", (by_gram * parts[odd]) @ signs, signs)
                by_rate[layer] += height * (each - whole)
                terms[0] = height * whole  # the rough layer comes last
            if self.stretch is not None:
                change = (moves[:, 0] + side * moves[:, 1]) / 2
                gradient[_SHAPE_AT] += np.tensordot(change, by_observed)
        by_log = by_rate * hyper.rates * (1 - hyper.rates / _MOST_RATE)
        gradient[:2] = by_log.sum(axis=1)
        by_own = by_log - gradient[:2, None] * hyper.shares
        by_own[0] += _INHERITED * by_own[1]
        gradient[2], gradient[_OWN_AT] = by_own[0] @ hyper.log_effects, by_own.ravel()
        return total, gradient


def optimised(start: Hyperparameters, nll: NegativeLogLikelihood, steps: int) -> Hyperparameters:
    """A few steps from `start` towards the mode of the posterior over hyperparameters."""
    table, starts = _table(len(start.log_effects)), [start.numbers]
    if nll.stretch is not None and steps > 6:
        # A link that makes the game nearly additive is a narrow peak, far from any other.
        for level in (0, 4):
            starts.append(start.numbers.copy())
            starts[-1][_SHAPE_AT], starts[-1][_TERMS_AT[True]][1] = nll.additive_link, level
    numbers = descend(lambda numbers: nll(replace(start, numbers=numbers)), starts, table, steps)
    return replace(start, numbers=numbers)
