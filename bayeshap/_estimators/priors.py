"""The user's prior on the values: checking it, and updating a posterior by it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats, Ints


def plain(name: str, given: Any, *, positive: bool) -> Any:
    """`given` as a float or as nested tuples of floats, which hash and go into JSON."""
    if given is None:
        return None
    try:
        array = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a number or an array of numbers, not {given!r}.") from None
    if array.ndim > 2 or array.size == 0:
        raise ValueError(
            f"{name} has shape {array.shape}. Give one number, one for each feature, "
            "or an array of shape (features, outputs)."
        )
    if not np.isfinite(array).all() or (positive and (array <= 0).any()):
        raise ValueError(f"{name} must be finite{' and positive' * positive}, not {given!r}.")
    if array.ndim == 0:
        return float(array)
    return tuple(array.tolist()) if array.ndim == 1 else tuple(map(tuple, array.tolist()))


def cut(name: str, prior: Any, players: Ints, n_players: int) -> Any:
    """The entries of a prior that belong to `players`."""
    if not isinstance(prior, tuple):
        return prior
    if len(prior) != n_players:
        raise ValueError(
            f"{name} has {len(prior)} entries and there are {n_players} features. "
            "Give one number, or one for each feature."
        )
    return tuple(prior[player] for player in players) or None


def spread_out(name: str, prior: Any, d: int, k: int) -> Floats:
    """(d, k) a prior's entry for each player and output."""
    array = np.asarray(cut(name, prior, np.arange(d), d), dtype=float)
    if array.ndim == 2 and array.shape[1] != k:
        raise ValueError(
            f"{name} has {array.shape[1]} columns and there are {k} outputs. "
            "Give one number for each feature, or one for each feature and output."
        )
    return np.broadcast_to(array[:, None] if array.ndim == 1 else array, (d, k))


def with_prior(
    posterior: Posterior, centre: Floats, sd: Floats, *, tied_to_noise: bool = False
) -> Posterior:
    """Update a posterior that had a flat prior by independent normal priors on the values.

    The mean moves only in directions in which it is uncertain, so it keeps its total. A prior
    that is `tied_to_noise` also tells of the noise, by how far it is from the estimate.
    """
    mean, scale = posterior.mean.copy(), np.empty_like(posterior.scale)
    dof = posterior.dof.copy()
    for output, matrix in enumerate(posterior.scale):
        unit = sd[:, output]
        values, vectors = np.linalg.eigh(matrix / np.outer(unit, unit))
        values = np.where(values > 1e-13 * values[-1], values, 0)
        root = unit[:, None] * vectors * np.sqrt(values / (1 + values))
        scale[output] = root @ root.T
        gap = (centre[:, output] - mean[:, output]) / unit
        move = scale[output] @ (gap / unit)
        if tied_to_noise:
            mahalanobis = ((gap @ vectors) ** 2 / (1 + values))[values > 0].sum()
            before = posterior.dof[0, output]
            dof[:, output] = before + np.count_nonzero(values)
            scale[output] *= (before + mahalanobis) / dof[0, output]
        # An estimate of a noisy total keeps its error, but the values still add up to it.
        variance = np.diag(scale[output])
        if variance.sum() > 0:
            mean[:, output] += move - move.sum() * variance / variance.sum()
    before, after = (float(np.einsum("kjj->", each)) for each in (posterior.scale, scale))
    shrunk = after / before if before > 0 else 1.0
    sources = {name: part * shrunk for name, part in posterior.sources.items()}
    return replace(posterior, mean=mean, scale=scale, dof=dof, sources=sources)
