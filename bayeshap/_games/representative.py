"""Whether a sample of labelled rows can speak for its population."""

from __future__ import annotations

import numpy as np
from scipy.special import entr, expit

from bayeshap._core.types import Floats
from bayeshap._games.losses import Loss

FEWEST = 10  # rows of a class: the usual rule for a normal approximation to a count
NEGLIGIBLE = 0.03  # of the labels' entropy


def rare_class_caution(loss: Loss, background: Floats, weights: Floats | None) -> str | None:
    """A warning if a class that matters to the loss has too few rows. Most of a value can lie in
    those rows, and no interval can allow for rows that it has not seen.

    `background` (rows, outputs) are predictions, which tell of classes that the labels lack.
    """
    labels, n = loss.labels, len(loss.labels)
    if loss.n_classes:
        chances = np.average(expit(background) if loss.logits else background, 0, weights)
        chances = np.append(1 - chances, chances) if len(chances) == 1 else chances
        counts = np.bincount(labels, minlength=len(chances))
        shares = np.maximum(counts / n, np.clip(chances, 0, 1))
    else:  # a few distinct labels are classes in all but name
        counts = np.unique(labels.astype(str), axis=0, return_counts=True)[1]
        if counts.max() < n / 2 or len(counts) > 2:
            return None
        counts = np.append(counts, 0)[:2]
        shares = (counts + 1) / (n + 2)
    rare = counts < min(FEWEST, n / (4 * len(counts)))
    rare &= entr(shares) > NEGLIGIBLE * entr(shares).sum()
    if not rare.any():
        return None
    count = counts[rare].min()
    return (
        f"These {n:,} rows can't speak for their population: {count or 'none'} of them "
        f"{'has' if count < 2 else 'have'} a rare label that may carry much of the loss. The "
        f"intervals may miss the population's values. Give enough rows to hold at least {FEWEST} "
        f"of each class, or pass population=False for the values of these rows alone."
    )
