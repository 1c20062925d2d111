"""Each estimator's evaluations and caches."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bayeshap._core.answers import ExactAnswers
from bayeshap._core.evidence import Flips, Pairs, Permutations, Screen
from bayeshap._core.known import Known
from bayeshap._core.pair_answers import ExactWithPairs
from bayeshap._core.pair_posterior import Marginals, PairPosterior
from bayeshap._core.path import ModelPath
from bayeshap._estimators.classical.estimator import Draws
from bayeshap._estimators.coalitions.models import WarmStart
from bayeshap._estimators.coalitions.sparse.fit import SparseStart
from bayeshap._estimators.enumeration.estimator import Sums
from bayeshap._estimators.gradients.evidence import Gradients
from bayeshap._estimators.interactions.differences import Differences
from bayeshap._estimators.interactions.enumeration import PairSums
from bayeshap._estimators.interactions.even import EvenStart
from bayeshap._estimators.interactions.survey import Doubt
from bayeshap._estimators.noisy.evidence import Repeated
from bayeshap._estimators.permutations.margin import Margins
from bayeshap._estimators.permutations.two_stage import Sampled
from bayeshap._io.codec import Part

PERMUTATIONS = "rows ranks contributions rounds half_gaps strata inclusion known units"
GRADIENTS = "sites coalitions slopes horizon networks sizes proxies proxy_mean proxy_scale"
MARGINS = "controls clusters control_means"


def _flat(tag: str, control: Callable[..., Any], names: str) -> Part:
    """Formats 1 and 2 kept a control variate's fields among those of the permutations."""

    def build(**held: Any) -> Permutations:
        own = control(**{name: held.pop(name) for name in names.split()})
        return Permutations(**held, control=own)

    return Part(tag, build, f"{PERMUTATIONS} {names}")


PARTS = (
    # The evaluations and the cache of the estimators that sample rows, or enumerate them
    Part("evidence.permutations", Permutations, f"{PERMUTATIONS} flips screen control differences"),
    Part("evidence.flips", Flips, "rows coalitions bases curvatures counts contributions"),
    Part("evidence.screen", Screen, "rows weights curvatures"),
    Part("control.gradients", Gradients, GRADIENTS),
    Part("control.margins", Margins, MARGINS),
    _flat("evidence.gradients", Gradients, GRADIENTS),
    _flat("evidence.controlled", Margins, MARGINS),
    Part("evidence.interactions", partial(Permutations), f"{PERMUTATIONS} differences"),
    Part("evidence.draws", Draws, "permutations plans totals blocks"),
    Part("evidence.sums", Sums, "values largest tiles cost known"),
    Part("evidence.known", Known, "keys values"),
    Part("cache.permutations", Sampled, "seen residual_squares within", version=3),
    # What the paths for trees and linear models leave in a result
    Part("path", ModelPath, "kind why n_trees has_terms note"),
    Part("answers.exact", ExactAnswers, "values bases predictions cost estimator"),
    # The coalition estimator's evaluations and its cache
    Part("evidence.pairs", Pairs, "empty full coalitions inside outside rounds unpaired alone"),
    Part(
        "cache.sparse",
        SparseStart,
        "numbers variances shares few weights moments fitted_to paired",
        version=1,
    ),
    Part("cache.coalitions", WarmStart, "owners hyperparameters fitted_at", version=2),
    # A noisy game's evaluations
    Part(
        "evidence.repeated",
        Repeated,
        "empty full coalitions inside outside rounds repeated repeats unpaired alone",
    ),
    # The pairs' posterior, and the evaluations and the caches of `order=2`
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
