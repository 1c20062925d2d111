"""How much a stopping rule still cares about each pair."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeshap._core.pair_posterior import Marginals
from bayeshap._core.types import Floats
from bayeshap._stopping.rule import Rule
from bayeshap._stopping.sign import Sign
from bayeshap._stopping.topk import TopK
from bayeshap._stopping.width import Width


def focus(rule: Rule | None, index: Marginals, names: Sequence[str]) -> Floats:
    """(p,) a weight for each pair's variance: highest where the rule is furthest from holding."""
    weights = np.zeros(len(index.mean))
    for leaf in () if rule is None else rule._leaves():
        if isinstance(leaf, Width | Sign | TopK) and leaf.of == "interactions":
            # A gap that is within the error may be of any size up to it.
            room = np.hypot(leaf._room(index.mean, names), index.std * leaf._makes_claims)
            unit = np.maximum(np.abs(index.mean).max(axis=0), index.std.max(axis=0)) + 1e-300
            room = np.maximum(room / unit, 1e-6)
            weights += (index.std / unit / room**3).sum(axis=1)
    return weights / weights.max() if weights.any() else np.ones(len(weights))
