"""The network's error on rows it has not seen, as a Student-t for each value."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtrit

from bayeshap._core.types import Floats

LEVELS = np.array([0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99])
DOFS = np.array([2.2, 2.5, 3, 3.5, 4, 5, 6, 8, 12, 20, 50])
TINY = 1e-9  # the values come in units in which they are about one


@dataclass(frozen=True)
class Errors:
    """An error's size is log-linear in the size of its value, of its row's, and in novelty."""

    floors: Floats  # (d, k) below which a value counts as small
    intercepts: Floats  # (d, k)
    slopes: Floats  # (k, 3)
    dof: Floats  # (k,)

    @classmethod
    def shaped(cls, values: Floats, distance: Floats, reference: Floats) -> Self:
        """Which errors are larger than which, by a gamma regression on held-out rows."""
        _, d, k = values.shape
        floors = 0.3 * np.abs(values).mean(axis=0) + TINY
        errors = cls(floors, np.zeros((d, k)), np.zeros((k, 3)), np.full(k, DOFS[-1]))
        signs, sizes = errors._signs(values, distance), np.abs(values - reference) + TINY
        apart = signs - signs.mean(axis=0)
        gram = np.einsum("ndka,ndkb->kab", apart, apart) + 10 * np.eye(3)
        slopes = errors.slopes
        for _ in range(30):
            ratios = sizes / np.exp(np.einsum("ndka,ka->ndk", signs, slopes))
            score = np.einsum("ndka,ndk->ka", apart, ratios / ratios.mean(axis=0) - 1) - 10 * slopes
            slopes = np.clip(slopes + np.linalg.solve(gram, score[..., None])[..., 0] / 2, 0, 2)
        ratios = sizes / np.exp(np.einsum("ndka,ka->ndk", signs, slopes))
        return replace(errors, intercepts=np.log(ratios.mean(axis=0)), slopes=slopes)

    def calibrated(self, values: Floats, distance: Floats, reference: Floats) -> Self:
        """The narrowest Student-t that holds the conformal interval at each of `LEVELS`.

        These must be other rows than shaped the errors. Rows are exchangeable and a row's values
        are not, so the allowance for a finite sample counts rows.
        """
        n, _, k = values.shape
        spread = np.sqrt(np.einsum("nkjj->njk", self.scale(values, distance)))
        scores = (np.abs(values - reference) + TINY) / spread
        wanted = np.minimum(LEVELS * (n + 1) / n, 1)
        conformal = np.quantile(scores.reshape(-1, k), wanted, axis=0, method="higher")
        quantiles = stdtrit(DOFS[:, None], (1 + LEVELS) / 2)
        factors = (conformal / quantiles[..., None]).max(axis=1)  # (dofs, k)
        best = np.argmin(np.log(factors) + np.log(quantiles).mean(axis=1)[:, None], axis=0)
        intercepts = self.intercepts + np.log(factors[best, np.arange(k)])
        return replace(self, intercepts=intercepts, dof=DOFS[best])

    def scale(self, values: Floats, distance: Floats) -> Floats:
        """(n, k, d, d) of errors that are independent but for adding up to zero."""
        logs = self.intercepts + np.einsum(
            "ndka,ka->ndk", self._signs(values, distance), self.slopes
        )
        variances = np.exp(2 * logs).transpose(0, 2, 1)
        variances += 1e-12 * variances.max(axis=2, keepdims=True)
        shares = variances / variances.sum(axis=2, keepdims=True)
        scale: Floats = -variances[..., None] * shares[:, :, None]
        np.einsum("nkjj->nkj", scale)[:] += variances
        return scale

    def _signs(self, values: Floats, distance: Floats) -> Floats:
        """(n, d, k, 3) what an error's size depends on."""
        own = np.abs(values) + self.floors
        parts = own, np.linalg.norm(own, axis=1, keepdims=True), 0.1 + distance[:, None, None]
        signs: Floats = np.log(np.stack(np.broadcast_arrays(*parts), axis=-1))
        return signs
