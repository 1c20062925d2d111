"""A text with each token shaded by its value, as a figure and as HTML."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from itertools import pairwise
from typing import Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.patches import Rectangle

from bayeshap._core.types import Bools, Floats
from bayeshap._games.description import Text
from bayeshap._plots import canvas, words
from bayeshap._plots.view import View

FEW = 24  # up to this many tokens, each has a box and its number
MOST_NUMBERED = 10  # of more, the largest have their number
# The layout counts in letters of a monospaced font, which are this many ems wide.
LETTER = 0.6
LINE = 80  # letters
BOX = 2.3  # the height of a token's box
NUMBER = 1.45  # and of each line of the number beneath it
LEADING = 0.7  # the space between lines
MARGIN = 0.3  # on either side of a token in its box
SPACE = 0.8  # between words
SMALL = 0.7  # the size of the numbers, against the text's
TALLEST = 40  # inches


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
            numbered[np.argsort(-size, kind="stable")[MOST_NUMBERED:]] = False
            numbered &= size > 0.05 * size.max()
        boxed = numbered | ~doubt
        colours = canvas.shades(values).to_rgba(np.where(doubt, 0, 0.65 * values.mean))
        drawn = ["dashed"] * bool((doubt & boxed).any()) + ["unshaded"] * (not boxed.all())
        key = canvas.doubt_notes(view, " or ".join(drawn))
        if not numbered.all():
            key.append(f"numbers for the {numbered.sum()} largest")
        readings, about = words.readings(values), view.record.description
        if about.generation is not None and about.text is not None:  # passages may have names
            readings = [
                reading if name.startswith(token) else f"{words.short(name)}: {reading}"
                for name, token, reading in zip(
                    view.names, about.text.tokens, readings, strict=True
                )
            ]
        return cls(doubt, boxed, numbered, colours, readings, key)


@dataclass(frozen=True)
class Cell:
    """A token, or as much of one as a line holds, or what lies between tokens."""

    text: str
    token: int | None
    line: int
    left: float
    width: float
    number: str = ""


def text(view: View, *, ax: Axes | None = None) -> Axes:
    source = view.record.description.text
    if source is None:
        raise TypeError("plot.text() needs a result of explain_text. Use plot.forest() here.")
    marks = Marks.of(view)
    cells = _lay_out(source, marks)
    beneath = np.zeros(cells[-1].line + 1)
    for cell in cells:
        beneath[cell.line] = max(beneath[cell.line], len(cell.number.splitlines()))
    tops = np.cumsum([0, *(BOX + LEADING + NUMBER * beneath)])
    own_figure = ax is None
    ax = canvas.axes(ax, 8, min(0.8 + tops[-1] * 7.8 / LINE, TALLEST))
    ax.set(xlim=(-0.3, LINE + 0.3), ylim=(tops[-1], -0.3))
    ax.set_axis_off()
    canvas.title(
        ax, _heading(view), [*_exchange(view), view.intervals, *view.notes, *marks.key], most=95
    )
    if own_figure:  # a notebook then shows the figure as HTML
        vars(ax.figure)["_repr_html_"] = partial(str, text_html(view))
        letter = min(7.8 / LINE, (TALLEST - 0.8) / tops[-1]) * 72
    else:
        room = np.array(ax.get_window_extent().size) * 72 / ax.figure.dpi
        letter = min(room[0] / LINE, room[1] / tops[-1], 7.2)
    fonts = ["monospace", *plt.rcParams["font.family"]]

    def write(cell: Cell, shown: str, down: float, scale: float, colour: str) -> None:
        ax.text(
            cell.left + cell.width / 2,
            tops[cell.line] + down,
            words.literal(shown),
            fontsize=0.99 * scale * letter / LETTER,
            fontfamily=fonts,
            color=colour,
            ha="center",
            va="baseline" if scale == 1 else "top",
            usetex=False,
            in_layout=False,
        )

    for cell in cells:
        boxed = cell.token is not None and marks.boxed[cell.token]
        if cell.token is not None and boxed:
            doubt = marks.in_doubt[cell.token]
            box = Rectangle(
                (cell.left, tops[cell.line]),
                cell.width,
                BOX,
                facecolor=tuple(marks.colours[cell.token]),
                edgecolor="black" if doubt else canvas.GREY,
                linestyle="--" if doubt else "-",
                linewidth=0.8 if doubt else 0.4 * marks.numbered[cell.token],
                gid="in doubt" if doubt else "settled",
            )
            ax.add_patch(box)
        write(cell, cell.text, 0.72 * BOX, 1, "black" if boxed else canvas.ink())
        if cell.number:
            write(cell, cell.number, BOX + 0.3, SMALL, canvas.ink())
    return ax


def _heading(view: View) -> str:
    if (generation := view.record.description.generation) is None:
        return "What each part of the text adds"
    if generation.is_whole:
        return "What each part of the context adds to the answer's log-probability"
    return f"What each part adds to the log-probability of “{words.short(generation.part, 32)}”"


def _exchange(view: View) -> list[str]:
    """A language model's question and answer, for a title."""
    about = view.record.description
    if about.generation is None:
        return []
    lines = {"Question": about.generation.question, "Answer": about.generation.answer}
    return [f"{name}: {words.short(line, 180)}" for name, line in lines.items() if line]


