"""A linked surrogate of many players, summed over a large sample of unseen pairs.

The link is split into a straight line, whose Shapley values are in closed form, and a bend. Only
the bend is sampled, and ramps with known values take out most of that sample's error.
"""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np
from scipy.special import erf

from bayeshap._algebra import beyond_equal_shares, centred
from bayeshap._engines.interactions.kernel import Kernel
from bayeshap._engines.interactions.process import Part
from bayeshap._engines.interactions.surrogate import Linked
from bayeshap._engines.interactions.vote import soft_vote
from bayeshap._engines.regression import influence_of
from bayeshap._engines.unseen import draw_evenly
from bayeshap._types import Bools, Floats

MOST_SAMPLED = 8192


class Sampled(Linked):
    def _sample(self, count: int) -> tuple[Bools, Floats]:
        """The pairs seen and `count` others, and the signs of those others."""
        seen = self.signs[1:] > 0
        others = draw_evenly(seen, count, np.random.default_rng([len(seen), count]))
        return np.concatenate([seen, others]), 2.0 * others - 1

    @cached_property
    def estimate(self) -> tuple[Floats, Floats | float]:
        coalitions, signs = self._sample(int(np.clip(16 * len(self.signs), 3072, MOST_SAMPLED)))
        odd, even = self.processes
        linked = odd.predict(signs)
        predicted, slopes = self.unlink(linked, even.predict(signs))
        line = slopes[0].mean()
        bend = np.concatenate([self.odd - line * self.linked[0], predicted - line * linked])
        ramps, known = _ramps(np.vstack([self.signs, signs]), np.vstack([self.linked[0], linked]))
        both = np.hstack([bend, ramps])
        response = beyond_equal_shares(coalitions, both[1:], 2 * both[0])
        influence, weights, _ = influence_of(coalitions)
        shifts = influence.T @ response
        left = response - centred(coalitions) @ shifts
        weighted = left * np.sqrt(weights)[:, None]
        shares = np.linalg.lstsq(weighted[:, 1:], weighted[:, :1], rcond=1e-6)[0]
        shift = shifts[:, :1] + (known - shifts[:, 1:]) @ shares
        moves = influence * (left[:, :1] - left[:, 1:] @ shares)
        return line * odd.kernel.with_values(self.signs).T @ odd.solved + shift, moves.T @ moves

    @cached_property
    def parts(self) -> list[Part]:
        coalitions, signs = self._sample(int(np.clip(3 * len(self.signs), 512, 1024)))
        influence = influence_of(coalitions)[0][-len(signs) :]
        slopes = self.unlink(*(process.predict(signs) for process in self.processes))[1]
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


def _cross(kernel: Kernel, line: float, sample: Floats, weights: Floats, signs: Floats) -> Floats:
    cross = kernel.times(signs, sample, weights)
    return cross + line * kernel.with_values(signs) if kernel.odd else cross


def _ramps(signs: Floats, linked: Floats) -> tuple[Floats, Floats]:
    """The odd parts of soft votes along the game's additive trend, and their exact values."""
    trend = np.linalg.solve(signs.T @ signs, signs.T @ linked[:, 0])
    score = signs @ trend
    blur = max(np.abs(score).max() / 10, np.abs(trend).sum() / 100) + 1e-12
    quotas = blur * np.arange(11)
    inside, outside = (erf((side * score[:, None] + quotas) / (blur * 2**0.5)) for side in (1, -1))
    known = np.column_stack([soft_vote(np.append(trend, quota), blur)[0] for quota in quotas])
    return (inside - outside) / 2, known - known.mean(axis=0)
