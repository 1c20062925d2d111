"""The error of having only these data rows, out of the population that they came from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayeshap._core.evidence import Permutations
from bayeshap._core.population import Population
from bayeshap._core.posterior import DATA_ROWS, MOST_DOF, Posterior
from bayeshap._core.types import Floats
from bayeshap._estimators.permutations.strata import Seen


def with_data_rows(
    posterior: Posterior, evidence: Permutations, population: Population, stratified: bool
) -> Posterior:
    """From the posterior of the mean over the data rows, that of their population's mean."""
    seen = Seen.of(evidence, population, stratified=stratified)
    found = evidence.contributions[seen.order, :, 0].T
    means, weights, counts = seen.means(found), seen.weights, seen.counts
    free = max(len(weights) - 1, 1)
    moves = (means - (means @ weights)[:, None]) * np.sqrt(weights * len(weights) / free)
    between = moves @ moves.T
    # The rows' means spread by their own noise too, which `posterior` holds already.
    own = np.repeat(weights / (counts * np.maximum(counts - 1, 1)), counts)
    within = (found - np.repeat(means, counts, axis=1)) ** 2 @ own
    variance = np.where(np.diag(between) > 0, np.diag(between), 1)
    kept = np.sqrt(np.clip(1 - within / variance, 0.25, 1))
    # Losses have long tails, so a variance may rest on a few rows, and miss one more like them.
    uneven = ((moves**2 / variance[:, None]) ** 2).sum(axis=1)
    kept *= np.sqrt(1 + uneven)
    dof = np.clip(1 / np.maximum(uneven, 1 / free), 3, None)
    return widened(posterior, between * np.outer(kept, kept) / len(population), dof, DATA_ROWS)


def widened(posterior: Posterior, scale: Floats, dof: Floats | float, source: str) -> Posterior:
    """A posterior of one output, with an independent error of this scale (d, d) added."""
    old, new = np.maximum(np.diag(posterior.scale[0]), 0), np.diag(scale)
    share = new / np.where(old + new > 0, old + new, 1)
    joint = 1 / (share**2 / dof + (1 - share) ** 2 / posterior.dof[:, 0])  # Satterthwaite
    samples = posterior.samples
    if samples is not None:
        error = Posterior(0 * posterior.mean, scale[None], np.full(posterior.dof.shape, MOST_DOF))
        count = samples.shape[0] * samples.shape[1]
        moves = error.draws(count, np.random.default_rng(0), efficient=False)
        samples = samples + (moves - moves.mean(axis=0)).reshape(samples.shape)
    sources = {**posterior.sources, source: posterior.sources.get(source, 0.0) + float(new.sum())}
    return replace(
        posterior,
        scale=posterior.scale + scale,
        dof=np.minimum(joint, MOST_DOF)[:, None],
        samples=samples,
        sources=sources,
    )
