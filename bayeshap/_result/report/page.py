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
from matplotlib.figure import Figure

from bayeshap._io.atomic import replacing
from bayeshap._plots import canvas
from bayeshap._plots.words import counted
from bayeshap._version import __version__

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
    environment.filters["counted"] = counted
    environment.filters["chance"] = _chance
    return environment


def _chance(share: float) -> str:
    """As a percentage that is never rounded to a certainty."""
    return ">99%" if 0.99 < share < 1 else "<1%" if 0 < share < 0.01 else f"{share:.0%}"


@dataclass(frozen=True)
class Picture:
    source: str
    caption: str


def picture(draw: Callable[[Axes], Any], caption: str, width: float, height: float) -> Picture:
    """It leaves pyplot's figures alone, and looks the same under any style of the user's."""
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        figure = Figure((width, height), layout="constrained")
        ax = canvas.tidy(figure.add_subplot())
        draw(ax)
        ax.set_title("", loc="left")  # the page has its own headings
        for marks in ax.collections:
            count = max(len(marks.get_paths()), len(np.asarray(marks.get_offsets())))
            marks.set_rasterized(count > MOST_MARKS)
        file = io.StringIO()
        figure.savefig(file, format="svg", dpi=220, metadata=NO_METADATA)
    return Picture(data_uri(NOT_XML.sub("\ufffd", file.getvalue()), "image/svg+xml"), caption)
