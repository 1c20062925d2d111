"""The error of having only these data rows, out of the population that they came from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayeshap._posterior import MOST_DOF, Posterior
from bayeshap._types import Floats, Ints

DATA_ROWS = "data rows"


def with_data_rows(posterior: Posterior, units: Ints, estimates: Floats, n_rows: int) -> Posterior:
    """From the posterior of the mean over `n_rows` rows, that of their population's mean.

    `estimates` (n, d, 1) are unbiased for the values of the rows `units`.
    """
    _, which, counts = np.unique(units, return_inverse=True, return_counts=True)
    found = estimates[:, :, 0]
    means = np.stack([np.bincount(which, column) for column in found.T], axis=1) / counts[:, None]
    seen, repeats = len(means), len(found) - len(means)
    moves = means - means.mean(axis=0)
    between = moves.T @ moves / max(seen - 1, 1)
    if repeats:
        # The rows' means spread by their own noise too, which `posterior` holds already.
        within = ((found - means[which]) ** 2).sum(axis=0) / repeats * (1 / counts).mean()
        variance = np.diag(between)
        kept = np.sqrt(np.clip(1 - within / np.where(variance > 0, variance, 1), 0.25, 1))
        between = between * np.outer(kept, kept)
    unit = np.abs(moves).max(axis=0)
    squares = (moves / np.where(unit > 0, unit, 1)) ** 2
    # Losses have long tails, so a variance rests on a few rows: count those.
    rows_dof = np.maximum(squares.sum(axis=0) ** 2 / np.maximum((squares**2).sum(axis=0), 1), 3)
    added = between / n_rows
    return widened(posterior, added, np.minimum(rows_dof, max(seen - 1, 3)), DATA_ROWS)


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


def reducible_share(posterior: Posterior) -> float:
    """The share of the variance that more evaluations could remove."""
    variance = float(np.einsum("kjj->", posterior.scale))
    return 1 - posterior.sources.get(DATA_ROWS, 0.0) / variance if variance > 0 else 0.0
