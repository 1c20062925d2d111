"""The error of having only these data rows, out of the population that they came from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayeshap._core.evidence import Permutations
from bayeshap._core.posterior import DATA_ROWS, Posterior
from bayeshap._core.types import Floats
from bayeshap._estimators.permutations.strata import Seen
from bayeshap._estimators.permutations.two_stage import FITTED, LEAST_DOF, Calibration, Sampled
from bayeshap._games.base import Game

LEAST_KEPT = 0.25  # of the spread between rows, since the noise taken off it is only an estimate


def with_data_rows(
    posterior: Posterior, evidence: Permutations, game: Game, stratified: bool
) -> Posterior:
    """From the posterior of the mean over the data rows, that of their population's mean."""
    seen = Seen.of(evidence, game.population, stratified=stratified)
    means = seen.means(evidence.of_output(0)[seen.order].T)
    between, dof = sampling_error(means, seen.weights, game.n_rows)
    # The rows' means spread by their orders' noise too, which `posterior` holds already.
    state = posterior.state
    if isinstance(state, Sampled) and state.within is not None:
        noise = state.within[:, 0] / np.where(np.diag(between) > 0, np.diag(between), 1)
        kept = np.sqrt(np.clip(1 - noise, LEAST_KEPT, 1))
        between *= np.outer(kept, kept)
    if game.unrepresentative:
        posterior = replace(posterior, cautions=(*posterior.cautions, game.unrepresentative))
    return posterior.with_error(between[None], dof[:, None], DATA_ROWS)


def sampling_error(
    values: Floats, weights: Floats, n_rows: int, constants: Calibration = FITTED
) -> tuple[Floats, Floats]:
    """The covariance (d, d) of a mean of `n_rows` rows like `values` (d, m), and its dof (d,)."""
    free = max(len(weights) - 1, 1)
    moves = (values - (values @ weights)[:, None]) * np.sqrt(weights * len(weights) / free)
    covariance = moves @ moves.T
    shares = moves**2 / np.where(np.diag(covariance) > 0, np.diag(covariance), 1)[:, None]
    inverse_dof = constants.data_kurtosis * ((shares**2).sum(axis=1) - 1 / free)
    return covariance / n_rows, np.maximum(1 / np.maximum(inverse_dof, 1 / free), LEAST_DOF)
