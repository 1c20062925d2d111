"""Names and numbers as a plot prints them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayeshap._core.types import Ints
from bayeshap._plots.view import Estimates, View
from bayeshap._run.notes import is_missing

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
    """Short names, each with its position where two would else look the same."""
    cut = [short(name, most) for name in names]
    return [
        f"{text} [{j}]" if text != names[j] and cut.count(text) > 1 else text
        for j, text in enumerate(cut)
    ]


def cell(value: Any) -> str:
    """A feature's own value."""
    if isinstance(value, tuple):
        return ", ".join(map(cell, value))
    if is_missing(value):
        return "missing"
    if isinstance(value, bool | np.bool_) or not isinstance(value, Real):
        return str(value)
    if isinstance(value, Integral) or 1000 <= abs(float(value)) < 1e9:
        return f"{float(value):.0f}" if abs(float(value)) < 1e15 else str(value)
    return f"{float(value):.4g}".replace("-", MINUS)


def labels(view: View, shown: Ints, rest: Ints | None = None) -> list[str]:
    """A label for each line: "Home = rent" for a lone row, and "N other features" last."""
    names = short_names(view.names)
    cells = view.cells if len(view.rows) == 1 else None
    lines = [
        names[j] if cells is None else f"{names[j]} = {short(cell(cells[0][j]), 20)}" for j in shown
    ]
    if rest is not None and len(rest):
        lines.append(f"{len(rest):,} other features")
    return lines


def top(shown: Ints, rest: Ints) -> list[str]:
    """The note for a plot that leaves features out."""
    return [f"top {len(shown):,} of {len(shown) + len(rest):,} features"] * bool(len(rest))


def number(value: float, scale: float, *, signed: bool = False, digits: int = 3) -> str:
    """`value` to the decimal place at which `scale` has that many digits."""
    power = math.floor(math.log10(scale)) if scale > 0 else 0
    decimals, sign = digits - 1 - power, "+" * signed
    if -4 < power < 7 or not math.isfinite(value):
        return f"{value:{sign}z,.{max(decimals, 0)}f}".replace("-", MINUS)
    if not (rounded := round(float(value), decimals)):
        return "0"
    own = int(f"{rounded:e}".split("e")[1])
    return f"{rounded / 10.0**own:{sign}.{max(decimals + own, 0)}f}e{own}".replace("-", MINUS)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def readings(values: Estimates, *, signed: bool = True) -> list[str]:
    """Each value and its interval, to one decimal place for all."""
    scale = float(np.abs(values.mean).max())
    halves = np.maximum(values.high - values.mean, values.mean - values.low)
    lean = np.abs(values.low + values.high - 2 * values.mean)
    lopsided = (lean > np.maximum(0.25 * halves, 1e-3 * scale)).any()  # too much so for ±
    digits = 3 + int(0 < np.median(halves) < 10 ** math.floor(math.log10(scale or 1)) / 100)
    lines = []
    for mean, low, high, half in zip(values.mean, values.low, values.high, halves, strict=True):
        text = number(mean, scale, signed=signed and bool(mean), digits=digits)
        if lopsided and half > 0:
            text += " [{}, {}]".format(*(number(x, scale, digits=digits) for x in (low, high)))
        elif half > 0:
            # Rounded up, so that an estimate never reads as exact.
            step = 10.0 ** (math.floor(math.log10(scale or 1)) + 1 - digits)
            text += f" ± {number(max(half, step), scale, digits=digits)}"
        lines.append(text)
    return lines
