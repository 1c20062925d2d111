"""The rounds that a run has ahead of it, and how far its variance is likely to fall in them."""

from __future__ import annotations

import math

import numpy as np

from bayeshap._core.evidence import Pairs, Permutations
from bayeshap._core.run import Run
from bayeshap._core.types import Floats
from bayeshap._estimators.coalitions.models import capacity
from bayeshap._estimators.coalitions.sampler import tested_count
from bayeshap._stopping.rule import Rule

FURTHEST = 2.0**24  # times the evaluations so far: a rule that needs more is out of reach


def rounds_ahead(run: Run, rule: Rule) -> Floats:
    """At the end of each round short of the exact answer, the evaluations over today's."""
    evidence, used = run.evidence, max(run.spent - run.upfront, 1)
    end = min(1 + (run.exact_at - run.spent) / used, FURTHEST)
    if isinstance(evidence, Pairs):
        counts = [max(len(evidence), 1)]
        # The estimator takes all the pairs left once they are a round and a half.
        while counts[-1] + 1.5 * tested_count(counts[-1]) < end * counts[0]:
            counts.append(counts[-1] + tested_count(counts[-1]))
        return np.array([count / counts[0] for count in counts[1:]])
    aims = isinstance(evidence, Permutations) and rule._shortfall(run.posterior) is not None
    step = 1.25 if aims else 1.5
    return step ** np.arange(1.0, math.ceil(math.log(max(end, 1), step)))


def variance_left(run: Run, growth: Floats, luck: Floats | float = 0.0) -> Floats:
    """The share of today's variance that remains at `growth` times the evaluations.

    `luck` is a standard normal score: how much faster than usual this run's widths will fall.
    """
    posterior = run.posterior
    total = sum(posterior.sources.values()) or 1.0
    lasting = posterior.sources.get("data rows", 0.0) / total
    # What is drawn without replacement runs out: pairs, or the rows of the background.
    if isinstance(run.evidence, Pairs):
        used = run.spent - run.upfront
        finite, seen = 1 - lasting, used / max(run.exact_at - run.upfront, used + 1)
    else:
        finite = posterior.sources.get("background rows", 0.0) / total
        seen = min(float(np.sum(posterior.memo.get("seen", 0.0))), 0.999)
    unseen = np.maximum(1 - seen * growth, 0) / (1 - seen)
    usual, spread = _decay(run)
    # Pairs past a surrogate's capacity teach it nothing. They only average out its error.
    learning = np.minimum(growth, _room(run))
    falling = learning ** (-2 * usual * np.exp(spread * luck)) * learning / growth
    left: Floats = lasting + (max(1 - lasting - finite, 0) + finite * unseen) * falling
    return left


def _room(run: Run) -> float:
    """How many times today's pairs the surrogate has room for, or 1 if it is full."""
    evidence = run.evidence
    if not isinstance(evidence, Pairs) or "tunings" not in run.posterior.memo:
        return math.inf
    return max(capacity(evidence.n_players) / len(evidence), 1)


def _decay(run: Run) -> tuple[float, float]:
    """The usual power of the evaluations at which such a run's widths fall, and its log's sd.

    Both were measured on real models' games and on made-up ones. The fall over a run's own few
    rounds is too noisy to improve on them.
    """
    evidence, memo = run.evidence, run.posterior.memo
    if not isinstance(evidence, Pairs) or "tunings" not in memo:
        return 0.56, 0.12
    if not memo["tuned_at"].any():  # a vote, which may be solved outright
        return 2.6, 0.4
    distinct = len(np.unique([evidence.inside[:, 0], evidence.outside[:, 0]]))
    return 0.85 if 2 * distinct < len(evidence) else 1.1, 0.25
