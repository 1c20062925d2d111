"""A Gaussian process on coalitions: its conditioning, its marginal likelihood and its optimiser.

The values' process (on odd parts) and the interactions' process (on even parts) differ only in
their kernels.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
from scipy.linalg import blas, lapack

from bayeshap._core.types import Floats
from bayeshap._estimators.coalitions.kernel import Kernel


def cholesky(gram: Floats) -> Floats:
    """The lower Cholesky root. Jitter is added to the diagonal of `gram` until there is one."""
    for jitter in 10.0 ** np.arange(-13, 1):
        gram.flat[:: len(gram) + 1] *= 1 + jitter
        root, failed = lapack.dpotrf(gram.T, lower=True)
        if not failed:
            return np.asarray(root)
    raise np.linalg.LinAlgError("The covariance of the coalitions is not positive definite.")


def _positive(covariance: Floats) -> Floats:
    """Rounding can give a difference of covariances negative eigenvalues. Make them positive."""
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(np.abs(values))
    repaired: Floats = root @ root.T
    return repaired


class Covariance(Protocol):
    def between(self, left: Floats, right: Floats) -> Floats:
        """The covariance between two sets of coalitions, without the noise."""

    def among(self, signs: Floats) -> Floats:
        """The covariance among coalitions, with the noise."""

    def times(self, left: Floats, right: Floats, weights: Floats) -> Floats:
        """`between(left, right) @ weights`, in little memory."""


K = TypeVar("K", bound=Covariance)


class Process(Generic[K]):
    """The posterior given `observed` (n, k) at `signs` (Rasmussen and Williams 2006, chapter 2).

    Covariances are in units of `variance`, the kernel's estimated factor for each output.
    """

    def __init__(self, kernel: K, signs: Floats, observed: Floats) -> None:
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

    def whitened(self, columns: Floats) -> Floats:
        """The inverse of the kernel's Cholesky root, times `columns` (n, m), which it may reuse."""
        return np.asarray(blas.dtrmm(1.0, self.whiten, columns, lower=True, overwrite_b=True))

    def unseen(self, signs: Floats) -> tuple[Floats, Floats]:
        """For m new coalitions: their whitened prior covariance (n, m) with those seen, and their
        posterior covariance (m, m) among themselves."""
        white = self.whitened(self.kernel.between(signs, self.signs).T)
        among = self.kernel.among(signs)
        among -= white.T @ white
        return white, among


@dataclass(frozen=True)
class Part:
    """What one process says of the Shapley values, in units of its variance."""

    process: Process[Kernel]
    cross: Callable[[Floats], Floats]  # signs -> (m, d) prior covariance with the values
    white: Floats  # (n, d) that of the pairs seen, whitened
    covariance: Floats  # (d, d) posterior
    influence: Floats  # (n, d) how the values move with each observation

    @classmethod
    def of(cls, process: Process[Kernel], prior: Floats, cross: Callable[[Floats], Floats]) -> Self:
        white = process.whitened(np.array(cross(process.signs), order="F"))
        influence = blas.dtrmm(1.0, process.whiten, white, lower=True, trans_a=True)
        return cls(process, cross, white, _positive(prior - white.T @ white), influence)

    def covariances(self, signs: Floats) -> tuple[Floats, Floats]:
        """The posterior covariances of unseen pairs: with the values, and among themselves."""
        white, among = self.process.unseen(signs)
        return self.cross(signs) - white.T @ self.white, among


def profile_likelihood(gram: Floats, observed: Floats) -> tuple[float, Floats, Floats]:
    """Minus the log marginal likelihood, and its gradients in `gram` and in `observed` (n, k).

    Each output's factor on `gram` is set to its best value, and the outputs are averaged.
    """
    n, k = observed.shape
    root = cholesky(gram)
    half_log_det = np.log(root.diagonal()).sum()
    lower = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
    inverse = lower + lower.T
    inverse.flat[:: n + 1] /= 2
    solved = inverse @ observed
    squares = np.maximum((solved * observed).sum(axis=0), 0) + 1e-14
    by_observed = solved * (n / k / squares)
    inverse -= by_observed * solved.T if k == 1 else by_observed @ solved.T
    inverse /= 2
    return half_log_det + n / 2 * np.log(squares).mean(), inverse, by_observed


def descend(
    nll: Callable[[Floats], tuple[float, Floats]],
    starts: list[Floats],
    table: Floats,
    steps: int,
    unit: float | None = None,
    tolerance: float = 1e-6,
) -> Floats:
    """Take `steps` towards the hyperparameters' posterior mode, from the best of `starts`.

    The rows of `table` are each parameter's prior mean and sd, its typical step, and its bounds.
    Within bounds, L-BFGS-B's first move is the whole gradient, so the cost is divided by `unit`.
    By default that makes the first move one typical step.
    """
    from scipy.optimize import minimize

    mean, sd, step, low, high = table

    @cache
    def cost(position: bytes) -> tuple[float, Floats]:
        numbers = np.frombuffer(position) * step
        value, gradient = nll(numbers)
        strays = (numbers - mean) / sd
        return value + strays @ strays / 2, (gradient + strays / sd) * step

    first = min(((start / step).tobytes() for start in starts), key=lambda each: cost(each)[0])
    divisor = unit or max(1.0, float(np.linalg.norm(cost(first)[1])))
    found = minimize(
        lambda position: tuple(part / divisor for part in cost(position.tobytes())),
        np.frombuffer(first).copy(),
        jac=True,
        method="L-BFGS-B",
        bounds=list(zip((low / step).tolist(), (high / step).tolist(), strict=True)),
        options={"maxfun": steps, "maxiter": steps, "ftol": tolerance},
    )
    numbers: Floats = found.x * step
    return numbers
