"""A text as a game: its words are the players."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeshap._core.checks import require_few_players
from bayeshap._core.types import Bools, Ints
from bayeshap._games.plain import PlainProblem
from bayeshap._games.tokens import Span, find_tokens, words

_RUN_WITH_A_WORD = re.compile(r"\S*\w")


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

    def inputs(self, coalitions: Bools) -> list[str]:
        make = self._without if self.mask is None else self._masked
        return [make(kept) for kept in coalitions]

    def _masked(self, kept: Bools) -> str:
        """A space keeps a mask from joining two words that the text had apart."""
        pieces, end = [], 0  # each with the place where it starts in the text
        for start, stop in self.spans[~kept].tolist():
            pieces += [(end, self.text[end:start]), (start, self.mask or "")]
            end = stop
        text, apart = "", False
        for start, piece in (*pieces, (end, self.text[end:])):
            apart |= start in self._tight_ends
            if piece:
                text += " " * (apart and _one_word(text, piece)) + piece
                apart = False
        return text

    @cached_property
    def _tight_ends(self) -> set[int]:
        """Where two of the text's words meet with nothing between them, as beside an emoji."""
        found = words(self.text)
        return {start for start, _ in found} & {stop for _, stop in found}

    def _without(self, kept: Bools) -> str:
        """A space stands in for what was deleted, wherever the two sides would else be one word."""
        cuts: list[Span] = []
        for start, stop in self._cuts[~kept].tolist():
            cuts.append((cuts.pop()[0] if cuts and cuts[-1][1] == start else start, stop))
        starts = [0, *(stop for _, stop in cuts)]
        text = self.text[starts[-1] :]
        for before, (start, stop) in zip(starts[-2::-1], cuts[::-1], strict=True):
            left = self.text[before:start]
            text = left + " " * self._would_glue(left, self.text[start:stop], text) + text
        return text if self.text.startswith(" ") else text.lstrip(" ")

    @cached_property
    def _cuts(self) -> Ints:
        """(tokens, 2) each with a space before it, unless the rest of a word needs that."""
        cuts, end = [], 0
        for start, stop in self.spans.tolist():
            spaced = start > end and self.text[start - 1] == " "
            cuts.append((start - (spaced and not self.text[stop : stop + 1].isalnum()), stop))
            end = stop
        return np.array(cuts)

    def _would_glue(self, left: str, gone: str, right: str) -> bool:
        if not left[-1:].strip() or not right[:1].strip():
            return False
        if gone.split() != [gone] and _RUN_WITH_A_WORD.match(right):
            return True
        if self._is_sequence and gone.isalnum() and gone.isascii():
            return False
        return _one_word(left, right)

    @cached_property
    def _is_sequence(self) -> bool:
        """Whether the tokens are letters or k-mers of one run, as of DNA, which has no spaces."""
        lengths = np.diff(self.spans)
        return len(self.text.split()) == 1 and bool(np.median(lengths) == 1 or not np.ptp(lengths))


def _one_word(left: str, right: str) -> bool:
    """Whether a word would span the place where they meet."""
    seam = len(left[-2:])
    return any(start < seam < stop for start, stop in words(left[-2:] + right[:2]))


def text_problem(text: Any, tokens: Any, mask: Any) -> TextProblem:
    if not isinstance(text, str):
        raise TypeError(
            f"text must be a string or a list of strings, and this one is {type(text).__name__}."
        )
    if not isinstance(mask, str | None):
        raise TypeError(f"mask must be a string such as '[MASK]', or None to delete, not {mask!r}.")
    spans = find_tokens(text, tokens)
    if not spans:
        raise ValueError(
            f"The text {text[:40]!r} has no {'words' if tokens is None else 'tokens'} to "
            f"explain. Pass a longer text, or name its parts with tokens=[...]."
        )
    require_few_players(len(spans))
    names = _distinct([text[start:stop] for start, stop in spans])
    return TextProblem(names, str(text), np.array(spans), mask)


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
