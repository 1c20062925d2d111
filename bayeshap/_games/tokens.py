"""Where a text's words, sentences, lines and paragraphs start and stop."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np

Span = tuple[int, int]

# Matched against one `_kind` for each character: a word or number, an ideograph, a flag, an emoji.
_WORD = re.compile(r"[ad](?:[admz]|'(?=[ad])|(?<=d)\.(?=d))*|im*|ff|sm*(?:zsm*)*")
_CLOSERS = "\"')\\]\u201d\u2019\u00bb\u300d\u300f\uff09"
_BLANK_LINE = r"\n[^\S\n]*\n"
_SENTENCE_END = re.compile(
    rf"[.!?\u2026\u0964\u061f]+[{_CLOSERS}]*(?=\s)|[\u3002\uff01\uff1f]+[{_CLOSERS}]*"
    rf"|{_BLANK_LINE}|\n(?=[^\S\n]*(?:[-*\u2022]|\d+[.)])\s)"  # or a paragraph or a list item
)
# A full stop after these ends no sentence: titles and the like, initials, and a list's numbers.
_ABBREVIATION = re.compile(
    r"(?:\b(?:(?i:mrs?|dr|prof|vs|cf|e\.g|i\.e|et al|approx)|Ms|St|Mt|Figs?|Eq|[A-HJ-Z])"
    r"|(?:^|\n)[^\S\n]*\d{1,2})\Z"
)
# After these, a full stop ends a sentence only if a capital follows.
_MAY_GO_ON = re.compile(
    r"\b(?:etc|Inc|Ltd|Co|Corp|No|Jr|Vol|Art|Sec|Ref|Ave|pp?|\w\.\w"
    r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri)\Z"
)


def find_tokens(text: str, tokens: Any) -> list[Span]:
    """`tokens` is the user's option."""
    if tokens is None:
        return words(text)
    if isinstance(tokens, str) and tokens in _UNITS:
        return list(_between(text, _UNITS[tokens](text)))
    return _locate(text, tokens(text) if callable(tokens) else tokens)


def words(text: str) -> list[Span]:
    return [word.span() for word in _WORD.finditer("".join(map(_kind, text)))]


def _sentence_ends(text: str) -> Iterator[int]:
    for end in _SENTENCE_END.finditer(text):
        mark, before = end.group(), text[max(end.start() - 12, 0) : end.start()]
        after = text[end.end() : end.end() + 8].lstrip()[:1]
        # Where a text uses capitals at all, a sentence does not start without one.
        goes_on = (after.islower() and not text.islower() and mark != ".") or (
            (after.islower() or after.isdigit()) and _MAY_GO_ON.search(before)
        )
        if mark[0] == "\n" or not (goes_on or (mark == "." and _ABBREVIATION.search(before))):
            yield end.end()


def _ends_of(pattern: str) -> Callable[[str], Iterable[int]]:
    return lambda text: (end.end() for end in re.finditer(pattern, text))


_UNITS: dict[str, Callable[[str], Iterable[int]]] = {
    "sentences": _sentence_ends,
    "lines": _ends_of(r"[\r\n]"),
    "paragraphs": _ends_of(_BLANK_LINE),
}


def _between(text: str, ends: Iterable[int]) -> Iterator[Span]:
    """The stretches between those ends, without the space around them."""
    start = 0
    for stop in (*ends, len(text)):
        piece = text[start:stop]
        if piece.strip():
            yield stop - len(piece.lstrip()), start + len(piece.rstrip())
        start = stop


def _kind(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] == "M" or "\U0001f3fb" <= character <= "\U0001f3ff":  # accents, skin tones
        return "m"
    if category[0] == "L" or character == "_":
        unspaced = unicodedata.name(character, "").startswith(("CJK", "HIRAGANA", "KATAKANA"))
        return "i" if unspaced else "a"
    if category[0] == "N":
        return "d"
    if category == "So":
        return "f" if "\U0001f1e6" <= character <= "\U0001f1ff" else "s"
    for kind, members in (("'", "'\u2019-"), (".", ".,:"), ("z", "\u200c\u200d")):
        if character in members:
            return kind
    return " "


def _locate(text: str, tokens: Any) -> list[Span]:
    """Where the user's tokens stand. Empty ones, such as a tokenizer's markers, are no tokens."""
    if isinstance(tokens, str) or not isinstance(tokens, Iterable):
        raise TypeError(
            "tokens must be a list of strings or of (start, stop) offsets, a function from the "
            "text to such a list, or 'sentences', 'lines' or 'paragraphs'. The default is words."
        )
    spans, end = [], 0
    for token in tokens:
        if isinstance(token, str):
            start = text.find(token, end)
            stop = start + len(token)
            if start < 0:
                raise ValueError(
                    f"The token {token!r} is not in the text after position {end}. Tokens must "
                    f"be pieces of the text, in order. For a tokenizer that changes them, pass "
                    f"offsets: tokenizer(text, return_offsets_mapping=True)['offset_mapping']."
                )
        elif np.shape(token) == (2,) and all(isinstance(at, Integral) for at in token):
            start, stop = map(int, token)
            if start != stop and not end <= start < stop <= len(text):
                raise ValueError(
                    f"The offsets {(start, stop)} must lie between {end}, where the token before "
                    f"ends, and {len(text)}. Give them in order, and join those that overlap."
                )
        else:
            raise TypeError(f"A token must be a string or (start, stop) offsets, not {token!r}.")
        if start != stop:
            spans.append((start, stop))
            end = stop
    return spans
