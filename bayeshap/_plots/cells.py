"""A feature's own values over the rows, on a scale that follows their type and their order."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.dates import date2num

from bayeshap._core.checks import is_missing
from bayeshap._core.types import Bools, Floats
from bayeshap._games.description import TableRows
from bayeshap._plots import words
from bayeshap._plots.view import View

LEAST_ANONYMOUS = 5  # rows: an ordered level that fewer have may identify them
UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1, "milliseconds": 1e-3}


@dataclass(frozen=True)
class Column:
    numbers: Floats  # a value, or a place in `levels`; NaN where the cell is missing
    levels: tuple[str, ...] | None = None  # None for numbers, dates and durations
    ordered: bool = True
    dates: bool = False  # whether the numbers are matplotlib's dates
    unit: str = ""  # of durations and times of day
    nameless: bool = False  # whether none of its levels may be named

    @classmethod
    def of(
        cls,
        cells: Sequence[Any],
        dtype: Any = None,
        most_levels: int = 20,
        nameable: Collection[str] | None = None,
    ) -> Self:
        """`dtype` is the column's in pandas or polars, where it may list and order the levels.

        Of unordered levels, those past the `most_levels` commonest are joined as "N others". So
        is any level that is not among the `nameable` ones, if those are given. An ordered level
        keeps its place, and loses its name if it is neither nameable nor common.
        """
        there = np.array([not is_missing(cell) for cell in cells], bool)
        given = [cell for cell, known in zip(cells, there, strict=True) if known]
        numbers, (categories, ordered) = np.full(len(cells), np.nan), _categories(dtype)
        kinds = {type(cell) for cell in given}

        def are(*wanted: type) -> bool:
            return categories is None and all(issubclass(kind, wanted) for kind in kinds)

        if given and are(timedelta, np.timedelta64):
            seconds = pd.to_timedelta(given).total_seconds().to_numpy()
            longest = np.abs(seconds).max()
            unit = next((u for u, size in UNITS.items() if longest >= 3 * size), "milliseconds")
            numbers[there] = seconds / UNITS[unit]
            return cls(numbers, unit=unit)
        if are(Real, Decimal) and bool not in kinds:
            numbers[there] = given
            return cls(numbers)
        if are(date, np.datetime64, pd.Period):
            numbers[there] = date2num([_wall_clock(cell) for cell in given])  # type: ignore[no-untyped-call]
            return cls(numbers, dates=True)
        if are(time):
            numbers[there] = [cell.hour + cell.minute / 60 + cell.second / 3600 for cell in given]
            return cls(numbers, unit="hour of the day")

        ordered |= are(bool, np.bool_) or are(pd.Interval)
        # A level goes by its exact text, since two levels may round to the same one.
        texts = [_text(cell) for cell in given]
        counts = Counter(texts)
        if categories is not None:
            levels = [text for text in map(_text, categories) if text in counts]
        elif ordered:
            levels = [_text(cell) for cell in sorted(set(given))]
        else:
            levels = sorted(counts, key=_naturally)
        if not ordered:
            common = [x for x, _ in counts.most_common() if nameable is None or x in nameable]
            kept = set(common[: most_levels - (len(counts) > most_levels)])
            levels = [text for text in levels if text in kept]
        names = words.short_names(levels, 20)
        if ordered and nameable is not None:
            held = [text in nameable or counts[text] >= LEAST_ANONYMOUS for text in levels]
            names = [name * shown for name, shown in zip(names, held, strict=True)]
        places = {text: place for place, text in enumerate(levels)}
        numbers[there] = [places.get(text, len(levels)) for text in texts]
        others = [words.counted(len(counts) - len(levels), "other")] * (len(counts) > len(levels))
        return cls(numbers, (*names, *others), ordered, nameless=not any(names))

    @property
    def missing(self) -> Bools:
        return np.isnan(self.numbers)

    @property
    def shades(self) -> Floats:
        """From 0 at the 5th percentile to 1 at the 95th, so that outliers wash out no others."""
        finite = self.numbers[np.isfinite(self.numbers)]
        low, high = np.quantile(finite, [0.05, 0.95]) if len(finite) else (0, 1)
        if low == high or self.levels is not None:
            low, high = finite.min(initial=low), finite.max(initial=high)
        if low == high:
            low, high = low - (abs(low) or 1), high + (abs(high) or 1)
        shades: Floats = np.clip((self.numbers - low) / (high - low), 0, 1)
        return shades

    def label(self, name: str) -> str:
        """For an axis or a colour key."""
        return words.literal(words.short(name, 44)) + f" ({self.unit})" * bool(self.unit)


def column_of(view: View, feature: int, most_levels: int = 20) -> Column:
    """A feature's cells in the rows on show."""
    whole, nameable = view.record.description, None
    if view.listed is not None:
        listed = whole.take(view.listed).feature_cells(feature) if len(view.listed) else []
        nameable = set(map(_text, listed))
    assert whole.rows is not None
    first, *others = (_dtype(part, feature) for part in whole.rows.parts)
    dtype = first if all(other == first for other in others) else None
    return Column.of(view.description.feature_cells(feature), dtype, most_levels, nameable)


def _dtype(part: TableRows, feature: int) -> Any:
    """None for a group of columns, and for a table that is one array of numbers."""
    columns, fields = part.players.members[feature], getattr(part.table, "fields", None)
    return fields[columns[0]].dtype if fields and len(columns) == 1 else None


def _categories(dtype: Any) -> tuple[list[Any] | None, bool]:
    """The levels that a dtype lists, if any, and whether they are ordered, as polars' Enum is."""
    if isinstance(dtype, pd.CategoricalDtype):
        bins = isinstance(dtype.categories, pd.IntervalIndex)
        if bins and not dtype.ordered:
            return sorted(dtype.categories), True
        return dtype.categories.tolist(), bool(dtype.ordered)
    if type(dtype).__name__ == "Enum":
        return dtype.categories.to_list(), True
    return None, False


def _text(cell: Any) -> str:
    return words.cell(cell) if isinstance(cell, tuple) else str(cell)


def _wall_clock(cell: Any) -> Any:
    """The time as the user's own clock shows it, where matplotlib would convert it to UTC."""
    if isinstance(cell, pd.Period):
        return cell.start_time
    return cell.replace(tzinfo=None) if isinstance(cell, datetime) else cell


def _naturally(text: str) -> list[Any]:
    """A sort key that puts "site 9" before "site 10"."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
