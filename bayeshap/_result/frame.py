"""A data frame that prints with a heading and notes."""

from __future__ import annotations

import math
import textwrap
from html import escape
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayeshap._core.checks import is_missing
from bayeshap._result.signs import ROUNDING

MOST_ROWS = 250
MOST_COLUMNS = 16
IN_MODEL_UNITS = (
    "value", "importance", "std", "lower", "upper", "refit_lower", "refit_upper",
    "a", "b", "difference",
)  # fmt: skip


class Report(pd.DataFrame):  # type: ignore[misc]
    """A pandas DataFrame. What is derived from it is a plain one."""

    _metadata: ClassVar[list[str]] = ["heading", "notes"]
    heading = ""
    notes = ""

    def __repr__(self) -> str:
        table = self._shown().to_string(max_rows=MOST_ROWS, max_cols=MOST_COLUMNS)
        notes = [textwrap.fill(line, 100) for line in self.notes.splitlines()]
        return "\n".join(filter(None, [self.heading, table, *notes]))

    def _repr_html_(self) -> str:
        table = self._shown().to_html(max_rows=MOST_ROWS, max_cols=MOST_COLUMNS, escape=True)
        notes = "<br>".join(map(escape, self.notes.splitlines()))
        # These classes keep Jupyter from reading a $ in a name as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.heading)}</b></p>'
            f"{table}<p><small>{notes}</small></p></div>"
        )

    def _shown(self) -> pd.DataFrame:
        """As text. Only the rows that pandas will print are formatted."""
        frame = pd.DataFrame(self)
        if len(frame) > MOST_ROWS:
            frame = pd.concat([frame[:MOST_ROWS], frame[-MOST_ROWS:]])
        units = [name for name in frame if name in IN_MODEL_UNITS]
        style = _style(np.nan_to_num(frame[units].to_numpy(float)))

        def text(column: pd.Series) -> Any:
            if column.name in units:
                return column.map(style.format)
            if column.name == "p_positive" and {"value", "std"} <= set(frame):
                zero = (column == 0.5) & (frame["std"] <= ROUNDING * frame["value"].abs().max())
                return column.map("{:.3f}".format).mask(zero, "zero")
            if column.name == "reason":
                return column.fillna("none yet")
            if column.name in ("prediction", "data") or column.dtype.kind != "f":
                return column.map(_cell)
            return column.map("{:.3f}".format)

        return frame.apply(text) if len(frame) else frame


def report(frame: pd.DataFrame, heading: str = "", notes: str = "") -> Report:
    made = Report(frame)
    made.heading, made.notes = heading, notes
    return made


def of_one_type(column: pd.Series) -> pd.Series:
    """As Parquet and polars need it: numbers if all its cells are, and else text."""
    if column.dtype != object:
        return column
    known = ~column.map(lambda cell: not isinstance(cell, tuple) and is_missing(cell)).astype(bool)
    if all(isinstance(cell, Real | np.bool_) for cell in column[known]):
        return pd.to_numeric(column.where(known, np.nan) * 1)
    return column.map(_text).where(known, None)


def _text(cell: Any) -> str:
    return ", ".join(map(str, cell)) if isinstance(cell, tuple) else str(cell)


def _style(numbers: Any) -> str:
    """One format for a table, which shows its largest number to four digits."""
    power = math.floor(math.log10(np.abs(numbers).max(initial=0) or 1))
    return f"{{:z.{max(3 - power, 0)}f}}" if -5 < power < 9 else "{:z.3e}"


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return textwrap.shorten(", ".join(map(_cell, value)), 30, placeholder=" ...")
    if is_missing(value):
        return "missing"
    if isinstance(value, Real) and not isinstance(value, int):
        return f"{float(value):.0f}" if 1e4 <= abs(float(value)) < 1e15 else f"{float(value):.4g}"
    text = str(value)
    return text if len(text) <= 30 else text[:27] + "..."
