"""Names and numbers as a plot prints them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayeshap._core.checks import is_missing
from bayeshap._core.types import Ints
from bayeshap._plots.view import Estimates, View

MINUS = "\N{MINUS SIGN}"


def literal(text: str) -> str:
    """The user's text, safe from being read as mathematics."""
    return text.replace("$", r"\$")


def short(text: str, most: int = 36) -> str:
    """On one line, and cut in the middle, since long names tend to differ at their ends."""
    text = " ".join(text.split())
    tail = (most - 1) // 2
    return text if len(text) <= most else f"{text[: most - 1 - tail]}…{text[-tail:]}"


def short_names(names: Sequence[str], most: int = 36) -> list[str]:
    """Short names. Those that would look the same show the part in which they differ."""
    cut = [short(name, most) for name in names]
    for places in _repeated(cut):
        whole = [" ".join(names[j].split()) for j in places]
        same = [len(set(letters)) == 1 for letters in zip(*whole, strict=False)]
        shared, head = [*same, False].index(False), most // 3
        start = max(whole[0].rfind(" ", 0, shared) + 1, shared - most // 4, head)
        for j, name in zip(places, whole, strict=True):
            rest, room = name[start:], most - head - 2
            if len(name) > most and rest:
                cut[j] = name[:head] + "…" * (start > head) + rest[:room] + "…" * (len(rest) > room)
    for places in _repeated(cut):  # they differ in several places, or only in their spaces
        for j in places:
            cut[j] += f" [{j}]" * (cut[j] != names[j])
    return cut


def _repeated(texts: Sequence[str]) -> list[list[int]]:
    """The positions of each text that occurs more than once."""
    places = defaultdict(list)
    for j, text in enumerate(texts):
        places[text].append(j)
    return [own for own in places.values() if len(own) > 1]


def cell(value: Any) -> str:
    """A feature's own value, to four digits. Thousands are set off from 10,000, unlike a year's."""
    if isinstance(value, tuple):
        return ", ".join(map(cell, value))
    if is_missing(value):
        return "missing"
    if isinstance(value, date | timedelta):
        return str(value).removesuffix(" 00:00:00").removesuffix(", 0:00:00")
    if isinstance(value, bool | np.bool_ | np.timedelta64) or not isinstance(value, Real):
        return str(value)
    size = abs(float(value))
    if isinstance(value, Integral) or 1000 <= size < 1e15:
        text = f"{round(value):{',' * (size >= 1e4)}d}"
    else:
        text = f"{float(value):z.4g}".replace("inf", "∞")
    return text.replace("-", MINUS)


def labels(view: View, shown: Ints, rest: Ints | None = None) -> list[str]:
    """A label for each line: "Home = rent" for a lone row, and "N other features" last."""
    names = short_names(view.names)
    cells = view.cells if len(view.rows) == 1 else None
    held = [short(cell(cells[0][j]), 20) if cells else "" for j in shown]
    lines = [names[j] + f" = {text}" * bool(text) for j, text in zip(shown, held, strict=True)]
    if rest is not None and len(rest):
        lines.append(counted(view.count(rest), "other feature"))
    return lines


def top(shown: Ints, rest: Ints) -> list[str]:
    """The note for a plot that leaves features out."""
    return [f"top {len(shown):,} of {len(shown) + len(rest):,} features"] * bool(len(rest))


def number(value: float, scale: float, *, signed: bool = False, digits: int = 3) -> str:
    """`value` to the decimal place at which `scale` has that many digits.

    All numbers of one scale share their notation and their exponent. One that is not zero, but
    would be rounded to it, reads "≈0".
    """
    power = math.floor(math.log10(scale)) if scale > 0 else 0
    exponent = 0 if -6 < power < 12 else power
    decimals, shown = max(digits - 1 - power + exponent, 0), value / 10.0**exponent
    if math.isfinite(shown) and not round(shown, decimals):
        return "≈0" if value else "0"
    text = f"{shown:{'+' * signed},.{decimals}f}" + f"e{exponent}" * bool(exponent)
    return text.replace("-", MINUS)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def readings(values: Estimates, *, signed: bool = True, scale: float | None = None) -> list[str]:
    """Each value and its interval, to one decimal place for all.

    That is where `scale` has three digits. By default it suits the largest value or margin, with
    a fourth digit where the margins are very small.
    """
    halves, digits = np.maximum(values.high - values.mean, values.mean - values.low), 3
    if scale is None:
        scale = float(max(np.abs(values.mean).max(), halves[np.isfinite(halves)].max(initial=0)))
        digits += int(0 < np.median(halves) < 10 ** math.floor(math.log10(scale or 1)) / 100)
    step = 10.0 ** (math.floor(math.log10(scale or 1)) + 1 - digits)
    step = min(step, 1) if scale < 1e12 else step  # large numbers are written to the unit
    lean = np.abs(values.low + values.high - 2 * values.mean)
    lopsided = (lean > np.maximum(0.25 * halves, 1e-3 * scale)).any()  # too much so for ±
    lines = []
    for mean, low, high, half in zip(values.mean, values.low, values.high, halves, strict=True):
        text = number(mean, scale, signed=signed, digits=digits)
        if lopsided and half > 0:
            text += " [{}, {}]".format(*(number(x, scale, digits=digits) for x in (low, high)))
        elif half > 0:
            # The margin is at least one step, so that an estimate never reads as exact.
            text += f" ± {number(max(half, step), scale, digits=digits)}"
        lines.append(text)
    return lines
