"""What every stopping rule offers, how rules combine, and the checks of their options."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import ClassVar, Literal

import numpy as np
from scipy.special import stdtrit

from bayeshap._core.checks import one_of, whole
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats
from bayeshap._stats.claims import share_of_alpha

Verdict = Literal["met", "tied"] | None

FAR_OFF = 100.0  # the largest shortfall: no round could aim that far


@dataclass(frozen=True, repr=False)
class Rule(ABC):
    """A stateless test on the joint posterior, repeated each round."""

    _makes_claims: ClassVar[bool] = True  # whether its verdict can be wrong
    _combines: ClassVar[bool] = True  # with & and |

    def _check(self, names: Sequence[str]) -> None:  # noqa: B027
        """Raise if the rule can't apply to these features."""

    @abstractmethod
    def _judge(self, posterior: Posterior, names: Sequence[str], share: float) -> Verdict:
        """The verdict, where the rule may risk `share` of its alpha. None: go on."""

    def _test(self, posterior: Posterior, names: Sequence[str], look: int) -> Verdict:
        """The verdict at a run's `look`-th trusted posterior, from 0.

        The looks' shares of alpha add up to 1 however long the run goes on, and the rules of a
        combination split each share. So the chance of any wrong verdict is at most alpha.
        """
        claimants = sum(rule._makes_claims for rule in self._leaves())
        return self._judge(posterior, names, share_of_alpha(look) / max(claimants, 1))

    def _shortfall(self, posterior: Posterior) -> float | None:
        """How many times narrower the intervals must get, where the rule can tell."""
        return None

    def _shortfalls(self, posterior: Posterior, names: Sequence[str]) -> Floats:
        """(d,) how many times narrower each value's interval must get for the rule to hold.

        It guides the sampler, and plays no part in the verdict. By default, all values count alike.
        """
        return np.full(len(names), FAR_OFF)

    def _leaves(self) -> tuple[Rule, ...]:
        """The single rules that this one is made of."""
        return (self,)

    def __repr__(self) -> str:
        given = ((field, getattr(self, field.name)) for field in fields(self))
        options = [f"{one.name}={_shown(value)}" for one, value in given if value != one.default]
        return f"{type(self).__name__}({', '.join(options)})"

    def __and__(self, other: Rule) -> Rule:
        return Both(self, other) if isinstance(other, Rule) else NotImplemented

    def __or__(self, other: Rule) -> Rule:
        return Either(self, other) if isinstance(other, Rule) else NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("Combine stopping rules with & and |, not with 'and' and 'or'.")


@dataclass(frozen=True, repr=False)
class _Pair(Rule):
    first: Rule
    second: Rule

    def __post_init__(self) -> None:
        for rule in (self.first, self.second):
            if not rule._combines:
                raise TypeError(
                    f"{rule!r} is about all the rows together, so it can't be combined with "
                    f"another rule. Combine rules inside it, as in Importance(a & b)."
                )

    def _check(self, names: Sequence[str]) -> None:
        for rule in self._leaves():
            rule._check(names)

    def _leaves(self) -> tuple[Rule, ...]:
        return self.first._leaves() + self.second._leaves()


class Both(_Pair):
    def _judge(self, posterior: Posterior, names: Sequence[str], share: float) -> Verdict:
        first = self.first._judge(posterior, names, share)
        second = first and self.second._judge(posterior, names, share)
        return first if second == "met" else second

    def _shortfalls(self, posterior: Posterior, names: Sequence[str]) -> Floats:
        return np.maximum(
            *(rule._shortfalls(posterior, names) for rule in (self.first, self.second))
        )

    def __repr__(self) -> str:
        return f"({self.first!r} & {self.second!r})"


class Either(_Pair):
    def _judge(self, posterior: Posterior, names: Sequence[str], share: float) -> Verdict:
        first = self.first._judge(posterior, names, share)
        return first if first == "met" else self.second._judge(posterior, names, share) or first

    def _shortfalls(self, posterior: Posterior, names: Sequence[str]) -> Floats:
        """Those of the rule that needs fewer evaluations, if variances fall as 1 / n."""
        both = [rule._shortfalls(posterior, names) for rule in (self.first, self.second)]
        return min(both, key=lambda shortfalls: float((np.maximum(shortfalls, 1) ** 2).sum()))

    def __repr__(self) -> str:
        return f"({self.first!r} | {self.second!r})"


def shortfalls(needed: Floats, room: Floats) -> Floats:
    """(d,) the largest ratio over the outputs, from two arrays (d, k)."""
    ratios: Floats = needed / np.maximum(room, needed / FAR_OFF + 1e-300)
    return np.asarray(ratios.max(axis=1))


def _shown(option: object) -> str:
    """A float to three digits, which below 1 are counted from the nearer of 0 and 1."""
    if not isinstance(option, float):
        return repr(option)
    return repr(
        round(1 - float(f"{1 - option:.3g}"), 15) if 0.9 < option < 1 else float(f"{option:.3g}")
    )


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
    chance = max(alpha * share_of_alpha(5) / 2, 1e-15)  # further out, the quantile may overflow
    errors: Floats = -stdtrit(posterior.dof, chance) * posterior.spread
    return errors


def checked_tolerance(tolerance: object) -> float:
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < 1:
        raise ValueError(
            f"tolerance is a share of the largest absolute value, from 0 up to but not "
            f"including 1, not {tolerance!r}."
        )
    return float(tolerance)
