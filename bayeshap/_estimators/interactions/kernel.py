"""The prior on a game's even part, and the covariances that it implies for the pairs' index.

Coalitions are rows of signs z. The product of z_j over an even set U gives 4 / (|U| - 1) to each
pair in U. That is twice the integral over t in [-1, 1] of the term's mixed derivative at
z = (t, ..., t), which Gauss-Legendre quadrature gives for any product over the players.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeshap._core.feature_pairs import n_pairs, pair_members
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.coalitions.kernel import (
    blocks,
    legendre,
    size_curves,
    size_effect_shape,
    size_effects,
    sizes_of,
)
from bayeshap._estimators.interactions.index import index_weights, squared_weights

CONSTANT = 30.0  # a vague prior variance for the mean of an even part that has variance 1
# Half turns of the link's cosines between the empty and the full coalition, in three bands.
FREQUENCIES = np.array([0.5, 1, 2, 3, 4, 5, 6, 8, 10, 12, 14])
BANDS = np.array([0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2])
N_GROUPS = 6  # of regressors, each with a variance: the bands, and the three other kinds
MOST_CELLS = 2**22  # coalitions times pairs, held at once


@dataclass(frozen=True)
class Regressors:
    """Even functions whose index is known.

    They are cosines of the additive trend, which together make any smooth link; curves in the
    coalition's size; each player's main effect, growing with that size; and z_i z_j for the pairs
    that stand out, which a prior that goes by players alone would shrink far too much.
    """

    trend: Floats  # (d,) the Shapley values, with absolute values that add up to 1 or are all 0
    outliers: Ints  # those pairs

    @property
    def groups(self) -> Floats:
        """(regressors, N_GROUPS) 1 where a regressor is in a group."""
        d = len(self.trend)
        counts = size_curves(d, False).shape[1], d, len(self.outliers)
        labels = np.concatenate([BANDS, np.repeat([3, 4, 5], counts)])
        return np.asarray(np.eye(N_GROUPS)[labels])

    def at(self, signs: Floats) -> Floats:
        """(n, regressors)."""
        waves = np.cos(np.outer(signs @ self.trend, np.pi / 2 * FREQUENCIES))
        curves = size_curves(len(self.trend), False)[sizes_of(signs)]
        i, j = (members[self.outliers] for members in pair_members(len(self.trend)))
        return np.hstack([waves, curves, size_effects(signs, False), signs[:, i] * signs[:, j]])

    @cached_property
    def index(self) -> Floats:
        """(regressors, p)."""
        d = len(self.trend)
        first, second = pair_members(d)
        nodes, masses = legendre(min(d // 2 + 1, 24) // 2 * 2 + 2)  # none at zero
        waves = []
        for angles in np.outer(np.pi / 2 * FREQUENCIES, self.trend):
            factors = np.cos(angles) + 1j * np.outer(nodes, np.sin(angles))
            slopes = 1j * np.sin(angles) / factors
            waves.append(2 * ((slopes.T * (masses * factors.prod(1))) @ slopes).real[first, second])
        curves = np.diff(size_curves(d, False), 2, axis=0).mean(axis=0)
        shape, player = size_effect_shape(d, False), np.arange(d)[:, None]
        own = (shape[2:] - shape[:-2]).mean()
        other = (np.diff(shape, 2) * np.linspace(-1, 1, d - 1)).mean()
        effects = (own - other) * (((player == first) | (player == second)) - 2 / d)
        products = 4 * (self.outliers[:, None] == np.arange(len(first)))
        return np.vstack([waves, np.outer(curves, np.ones(len(first))), effects, products])


@dataclass(frozen=True)
class EvenKernel:
    """A constant, the regressors, layers of interactions, and noise that is part of the game.

    In a layer, each even set of players has an independent effect whose variance is in proportion
    to the product of their tanh(rate). Its covariance is cosh(sum of rate z z') - 1, scaled to
    the layer's height.
    """

    regressors: Regressors
    variances: Floats  # (N_GROUPS,)
    rates: Floats  # (layers, d)
    heights: Floats  # (layers,)
    noise: Floats  # (d + 1,) by size

    @cached_property
    def _coefficient_variances(self) -> Floats:
        return self.regressors.groups @ self.variances

    @cached_property
    def _factors(self) -> Floats:
        factors: Floats = self.heights / (np.cosh(self.rates.sum(axis=1)) - 1)
        return factors

    def between(self, left: Floats, right: Floats) -> Floats:
        """The covariance between two sets of coalitions, without the noise."""
        at = self.regressors.at
        gram: Floats = (at(left) * self._coefficient_variances) @ at(right).T
        gram += CONSTANT - self._factors.sum()
        for rates, factor in zip(self.rates, self._factors, strict=True):
            near = (left * rates) @ right.T
            near += np.log(factor / 2)
            gram += np.exp(near, out=near)
            gram += np.divide(factor**2 / 4, near, out=near)
        return gram

    def among(self, signs: Floats) -> Floats:
        gram = self.between(signs, signs)
        gram.flat[:: len(signs) + 1] += self.noise[sizes_of(signs)]
        return gram

    def times(self, left: Floats, right: Floats, weights: Floats) -> Floats:
        parts = blocks(len(left), len(right))
        return np.concatenate([self.between(left[rows], right) @ weights for rows in parts])

    def with_index(self, signs: Floats) -> Iterator[tuple[slice, Floats]]:
        """The covariance (n, pairs) of the even part at `signs` with the index, block by block.

        In a layer, the derivative of prod(1 + w t z) in players i and j is that product times
        a_i a_j, with a = w z / (1 + w t z) = z u - v. So it is linear in 1, z_i, z_j and z_i z_j.
        The noise's part is too, with coefficients that depend only on the size.
        """
        (n, d), sizes = signs.shape, sizes_of(signs)
        first, second = pair_members(d)
        products, us, vs = [], [], []
        for strength, nodes, masses, factor in self._layers():
            along = np.outer(nodes, strength)
            logs = signs @ np.arctanh(along).T + np.log1p(-(along**2)).sum(axis=1) / 2
            products.append(2 * factor * masses * np.exp(logs))
            us.append(strength / (1 - along**2))
            vs.append(us[-1] * along)
        product, u, v = np.hstack(products), np.vstack(us), np.vstack(vs)
        neither, one, both = (index_weights(d) * self.noise)[:, sizes] / 4
        constant = np.column_stack([product, both + 2 * one + neither, self.regressors.at(signs)])
        linear = np.column_stack([product, neither - both])
        square = np.column_stack([product, both - 2 * one + neither])
        loadings = self.regressors.index * self._coefficient_variances[:, None]
        columns, step = np.ascontiguousarray(signs.T), max(MOST_CELLS // 8 // n, 256)
        for start in range(0, n_pairs(d), step):
            block = slice(start, start + step)
            i, j = first[block], second[block]
            ones = np.ones((1, len(i)))
            cross = np.vstack([u[:, i] * u[:, j], ones]).T @ square.T
            cross *= columns[j]
            cross -= np.vstack([u[:, i] * v[:, j], ones]).T @ linear.T
            cross *= columns[i]
            cross -= (np.vstack([v[:, i] * u[:, j], ones]).T @ linear.T) * columns[j]
            cross += np.vstack([v[:, i] * v[:, j], ones, loadings[:, block]]).T @ constant.T
            yield block, cross.T

    def of_index(self) -> Floats:
        """(p,) the prior variance of each pair's index."""
        d = self.rates.shape[1]
        variance: Floats = self._coefficient_variances @ self.regressors.index**2
        for strength, nodes, masses, factor in self._layers():
            terms = 1 + np.outer(np.outer(nodes, nodes), strength)
            share = strength / terms
            weights = 4 * factor * np.outer(masses, masses).ravel() * terms.prod(axis=1)
            variance += ((share.T * weights) @ share)[pair_members(d)]
        return variance + squared_weights(d) @ self.noise

    def _layers(self) -> Iterator[tuple[Floats, Floats, Floats, float]]:
        """Each layer's strengths w, a quadrature rule, and the factor on prod(1 + w z z')."""
        for rates, factor in zip(self.rates, self._factors, strict=True):
            strength = np.tanh(rates)
            nodes, masses = legendre(min(len(rates) // 2 + 1, 9 + int(strength.sum())))
            yield strength, nodes, masses, factor * np.cosh(rates).prod()
