"""The prior on interactions, as a covariance between coalitions.

Coalitions are rows of signs z: +1 for a player who is in, -1 for one who is out. A game is the sum
of an odd part, which changes sign with z, and an even part, which does not.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bayeshap._core.algebra import point_weights
from bayeshap._core.types import Floats, Ints


def blocks(rows: int, columns: int) -> list[slice]:
    """Slices of the rows of a matrix that are each about the size of the processor's cache."""
    step = max(128, 32768 // columns)
    return [slice(start, start + step) for start in range(0, rows, step)]


def sizes_of(signs: Floats) -> Ints:
    sizes: Ints = (signs > 0).sum(axis=1)
    return sizes


@lru_cache(maxsize=8)
def size_curves(d: int, odd: bool) -> Floats:
    """(d + 1, curves) smooth functions of the size of a coalition."""
    size = np.arange(d + 1)
    place = np.log((size + 0.5) / (d - size + 0.5)) / np.log(2 * d + 1)
    bumps: Floats = np.exp(-0.5 * ((place[:, None] - np.linspace(0.1, 1, 6)) / 0.2) ** 2)
    if odd:
        return np.column_stack([bumps - bumps[::-1], 2 * size / d - 1]) / 2
    return (bumps + bumps[::-1]) / 2


@lru_cache(maxsize=8)
def size_effect_shape(d: int, odd: bool) -> Floats:
    """(d + 1,) by size, what gives centred signs a length near 1 and the part's parity."""
    size = np.arange(d + 1)
    shape: Floats = np.sqrt((d - 1) / np.maximum(size * (d - size), 1)) / 2
    return shape if odd else shape * (2 * size / d - 1)


def size_effects(signs: Floats, odd: bool) -> Floats:
    """(n, d) the features of the size-dependent main effects, for noise of variance 1."""
    shape = size_effect_shape(signs.shape[1], odd)[sizes_of(signs), None]
    parts: Floats = shape * (signs - signs.mean(axis=1, keepdims=True))
    return parts


@lru_cache(maxsize=8)
def noise_shapes(d: int) -> Floats:
    """(d + 1, 3) the ways in which the log variance of the noise may depend on size."""
    size = np.arange(d + 1)
    lean = (2 * size / d - 1) ** 2
    return np.column_stack([np.ones(d + 1), lean - 1 / 3, 1 / (1 + np.minimum(size, d - size))])


def parity_parts(overlap: Floats, most: float) -> tuple[Floats, Floats]:
    """sinh and cosh of `overlap`, over exp(most). Overwrites its argument."""
    overlap -= most + np.log(2)
    near = np.exp(overlap, out=overlap)
    far = (np.exp(-2 * most) / 4) / near
    return near - far, np.add(near, far, out=near)


@dataclass(frozen=True)
class Kernel:
    """The prior covariance of the odd part of a game, or of the even part.

    It adds up five terms. In the first, each set of players has an independent effect whose
    variance is the product of their tanh(rate), for each row of `rates`. Then come each player's
    main effect (or a constant, in the even part), a curve in size, size-dependent main effects
    and white noise. The noise is part of the game, so it counts towards the values. The
    size-dependent effects scale with size as the noise does. Without them, players who matter
    only in small coalitions pass for noise, which would average out.
    """

    odd: bool
    rates: Floats  # (layers, d)
    heights: Floats  # (layers,)
    level: float
    curve: float
    size_effect: float  # its variance over the noise's
    noise: Floats  # (d + 1,) by size

    def between(self, left: Floats, right: Floats) -> Floats:
        """The covariance between two sets of coalitions, without the noise."""
        gram = self._features(left) @ self._features(right).T
        for rows in blocks(*gram.shape):
            self._add_layers(gram[rows], left[rows], right)
        return gram

    def among(self, signs: Floats) -> Floats:
        """The covariance among coalitions, with the noise. Only one triangle is computed."""
        features = self._features(signs)
        gram = np.empty((len(signs), len(signs)))
        for rows in blocks(*gram.shape):
            block = features[rows] @ features[: rows.stop].T
            self._add_layers(block, signs[rows], signs[: rows.stop])
            gram[rows, : rows.stop], gram[: rows.stop, rows] = block, block.T
        gram.flat[:: len(signs) + 1] += self.noise[sizes_of(signs)]
        return gram

    def times(self, left: Floats, right: Floats, weights: Floats) -> Floats:
        """`between(left, right) @ weights`, in little memory."""
        linear = self._features(right).T @ weights
        found = np.empty((len(left), *weights.shape[1:]))
        for rows in blocks(len(left), len(right)):
            block = np.zeros((len(left[rows]), len(right)))
            self._add_layers(block, left[rows], right)
            found[rows] = block @ weights + self._features(left[rows]) @ linear
        return found

    @property
    def size_effect_sd(self) -> Floats:
        """(d + 1,) by size."""
        return np.sqrt(self.size_effect * self.noise)

    @property
    def _size_effect_value(self) -> float:
        """The Shapley value of a unit of a size-dependent main effect."""
        return 2 * float(
            (self.size_effect_sd * size_effect_shape(len(self.noise) - 1, odd=True))[1:-1].mean()
        )

    def _size_effects(self, signs: Floats) -> Floats:
        return self.size_effect_sd[sizes_of(signs), None] * size_effects(signs, self.odd)

    def _features(self, signs: Floats) -> Floats:
        """The terms of low rank, as features whose inner products are their covariance."""
        main = self.level**0.5 * (signs if self.odd else np.ones((len(signs), 1)))
        curves = self.curve**0.5 * size_curves(signs.shape[1], self.odd)[sizes_of(signs)]
        return np.hstack([main, curves, self._size_effects(signs)])

    def _add_layers(self, gram: Floats, left: Floats, right: Floats) -> None:
        """Add each layer's height * exp(-sum(r)) * sinh(sum(r z z')), or cosh for the even part."""
        for rates, height in zip(self.rates, self.heights, strict=True):
            near = (left * rates) @ right.T
            near += np.log(height / 2) - rates.sum()
            np.exp(near, out=near)
            gram += near
            far = (-1 if self.odd else 1) * height**2 / 4 * np.exp(-2 * rates.sum())
            gram += np.divide(far, near, out=near)

    def with_values(self, signs: Floats) -> Floats:
        """(n, d) covariance of the odd part at `signs` with the Shapley values, less their mean."""
        d = signs.shape[1]
        cross = 2 * self.level * signs + self._size_effect_value * self._size_effects(signs)
        for rates, height in zip(self.rates, self.heights, strict=True):
            cross += layer_with_values(signs, rates, height)
        cross += (self.noise * point_weights(d))[sizes_of(signs), None] * signs
        centred: Floats = cross - cross.mean(axis=1, keepdims=True)
        return centred

    def of_values(self) -> Floats:
        """(d, d) prior covariance of the Shapley values, less their mean."""
        d = self.rates.shape[1]
        own = np.full(d, 4 * self.level + 2 * (self.noise @ point_weights(d)) / (d - 1))
        own += self._size_effect_value**2
        covariance = np.zeros((d, d))
        for rates, height in zip(self.rates, self.heights, strict=True):
            covariance += layer_of_values(rates, height)
        covariance += np.diag(own)
        covariance -= covariance.mean(axis=0)
        centred: Floats = covariance - covariance.mean(axis=1, keepdims=True)
        return centred


def layer_with_values(signs: Floats, rates: Floats, height: float) -> Floats:
    """(n, d) the covariance of one layer at `signs` with its Shapley values.

    A player's value is twice the mean slope in their sign along the diagonal z = (t, ..., t),
    and the product over players of (1 + tanh(rate) z t) is a polynomial in t.
    """
    nodes, weights, strength, factor = _diagonal(rates, height)
    along = nodes[:, None] * strength
    product = np.exp(signs @ np.arctanh(along).T + np.log1p(-(along**2)).sum(axis=1) / 2)
    share = factor * weights[:, None] * strength / (1 - along**2)
    cross: Floats = signs * (product @ share) - product @ (share * along)
    return cross


def layer_of_values(rates: Floats, height: float, diagonal: bool = False) -> Floats:
    """The prior covariance (d, d) of one layer's Shapley values, or only their variances."""
    nodes, weights, strength, factor = _diagonal(rates, height)
    both = np.outer(nodes, nodes).ravel()
    terms = 1 + both[:, None] * strength
    product = factor * np.outer(weights, weights).ravel() * terms.prod(axis=1)
    share = strength / terms
    if diagonal:
        return np.asarray(product @ share)
    joint: Floats = (share.T * (product * both)) @ share
    np.fill_diagonal(joint, product @ share)
    return joint


def _diagonal(rates: Floats, height: float) -> tuple[Floats, Floats, Floats, float]:
    """A Gauss-Legendre rule on [-1, 1], exact for every order of interaction that matters."""
    strength = np.tanh(rates)
    nodes, weights = legendre(min(len(rates) // 2 + 1, 9 + int(strength.sum())))
    return nodes, weights, strength, height / float(np.prod(1 + strength))


@lru_cache(maxsize=32)
def legendre(count: int) -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(count)
