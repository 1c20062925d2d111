"""How many more evaluations a rule needs, from the rounds ahead and the variance's likely fall."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from bayeshap._core.answers import Answer, Outlook
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats
from bayeshap._stopping.rule import Rule

LEVELS_COST = 1.25  # what flips cost beyond each value's own need: shared draws, and rounding up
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
    needs = np.full(FUTURES, answer.exact_at - answer.spent, float)
    for future, stop in enumerate(stops):
        if stop < len(growth):
            then = replace(posterior, mean=posterior.mean + moves[future])
            (cost,) = cost_of(answer, rule, names, growth[[stop]], then)
            needs[future] = min(cost, needs[future])
    return needs


def cost_of(
    answer: Answer, rule: Rule, names: Sequence[str], growth: Floats, posterior: Posterior
) -> Floats:
    """The further evaluations for each `growth` of the sample of the value that is most in doubt.

    A sampler that can measure single values gives each of the others only what the rule needs of
    it under `posterior`, and at least its floor.
    """
    outlook, used = answer.outlook or Outlook(), max(answer.spent - answer.upfront, 1)
    if len(outlook.shares) != len(answer.players) or not outlook.shares:
        return (growth - 1) * used
    shares = np.array(outlook.shares)
    totals = growth * shares.sum()
    if outlook.floor is not None:
        lacking = rule._shortfalls(posterior, names)[answer.players] + 1e-9
        growths = np.outer(growth, (lacking / lacking.max()) ** (1 / outlook.power))
        own = shares * np.maximum(growths, 1)
        floors = outlook.floor * own.mean(axis=1, keepdims=True)
        focused = np.maximum(own, floors).sum(axis=1)
        totals = np.minimum(totals, shares.sum() + LEVELS_COST * (focused - shares.sum()))
    costs: Floats = (totals - shares.sum()) * used + outlook.setup
    return costs


def growth_at(answer: Answer, rule: Rule, names: Sequence[str], further: Floats) -> Floats:
    """The inverse of `cost_of`, under today's posterior."""
    growth = np.geomspace(1, FURTHEST, 512)
    costs = cost_of(answer, rule, names, growth, answer.posterior)
    return np.asarray(np.interp(further, costs, growth))


def _typical(needs: Floats) -> float:
    """The geometric mean of the middle half. No need can rise and lower it.

    A few futures that are out of reach do not make it infinite.
    """
    needs = np.sort(np.clip(needs, 1, max(16 * np.median(needs), 1)))
    middle = needs[len(needs) // 4 : -(len(needs) // 4)]
    return float(min(np.exp(np.log(middle).mean()), middle[-1]))


FURTHEST = 2.0**24  # times the evaluations so far: a rule that needs more is out of reach


def rounds_ahead(answer: Answer, rule: Rule) -> Floats:
    """At the end of each round short of the exact answer, the evaluations over today's."""
    outlook, used = answer.outlook or Outlook(), max(answer.spent - answer.upfront, 1)
    end = min(1 + (answer.exact_at - answer.spent) / used, FURTHEST)
    if outlook.sizes:
        sizes = np.array(outlook.sizes)
        # All that is left is taken at once when it is a round and a half.
        growth: Floats = sizes[1:][sizes[:-1] + 1.5 * np.diff(sizes) < end * sizes[0]] / sizes[0]
        return growth
    step = 1.25 if outlook.aims and rule._shortfall(answer.posterior) is not None else 1.5
    return step ** np.arange(1.0, math.ceil(math.log(max(end, 1), step)))


def variance_left(answer: Answer, growth: Floats, luck: Floats | float = 0.0) -> Floats:
    """The share of today's variance that remains at `growth` times the evaluations.

    `luck` is a standard normal score: how much faster than usual this run's widths will fall.
    """
    sources, outlook = answer.posterior.sources, answer.outlook or Outlook()
    total = sum(sources.values()) or 1.0
    lasting = (sources.get("data rows", 0.0) + sources.get("models", 0.0)) / total
    # The finite population correction, for the part that is sampled without replacement.
    if outlook.seen is None:
        used = answer.spent - answer.upfront
        finite, seen = 1 - lasting, used / max(answer.exact_at - answer.upfront, used + 1)
    else:
        finite, seen = sources.get("background rows", 0.0) / total, min(outlook.seen, 0.999)
    unseen = np.maximum(1 - seen * growth, 0) / (1 - seen)
    learning = np.minimum(growth, outlook.room)
    falling = learning ** (-2 * outlook.power * np.exp(outlook.log_sd * luck)) * learning / growth
    left: Floats = lasting + (max(1 - lasting - finite, 0) + finite * unseen) * falling
    return left
