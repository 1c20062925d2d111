"""How far a model's values and leading features hold when it is fitted to other data.

`members` are the refits' values, with the axes (member, row, feature, output).
"""

from __future__ import annotations

import numpy as np
from scipy.special import stdtrit

from bayeshap._core.types import Floats

STABLE = 0.9  # a reason is stable where at least this share of the refits list it


def refit_range(own: Floats, members: Floats, level: float) -> tuple[Floats, Floats]:
    """The model's `own` figures, plus or minus Student's t times the members' standard deviation.

    The range is centred on the model, not on the refits' mean: a refit has fewer training rows,
    and so overstates weak features. `members` has one more axis than `own`, at the front.
    """
    spread = (members - members[0]).std(axis=0, ddof=1)
    margin = stdtrit(len(members) - 1, (1 + level) / 2) * spread
    return own - margin, own + margin


def importance_range(own: Floats, members: Floats, level: float) -> tuple[Floats, Floats]:
    """(feature, output) as `refit_range`, for the mean absolute values over the rows."""
    low, high = refit_range(own, np.stack([np.abs(each).mean(axis=0) for each in members]), level)
    return np.maximum(low, 0), high


def listing_shares(scores: Floats, k: int, floor: Floats | float = -np.inf) -> Floats:
    """(row, feature, output) the share of members that score a feature among their k highest.

    A score at or under `floor` is never listed. Features that tie for the last place share it.
    A row in which some member has no values yet is NaN.
    """
    total = np.zeros(scores.shape[1:])
    for member in scores:
        last = np.partition(member, -k, axis=1)[:, -k, None]
        level = np.abs(member - last) <= 1e-10 * np.abs(member).max(axis=1, keepdims=True)
        above = (member > last) & ~level
        room = k - above.sum(axis=1, keepdims=True)
        shared = level * room / np.maximum(level.sum(axis=1, keepdims=True), 1)
        total += (above + shared) * (member > floor)
    return np.where(np.isnan(scores).any(axis=0), np.nan, total / len(scores))
