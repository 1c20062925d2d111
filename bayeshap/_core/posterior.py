"""The joint posterior of d estimands, such as one game's Shapley values, for each of k outputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from bayeshap._core.pair_posterior import PairPosterior
from bayeshap._core.student import MOST_DOF as MOST_DOF
from bayeshap._core.student import satterthwaite, t_factors
from bayeshap._core.types import Floats, Ints

DATA_ROWS = "data rows"  # a source of error that no evaluation reduces
NOISE = "noise"  # that of a random model
MODELS = "models"  # the spread between an ensemble's members, which no evaluation reduces


class State:
    """What a fit leaves for its own sampler and its next fit. Only its estimator reads it."""


@dataclass(frozen=True)
class Posterior:
    """A Student-t for each output or, where `samples` is set, the draws of a sampler.

    With samples, `mean` and `scale` are their mean and covariance.
    """

    mean: Floats  # (d, k), adding up over players to the game's total
    scale: Floats  # (k, d, d) scale matrices
    dof: Floats  # (d, k) each value's degrees of freedom, above 2
    exact: bool = False
    trusted: bool = True  # False while the evidence is too thin to support a verdict
    # Source of error -> its part of the variance, summed over players and outputs.
    sources: Mapping[str, float] = field(default_factory=dict)
    state: State | None = None
    samples: Floats | None = None  # (chains, draws, d, k)
    sample_stats: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # each (chains, draws)
    cautions: tuple[str, ...] = ()  # what to warn of, should this be a run's last posterior
    interactions: PairPosterior | None = None  # under order=2

    @classmethod
    def certain(cls, mean: Floats) -> Self:
        d, k = mean.shape
        return cls(mean, np.zeros((k, d, d)), np.full((d, k), MOST_DOF), exact=True)

    @property
    def spread(self) -> Floats:
        """(d, k) the scale of each value's own Student-t."""
        variance: Floats = np.einsum("kjj->jk", self.scale)
        return np.sqrt(np.maximum(variance, 0))

    @property
    def std(self) -> Floats:
        if self.samples is not None:
            return self.spread
        return self.spread * np.sqrt(self.dof / (self.dof - 2))

    @property
    def reducible_share(self) -> float:
        """The share of the variance that more evaluations could remove."""
        variance = float(np.einsum("kjj->", self.scale))
        lasting = self.sources.get(DATA_ROWS, 0.0) + self.sources.get(MODELS, 0.0)
        return 1 - lasting / variance if variance > 0 else 0.0

    def interval(self, level: float) -> tuple[Floats, Floats]:
        """The central interval. It always holds the mean."""
        tail = (1 - level) / 2
        if self.samples is not None:
            low, high = np.quantile(self.samples, [tail, 1 - tail], axis=(0, 1))
            return np.minimum(low, self.mean), np.maximum(high, self.mean)
        half = -stdtrit(self.dof, tail) * self.spread
        return self.mean - half, self.mean + half

    def probability_positive(self) -> Floats:
        if self.samples is not None:
            share: Floats = (self.samples > 0).mean(axis=(0, 1))
            return share
        spread = self.spread
        known = spread == 0
        return np.where(known, self.mean > 0, stdtr(self.dof, self.mean / (spread + known)))

    def draws(self, n: int, rng: np.random.Generator, *, efficient: bool = True) -> Floats:
        """(n, d, k) joint draws, independent between outputs.

        Each adds up as the mean does. With `efficient=False`, draws also carry the error of
        that total, where it has one (a noisy model, or a sample of data rows).
        """
        d, k = self.mean.shape
        if self.samples is not None:
            pool = self.samples.reshape(-1, d, k)
            moves = pool[rng.choice(len(pool), n, replace=n > len(pool))] - self.mean
        else:
            moves = np.stack([self._moves(n, output, rng) for output in range(k)], axis=-1)
        if efficient:
            spread = self.spread
            variance = (spread / _or_one(spread.max(axis=0))) ** 2
            moves -= moves.sum(axis=1, keepdims=True) * variance / _or_one(variance.sum(axis=0))
        return self.mean + moves

    def _moves(self, n: int, output: int, rng: np.random.Generator) -> Floats:
        spread, dof = self.spread[:, output], self.dof[:, output]
        unit = _or_one(spread)
        # The symmetric root is unique, so rounding in the scale matrix can't reshuffle draws.
        values, vectors = np.linalg.eigh(self.scale[output] / np.outer(unit, unit))
        root = (vectors * np.sqrt(np.where(values > 1e-12, values, 0))) @ vectors.T
        normal = rng.standard_normal((n, len(dof))) @ root
        moves: Floats = normal * t_factors(dof, n, rng) * spread
        return moves

    def with_error(
        self, scale: Floats, dof: Floats | float, source: str, shift: Floats | float = 0.0
    ) -> Self:
        """With an independent error added, whose scale is (k, d, d) and whose mean is `shift`."""
        old, new = self.spread**2, np.einsum("kjj->jk", scale)
        share = new / _or_one(old + new)
        joint = satterthwaite(share, dof, self.dof)
        samples = self.samples
        if samples is not None:
            error = Posterior(0 * self.mean, scale, np.full(self.dof.shape, MOST_DOF))
            count = samples.shape[0] * samples.shape[1]
            moves = error.draws(count, np.random.default_rng(0), efficient=False)
            samples = samples + (moves - moves.mean(axis=0)).reshape(samples.shape) + shift
        sources = {**self.sources, source: self.sources.get(source, 0.0) + float(new.sum())}
        return replace(
            self,
            mean=self.mean + shift,
            scale=self.scale + scale,
            dof=np.minimum(joint, MOST_DOF),
            samples=samples,
            sources=sources,
        )

    def embedded(self, players: Ints, n_players: int) -> Self:
        """The posterior over `n_players`, of whom all but `players` are known to be null."""
        if len(players) == n_players:
            return self
        k = self.mean.shape[1]
        mean, dof = np.zeros((n_players, k)), np.full((n_players, k), MOST_DOF)
        scale = np.zeros((k, n_players, n_players))
        mean[players], dof[players] = self.mean, self.dof
        scale[:, players[:, None], players] = self.scale
        samples = None
        if self.samples is not None:
            samples = np.zeros((*self.samples.shape[:2], n_players, k))
            samples[:, :, players] = self.samples
        pairs = self.interactions and self.interactions.embedded(players, n_players)
        return replace(self, mean=mean, scale=scale, dof=dof, samples=samples, interactions=pairs)


def _or_one(x: Floats) -> Floats:
    return np.where(x > 0, x, 1.0)