def _pieces(source: Text) -> Iterator[tuple[str, int | None]]:
    """Line breaks, runs of spaces and runs of anything else, each with its token if it has one."""
    edges = [0, *source.spans.ravel().tolist(), len(source.text)]
    for place, (start, stop) in enumerate(pairwise(edges)):
        token = place // 2 if place % 2 else None
        # A run that is longer than a line, as in a script without spaces, has to be broken.
        pieces = re.findall(rf"\n|[^\S\n]+|\S{{1,{LINE // 2 - 2}}}", source.text[start:stop])
        blank = token is not None and source.text[start:stop].isspace()
        yield from ((piece, token) for piece in (["\N{OPEN BOX}"] if blank else pieces))


def _lay_out(source: Text, marks: Marks) -> list[Cell]:
    """Lines break between words, also inside a token."""
    cells: list[Cell] = []
    line, left, space = 0, 0.0, False
    for piece, token in _pieces(source):
        if piece.isspace():
            space = True
            line, left = (line + 1, 0.0) if piece == "\n" and left else (line, left)
            continue
        last = cells[-1] if cells and token is not None and cells[-1].token == token else None
        if last is not None and last.line == line:
            longer = _cell(last.text + " " * space + piece, token, marks, bool(last.number))
            if last.left + longer.width <= LINE:
                cells[-1] = replace(longer, line=line, left=last.left)
                left, space = last.left + longer.width, False
                continue
            line, left = line + 1, 0.0
        cell = _cell(piece, token, marks, last is None)
        left += SPACE * (space and left > 0)
        # A token leaves room for the punctuation after it.
        if left and left + cell.width > LINE - 2 * (token is not None):
            line, left = line + 1, 0.0
        cells.append(replace(cell, line=line, left=left))
        left, space = left + cell.width, False
    return cells


def _cell(shown: str, token: int | None, marks: Marks, first: bool) -> Cell:
    """A token's number stands under its first cell, on two lines if that is narrow."""
    width = float(sum(map(_width, shown)))
    number = marks.readings[token] if token is not None and first and marks.numbered[token] else ""
    if SMALL * len(number) > width:
        number = number.replace(" ± ", "\n±").replace(" [", "\n[")
    width = max(width, SMALL * max(map(len, number.splitlines()), default=0))
    boxed = token is not None and bool(marks.boxed[token])
    return Cell(shown, token, 0, 0.0, width + 2 * MARGIN * boxed, number)


def _width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Cf"):
        return 0
    return 1 + (unicodedata.east_asian_width(character) in "WF")


def text_html(view: View) -> str:
    """Every token tells its value when pointed at. The user's text is escaped."""
    source = view.record.description.text
    assert source is not None
    marks, parts, end = Marks.of(view), [], 0
    for token, (start, stop) in enumerate(source.spans.tolist()):
        style, reading = "", escape(marks.readings[token])
        if marks.boxed[token]:
            edge = "1px dashed black" if marks.in_doubt[token] else "none"
            style = (
                f"background:{to_hex(marks.colours[token])};color:black;border:{edge};"
                f"border-radius:3px;padding:1px 2px"
            )
        between = source.text[end:start]
        parts.append("\n" if between == "\n\n" else escape(between))  # the lines are far apart
        parts.append(
            f'<span title="{reading}" style="{style}">{escape(source.text[start:stop])}</span>'
        )
        if marks.numbered[token]:
            parts.append(
                f'<sub style="white-space:nowrap;opacity:0.75;margin-left:2px">{reading}</sub>'
            )
        end = stop
    parts.append(escape(source.text[end:]))
    notes = escape(" · ".join([view.intervals, *view.notes, *marks.key]))
    # The classes keep MathJax from reading the user's dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:52em">'
        f"{_exchange_html(view)}<b>{escape(_heading(view))}</b><br><small>{notes}</small>"
        f'<p dir="auto" style="white-space:pre-wrap;line-height:2.1">{"".join(parts)}</p></div>'
    )


def _exchange_html(view: View) -> str:
    """A language model's question and answer, with the explained part of the answer marked."""
    if (generation := view.record.description.generation) is None:
        return ""
    answer, part = generation.answer, escape(generation.part)
    before, after = escape(answer[: generation.start]), escape(answer[generation.stop :])
    marked = escape(answer) if generation.is_whole else f"{before}<mark>{part}</mark>{after}"
    lines = {"Question": escape(generation.question or ""), "Answer": marked.strip()}
    return "".join(
        f'<p style="white-space:pre-wrap"><b>{name}</b> <span dir="auto">{line}</span></p>'
        for name, line in lines.items()
        if line
    )
