"""The sizes of a run's rounds, where their number is limited."""

from __future__ import annotations

import math
from collections.abc import Sequence

from bayeshap._core.answers import Listed
from bayeshap._core.run import Run
from bayeshap._estimators.settings import Settings
from bayeshap._stopping.importance import needs
from bayeshap._stopping.rounds import Rounds

GROWTH = 2  # of the evaluations so far, from each round to the next
MARGIN = 4  # on a rule's forecast need, since no round can follow the last one


def round_size(run: Run, settings: Settings, names: Sequence[str], left: int) -> int:
    """The fewest evaluations that the next round should take, for the last one to end the run."""
    if settings.rounds is None:
        return 0
    rounds, used, rule = settings.rounds - len(run.history), run.spent - run.upfront, settings.rule
    if rule is not None and run.fit is None and rounds > 1:
        return 0  # a small first round, from which to forecast
    # An ensemble's member has no forecast, since the user's rule is judged on them all.
    if rule is not None and run.fit is not None and not isinstance(rule, Rounds):
        (need,) = needs(Listed((run,)), rule, names, [0])
        left = int(min(left, max(MARGIN * need, used)))
    return max(math.ceil((used + left) * GROWTH ** (1.0 - rounds)) - used, 0)
