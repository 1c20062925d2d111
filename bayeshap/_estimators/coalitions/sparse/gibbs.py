"""The compiled inner loop of the Gibbs sampler on the main effects' variances."""

from __future__ import annotations

import numpy as np

from bayeshap._backends.trees.compiled import kernel
from bayeshap._core.types import Floats


@kernel
def redraw(
    information: Floats, pull: Floats, variances: Floats, levels: Floats, scores: Floats
) -> tuple[Floats, Floats]:
    """Draw each of a block of players' variances in turn, given all the others.

    With X the block's design and K the observations' covariance, `information` is X' K^-1 X and
    `pull` is X' K^-1 y. `scores` (players, levels) are the levels' log prior weights plus Gumbel
    noise. A change of one variance changes K by a matrix of rank one, so the likelihood of each
    level has a closed form (Tipping and Faul 2003). The first three arguments are overwritten.

    Returns T and g such that the new K^-1 is K^-1 - P diag(g) P', where P = K^-1 X T'.
    """
    count = len(pull)
    mixing, gains = np.eye(count), np.zeros(count)
    for j in range(count):
        own, old = max(information[j, j], 1e-12), variances[j]
        # The estimate of this player's effect under a flat prior, and its variance. The floor
        # keeps a step down from cancelling all the digits of K^-1.
        estimate, error = pull[j] / own, max(1 / own - old, 1e-4 * old)
        total = levels + error
        variances[j] = levels[np.argmax(scores[j] - (np.log(total) + estimate**2 / total) / 2)]
        gains[j] = (variances[j] - old) / (own * (error + variances[j]))
        if gains[j] == 0:
            continue
        for i in range(j + 1, count):
            factor = gains[j] * information[j, i]
            pull[i] -= factor * pull[j]
            for m in range(i, count):
                information[i, m] -= factor * information[j, m]
            for m in range(j + 1):
                mixing[i, m] -= factor * mixing[j, m]
    return mixing, gains
