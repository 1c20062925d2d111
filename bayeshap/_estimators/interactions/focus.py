"""How much a stopping rule still cares about each pair."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeshap._core.pair_posterior import Marginals
from bayeshap._core.types import Floats
from bayeshap._stopping.rule import Rule
from bayeshap._stopping.sign import Sign
from bayeshap._stopping.topk import TopK, scores
from bayeshap._stopping.width import Width


def focus(rule: Rule | None, index: Marginals, names: Sequence[str]) -> Floats:
    """(p,) a weight for each pair's variance: highest where the rule is furthest from holding."""
    weights = np.zeros(len(index.mean))
    for leaf in () if rule is None else rule._leaves():
        if isinstance(leaf, Width | Sign | TopK) and leaf.of == "interactions":
            # A gap that is within the error may be of any size up to it.
            room = np.hypot(_room(leaf, index, names), index.std * leaf._makes_claims)
            unit = np.maximum(np.abs(index.mean).max(axis=0), index.std.max(axis=0)) + 1e-300
            room = np.maximum(room / unit, 1e-6)
            weights += (index.std / unit / room**3).sum(axis=1)
    return weights / weights.max() if weights.any() else np.ones(len(weights))


def _room(rule: Width | Sign | TopK, index: Marginals, names: Sequence[str]) -> Floats:
    """(p, k) how far each index may be from its estimate before the verdict is wrong."""
    sizes = np.abs(index.mean)
    if isinstance(rule, Width):
        return np.broadcast_to(rule._threshold(index.mean), sizes.shape)
    margin = rule.tolerance * sizes.max(axis=0)
    if isinstance(rule, Sign):
        room, judged = np.full(sizes.shape, np.inf), rule._positions(names)
        room[judged] = np.maximum(sizes, margin - sizes)[judged]
        return room
    own = scores(index.mean, rule.by)
    ranked = np.vstack([-np.sort(-own, axis=0), np.full(len(margin), -np.inf)])
    last, rival = ranked[rule.k - 1], ranked[rule.k]
    gaps = np.where(own >= last, own - rival, last - own)
    if rule.ordered:
        others = np.abs(own[:, None] - ranked[: rule.k])
        gaps = np.minimum(gaps, np.where(others > 0, others, np.inf).min(axis=1))
    return np.asarray(np.maximum(gaps, margin - gaps))
