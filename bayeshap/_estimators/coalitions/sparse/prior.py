"""The sparse process's prior on a game.

With x the coalition's members as 0 or 1, z = 2 x - 1, and t the share of the players who are in:

    v(x) = sum_j b_j (F(t) (x_j - t) + H(t))    main effects, whose strength F depends on the size
         + E(t) sum_j c_j(t) (x_j - t)          each player's own departure from that dependence
         + interactions of order 2 and up       among all players, as in `coalitions.kernel`
         + any function of a few players        for those who cover for or need one another
         + a curve in t
         + white noise, of variance E(t)^2 t (1 - t)

H is the integral of F, since the mean value by size rises by the sum of the mean marginal
contributions (Russo's formula). Each b_j is normal with a variance of its own. Given those
variances and the few players, the game is a Gaussian process; `chain` samples them. A player's
share of the departures and of the interactions follows the size of their Shapley value.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from bayeshap._core.algebra import centred, point_weights
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.coalitions.kernel import layer_of_values, layer_with_values

# Values are in units of their range. A row for each parameter: its prior mean and sd, and bounds.
_SCALARS = np.array(
    [
        (-2.5, 2.5, -9, 2),  # log E
        (0.3, 0.6, -3, 3),  # log sd of c
        (-2.5, 1, -8, 1),  # log variance of the function of a few players
        (-5, 3, -22, 2),  # log variance of the interactions
        (0.3, 0.7, -2, 2),  # log of the sum of their rates
        (-5, 4, -22, 2),  # log variance of the curve
        (-6, 4, -22, 2),  # and of a jump at the empty and at the full coalition
        (-1, 1.5, -12, 0),  # log of the share of the noise that a complement does not cancel
    ]
).T
LEVEL, VARYING, FEW, HEIGHT, RATE, CURVE, JUMP, ODD_NOISE = range(8)
_PROFILE = 9  # coefficients of log F, and as many of log E
STRENGTH, SPREAD = slice(8, 8 + _PROFILE), slice(8 + _PROFILE, 8 + 2 * _PROFILE)
_own = np.diag(np.r_[0.4, 0.4, [0.3] * (_PROFILE - 2)] ** -2)  # two trends in logit(t), and bumps
_apart = np.eye(_PROFILE) / 0.2**2  # of log E from log F
PRIOR_MEAN = np.append(_SCALARS[0], np.zeros(2 * _PROFILE))
PRIOR_PRECISION = np.diag(np.append(_SCALARS[1] ** -2, np.zeros(2 * _PROFILE)))
PRIOR_PRECISION[8:, 8:] = np.block([[_own + _apart, -_apart], [-_apart, _apart]])
LOW, HIGH = (np.append(_SCALARS[2 + end], [4 * end - 2] * 2 * _PROFILE) for end in (0, 1))
FEW_RATE = 0.7  # flipping one of the few players leaves a correlation of exp(-2 rate)
MOST_FEW = 8  # players, whose members make one byte
ROUNDING = 1e-11  # the least variance of an observation, which keeps the covariance definite


class Bases(NamedTuple):
    """Functions of the coalition's size, each (d + 1, functions)."""

    profile: Floats  # of log F and log E
    varying: Floats  # of c. Their squares add up to 1
    curve: Floats
    jump: Floats


@lru_cache(maxsize=8)
def bases(d: int) -> Bases:
    size = np.arange(d + 1)
    logit = np.log((size + 0.5) / (d - size + 0.5))
    place = np.arcsinh(logit / 1.5)

    def bumps(count: int) -> Floats:
        reach = max(place[-1], 1.5)
        centres, width = np.linspace(-reach, reach, count, retstep=True)
        found: Floats = np.exp(-0.5 * ((place[:, None] - centres) / width) ** 2)
        found /= np.linalg.norm(found, axis=1, keepdims=True)
        return found

    profile = np.column_stack([logit, np.hypot(1, logit), bumps(_PROFILE - 2)])
    curve = np.column_stack([4 * size / d - 2, place, bumps(6), bumps(16) / 4])
    jump = np.column_stack([size == 0, size == d]).astype(float)
    return Bases(profile - profile[1:-1].mean(axis=0), bumps(8), curve, jump)


