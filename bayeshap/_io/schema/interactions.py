"""The pairs' posterior, and the evaluations and the caches of `order=2`."""

from bayeshap._core.pair_answers import ExactWithPairs
from bayeshap._core.pair_posterior import Marginals, PairPosterior
from bayeshap._estimators.interactions.differences import Differences
from bayeshap._estimators.interactions.enumeration import PairSums
from bayeshap._estimators.interactions.even import EvenStart
from bayeshap._estimators.interactions.survey import Doubt
from bayeshap._io.part import Part

PARTS = (
    Part("posterior.interactions", PairPosterior, "index sums trusted lasting", cache="state"),
    Part("marginals", Marginals, "mean spread dof"),
    Part(
        "answers.exact_interactions",
        ExactWithPairs,
        "values bases predictions cost estimator index",
    ),
    Part("evidence.interaction_sums", PairSums, "values largest tiles cost known index reach"),
    Part("evidence.differences", Differences, "rows lopsided counts rates draws pairs values cost"),
    Part("cache.even", EvenStart, "numbers outliers fitted_at", version=2),
    Part("cache.differences", Doubt, "variances", version=1),
)
