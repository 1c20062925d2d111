"""A control variate: a surrogate of the model, evaluated along the very same permutations.

The surrogate's own values are known far better than the model's, because its permutations are free.
The model's permutations then only estimate the difference. That is unbiased however poor the
surrogate is, as long as it was made without looking at them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.permutations.two_stage import Control, Estimate, Sample

STRENGTHS = (0.5, 0.8, 1.0)  # multiples of the surrogate to try
WORTHWHILE = 0.8  # it is used only if it leaves at most this share of the variance


@dataclass(frozen=True)
class Gradients(Control):
    """The gradients paid for, and the surrogate that was fitted to them."""

    sites: Ints  # (m,) the row of each gradient
    coalitions: Bools  # (m, d) and its coalition
    slopes: Floats  # (m, columns, the gradient's outputs)
    horizon: int  # the evaluations that the surrogate was made for; 0 before there is one
    networks: NDArray[np.float32]  # (k, weights)
    sizes: Floats  # (k,) what each network is multiplied by; 0 for an output that has none
    proxies: Floats  # (n, d, k) the surrogate's contributions along each permutation
    proxy_mean: Floats  # (d, k) its Shapley values
    proxy_scale: Floats  # (k, d, d) and their covariance

    def estimate(
        self, sample: Sample, output: int, unit: float, fit: Callable[[Sample], Estimate]
    ) -> Estimate:
        """The estimate with the best multiple of the surrogate taken out, and then put back."""
        plain = fit(sample)
        used = np.sqrt(np.vecdot(sample.permutations, sample.permutations))
        if not self.sizes[output] or sample.total is None or not used.any():
            return plain
        # What the surrogate gives to players that the model has not used goes to the others.
        moved = (np.diag(used > 0) + np.outer(used / used.sum(), used == 0)) / unit
        proxies = moved @ self.proxies[sample.seen.order, :, output].T
        mean = moved @ self.proxy_mean[:, output]
        scale = moved @ self.proxy_scale[output] @ moved.T

        best, least = plain, WORTHWHILE * np.trace(plain.scale)
        for strength in STRENGTHS:
            permutations, total = (
                sample.permutations - strength * proxies,
                sample.total - strength * mean.sum(),
            )
            rest = fit(
                replace(
                    sample,
                    permutations=permutations,
                    means=sample.seen.means(permutations),
                    total=total,
                )
            )
            whole = rest.scale + strength**2 * scale
            if np.trace(whole) < least:
                best = replace(rest, mean=rest.mean + strength * mean, scale=whole)
                least = np.trace(whole)
        return best
