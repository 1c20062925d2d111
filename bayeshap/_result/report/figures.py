"""The library's plots as SVG images. A browser runs no script inside an image."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeshap._plots import canvas
from bayeshap._result.report.page import data_uri

MOST_MARKS = 300  # in one collection; more become pixels, to keep the file small
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
NO_METADATA = dict.fromkeys(("Date", "Creator", "Format", "Type"))
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "", "figure.facecolor": "white"}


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
