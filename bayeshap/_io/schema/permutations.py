"""The evaluations and the cache of the estimators that sample rows, or enumerate them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bayeshap._core.evidence import Flips, Permutations, Screen
from bayeshap._core.known import Known
from bayeshap._estimators.classical.estimator import Draws
from bayeshap._estimators.enumeration.estimator import Sums
from bayeshap._estimators.gradients.evidence import Gradients
from bayeshap._estimators.permutations.margin import Margins
from bayeshap._estimators.permutations.two_stage import Sampled
from bayeshap._io.part import Part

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
)
