"""The features that most raise an output, and how sure that list is."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.answer import Answer
from bayeshap._core.answers import Answers
from bayeshap._core.exact import certain_ranks
from bayeshap._core.pooled import Pooled
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._stats.ranks import DRAWS, drawn_rows
from bayeshap._stopping.claims import ROUNDING, Claims
from bayeshap._stopping.rule import share_of_alpha
from bayeshap._stopping.topk import TopK

SETTLED, TIED, CUT_SHORT = "settled", "tied", "cut short"
# Of an ensemble's variance: with less, endless evaluations would narrow its intervals by under 10%.
MINOR_ERROR = 1 - 0.9**2


@dataclass(frozen=True)
class Reasons:
    features: Ints  # (row, rank, output), highest value first
    given: Bools  # (row, rank, output) whether that feature raises the output, and so is a reason
    chances: Floats  # (row, rank, output) that it is among the reasons
    states: NDArray[np.object_]  # (row, output)

    @classmethod
    def of(cls, answers: Answers, rule: TopK, allowed: Ints, whole: Answers) -> Self:
        """Up to `rule.k` of the `allowed` features, judged at the rule's alpha and tolerance.

        `whole` has all the features, where `answers` has only some, and sets the size of rounding.
        """
        k, values = min(rule.k, len(allowed)), answers.mean
        zero = ROUNDING * np.abs(whole.mean).max(axis=1, keepdims=True)
        values = values[:, allowed]
        above, level_with = certain_ranks(values)
        order = np.argsort(above, axis=1, kind="stable")  # equal values go in the columns' order
        top = order[:, :k]
        given = np.take_along_axis(values > zero, top, axis=1)

        # First as if every row were exact.
        shares = np.clip((k - above) / np.maximum(level_with - above, 1), 0, 1)
        chances = np.take_along_axis(shares, top, axis=1)
        states = np.where((given & (chances < 1)).any(axis=1), TIED, SETTLED).astype(object)
        unsettled = _unsettled(answers) if isinstance(answers, Pooled) else None
        tiebreak = np.random.default_rng(0).random((DRAWS, len(allowed)))
        for row, drawn in drawn_rows(answers):
            if drawn is None:
                states[row] = CUT_SHORT
                continue
            for output in range(values.shape[2]):
                own, listed = top[row, :, output], given[row, :, output]
                among = _among(drawn[:, allowed, output], k, zero[row, 0, output], tiebreak)
                chances[row, :, output] = among[:, own].mean(axis=0)
                if unsettled is None:
                    ranked = allowed[order[row, :, output]]
                    state = _state(answers[row], output, ranked, int(listed.sum()), rule)
                else:
                    same = among[:, own[listed]].all(axis=1) & (among.sum(axis=1) == listed.sum())
                    state = SETTLED if same.mean() >= 1 - rule.alpha else unsettled[row, output]
                states[row, output] = state
        return cls(allowed[top], given, chances, states)


def _among(drawn: Floats, k: int, zero: float, tiebreak: Floats) -> Bools:
    """(draw, feature) whether each is one of the k highest values, and above zero."""
    untied = drawn + zero * tiebreak
    among: Bools = (untied >= np.sort(untied)[:, -k, None]) & (drawn > zero)
    return among


def _unsettled(answers: Pooled) -> NDArray[np.str_]:
    """(row, output) the state if the members' lists differ: could more evaluations mend that?"""
    error, total = (answers.error**2).sum(axis=1), (answers.std**2).sum(axis=1)
    stopped = np.isin(answers.reasons, ("time", "interrupted"))[:, None]
    return np.where(stopped | (error > MINOR_ERROR * total), CUT_SHORT, TIED)


def _state(answer: Answer, output: int, ranked: Ints, count: int, rule: TopK) -> str:
    """`TopK`'s verdict on the first `count` of the `ranked` features, with zero as a rival."""
    if not answer.posterior.trusted:
        return CUT_SHORT
    claims = Claims.of(answer.posterior)[output]
    listed, others = ranked[:count], ranked[count:]
    # Each difference is claimed to be above zero, or not below it where the list is not full.
    differences = [(((1.0, listed),), True), (((-1.0, others),), False)]
    if count == rule.k:
        pairs = (1.0, listed.repeat(len(others))), (-1.0, np.tile(others, count))
        differences[1] = pairs, True  # type: ignore[assignment]
    margin, settled, settled_or_tied = claims.margin(rule.tolerance), 0.0, 0.0
    for terms, strict in differences:
        apart = claims.risk(*terms, strict=strict)
        close = claims.risk(*terms, margin) + claims.risk(*((-c, j) for c, j in terms), margin)
        settled += apart.sum()
        settled_or_tied += np.minimum(apart, close).sum()
    allowed = rule.alpha * share_of_alpha(answer.looks)
    return SETTLED if settled <= allowed else TIED if settled_or_tied <= allowed else CUT_SHORT
