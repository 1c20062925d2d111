"""What a fit leaves for the sampler and the forecast."""

from __future__ import annotations

from dataclasses import dataclass

from bayeshap._core.posterior import Posterior, State
from bayeshap._core.types import Floats


@dataclass(frozen=True)
class Sampled(State):
    seen: float  # the weight of the rows that have had a permutation
    # (2, 2, strata) squared residuals and their counts, for Neyman's allocation
    residual_squares: Floats | None = None
    within: Floats | None = None  # (d, k) the part of each variance that is due to the orders


def share_seen(posterior: Posterior) -> float:
    return posterior.state.seen if isinstance(posterior.state, Sampled) else 0.0
