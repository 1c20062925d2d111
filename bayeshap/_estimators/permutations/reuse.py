"""From sampling to enumeration, with no answer paid for twice."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from bayeshap._core.evidence import Permutations
from bayeshap._core.known import NOTHING, Known
from bayeshap._estimators.base import exact_cost
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Game


def with_memo(evidence: Permutations, game: Game, settings: Settings, left: int) -> Permutations:
    """A new run keeps its answers if it could afford to end in enumeration."""
    if len(evidence) or settings.method != "bayes" or exact_cost(game) > min(left, 2**62):
        return evidence
    return replace(evidence, known=NOTHING)


def known_in(evidence: Any) -> Known | None:
    """What any estimator's evidence remembers."""
    return getattr(evidence, "known", None)


def left_to_enumerate(game: Game, evidence: Any) -> float:
    return exact_cost(game) - len(known_in(evidence) or ())


def handed_over(sums: Any, evidence: Any) -> Any:
    """An enumeration's first evidence, with what the sampler's remembers."""
    return replace(sums, known=known_in(evidence) or None)
