"""A text, with each token shaded by its value."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from bayeshap._games.text import TextProblem
from bayeshap._plots import canvas, shading, words
from bayeshap._plots.view import View

# The layout counts in letters of a monospaced font, which are this many ems wide.
LETTER = 0.6
LINE = 72  # letters
PITCH = 5.6  # letters from one line to the next
SMALL = 0.62  # the size of the numbers, against the text's


@dataclass(frozen=True)
class Cell:
    text: str
    token: int | None  # None for what lies between tokens
    line: int
    left: float
    width: float


def text(view: View, *, ax: Axes | None = None) -> Axes:
    problem = view.record.problem
    if not isinstance(problem, TextProblem):
        raise TypeError("plot.text() needs a result of explain_text. Use plot.forest() here.")
    values = view.estimates[0]
    readings = [reading.replace(" ± ", "\n±") for reading in words.readings(values)]
    cells = list(_lay_out(problem, readings))
    lines = cells[-1].line + 1
    ax = canvas.axes(ax, 8, 0.7 + lines * PITCH * 7.8 / LINE)
    ax.set(xlim=(-0.3, LINE + 0.3), ylim=(lines, -0.05))
    ax.set_axis_off()
    shading.title(ax, "What each part of the text adds", view, "dashed")

    room = np.array(ax.get_window_extent().size) * 72 / ax.figure.dpi
    size = min(room[0] / LINE, room[1] / (lines * PITCH) * (1 + 1 / lines), 8.0) / LETTER
    size = min(size, 12.0)
    shades, fonts = shading.shades(values), ["monospace", *plt.rcParams["font.family"]]

    def write(cell: Cell, shown: str, y: float, scale: float, colour: str) -> None:
        ax.text(
            cell.left + cell.width / 2,
            cell.line + y,
            words.literal(shown),
            fontsize=size * scale,
            fontfamily=fonts,
            color=colour,
            ha="center",
            va="baseline" if scale == 1 else "top",
            usetex=False,
        )

    for cell in cells:
        if cell.token is None:
            write(cell, cell.text, 0.3, 1, canvas.ink())
            continue
        own = values[cell.token]
        doubt = bool(own.in_doubt)
        box = Rectangle(
            (cell.left, cell.line),
            cell.width,
            0.42,
            facecolor="white" if doubt else shades.cmap(shades.norm(0.8 * own.mean)),
            edgecolor="black" if doubt else canvas.GREY,
            linestyle="--" if doubt else "-",
            linewidth=0.8 if doubt else 0.4,
            gid="in doubt" if doubt else "settled",
        )
        ax.add_patch(box)
        write(cell, cell.text, 0.3, 1, "black")
        write(cell, readings[cell.token], 0.48, SMALL, canvas.ink())
    return ax


def _pieces(problem: TextProblem) -> Iterator[tuple[str, int | None]]:
    """The tokens, and between them the line breaks, runs of spaces and runs of anything else."""
    end = 0
    for token, (start, stop) in enumerate(problem.spans.tolist()):
        yield from (
            (piece, None) for piece in re.findall(r"\n|[^\S\n]+|\S+", problem.text[end:start])
        )
        yield problem.text[start:stop], token
        end = stop
    yield from ((piece, None) for piece in re.findall(r"\n|[^\S\n]+|\S+", problem.text[end:]))


def _lay_out(problem: TextProblem, readings: list[str]) -> Iterator[Cell]:
    line, left = 0, 0.0
    for piece, token in _pieces(problem):
        if token is None and piece.isspace():
            line, left = (
                (line + 1, 0.0) if piece == "\n" and left else (line, left + 0.4 * (left > 0))
            )
            continue
        shown = words.short(piece, LINE - 4)
        width = float(sum(map(_width, shown)))
        if token is not None:
            width = max(width, SMALL * max(map(len, readings[token].splitlines()))) + 0.6
        # A token leaves room for the punctuation after it.
        if left and left + width > LINE - 2 * (token is not None):
            line, left = line + 1, 0.0
        yield Cell(shown, token, line, left, width)
        left += width


def _width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Cf"):
        return 0
    return 1 + (unicodedata.east_asian_width(character) in "WF")
