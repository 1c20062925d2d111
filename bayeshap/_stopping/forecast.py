"""How many more evaluations a rule needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayeshap._state import Run
from bayeshap._stopping.rule import Rule


def evaluations_to_go(run: Run, rule: Rule, names: Sequence[str]) -> float:
    """The further evaluations until `rule` holds, were the variance to fall as 1 / n."""
    posterior = run.posterior
    for step in range(80):
        growth = 1.25**step
        shrunk = replace(posterior, scale=posterior.scale / growth, samples=None)
        if rule._test(shrunk, names, run.looks):
            return min((growth - 1) * (run.spent - run.upfront), run.exact_at - run.spent)
    return run.exact_at - run.spent
