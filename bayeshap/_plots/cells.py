"""A feature's own values over the rows, as numbers or as levels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
from matplotlib.dates import date2num

from bayeshap._core.types import Bools, Floats
from bayeshap._plots import words
from bayeshap._run.notes import is_missing


@dataclass(frozen=True)
class Column:
    numbers: Floats  # a value, or a place in `levels`; NaN where it is missing or infinite
    levels: tuple[str, ...] | None = None  # None where the values have an order
    dates: bool = False

    @classmethod
    def of(cls, cells: Sequence[Any], most_levels: int = 20) -> Self:
        there = np.array([not is_missing(cell) for cell in cells])
        given = [cell for cell, known in zip(cells, there, strict=True) if known]
        numbers = np.full(len(cells), np.nan)
        if all(isinstance(cell, Real | Decimal) and not isinstance(cell, bool) for cell in given):
            numbers[there] = given
            return cls(np.where(np.isfinite(numbers), numbers, np.nan))
        if all(isinstance(cell, date | np.datetime64) for cell in given):
            numbers[there] = date2num(given)  # type: ignore[no-untyped-call]
            return cls(numbers, dates=True)
        texts = [words.cell(cell) for cell in given]
        counts = Counter(texts)
        kept = most_levels - (len(counts) > most_levels)
        levels = sorted(text for text, _ in counts.most_common(kept))
        places = {text: place for place, text in enumerate(levels)}
        numbers[there] = [places.get(text, kept) for text in texts]
        others = [f"{len(counts) - kept:,} others"] * (len(counts) > kept)
        return cls(numbers, (*words.short_names(levels, 20), *others))

    @property
    def missing(self) -> Bools:
        return np.isnan(self.numbers)

    @property
    def shades(self) -> Floats:
        """From 0 for low to 1 for high. Outliers do not wash the others out."""
        known = self.numbers[~self.missing]
        low, high = np.quantile(known, [0.05, 0.95]) if len(known) else (0, 1)
        if low == high:
            low, high = known.min(), known.max()
        if low == high:
            return self.numbers * 0 + 0.5
        shades: Floats = np.clip((self.numbers - low) / (high - low), 0, 1)
        return shades
