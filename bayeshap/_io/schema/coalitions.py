"""The coalition estimator's evaluations and its cache."""

from bayeshap._core.evidence import Pairs
from bayeshap._estimators.coalitions.models import WarmStart
from bayeshap._estimators.coalitions.sparse.fit import SparseStart
from bayeshap._io.part import Part

PARTS = (
    Part("evidence.pairs", Pairs, "empty full coalitions inside outside rounds unpaired alone"),
    Part(
        "cache.sparse",
        SparseStart,
        "numbers variances shares few weights moments fitted_to paired",
        version=1,
    ),
    Part("cache.coalitions", WarmStart, "owners hyperparameters fitted_at", version=2),
)
