"""How many more evaluations a rule needs."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from bayeshap._evidence import Pairs
from bayeshap._state import Run
from bayeshap._stopping.future import rounds_ahead, variance_left
from bayeshap._stopping.rule import Rule
from bayeshap._types import Floats

# The futures that are played out: for a rule on widths alone, and for one on the values too.
FEW_FUTURES, MANY_FUTURES = 7, 31


def evaluations_to_go(run: Run, rule: Rule, names: Sequence[str]) -> float:
    """The further evaluations until `rule` holds. Infinite if no number of them would do."""
    posterior = run.posterior
    if posterior.trusted and rule._test(posterior, names, run.looks):
        return 0
    if posterior.exact:  # any width that is left is that of having only these data rows
        return math.inf if posterior.scale.any() else 0
    further = _likeliest(possible_needs(run, rule, names))
    return further if math.isinf(further) else math.ceil(further)


def possible_needs(run: Run, rule: Rule, names: Sequence[str]) -> Floats:
    """The further evaluations in each of several futures, which are about equally likely."""
    posterior, growth = run.posterior, rounds_ahead(run, rule)
    claims = any(leaf._makes_claims for leaf in rule._leaves())
    count = MANY_FUTURES if claims else FEW_FUTURES
    left = variance_left(run, growth, ndtri((np.arange(count)[:, None] + 0.5) / count))
    # The need depends on gaps between values, of which the mean is a poor guess near a tie.
    moves = np.zeros((count, 1, 1))
    if claims:
        moves = posterior.draws(count, np.random.default_rng(0), efficient=False) - posterior.mean
    # On pairs, doubt about the fitted prior keeps the tails heavy however many there are.
    lighter = growth ** (0 if isinstance(run.evidence, Pairs) else 0.5)

    def holds(future: int, ahead: int) -> bool:
        share = left[future, ahead]
        then = replace(
            posterior,
            mean=posterior.mean + math.sqrt(max(1 - share, 0)) * moves[future],
            scale=posterior.scale * share,
            dof=posterior.dof * lighter[ahead],
            samples=None,
        )
        return rule._test(then, names, run.looks + ahead + 1) is not None

    stops = [bisect_left(range(len(growth)), True, key=partial(holds, i)) for i in range(count)]
    needs = np.append((growth - 1) * max(run.spent - run.upfront, 1), run.exact_at - run.spent)
    return needs[stops]


def _likeliest(needs: Floats) -> float:
    """The number that is within a factor of 2 of the most needs."""
    finite = needs[np.isfinite(needs)]
    if 2 * len(finite) < len(needs):
        return math.inf
    logs = np.log2(np.maximum(finite, 1))
    guesses = np.arange(logs.min(), logs.max() + 0.05, 0.05)
    # Soft edges, since these few needs stand for all those near them.
    hits = ndtr((1 - np.abs(guesses[:, None] - logs)) / 0.4).sum(axis=1)
    return float(min(2 ** guesses[hits.argmax()], finite.max()))
