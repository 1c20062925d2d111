"""What the rules share: the checks of their options, and the error that a verdict allows."""

from __future__ import annotations

from numbers import Real

from scipy.special import stdtrit

from bayeshap._core.checks import one_of, whole
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats
from bayeshap._stats.claims import share_of_alpha
from bayeshap._stopping.rule import Rule


def is_of_pairs(rule: object) -> bool:
    return getattr(rule, "of", None) == "interactions"


def checked_estimand(of: object) -> None:
    one_of("of", of, ("values", "interactions"))


def checked_order(order: object, rule: Rule | None) -> int:
    if (order := whole("order", order)) > 2:
        raise ValueError(
            f"order must be 1, for the Shapley values, or 2, for pairs too, not {order}. To see "
            f"how several features act together, join some into a group."
        )
    if order == 1 and rule is not None and any(map(is_of_pairs, rule._leaves())):
        raise ValueError(f"{rule!r} is about interactions, so it needs order=2.")
    return order


def can_judge(posterior: Posterior, of: str) -> bool:
    """Whether there is enough evidence on the interactions, where a rule is about those."""
    pairs = posterior.interactions
    return of == "values" or pairs is None or pairs.trusted


def reach(posterior: Posterior, alpha: float) -> Floats:
    """(d, k) the error that each value exceeds with a chance small enough for a verdict: half of
    the share of `alpha` that a look in the middle of a run has."""
    errors: Floats = -stdtrit(posterior.dof, alpha * share_of_alpha(5) / 2) * posterior.spread
    return errors


def checked_tolerance(tolerance: object) -> float:
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < 1:
        raise ValueError(
            f"tolerance is a share of the largest absolute value, from 0 up to but not "
            f"including 1, not {tolerance!r}."
        )
    return float(tolerance)
