"""From the draws of any design to estimates that the engines can read as permutations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayeshap._core.evidence import Permutations
from bayeshap._core.population import Population
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.permutations.fit import fit_mean
from bayeshap._estimators.permutations.two_stage import adding_to_zero

_CELLS = 2**21  # of the kernel's design, held at once
FEW_HITS = 8  # contributions other than zero


def kernel_estimates(coalitions: Bools, responses: Floats, totals: Floats) -> Floats:
    """(n, d, k) for each draw, the least-squares values plus n times that draw's pull on them.

    Their mean is the constrained least-squares estimate, and their spread gives its sandwich
    variance. `coalitions` is (n, pairs, d), `responses` (n, pairs, k), and `totals` (n, k).
    """
    n, pairs, d = coalitions.shape

    def parts() -> Iterator[tuple[Floats, Floats]]:
        step = max(_CELLS // (pairs * d), 1)
        for start in range(0, n, step):
            members = coalitions[start : start + step]
            yield members - members.mean(axis=2, keepdims=True), responses[start : start + step]

    gram, moment = np.full((d, d), 1 / d), np.zeros((d, responses.shape[2]))
    for design, response in parts():
        flat = design.reshape(-1, d)
        gram += flat.T @ flat
        moment += flat.T @ response.reshape(len(flat), -1)
    inverse = np.linalg.pinv(gram, hermitian=True)
    shift = inverse @ moment
    scores = np.concatenate([z.swapaxes(1, 2) @ (y - z @ shift) for z, y in parts()])
    estimates: Floats = shift + n * inverse @ scores + totals[:, None] / d
    return estimates


def reweighted(estimates: Floats, rows: Ints, weights: Ints) -> Floats:
    """Estimates whose plain mean and spread in each row are those of the weighted mean."""
    if weights.min() == weights.max():
        return estimates
    _, which, counts = np.unique(rows, return_inverse=True, return_counts=True)
    share = (weights / np.bincount(which, weights)[which])[:, None, None]
    means = np.zeros((len(counts), *estimates.shape[1:]))
    np.add.at(means, which, share * estimates)
    levelled: Floats = means[which] + share * counts[which, None, None] * (estimates - means[which])
    return levelled


def adding_up(estimates: Floats, totals: Floats) -> Floats:
    """Each estimate (n, d, k), moved so that it adds up to its known total (n, k).

    A player's share of the gap follows its variance in the other draws. So an unbiased estimate
    stays unbiased, and a player that never matters stays at zero.
    """
    n = len(estimates)
    moves = estimates - estimates.mean(axis=0)
    unit = np.abs(moves).max(axis=(0, 1))
    squares = (moves / np.where(unit > 0, unit, 1)) ** 2
    others = squares.sum(axis=0) - squares * n / max(n - 1, 1)
    others[others < 1e-12] = 0
    others += others.sum(axis=1, keepdims=True) == 0
    gaps = totals[:, None] - estimates.sum(axis=1, keepdims=True)
    shares = others / others.sum(axis=1, keepdims=True)
    # The shares are estimates too. Their jackknife adds that to the spread, and not to the mean.
    pulls = (n - 1) * (shares.mean(axis=0) - shares) * gaps.mean(axis=0)
    moved: Floats = estimates + gaps * shares + pulls
    return moved


def minding_rare_players(
    posterior: Posterior, raw: Permutations, population: Population
) -> Posterior:
    """Give players that seldom contributed at least the variance that the `raw` draws show.

    `adding_up` fills their zeros, which hides from the engine how little was seen of them.
    """
    rare = np.count_nonzero(raw.contributions, axis=0).T < FEW_HITS
    if not rare.any():
        return posterior
    plain = fit_mean(raw, replace(population, noisy=True))
    extra = np.maximum(plain.spread**2 - posterior.spread**2, 0).T * rare
    scale = posterior.scale.copy()
    for output in np.flatnonzero(extra.any(axis=1)):
        added = np.diag(extra[output])
        scale[output] += adding_to_zero(added, np.diag(scale[output] + added))
    sources = dict(posterior.sources)
    sources["coalitions"] += float(np.einsum("kjj->", scale - posterior.scale))
    return replace(posterior, scale=scale, sources=sources)
