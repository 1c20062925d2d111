"""A text as HTML, with each token shaded by its value."""

from __future__ import annotations

from html import escape

from matplotlib.colors import to_hex

from bayeshap._games.text import TextProblem
from bayeshap._plots.marks import HEADING, Marks
from bayeshap._plots.view import View


def text_html(view: View) -> str:
    """Every token tells its value when pointed at. The user's text is escaped."""
    problem = view.record.problem
    assert isinstance(problem, TextProblem)
    marks, parts, end = Marks.of(view), [], 0
    for token, (start, stop) in enumerate(problem.spans.tolist()):
        style, reading = "", escape(marks.readings[token])
        if marks.boxed[token]:
            edge = "1px dashed black" if marks.in_doubt[token] else "none"
            style = (
                f"background:{to_hex(marks.colours[token])};color:black;border:{edge};"
                f"border-radius:3px;padding:1px 2px"
            )
        parts.append(escape(problem.text[end:start]))
        parts.append(
            f'<span title="{reading}" style="{style}">{escape(problem.text[start:stop])}</span>'
        )
        if marks.numbered[token]:
            parts.append(f'<sub style="white-space:nowrap;opacity:0.75">{reading}</sub>')
        end = stop
    parts.append(escape(problem.text[end:]))
    notes = escape(" · ".join([view.intervals, *view.notes, *marks.key]))
    # The classes keep MathJax from reading the user's dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:52em">'
        f"<b>{HEADING}</b><br><small>{notes}</small>"
        f'<p dir="auto" style="white-space:pre-wrap;line-height:2.1">{"".join(parts)}</p></div>'
    )
