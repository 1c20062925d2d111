"""The Gaussian process that one typical state of the chain gives, and its update past capacity."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from bayeshap._core.algebra import centred, sample_weights
from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.coalitions.process import cholesky
from bayeshap._estimators.coalitions.sparse.chain import whitened
from bayeshap._estimators.coalitions.sparse.prior import ROUNDING, Prior, Rows

_BLOCK = 1024  # rows of d numbers that are worked on at once


class SparseProcess:
    def __init__(self, prior: Prior, rows: Rows, observed: Floats) -> None:
        self.prior, self.rows = prior, rows
        self.whiten = lapack.dtrtri(cholesky(prior.among(rows)), lower=True, overwrite_c=True)[0]
        self.solved = (self.whiten @ observed) @ self.whiten

    def _with_values(self, rows: Rows) -> Floats:
        prior = self.prior
        cross = prior.with_values(rows)
        cross += prior.design(rows) * (prior.effect_value * prior.variances)
        cross -= cross.mean(axis=1, keepdims=True)
        return cross

    def values(self) -> tuple[Floats, Floats]:
        """The mean (d,) and covariance (d, d) of the Shapley values, less the equal share."""
        prior, cross = self.prior, self._with_values(self.rows)
        mean = self.solved @ cross
        covariance = prior.of_values()
        covariance.flat[:: len(mean) + 1] += prior.effect_value**2 * prior.variances + ROUNDING
        covariance -= covariance.mean(axis=0)
        covariance -= covariance.mean(axis=1, keepdims=True)
        white = whitened(self.whiten, cross)
        return mean, added(covariance, -1, white)

    @cached_property
    def _effects(self) -> Floats:
        return np.asarray(self.prior.variances * (self.solved @ self.prior.design(self.rows)))

    def predict(self, coalitions: Bools, paired: bool) -> Floats:
        blocks = np.split(coalitions, range(_BLOCK, len(coalitions), _BLOCK))
        found = (
            self.prior.design(rows) @ self._effects
            + self.prior.between(rows, self.rows) @ self.solved
            for rows in (Rows.all(block, paired) for block in blocks)
        )
        return np.concatenate(list(found))

    @property
    def held_out(self) -> tuple[Floats, Floats]:
        """(n,) each: an observation less its prediction from the others, and the sd of that."""
        precision = np.einsum("ij,ij->j", self.whiten, self.whiten)
        return self.solved / precision, precision**-0.5

    def prospects(self, rows: Rows) -> tuple[Floats, Floats]:
        """The posterior covariances of unseen rows: with the values, and among themselves."""
        prior = self.prior
        white = prior.between(self.rows, rows)
        white += prior.design(self.rows) @ (prior.design(rows) * prior.variances).T
        white = whitened(self.whiten, white)
        seen = whitened(self.whiten, self._with_values(self.rows))
        return self._with_values(rows) - white.T @ seen, added(prior.among(rows), -1, white)


def added(square: Floats, factor: float, rows: Floats) -> Floats:
    """The symmetric `square`, which is overwritten, plus `factor * rows.T @ rows`."""
    total = blas.dgemm(factor, rows.T, rows.T, 1, square.T, trans_b=True, overwrite_c=True)
    return np.asarray(total.T)


class Later:
    """The regression on the pairs that the process had no room for.

    They are a random sample within each size. With the Shapley kernel's weights, a regression of
    the process's residuals on the members estimates its error in the values, whatever the game.
    The process's posterior is the prior for that error.
    """

    def __init__(self, fitted: Bools, later: Bools) -> None:
        d = later.shape[1]
        self.weights, self.included = sample_weights(later, fitted)
        self.blocks = np.split(np.arange(len(later)), range(_BLOCK, len(later), _BLOCK))
        self.later, sizes = later, later.sum(axis=1)
        self.lengths = self.weights * sizes * (d - sizes) / d  # each row's part of the trace
        gram = np.zeros((d, d), np.float32, order="F")
        for block in self.blocks:
            design = (centred(later[block]) * np.sqrt(self.weights[block, None])).astype(np.float32)
            gram = blas.ssyrk(1.0, design.T, 1, gram, lower=True, overwrite_c=True)
        self.gram = gram  # its lower triangle

    def _residuals(self, response: Floats, move: Floats) -> Floats:
        fitted: Floats = np.concatenate([centred(self.later[at]) @ move for at in self.blocks])
        return response - fitted

    def _noise(self, residuals: Floats) -> float:
        """The variance at unit weight that gives the regression the sandwich estimator's trace."""
        squares = self.weights * residuals**2 * (1 - self.included)
        return float(self.lengths @ squares / self.lengths.sum())

    def updated(
        self, expected: Floats, covariance: Floats, residuals: Floats
    ) -> tuple[Floats, Floats]:
        """The mean and covariance of the error, given the prior's. Overwrites `covariance`."""
        m, d = self.later.shape
        response = self._residuals(residuals, expected)
        pull = sum((self.weights * response)[at] @ centred(self.later[at]) for at in self.blocks)
        level = np.trace(covariance) / d
        covariance += level / d  # along the sum of the values, so that there is an inverse
        covariance.flat[:: d + 1] += 1e-6 * level
        prior = lapack.dpotri(_root(covariance.T), lower=True, overwrite_c=True)[0]
        work = np.empty((d, d), order="F")
        # The noise is estimated from the residuals of the fit, which depends on it. With more
        # pairs than players, nearly plain least squares gives a good first estimate.
        noise = self._noise(response) * (1e-3 if m > 1.25 * d else 1)
        floor = ROUNDING * self.weights.mean()
        for turn in range(3):
            np.divide(self.gram, noise + floor, out=work, dtype=float)
            work += prior
            work = lapack.dpotri(_root(work), lower=True, overwrite_c=True)[0]
            move = blas.dsymv(1 / (noise + floor), work, pull, lower=True)
            fitted = (
                2 * np.einsum("ij,ij", work, self.gram) - work.diagonal() @ self.gram.diagonal()
            )
            spare = max(1 - fitted / (noise + floor) / m, 1 / m)
            used, noise = noise, self._noise(self._residuals(response, move)) / spare
            if turn and 0.8 * used < noise < 1.1 * used:
                break
        del prior
        np.add(work, work.T, out=covariance)
        covariance.flat[:: d + 1] /= 2
        covariance -= covariance.mean(axis=0)
        covariance -= covariance.mean(axis=1, keepdims=True)
        covariance *= max((noise + floor) / (used + floor), 1)
        return expected + move - move.mean(), covariance


def _root(matrix: Floats) -> Floats:
    """The lower Cholesky root of a matrix in Fortran's order, in its place."""
    root, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The covariance of the values is not positive definite.")
    return np.asarray(root)
