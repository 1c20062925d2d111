"""The network from a row to its Shapley values. The same code runs on numpy and on JAX."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

from bayeshap._core.types import Floats


def initial(
    n_inputs: int, hidden: Sequence[int], d: int, k: int, rng: np.random.Generator
) -> list[Floats]:
    """The weights: the players' shares, the linear part, then each layer's matrix and bias."""
    weights = [np.zeros((d, k)), np.zeros((n_inputs, d * k))]
    for before, after in pairwise([n_inputs, *hidden]):
        weights += [rng.normal(0, before**-0.5, (before, after)), np.zeros(after)]
    return [*weights, np.zeros((hidden[-1], d * k)), np.zeros(d * k)]


def forward(weights: Sequence[Any], inputs: Any, totals: Any, xp: ModuleType = np) -> Any:
    """(n, d, k) values that add up to `totals` (n, k), which have a size of about one."""
    shares, linear, *layers = weights
    state = inputs
    for matrix, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        state = state @ matrix + bias
        state = state * (1 + state / xp.sqrt(1 + state**2)) / 2  # like GELU, and cheaper
    raw = (state @ layers[-2] + layers[-1] + inputs @ linear).reshape(-1, *shares.shape)
    raw = raw / len(shares) ** 0.5
    # Learned shares of the gap, so that a feature that never matters need not take any.
    shares = xp.exp(shares) / xp.exp(shares).sum(axis=0)
    return raw + shares * (totals - raw.sum(axis=1))[:, None]
