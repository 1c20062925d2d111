"""Each peer behind one signature: (case, row, background, coalitions, seed) -> (values, std).

`coalitions=None` asks for the tool's default. A tool that gives no error has `std=None`.
Tools that can't take a frame with text get codes, and a quick decoder before the model.
"""

from __future__ import annotations

from functools import partial

import lightshap
import numpy as np
import shap
import shapiq
from scipy.special import gammaln

from cases.peers import PeerCase


def _on_cells(case: PeerCase):
    return lambda cells: case.predict(case.native(cells))


def _mean_game(case: PeerCase, row: np.ndarray, background: np.ndarray):
    """Every coalition against every background row, in batches of about 20,000 model rows."""

    def value(coalitions: np.ndarray) -> np.ndarray:
        step, means = max(20_000 // len(background), 1), []
        for start in range(0, len(coalitions), step):
            mixed = np.where(coalitions[start : start + step, None], row, background)
            found = _on_cells(case)(mixed.reshape(-1, len(row)))
            means.append(found.reshape(len(mixed), -1).mean(axis=1))
        return np.concatenate(means)

    return value


def shap_kernel(case, row, background, coalitions, seed):
    np.random.seed(seed)  # noqa: NPY002 (shap draws from the global generator)
    explainer = shap.KernelExplainer(_on_cells(case), background)
    return explainer.shap_values(row, nsamples=coalitions or "auto", l1_reg=False), None


def shap_permutation(case, row, background, coalitions, seed):
    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.PermutationExplainer(_on_cells(case), masker, seed=seed)
    return explainer(row[None], max_evals=coalitions or 500, silent=True).values[0], None


def shapiq_approximator(name, case, row, background, coalitions, seed):
    """shapiq has no default budget, so its usual one is shap's."""
    d = len(row)
    approximator = getattr(shapiq.approximator, name)(d, random_state=seed)
    found = approximator.approximate(
        min(coalitions or 2 * d + 2048, 2**d), _mean_game(case, row, background)
    )
    return np.array([found[(j,)] for j in range(d)]), None


def light(case, row, background, coalitions, seed):
    options = {}
    if coalitions:
        options = {"how": "sampling", "max_iter": max(coalitions // (2 * len(row)), 2)}
    found = lightshap.explain_any(
        case.predict,
        case.native(row[None]),
        case.native(background),
        random_state=seed,
        verbose=False,
        **options,
    )
    return np.ravel(found.shap_values), np.ravel(found.standard_errors)


def bayes_shap(case, row, background, coalitions, seed):
    """After Slack et al. 2021: coin-flip coalitions, raw kernel weights, a unit prior."""
    d = len(row)
    S = np.random.default_rng(seed).random((coalitions or 2 * d + 2048, d)) < 0.5
    S = S[S.any(axis=1) & ~S.all(axis=1)]
    v = _mean_game(case, row, background)(np.vstack([np.zeros(d, bool), S]))
    v, size = v[1:] - v[0], S.sum(axis=1)
    ways = gammaln(d + 1) - gammaln(size + 1) - gammaln(d - size + 1)
    weights = (d - 1) / (size * (d - size)) * np.exp(-ways)
    precision = np.eye(d) + (S.T * weights) @ S
    mean = np.linalg.solve(precision, S.T @ (weights * v))
    noise = (weights @ v**2 - mean @ precision @ mean) / len(v)
    return mean, np.sqrt(noise * np.diag(np.linalg.inv(precision)))


PEERS = {
    "shap Kernel": shap_kernel,
    "shap Permutation": shap_permutation,
    "shapiq LeverageSHAP": partial(shapiq_approximator, "LeverageSHAP"),
    "shapiq OddSHAP": partial(shapiq_approximator, "OddSHAP"),
    "lightshap": light,
    "Bayes SHAP as published": bayes_shap,
}
