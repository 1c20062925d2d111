"""Whether NUTS mixed, by ArviZ's measures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats

MOST_RHAT, LEAST_ESS = 1.01, 400  # as ArviZ's own checks have them


@dataclass(frozen=True)
class Mixing:
    rhat: Floats  # (d, k); NaN for a value that is known, and with one chain
    ess: Floats  # (d, k) in the bulk; NaN for a value that is known
    divergences: int

    @classmethod
    def of(cls, posterior: Posterior) -> Self:
        from arviz_stats.base import array_stats

        assert posterior.samples is not None
        spread = posterior.spread
        moves = spread > 1e-9 * spread.max(axis=0)
        # An additive output's draws differ by rounding alone, if at all.
        moves &= np.ptp(posterior.samples, axis=(0, 1)) > 1e-12 * np.abs(posterior.mean).max(axis=0)
        scaled = (posterior.samples - posterior.mean)[:, :, moves] / spread[moves]
        rhat, ess = np.full((2, *spread.shape), np.nan)
        if moves.any():
            ess[moves] = array_stats.ess(scaled, chain_axis=0, draw_axis=1)
            if len(scaled) > 1:
                with np.errstate(divide="ignore"):  # chains that never move: an infinite R-hat
                    rhat[moves] = array_stats.rhat(scaled, chain_axis=0, draw_axis=1)
        return cls(rhat, ess, int(np.sum(posterior.sample_stats.get("diverging", 0))))

    @property
    def worst_rhat(self) -> float:
        return float(np.fmax.reduce(self.rhat, axis=None))

    @property
    def least_ess(self) -> float:
        return float(np.fmin.reduce(self.ess, axis=None))
