"""The coalition estimator's evaluations and its cache."""

from bayeshap._core.evidence import Pairs
from bayeshap._estimators.coalitions.models import WarmStart
from bayeshap._io.part import Part

PARTS = (
    Part("evidence.pairs", Pairs, "empty full coalitions inside outside rounds"),
    Part("cache.coalitions", WarmStart, "owners hyperparameters fitted_at", version=2),
)
