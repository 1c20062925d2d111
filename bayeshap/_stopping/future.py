"""The rounds that a run has ahead of it, and how far its variance is likely to fall in them."""

from __future__ import annotations

import math

import numpy as np

from bayeshap._core.answer import Answer, Outlook
from bayeshap._core.types import Floats
from bayeshap._stopping.rule import Rule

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
