"""The evaluations and the cache of the estimators that sample rows, or enumerate them."""

from bayeshap._core.evidence import Permutations
from bayeshap._core.known import Known
from bayeshap._estimators.classical.estimator import Draws
from bayeshap._estimators.enumeration.estimator import Sums
from bayeshap._estimators.permutations.control_variate import WithGradients
from bayeshap._estimators.permutations.state import Sampled
from bayeshap._io.part import Part

PERMUTATIONS = "rows ranks contributions rounds half_gaps strata inclusion known units"

PARTS = (
    Part("evidence.permutations", Permutations, PERMUTATIONS),
    Part(
        "evidence.gradients",
        WithGradients,
        f"""
        {PERMUTATIONS} sites coalitions slopes
        horizon networks sizes proxies proxy_mean proxy_scale
        """,
    ),
    Part("evidence.draws", Draws, "permutations plans totals blocks"),
    Part("evidence.sums", Sums, "values largest tiles cost known"),
    Part("evidence.known", Known, "keys values"),
    Part("cache.permutations", Sampled, "seen residual_squares within", version=3),
)
