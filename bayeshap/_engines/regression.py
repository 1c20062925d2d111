"""The plain Kernel SHAP regression on pairs."""

from __future__ import annotations

import numpy as np

from bayeshap._algebra import beyond_equal_shares, centred, regression_weights
from bayeshap._evidence import Pairs
from bayeshap._posterior import MOST_DOF, Posterior
from bayeshap._types import Floats


def _solve(evidence: Pairs) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    d = evidence.n_players
    weights, included = regression_weights(evidence.coalitions)
    design = centred(evidence.coalitions)
    weighted = design * weights[:, None]
    influence = weighted @ np.linalg.inv(design.T @ weighted + 1 / d)
    response = beyond_equal_shares(evidence.coalitions, evidence.odd, evidence.total)
    shift = influence.T @ response
    free = np.maximum(1 - np.einsum("nj,nj->n", influence, design), 1e-6)
    mean = shift - shift.mean(axis=0) + evidence.total / d
    return mean, influence, response - design @ shift, free, included


def fit_plain(evidence: Pairs) -> Posterior:
    n, d = evidence.coalitions.shape
    if d == 1:
        return Posterior.certain(evidence.total[None])
    mean, influence, residuals, free, included = _solve(evidence)
    if evidence.unseen == 0:
        return Posterior.certain(mean)
    variances = (residuals / free[:, None]) ** 2 * np.maximum(1 - included, 0.05)[:, None]
    scale = np.stack([(influence.T * column) @ influence for column in variances.T])
    return Posterior(
        mean,
        scale,
        np.full(mean.shape, np.clip((n - d + 1) / 2, 2.5, MOST_DOF)),
        trusted=n >= d + 10,
        sources={"coalitions": float(np.einsum("kjj->", scale))},
    )


def held_out(evidence: Pairs, posterior: Posterior) -> tuple[Floats, Floats, Floats]:
    _, _, residuals, free, _ = _solve(evidence)
    sd = np.sqrt((residuals**2).sum(axis=0) / free.sum() / free[:, None])
    return evidence.odd, evidence.odd - residuals / free[:, None], sd
