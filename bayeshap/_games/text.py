"""A text as a game: its words are the players."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.types import Bools, Ints
from bayeshap._games.plain import PlainProblem

# Matched against one `_kind` for each character: a word or number, an ideograph, a flag, an emoji.
_WORD = re.compile(r"[ad](?:[admz]|'(?=[ad])|(?<=d)\.(?=d))*|im*|ff|sm*(?:zsm*)*")


@dataclass(frozen=True)
class TextProblem(PlainProblem):
    """v(S) is the prediction for the text with the tokens outside S deleted, or masked."""

    text: str
    spans: Ints  # (tokens, 2) where each starts and stops, in order and without overlap
    mask: str | None

    @property
    def batch_size(self) -> int:
        return 64  # a transformer's memory grows with the batch times the length squared

    @property
    def data(self) -> list[str]:
        return [self.text[start:stop] for start, stop in self.spans]

    @cached_property
    def _pieces(self) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
        """Each token with what stands before it: if it is kept, and if it is removed."""
        kept, removed, end = [], [], 0
        for start, stop in self.spans.tolist():
            before, end = self.text[end:start], stop
            kept.append(before + self.text[start:stop])
            if self.mask is not None:
                removed.append(before + self.mask)
            elif self.text[stop : stop + 1].isalnum():  # the rest of a word still needs the space
                removed.append(before)
            else:
                removed.append(before.removesuffix(" "))
        return np.array(kept, object), np.array(removed, object)

    def inputs(self, coalitions: Bools) -> list[str]:
        tail = self.text[self.spans[-1, 1] :]
        texts = ["".join(row) + tail for row in np.where(coalitions, *self._pieces).tolist()]
        if self.mask is None and not self.text.startswith(" "):
            return [text.lstrip(" ") for text in texts]
        return texts


def text_problem(text: Any, tokens: Any, mask: Any) -> TextProblem:
    if not isinstance(text, str):
        raise TypeError(
            f"text must be one string, not {type(text).__name__}. Explain several texts one at "
            f"a time. To choose the tokens, pass them too: tokens=[...]."
        )
    if not isinstance(mask, str | None):
        raise TypeError(f"mask must be a string such as '[MASK]', or None to delete, not {mask!r}.")
    if tokens is None:
        spans = [word.span() for word in _WORD.finditer("".join(map(_kind, text)))]
    else:
        spans = _locate(text, tokens(text) if callable(tokens) else tokens)
    if not spans:
        raise ValueError(
            f"The text {text[:40]!r} has no {'words' if tokens is None else 'tokens'} to "
            f"explain. Pass a longer text, or name its parts with tokens=[...]."
        )
    names = _distinct([text[start:stop] for start, stop in spans])
    return TextProblem(names, str(text), np.array(spans), mask)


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


def _locate(text: str, tokens: Any) -> list[tuple[int, int]]:
    """Where the user's tokens stand. Empty ones, such as a tokenizer's markers, are no tokens."""
    if isinstance(tokens, str) or not isinstance(tokens, Iterable):
        raise TypeError(
            "tokens must be a list of strings or of (start, stop) offsets, or a function from "
            "the text to such a list."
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


def _distinct(tokens: Sequence[str]) -> tuple[str, ...]:
    """A repeated token is numbered: 'the (1)', 'the (2)'."""
    counts, numbers, names = Counter(tokens), Counter[str](), []
    for token in tokens:
        name = token
        while counts[token] > 1 and name in counts:
            numbers[token] += 1
            name = f"{token} ({numbers[token]})"
        names.append(name)
    return tuple(names)
