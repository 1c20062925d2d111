"""How many more evaluations a rule needs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeshap._evidence import Chains, Pairs
from bayeshap._state import Run
from bayeshap._stopping.rule import Rule
from bayeshap._types import Floats

ROUND = 1.35  # what a round multiplies the evaluations by, near enough
FURTHEST = 2.0**24  # times the evaluations so far: a rule that needs more is out of reach
TRUTHS = 9  # posterior draws that stand in for the exact values


def evaluations_to_go(run: Run, rule: Rule, names: Sequence[str]) -> float:
    """The further evaluations until `rule` holds. Infinite if no number of them would do."""
    posterior = run.posterior
    if posterior.trusted and rule._test(posterior, names, run.looks):
        return 0
    if posterior.exact:  # any width that is left is that of having only these data rows
        return math.inf if posterior.scale.any() else 0
    truths = posterior.mean[None]
    if any(leaf._makes_claims for leaf in rule._leaves()):
        # The need depends on gaps between values, of which the mean is a poor guess near a tie.
        truths = posterior.draws(TRUTHS, np.random.default_rng(0), efficient=False)
    power = decay(run)

    def holds(truth: Floats, growth: float) -> bool:
        scale = posterior.scale * variance_left(run, growth, power)
        # On pairs, doubt about the fitted prior keeps the tails heavy however many there are.
        dof = posterior.dof * (1 if isinstance(run.evidence, Pairs) else math.sqrt(growth))
        future = replace(posterior, mean=truth, scale=scale, dof=dof)
        look = run.looks + round(math.log(growth, ROUND))
        return rule._test(replace(future, samples=None), names, look) is not None

    low, high = 1.0, FURTHEST
    while high > 1.05 * low:
        middle = math.sqrt(low * high)
        enough = 2 * sum(holds(truth, middle) for truth in truths) > len(truths)
        low, high = (low, middle) if enough else (middle, high)
    # A run stops at the end of a round: half a round late on average, and one from now at least.
    growth = math.inf if high == FURTHEST else max(high * math.sqrt(ROUND), ROUND)
    further = min((growth - 1) * max(run.spent - run.upfront, 1), run.exact_at - run.spent)
    return further if math.isinf(further) else math.ceil(further)


def decay(run: Run) -> float:
    """The power of the evaluations at which widths fall: the usual one, moved by this run's."""
    # The usual power, and its weight in units of the squared logarithms in x @ x below.
    usual, weight, spurt = 0.7 if isinstance(run.evidence, Chains) else 0.6, 3.0, 0.0
    if isinstance(run.evidence, Pairs) and "tunings" in run.posterior.memo:
        # The prior on interactions learns as it goes, and fastest while it is still surprised.
        usual, weight, spurt = 1.3, 0.3, 0.3 * (float(np.median(run.posterior.dof)) < 6)
    points = [
        (math.log(past.spent - run.upfront), math.log(size))
        for past in run.history[-4:]
        if past.trusted and past.spent > run.upfront and (size := past.spread.sum()) > 0
    ]
    if len(points) < 2:
        return usual + spurt
    x, y = (np.array(points) - np.mean(points, axis=0)).T
    return float(np.clip((weight * usual - x @ y) / (weight + x @ x), 0.5, 2)) + spurt


def variance_left(run: Run, growth: float, power: float) -> float:
    """The share of today's variance that remains at `growth` times the evaluations."""
    sources = run.posterior.sources
    lasting = sources.get("data rows", 0.0) / (sum(sources.values()) or 1.0)
    further = (growth - 1) * (run.spent - run.upfront)
    to_exact = run.exact_at - run.spent if isinstance(run.evidence, Pairs) else math.inf
    unseen = max(1 - further / max(to_exact, 1), 0)
    return float(lasting + (1 - lasting) * unseen * growth ** (-2 * power))
