"""The posterior of the Shapley interaction index of every pair of features.

Their covariance would have d^4 / 4 entries. So each pair has its own Student-t, and all that is
kept of their dependence is the variance of each feature's sum over its pairs. That sum is
v(all) - v(all but i) - v(i) + v(none), which is often known far better than any of its terms.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from bayeshap._core.feature_pairs import (
    feature_sums,
    n_pairs,
    pair_members,
    pair_place,
    scaled_inverse,
    sums_covariance,
)
from bayeshap._core.spread import Spread
from bayeshap._core.student import MOST_DOF, satterthwaite, t_factors
from bayeshap._core.types import Floats, Ints


@dataclass(frozen=True)
class Marginals:
    """A Student-t for each entry of arrays of one shape."""

    mean: Floats
    spread: Floats  # the scale
    dof: Floats  # above 2

    @classmethod
    def certain(cls, mean: Floats) -> Self:
        return cls(mean, np.zeros_like(mean), np.full(mean.shape, MOST_DOF))

    @property
    def std(self) -> Floats:
        return self.spread * np.sqrt(self.dof / (self.dof - 2))

    def interval(self, level: float) -> tuple[Floats, Floats]:
        distinct, place = np.unique(self.dof, return_inverse=True)  # the quantile is slow
        half = -stdtrit(distinct, (1 - level) / 2)[place] * self.spread
        return self.mean - half, self.mean + half

    def probability_positive(self) -> Floats:
        known = self.spread == 0
        return np.where(known, self.mean > 0, stdtr(self.dof, self.mean / (self.spread + known)))

    def placed(self, places: Ints, size: int) -> Marginals:
        """These at `places` along the first axis, among entries that are known to be zero."""
        wide = Marginals.certain(np.zeros((size, *self.mean.shape[1:])))
        wide.mean[places], wide.spread[places], wide.dof[places] = self.mean, self.spread, self.dof
        return wide


@dataclass(frozen=True)
class PairPosterior:
    index: Marginals  # (p, k)
    sums: Marginals  # (d, k) of each feature's pairs
    trusted: bool = True  # False while the evidence is too thin to support a verdict
    lasting: float = 0.0  # the share of the variance that no evaluation removes: an ensemble's
    state: Any = None  # what the fit leaves for its own sampler and its next fit

    @classmethod
    def certain(cls, index: Floats, d: int) -> Self:
        return cls(Marginals.certain(index), Marginals.certain(feature_sums(index, d)))

    @property
    def n_features(self) -> int:
        return len(self.sums.mean)

    @property
    def reducible_share(self) -> float:
        return 1 - self.lasting if self.index.spread.any() else 0.0

    def embedded(self, players: Ints, d: int) -> Self:
        """The posterior over `d` features, of which all but `players` are known to be null."""
        first, second = pair_members(len(players))
        index = self.index.placed(pair_place(players[first], players[second], d), n_pairs(d))
        return replace(self, index=index, sums=self.sums.placed(players, d))

    def later(self, share: float, rng: np.random.Generator) -> Self:
        """A posterior that this one may turn into, once only `share` of the variance is left."""
        index = self.index
        moves = index.std * rng.standard_normal(index.mean.shape) * max(1 - share, 0) ** 0.5
        narrower = Marginals(index.mean + moves, index.spread * share**0.5, index.dof)
        return replace(self, index=narrower)

    def draws(self, n: int, rng: np.random.Generator) -> Floats:
        """(n, p, k) joint draws of the index, independent between outputs."""
        index = self.index
        found = np.repeat(index.mean[None], n, axis=0)
        for output in np.flatnonzero(index.spread.any(axis=0)):
            unit = index.spread[:, output].max()
            sd, sums = index.spread[:, output] / unit, self.sums.spread[:, output] / unit
            moves = _normal_draws(sd, sums, n, rng)
            moves *= t_factors(index.dof[:, output], n, rng)
            found[:, :, output] += unit * moves
        return found


def pooled_pairs(members: Sequence[PairPosterior | None], errors: float) -> PairPosterior | None:
    """That of one more member of an ensemble. `errors` scales the estimator's variance."""
    found = [each for each in members if each is not None]
    if len(found) < len(members):
        return None
    index, lasting = _pooled([each.index for each in found], errors)
    sums = _pooled([each.sums for each in found], errors)[0]
    return PairPosterior(index, sums, all(each.trusted for each in found), lasting)


def _pooled(members: Sequence[Marginals], errors: float) -> tuple[Marginals, float]:
    """The members' spread plus their mean variance, and the share of it that is their spread."""
    spread = Spread(np.stack([each.mean for each in members]))
    between, within = spread.scale**2, errors * np.mean([each.spread**2 for each in members], 0)
    total, dof = between + within, np.min([each.dof for each in members], axis=0)
    share = between / np.where(total > 0, total, 1)
    dof = satterthwaite(share, spread.dof, dof)
    lasting = float(between.sum() / total.sum()) if total.any() else 1.0
    return Marginals(spread.mean, np.sqrt(total), dof), lasting


def _normal_draws(sd: Floats, sums_sd: Floats, n: int, rng: np.random.Generator) -> Floats:
    """(n, p) with these standard deviations, and nearly these for the features' sums.

    Independent draws e of variances V get the least change that rescales their sums A e by D:
    e + V A' (A V A')^-1 (D - 1) A e. That changes their variances, so V is found by iteration.
    """
    d, wanted = len(sums_sd), sd**2
    first, second = pair_members(d)
    variances = wanted
    for last in [False] * 7 + [True]:
        covariance = sums_covariance(variances, d)
        own = np.sqrt(covariance.diagonal())
        change = scaled_inverse(covariance) * (sums_sd / np.where(own > 0, own, 1) - 1)
        form = change + change.T + change @ covariance @ change.T
        gained = form[first, first] + form[second, second] + 2 * form[first, second]
        ratios = np.maximum(1 + variances * gained, 1e-6)  # each variance after the change, over V
        if not last:
            variances = wanted / np.clip(ratios, 0.1, 10)
    moves = rng.standard_normal((n, len(sd))) * np.sqrt(variances)
    pulls = feature_sums(moves, d, axis=1) @ change.T
    moves += variances * (pulls[:, first] + pulls[:, second])
    moves *= sd / np.sqrt(np.where(sd > 0, variances * ratios, 1))
    return moves
