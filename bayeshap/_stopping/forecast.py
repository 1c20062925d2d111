"""How many more evaluations a rule needs."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from bayeshap._core.answer import Answer
from bayeshap._core.types import Floats
from bayeshap._stopping.future import rounds_ahead, variance_left
from bayeshap._stopping.rule import Rule

FUTURES = 15  # the same ones for every rule, so that a stricter rule never needs less


def evaluations_to_go(answer: Answer, rule: Rule, names: Sequence[str]) -> float:
    """The further evaluations until `rule` holds. Infinite if no number of them would do."""
    posterior = answer.posterior
    if posterior.trusted and rule._test(posterior, names, answer.looks):
        return 0
    if posterior.exact:  # any width that is left is that of having only these data rows
        return math.inf if posterior.scale.any() else 0
    further = _typical(possible_needs(answer, rule, names))
    return further if math.isinf(further) else math.ceil(further)


def possible_needs(answer: Answer, rule: Rule, names: Sequence[str]) -> Floats:
    """The further evaluations in each of several futures, which are about equally likely."""
    posterior, growth = answer.posterior, rounds_ahead(answer, rule)
    left = variance_left(answer, growth, ndtri((np.arange(FUTURES)[:, None] + 0.5) / FUTURES))
    # The need depends on gaps between values, of which the mean is a poor guess near a tie.
    moves = np.zeros((FUTURES, 1, 1))
    if any(leaf._makes_claims for leaf in rule._leaves()):
        moves = posterior.draws(FUTURES, np.random.default_rng(0), efficient=False) - posterior.mean
    lighter = growth if answer.outlook is None or answer.outlook.gains_dof else np.ones_like(growth)

    def holds(future: int, ahead: int) -> bool:
        share, pairs = left[future, ahead], posterior.interactions
        then = replace(
            posterior,
            mean=posterior.mean + math.sqrt(max(1 - share, 0)) * moves[future],
            scale=posterior.scale * share,
            dof=posterior.dof * lighter[ahead],
            samples=None,
            interactions=pairs and pairs.later(share, np.random.default_rng(future)),
        )
        return rule._test(then, names, answer.looks + ahead + 1) is not None

    stops = [bisect_left(range(len(growth)), True, key=partial(holds, i)) for i in range(FUTURES)]
    needs = np.append(
        (growth - 1) * max(answer.spent - answer.upfront, 1), answer.exact_at - answer.spent
    )
    return needs[stops]


def _typical(needs: Floats) -> float:
    """The geometric mean of the middle half. No need can rise and lower it.

    A few futures that are out of reach do not make it infinite.
    """
    needs = np.sort(np.clip(needs, 1, max(16 * np.median(needs), 1)))
    middle = needs[len(needs) // 4 : -(len(needs) // 4)]
    return float(min(np.exp(np.log(middle).mean()), middle[-1]))
