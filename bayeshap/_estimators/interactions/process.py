"""A Gaussian process on the even parts seen, and what it says of the pairs' index."""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas, lapack

from bayeshap._core.feature_pairs import n_pairs, pair_members
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.coalitions.kernel import blocks
from bayeshap._estimators.coalitions.process import cholesky
from bayeshap._estimators.interactions.kernel import EvenKernel


class EvenProcess:
    """Variances and covariances are in units of `variance`, the kernel's factor for each output."""

    def __init__(self, kernel: EvenKernel, signs: Floats, even: Floats) -> None:
        self.kernel, self.signs = kernel, signs
        root = cholesky(kernel.among(signs))
        self.whiten: Floats = lapack.dtrtri(root, lower=True, overwrite_c=True)[0]
        white = self.whiten @ even
        self.variance: Floats = (white**2).mean(axis=0)
        self.solved: Floats = self.whiten.T @ white
        self.precision: Floats = np.einsum("ij,ij->j", self.whiten, self.whiten)
        self.loo_residuals: Floats = self.solved / self.precision[:, None]

    def predict(self, signs: Floats) -> Floats:
        parts = blocks(len(signs), len(self.signs))
        between = (self.kernel.between(signs[rows], self.signs) for rows in parts)
        return np.concatenate([each @ self.solved for each in between])

    def index(self) -> tuple[Floats, Floats]:
        """The posterior mean (p, k) and variance (p,) of the index."""
        prior = self.kernel.of_index()
        mean, variance = np.empty((len(prior), len(self.variance))), prior.copy()
        for pairs, cross in self.kernel.with_index(self.signs):
            mean[pairs] = cross.T @ self.solved
            white = self._whitened(cross)
            variance[pairs] -= np.einsum("np,np->p", white, white)
        return mean, np.abs(variance)  # what rounding made negative counts as uncertainty

    def outliers(self, most: int) -> Ints:
        """Up to `most` pairs whose product z_i z_j the residuals hold more of than chance would.

        It is the score test of adding that term, at Donoho and Johnstone's threshold for p tests.
        """
        signs, (first, second) = self.signs, pair_members(self.signs.shape[1])
        squares = np.zeros(len(first))
        for solved, variance in zip(self.solved.T, self.variance, strict=True):
            squares += ((signs.T * solved) @ signs)[first, second] ** 2 / variance
        likely = np.argsort(-squares, kind="stable")[: 4 * most]
        white = self.whiten @ (signs[:, first[likely]] * signs[:, second[likely]])
        scores = squares[likely] / np.einsum("np,np->p", white, white) / len(self.variance)
        best = np.argsort(-scores, kind="stable")[:most]
        found: Ints = likely[best[scores[best] > 2 * np.log(max(len(first), 50))]]
        return found

    def sums_variance(self) -> Floats:
        """(d,) of each player's sum over its pairs, which is 2 (even(all) - even(i alone))."""
        d = self.signs.shape[1]
        alone = 2 * np.eye(d) - 1
        seen = (np.abs(alone @ self.signs.T) == d).any(axis=1)
        white = self._whitened(self.kernel.between(alone, self.signs).T)
        variance = self.kernel.among(alone).diagonal() - np.einsum("nj,nj->j", white, white)
        return np.where(seen, 0, 4 * np.abs(variance))

    def prospects(
        self, signs: Floats, most: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """The posterior covariances of unseen even parts: with the index, and among themselves.

        More than `most` pairs are replaced by so many random combinations of them, which keeps
        the sum of squared covariances in expectation.
        """
        p, both = n_pairs(signs.shape[1]), np.vstack([self.signs, signs])
        mix = np.eye(p) if p <= most else rng.choice([-1, 1], (p, most)) / most**0.5
        cross = sum(block @ mix[pairs] for pairs, block in self.kernel.with_index(both))
        seen, unseen = np.split(cross, [len(self.signs)])
        white = self._whitened(self.kernel.between(signs, self.signs).T)
        return unseen - white.T @ self._whitened(seen), self.kernel.among(signs) - white.T @ white

    def _whitened(self, columns: Floats) -> Floats:
        """Overwrites its argument."""
        return np.asarray(blas.dtrmm(1.0, self.whiten, columns, lower=True, overwrite_b=True))
