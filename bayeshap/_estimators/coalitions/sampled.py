"""A linked surrogate of many players, summed over a large sample of unseen pairs.

The link is split into a straight line, whose Shapley values are in closed form, and a bend. Only
the bend is sampled, and ramps with known values take out most of that sample's error.
"""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np
from scipy.special import erf

from bayeshap._core.algebra import (
    beyond_equal_shares,
    centred,
    kernel_mass,
    pair_sizes,
    pairs_of_size,
    sample_weights,
)
from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.coalitions.kernel import Kernel, size_curves, sizes_of
from bayeshap._estimators.coalitions.process import Part
from bayeshap._estimators.coalitions.regression import influence_of, weighted_influence
from bayeshap._estimators.coalitions.surrogate import Linked, Slopes
from bayeshap._estimators.coalitions.unseen import draw_evenly
from bayeshap._estimators.coalitions.vote import soft_vote

MOST_SAMPLED = 8192


class Sampled(Linked):
    def _sample(self, count: int) -> tuple[Bools, Floats]:
        """The pairs seen and `count` others, and the signs of those others."""
        seen = self.signs[1:] > 0
        others = draw_evenly(seen, count, np.random.default_rng([len(seen), count]))
        return np.concatenate([seen, others]), 2.0 * others - 1

    @cached_property
    def estimate(self) -> tuple[Floats, Floats | float]:
        n, d = self.signs.shape
        count = int(np.clip(16 * n, 3072, MOST_SAMPLED))
        mean, error = self._summed(count)
        # A long run would stall at this sample's error, however well the surrogate fits.
        own = sum(part.process.variance[0] * np.trace(part.covariance) for part in self.parts)
        if n > 20 * d and np.trace(error) > own:
            return self._summed(4 * count)
        return mean, error

    def _summed(self, count: int) -> tuple[Floats, Floats]:
        coalitions, signs = self._sample(count)
        odd, even = self.processes
        linked = odd.predict(signs)
        predicted, slopes = self.unlink(linked, even.predict(signs))
        line = slopes[0].mean()
        bend = np.concatenate([self.odd - line * self.linked[0], predicted - line * linked])
        ramps, known = _ramps(np.vstack([self.signs, signs]), np.vstack([self.linked[0], linked]))
        both = np.hstack([bend, ramps])
        response = beyond_equal_shares(coalitions, both[1:], 2 * both[0])
        influence, sampling = _summing(coalitions, len(self.signs) - 1)
        shifts = influence.T @ response
        left = response - centred(coalitions) @ shifts
        weighted = left * np.linalg.norm(sampling, axis=1, keepdims=True)
        shares = np.linalg.lstsq(weighted[:, 1:], weighted[:, :1], rcond=1e-6)[0]
        shift = shifts[:, :1] + (known - shifts[:, 1:]) @ shares
        moves = sampling * (left[:, :1] - left[:, 1:] @ shares)
        return line * odd.kernel.with_values(self.signs).T @ odd.solved + shift, moves.T @ moves

    def _parts(self, slopes_at: Slopes) -> list[Part]:
        coalitions, signs = self._sample(int(np.clip(3 * len(self.signs), 512, 1024)))
        influence = influence_of(coalitions)[0][-len(signs) :]
        slopes = slopes_at(*(process.predict(signs) for process in self.processes))
        parts = []
        for process, slope in zip(self.processes, slopes, strict=True):
            kernel = process.kernel
            line = slope.mean() if kernel.odd else 0.0
            weights = influence * (slope - line)
            prior = weights.T @ kernel.among(signs) @ weights
            if kernel.odd:
                mixed = line * weights.T @ kernel.with_values(signs)
                prior += line**2 * kernel.of_values() + mixed + mixed.T
            parts.append(Part.of(process, prior, partial(_cross, kernel, line, signs, weights)))
        return parts


def _summing(coalitions: Bools, seen: int) -> tuple[Floats, Floats]:
    """(n, d) how the values move with each pair, and the part of that which is left to chance.

    The first `seen` pairs were chosen, so each stands for itself. The others stand for the rest.
    """
    d = coalitions.shape[1]
    weights, included = sample_weights(coalitions[seen:], coalitions[:seen])
    own = (kernel_mass(d) / pairs_of_size(d))[pair_sizes(coalitions[:seen]) - 1]
    influence = weighted_influence(coalitions, np.append(own, weights))
    return influence, influence * np.sqrt(np.append(np.zeros(seen), 1 - included))[:, None]


def _cross(kernel: Kernel, line: float, sample: Floats, weights: Floats, signs: Floats) -> Floats:
    cross = kernel.times(signs, sample, weights)
    return cross + line * kernel.with_values(signs) if kernel.odd else cross


def _ramps(signs: Floats, linked: Floats) -> tuple[Floats, Floats]:
    """Odd games with known values: soft votes along the additive trend, and curves in size."""
    trend = np.linalg.solve(signs.T @ signs, signs.T @ linked[:, 0])
    score = signs @ trend
    blur = max(np.abs(score).max() / 10, np.abs(trend).sum() / 100) + 1e-12
    quotas = blur * np.arange(11)
    inside, outside = (erf((side * score[:, None] + quotas) / (blur * 2**0.5)) for side in (1, -1))
    known = np.column_stack([soft_vote(np.append(trend, quota), blur)[0] for quota in quotas])
    curves = size_curves(signs.shape[1], odd=True)[sizes_of(signs)]
    known = np.pad(known - known.mean(axis=0), [(0, 0), (0, curves.shape[1])])
    return np.hstack([(inside - outside) / 2, curves]), known
