"""From a template to a file. Users' text reaches the page only through Jinja's autoescaping."""

from __future__ import annotations

import base64
import hashlib
import io
import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator, MaxNLocator, ScalarFormatter

from bayeshap._io.atomic import replacing
from bayeshap._plots import canvas, words
from bayeshap._result.reasons import percent
from bayeshap._version import __version__

NARROW = 4.2  # inches
MOST_MARKS = 300  # in one collection; more become pixels, to keep the file small
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
NO_METADATA = dict.fromkeys(("Date", "Creator", "Format", "Type"))
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "", "figure.facecolor": "white"}


def write_page(path: str | os.PathLike[str], template: str, **context: Any) -> None:
    style, script = (
        (files(__package__) / "templates" / name).read_text("utf-8")
        for name in ("report.css", "report.js")
    )
    page = (
        _environment()
        .get_template(template)
        .render(
            style=style,
            script=script,
            script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            version=__version__,
            **context,
        )
    )
    with replacing(path) as file:
        file.write(page.encode("utf-8", "replace"))


def data_uri(content: str, media_type: str) -> str:
    encoded = base64.b64encode(content.encode("utf-8", "replace")).decode()
    return f"data:{media_type};base64,{encoded}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = words.counted
    environment.filters["share"] = percent
    environment.filters["chance"] = _chance
    return environment


def _chance(chance: float, exact: bool) -> str:
    """An estimate is never certain, though every draw may agree."""
    return percent(chance if exact else min(chance, 0.999))


@dataclass(frozen=True)
class Picture:
    source: str
    caption: str
    narrow: str = ""  # the same, drawn for a phone's screen


def picture(draw: Callable[[Axes], Any], caption: str, width: float, height: float) -> Picture:
    """The sizes are in inches. A wide picture is drawn a second time, narrow."""
    narrow = _svg(draw, NARROW, height) if width > 1.5 * NARROW else ""
    return Picture(_svg(draw, width, height), caption, narrow)


def _svg(draw: Callable[[Axes], Any], width: float, height: float) -> str:
    """A plot as an image, inside which a browser runs no script.

    It leaves pyplot's figures alone, and looks the same under any style of the user's.
    """
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        figure = Figure((width, height), layout="constrained")
        ax = canvas.tidy(figure.add_subplot())
        draw(ax)
        ax.set_title("", loc="left")  # the page has its own headings
        ax.set(xlabel=_plainly(ax.get_xlabel()), ylabel=_plainly(ax.get_ylabel()))
        if type(ax.xaxis.get_major_locator()) is AutoLocator and width < 1.5 * NARROW:
            ax.locator_params(axis="x", nbins=5)
        for axis in (ax.xaxis, ax.yaxis):
            _in_full(axis)
        if width <= NARROW:
            names = [label.get_text() for label in ax.get_yticklabels()]
            if max(map(len, names), default=0) > 18:
                ax.set_yticks(ax.get_yticks(), words.short_names(names, 18))
        for marks in ax.collections:
            count = max(len(marks.get_paths()), len(np.asarray(marks.get_offsets())))
            marks.set_rasterized(count > MOST_MARKS)
        file = io.StringIO()
        figure.savefig(file, format="svg", dpi=220, metadata=NO_METADATA)
    return data_uri(NOT_XML.sub("\ufffd", file.getvalue()), "image/svg+xml")


def _plainly(label: str) -> str:
    """An axis label in the page's own terms."""
    label = label.replace("Mean absolute Shapley value", "Mean size of the contribution")
    return label.replace("Shapley value", "Contribution")


def _in_full(axis: Axis) -> None:
    """Large ticks are written out as the page's other numbers are, with no exponent."""
    largest = np.abs(axis.get_view_interval()).max()
    if type(axis.get_major_formatter()) is ScalarFormatter and 1e4 <= largest < 1e12:
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
        axis.set_major_formatter(lambda value, _: words.number(value, 100))