@dataclass(frozen=True)
class Rows:
    """What observations are of: a coalition's value or, if `paired`, its pair's odd part."""

    coalitions: Bools  # (n, d)
    paired: Bools  # (n,)

    @classmethod
    def all(cls, coalitions: Bools, paired: bool) -> Self:
        return cls(coalitions, np.full(len(coalitions), paired))

    def __len__(self) -> int:
        return len(self.paired)

    @cached_property
    def sizes(self) -> Ints:
        return np.asarray(self.coalitions.sum(axis=1))

    @cached_property
    def centred(self) -> Floats:
        return centred(self.coalitions)

    def factor(self, table: Floats, sign: int = 1) -> Floats:
        """Each row's factor on x - t, given that factor by size in `table` (d + 1, ...)."""
        found = table[self.sizes]
        found[self.paired] += sign * table[::-1][self.sizes[self.paired]]
        found[self.paired] /= 2
        return found

    def value(self, table: Floats) -> Floats:
        """What each row observes of a function of the size."""
        return self.factor(table, -1)


@dataclass(frozen=True)
class Prior:
    numbers: Floats  # the parameters of the tables above
    variances: Floats  # (d,) of the main effects
    shares: Floats  # (d,) of the departures and the interactions, adding up to 1
    few: Bools  # (d,) the players of the arbitrary function
    least_noise: float = ROUNDING  # white noise of every coalition but the ends

    @property
    def bases(self) -> Bases:
        return bases(len(self.shares))

    @cached_property
    def strength(self) -> Floats:
        """(d + 1,) F."""
        return np.asarray(np.exp(self.bases.profile @ self.numbers[STRENGTH]))

    @cached_property
    def spread(self) -> Floats:
        """(d + 1,) E."""
        return np.asarray(np.exp(self.numbers[LEVEL] + self.bases.profile @ self.numbers[SPREAD]))

    @cached_property
    def departures(self) -> Floats:
        """(d + 1, terms) the factors on x - t, each with independent coefficients."""
        return np.asarray(np.exp(self.numbers[VARYING]) * self.spread[:, None] * self.bases.varying)

    @cached_property
    def noise(self) -> Floats:
        """(d + 1,) its variance."""
        t = np.linspace(0, 1, len(self.spread))
        return np.asarray(self.spread**2 * t * (1 - t))

    @cached_property
    def curves(self) -> Floats:
        """(d + 1, terms) a vague constant, the two jumps and the curve."""
        jump, curve = np.exp(self.numbers[[JUMP, CURVE]] / 2)
        ones = np.ones(len(self.spread))
        return np.column_stack([ones, jump * self.bases.jump, curve * self.bases.curve])

    @property
    def rate(self) -> float:
        return float(np.exp(self.numbers[RATE]))

    @property
    def height(self) -> float:
        """The factor on exp(q) - 1 - q, where q = sum_j rate_j z_j z'_j."""
        return float(np.exp(self.numbers[HEIGHT]) / (np.expm1(self.rate) - self.rate))

    def design(self, rows: Rows) -> Floats:
        """(n, d) what each row observes of each main effect."""
        found = rows.centred * rows.factor(self.strength)[:, None]
        found += rows.value(integral(self.strength))[:, None]
        return found

    def main_effects(self, design: Floats) -> Floats:
        """Their covariance among the rows of a design."""
        scaled = design * np.sqrt(self.variances)
        return scaled @ scaled.T

    def noise_factor(self, rows: Rows) -> Floats:
        """(n,) each row's noise variance, over `rows.factor(self.noise)`."""
        return np.where(rows.paired, np.exp(self.numbers[ODD_NOISE]) / 2, 1)

    def noise_of(self, rows: Rows) -> Floats:
        least = np.where(rows.sizes % len(self.shares), self.least_noise / (1 + rows.paired), 0)
        return self.noise_factor(rows) * rows.factor(self.noise) + np.maximum(least, ROUNDING)

    def overlaps(self, left: Rows, right: Rows) -> tuple[Floats, Floats]:
        """The sums over players of share (x - t) (x' - t'), and of rate z z'."""
        root = np.sqrt(self.shares)
        scaled = left.centred * root
        plain = scaled @ (scaled if right is left else right.centred * root).T
        # z = 2 (x - t) + lean, so the second sum differs from the first by a matrix of rank 2.
        lean, other = (2 * rows.sizes / len(root) - 1 for rows in (left, right))
        mine = np.column_stack([2 * left.centred @ self.shares + lean, lean])
        theirs = np.column_stack([other, 2 * right.centred @ self.shares])
        signed = (self.rate * mine) @ theirs.T
        signed += 4 * self.rate * plain
        return plain, signed

    def interactions(self, left: Rows, right: Rows, signed: Floats) -> tuple[Floats, Floats]:
        """Their covariance over `height`, and its derivative in `signed`.

        Where either row is a pair, only the interactions of odd order count.
        """
        slope = np.expm1(signed)
        covariance = slope - signed
        if left.paired.any() or right.paired.any():
            odd = left.paired[:, None] | right.paired
            mirror = np.expm1(-signed)
            np.copyto(covariance, (slope - mirror) / 2 - signed, where=odd)
            np.copyto(slope, (slope + mirror) / 2, where=odd)
        return covariance, slope

    def of_few(self, left: Rows, right: Rows, few: Bools) -> Floats:
        """The covariance of the function of the players `few`."""
        players = np.flatnonzero(few)
        mine, theirs = (np.packbits(rows.coalitions[:, players], axis=1) for rows in (left, right))
        table = np.exp(self.numbers[FEW] - 2 * FEW_RATE * np.arange(len(players) + 1))
        apart = np.bitwise_count(mine ^ theirs.T) if len(players) else np.uint8(0)
        odd = (left.paired[:, None] | right.paired) * np.uint8(len(table))
        return np.append(table, (table - table[::-1]) / 2).take(apart + odd)

    def between(self, left: Rows, right: Rows) -> Floats:
        """The covariance of all but the main effects and the noise."""
        plain, signed = self.overlaps(left, right)
        plain *= left.factor(self.departures) @ right.factor(self.departures).T
        plain += self.height * self.interactions(left, right, signed)[0]
        plain += self.of_few(left, right, self.few)
        plain += left.value(self.curves) @ right.value(self.curves).T
        return plain

    def among(self, rows: Rows) -> Floats:
        """The whole covariance of the observations."""
        gram = self.between(rows, rows)
        gram += self.main_effects(self.design(rows))
        gram.flat[:: len(rows) + 1] += self.noise_of(rows)
        return gram

    # A term A(t) (x_j - t) gives player j, beyond an equal share, the mean of A over the sizes.

    @property
    def effect_value(self) -> float:
        """The Shapley value of a unit of main effect."""
        return float(self.strength[1:-1].mean())

    def with_values(self, rows: Rows) -> Floats:
        """(n, d) the covariance of the rows with the Shapley values of all but the main effects."""
        d, rates = len(self.shares), self.rate * self.shares
        signs = 2.0 * rows.coalitions - 1
        cross = layer_with_values(signs, rates, self.height * np.exp(self.rate))
        cross[:, self.few] += layer_with_values(signs[:, self.few], *self._few_layer)
        cross -= np.multiply(signs, 2 * self.height * rates, out=signs)
        departure = rows.factor(self.departures) @ self.departures[1:-1].mean(axis=0)
        noise = self.noise_of(rows) * point_weights(d)[rows.sizes] * (1 + rows.paired)
        factors = np.column_stack([departure, noise]) @ np.stack([self.shares, np.ones(d)])
        cross += np.multiply(rows.centred, factors, out=factors)
        return cross

    def of_values(self, diagonal: bool = False) -> Floats:
        """The prior covariance (d, d) of those values, or only their variances."""
        d, rates, few = len(self.shares), self.rate * self.shares, np.flatnonzero(self.few)
        own = (self.departures[1:-1].mean(axis=0) ** 2).sum() - 4 * self.height * self.rate
        own = own * self.shares + (self.noise + self.least_noise) @ point_weights(d) / (d - 1)
        covariance = layer_of_values(rates, self.height * np.exp(self.rate), diagonal)
        among_few = layer_of_values(*self._few_layer, diagonal)
        covariance[few if diagonal else np.ix_(few, few)] += among_few
        covariance.flat[:: 1 if diagonal else d + 1] += own
        return covariance

    @property
    def _few_layer(self) -> tuple[Floats, float]:
        return np.full(self.few.sum(), FEW_RATE), float(np.exp(self.numbers[FEW]))


def integral(table: Floats) -> Floats:
    """Of functions of the size (d + 1, ...), over t from 0, by the trapezium rule."""
    found: Floats = (table.cumsum(axis=0) - (table + table[0]) / 2) / (len(table) - 1)
    return found
