"""How each token of a text is marked, in a figure and in HTML alike."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeshap._core.types import Bools, Floats
from bayeshap._plots import shading, words
from bayeshap._plots.view import View

HEADING = "What each part of the text adds"
FEW = 24  # up to this many tokens, each has a box and its number
LEADING = 10  # of more, the largest have their number


@dataclass(frozen=True)
class Marks:
    """Each array has an entry for each token."""

    in_doubt: Bools
    boxed: Bools  # shaded, or dashed where in doubt. The others are plain text.
    numbered: Bools
    colours: Floats  # (tokens, 4)
    readings: list[str]
    key: list[str]  # for the title

    @classmethod
    def of(cls, view: View) -> Self:
        values = view.estimates[0]
        doubt, size, count = values.in_doubt, np.abs(values.mean), len(values.mean)
        numbered = np.ones(count, bool)
        if count > FEW:
            numbered[np.argsort(-size, kind="stable")[LEADING:]] = False
            numbered &= size > 0.05 * size.max()
        boxed = numbered | ~doubt
        colours = shading.shades(values).to_rgba(np.where(doubt, 0, 0.65 * values.mean))
        drawn = ["dashed"] * bool((doubt & boxed).any()) + ["unshaded"] * (not boxed.all())
        key = shading.key(view, " or ".join(drawn))
        if not numbered.all():
            key.append(f"numbers for the {numbered.sum()} largest")
        return cls(doubt, boxed, numbered, colours, words.readings(values), key)
