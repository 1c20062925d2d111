"""Kernel SHAP (Lundberg and Lee 2017), with paired sampling (Covert and Lee 2021)."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Bools
from bayeshap._estimators.coalitions.estimator import CoalitionEstimator
from bayeshap._estimators.coalitions.sampler import propose_pairs
from bayeshap._estimators.conjugate import Conjugate
from bayeshap._estimators.engine import Engine


class KernelEstimator(CoalitionEstimator):
    """The plain regression, on pairs drawn at random."""

    @cached_property
    def engine(self) -> Engine:
        return Conjugate(interactions=False)

    def sample(
        self, evidence: Pairs, posterior: Posterior | None, count: int, rng: np.random.Generator
    ) -> Bools:
        return propose_pairs(evidence, posterior, count, rng, "random")
