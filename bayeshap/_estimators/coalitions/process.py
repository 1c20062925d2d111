"""One Gaussian process, conditioned on the odd or the even parts of the pairs seen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from bayeshap._core.types import Floats
from bayeshap._estimators.coalitions.kernel import Kernel


def cholesky(gram: Floats) -> Floats:
    """The lower root. The diagonal of `gram` is raised until rounding no longer spoils it."""
    for jitter in 10.0 ** np.arange(-13, 1):
        gram.flat[:: len(gram) + 1] *= 1 + jitter
        root, failed = lapack.dpotrf(gram.T, lower=True)
        if not failed:
            return np.asarray(root)
    raise np.linalg.LinAlgError("The covariance of the coalitions is not positive definite.")


def _positive(covariance: Floats) -> Floats:
    """A difference of covariances, with what rounding made negative taken as uncertainty."""
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(np.abs(values))
    repaired: Floats = root @ root.T
    return repaired


class Process:
    """The conjugate regression on every interaction, solved in its dual form."""

    def __init__(self, kernel: Kernel, signs: Floats, observed: Floats) -> None:
        self.kernel, self.signs = kernel, signs
        root = cholesky(kernel.among(signs))
        self.whiten: Floats = lapack.dtrtri(root, lower=True, overwrite_c=True)[0]
        white = self.whiten @ observed
        self.variance: Floats = (white**2).mean(axis=0)  # (k,) the kernel's factor
        self.solved: Floats = self.whiten.T @ white
        self.precision: Floats = np.einsum("ij,ij->j", self.whiten, self.whiten)
        self.loo_residuals: Floats = self.solved / self.precision[:, None]  # (n, k) leaving one out
        self.loo_variances: Floats = self.variance / self.precision[:, None]

    def predict(self, signs: Floats) -> Floats:
        return self.kernel.times(signs, self.signs, self.solved)


@dataclass(frozen=True)
class Part:
    """What one process says of the Shapley values, in units of its variance."""

    process: Process
    cross: Callable[[Floats], Floats]  # signs -> (m, d) prior covariance with the values
    white: Floats  # (n, d) that of the pairs seen, whitened
    covariance: Floats  # (d, d) posterior
    influence: Floats  # (n, d) how the values move with each observation

    @classmethod
    def of(cls, process: Process, prior: Floats, cross: Callable[[Floats], Floats]) -> Self:
        white = blas.dtrmm(1.0, process.whiten, cross(process.signs), lower=True)
        influence = blas.dtrmm(1.0, process.whiten, white, lower=True, trans_a=True)
        return cls(process, cross, white, _positive(prior - white.T @ white), influence)

    def covariances(self, signs: Floats) -> tuple[Floats, Floats]:
        """The posterior covariances of unseen pairs: with the values, and among themselves."""
        process = self.process
        between = process.kernel.between(signs, process.signs).T
        white = blas.dtrmm(1.0, process.whiten, between, lower=True, overwrite_b=True)
        among = process.kernel.among(signs)
        among -= white.T @ white
        return self.cross(signs) - white.T @ self.white, among
