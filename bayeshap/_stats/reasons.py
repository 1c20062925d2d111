"""The features that most raise an output, and how sure that list is."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.answers import Answer, Answers, certain_ranks
from bayeshap._core.pooled import Pooled
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._stats.claims import ROUNDING, Claims, share_of_alpha
from bayeshap._stats.ranks import DRAWS, drawn_rows
from bayeshap._stats.refits import listing_shares

SETTLED, TIED, CUT_SHORT = "settled", "tied", "cut short"
# Of an ensemble's variance: with less, endless evaluations would narrow its intervals by under 10%.
MINOR_ERROR = 1 - 0.9**2


class Top(Protocol):
    """The options of a `TopK` rule."""

    @property
    def k(self) -> int: ...

    @property
    def tolerance(self) -> float: ...

    @property
    def alpha(self) -> float: ...


@dataclass(frozen=True)
class Reasons:
    features: Ints  # (row, rank, output), highest value first
    given: Bools  # (row, rank, output) whether that feature raises the output, and so is a reason
    chances: Floats  # (row, rank, output) that it is among the reasons
    states: NDArray[np.object_]  # (row, output)
    rivals: Ints  # (row, output) the likeliest feature that is not listed, or -1 if there is none
    rival_chances: Floats  # (row, output)

    @classmethod
    def of(cls, answers: Answers, rule: Top, allowed: Ints) -> Self:
        """Up to `rule.k` of the `allowed` features, judged at the rule's alpha and tolerance."""
        k, values, zero = min(rule.k, len(allowed)), answers.mean, rounding(answers)
        ranked, raises = most_raising(values, len(allowed), allowed, zero)
        given = raises[:, :k]
        places = np.searchsorted(allowed, ranked)  # among the allowed features

        # The chances and states of exact rows. The loop below replaces those of the other rows.
        chances = np.take_along_axis(
            listing_shares(values[None][:, :, allowed], k, zero), places, 1
        )
        states = np.where((given & (chances[:, :k] < 1)).any(axis=1), TIED, SETTLED).astype(object)
        unsettled = _unsettled(answers) if isinstance(answers, Pooled) else None
        tiebreak = np.random.default_rng(0).random((DRAWS, len(allowed)))
        for row, drawn in drawn_rows(answers):
            if drawn is None:
                states[row] = CUT_SHORT
                continue
            for output in range(values.shape[2]):
                own, listed = places[row, :, output], given[row, :, output]
                among = _among(drawn[:, allowed, output], k, zero[row, 0, output], tiebreak)
                chances[row, :, output] = among[:, own].mean(axis=0)
                if unsettled is None:
                    order = ranked[row, :, output]
                    state = _state(answers[row], output, order, int(listed.sum()), rule)
                else:
                    same = among[:, own[:k][listed]].all(axis=1) & (
                        among.sum(axis=1) == listed.sum()
                    )
                    state = SETTLED if same.mean() >= 1 - rule.alpha else unsettled[row, output]
                states[row, output] = state
        unlisted = np.nan_to_num(chances)
        unlisted[:, :k][given] = -1
        rivals = np.take_along_axis(ranked, unlisted.argmax(axis=1)[:, None], axis=1)[:, 0]
        best = unlisted.max(axis=1)
        return cls(
            ranked[:, :k], given, chances[:, :k], states, np.where(best < 0, -1, rivals), best
        )


def rounding(answers: Answers) -> Floats:
    """(row, 1, output) the size up to which a value is only what arithmetic leaves of a zero.

    The base value and the prediction count too, since a selection may hold nothing but zeros.
    """
    base, prediction = answers.base, answers.prediction
    largest = np.maximum(np.abs(answers.mean).max(axis=1), np.abs(prediction - base))
    level = 1e-14 * np.maximum(np.abs(base), np.abs(prediction))
    return np.asarray(np.maximum(ROUNDING * largest, level)[:, None])


def most_raising(values: Floats, k: int, allowed: Ints, zero: Floats) -> tuple[Ints, Bools]:
    """(row, rank, output) the k highest of the `allowed` features, and which are above `zero`.

    Equal values go in the order of the columns.
    """
    features = allowed[
        np.argsort(certain_ranks(values[:, allowed])[0], axis=1, kind="stable")[:, :k]
    ]
    return features, np.take_along_axis(values > zero, features, axis=1)


def support(members: Pooled, features: Ints, allowed: Ints) -> Floats:
    """(row, rank, output) the share of the members that have each of `features` as a reason too."""
    values = members.spread.values[:, :, allowed]
    shares = listing_shares(values, features.shape[1], rounding(members))
    return np.take_along_axis(shares, np.searchsorted(allowed, features), axis=1)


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


def _state(answer: Answer, output: int, ranked: Ints, count: int, rule: Top) -> str:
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
