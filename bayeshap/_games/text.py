"""A text as a game: how it is cut into tokens, which are the players, and how they are removed."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from bayeshap._core.checks import require_few_players
from bayeshap._core.types import Bools, Ints
from bayeshap._games.description import Description, Text
from bayeshap._games.plain import PlainProblem
from bayeshap._models.model import Outputs

_RUN_WITH_A_WORD = re.compile(r"\S*\w")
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


@dataclass(frozen=True)
class TextProblem(PlainProblem):
    """v(S) is the prediction for the text with the tokens outside S deleted, or masked."""

    text: str
    spans: Ints  # (tokens, 2) where each starts and stops, in order and without overlap
    mask: str | None
    query: str | None = None  # a first text, which the model gets in a pair with each input
    # (n, 2) the parts that `finer` has cut, in the order of their cutting. Once none of a part's
    # tokens is left, its punctuation goes too, so the coarser game is a restriction of this one.
    coarser: Ints | None = None

    @property
    def batch_size(self) -> int:
        return 64  # a transformer's memory grows with the batch times the length squared

    def describe(self, outputs: Outputs) -> Description:
        return replace(super().describe(outputs), kind="text", text=Text(self.text, self.spans))

    def inputs(self, coalitions: Bools) -> list[Any]:
        make = self._without if self.mask is None else self._masked
        texts = [make(kept) for kept in coalitions]
        return texts if self.query is None else [(self.query, text) for text in texts]

    def can_cut(self, token: int) -> bool:
        return len(self._pieces(token)) > 1

    def finer(self, tokens: Sequence[int]) -> Self:
        """The problem with those tokens cut one step finer. The others keep their names."""
        own = self.spans.tolist()
        pieces = {token: self._pieces(token) for token in sorted(tokens)}
        texts = [self.text[start:stop] for cut in pieces.values() for start, stop in cut]
        others = [name for token, name in enumerate(self.names) if token not in pieces]
        new, names = iter(distinct_names(texts, others)), list[str]()
        spans: list[tuple[int, int]] = []
        for token, name in enumerate(self.names):
            spans += pieces.get(token, [own[token]])
            names += [next(new) for _ in pieces[token]] if token in pieces else [name]
        require_few_players(len(names))
        earlier = [] if self.coarser is None else self.coarser.tolist()
        coarser = np.array([*earlier, *(own[token] for token in pieces)])
        return replace(self, names=tuple(names), spans=np.array(spans), coarser=coarser)

    def _pieces(self, token: int) -> list[Span]:
        """The token's paragraphs if it has several, or else its sentences, lines or words."""
        start, stop = self.spans[token].tolist()
        for unit in ("paragraphs", "sentences", "lines", "words"):
            if len(pieces := find_tokens(self.text[start:stop], unit)) > 1:
                break
        return [(start + first, start + last) for first, last in pieces]

    def _gone(self, kept: Bools) -> list[list[int]]:
        """The spans to remove, in order: the tokens, or a coarser part that has none left."""
        spans, gone = self.spans.copy(), ~kept
        for part in () if self.coarser is None else self.coarser[::-1]:
            first, stop = self.spans[:, 0].searchsorted(part)
            if not kept[first:stop].any():
                spans[first], gone[first + 1 : stop] = part, False
        listed: list[list[int]] = spans[gone].tolist()
        return listed

    def _masked(self, kept: Bools) -> str:
        """The text with tokens masked. A space is added where two words would otherwise join."""
        pieces, end = [], 0  # each with the place where it starts in the text
        for start, stop in self._gone(kept):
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
        """The text with tokens deleted. A space is left where two words would otherwise join."""
        cuts: list[Span] = []
        for own_start, stop in self._gone(kept):
            start = self._cut_starts[own_start, stop]
            cuts.append((cuts.pop()[0] if cuts and cuts[-1][1] == start else start, stop))
        starts = [0, *(stop for _, stop in cuts)]
        text = self.text[starts[-1] :]
        for before, (start, stop) in zip(starts[-2::-1], cuts[::-1], strict=True):
            left = self.text[before:start]
            text = left + " " * self._would_glue(left, self.text[start:stop], text) + text
        return text if self.text.startswith(" ") else text.lstrip(" ")

    @cached_property
    def _cut_starts(self) -> dict[Span, int]:
        """Where the deletion of each token or coarser part starts."""
        return self._with_spaces()

    def _with_spaces(self) -> dict[Span, int]:
        """A span takes the space before it along, unless it is only the start of a word."""
        starts, stops = {}, set(self.spans[:, 1].tolist())
        coarser = [] if self.coarser is None else self.coarser.tolist()
        for start, stop in (*self.spans.tolist(), *coarser):
            spaced = start > 0 and start not in stops and self.text[start - 1] == " "
            starts[start, stop] = start - (spaced and not self.text[stop : stop + 1].isalnum())
        return starts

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


def text_problem(text: Any, tokens: Any, mask: Any, query: Any = None) -> TextProblem:
    if not isinstance(text, str):
        raise TypeError(
            f"text must be a string or a list of strings, and this one is {type(text).__name__}."
        )
    if not isinstance(mask, str | None):
        raise TypeError(f"mask must be a string such as '[MASK]', or None to delete, not {mask!r}.")
    if not isinstance(query, str | None):
        raise TypeError(f"query must be one string, not a {type(query).__name__}.")
    spans = find_tokens(text, tokens)
    if not spans:
        raise ValueError(
            f"The text {text[:40]!r} has no {'words' if tokens is None else 'tokens'} to "
            f"explain. Pass a longer text, or name its parts with tokens=[...]."
        )
    require_few_players(len(spans))
    names = distinct_names([text[start:stop] for start, stop in spans])
    return TextProblem(names, str(text), np.array(spans), mask, query and str(query))


def distinct_names(tokens: Sequence[str], taken: Sequence[str] = ()) -> tuple[str, ...]:
    """A token that is repeated, or is a name already `taken`, is numbered: 'the (1)', 'the (2)'."""
    counts, numbers, names = Counter([*tokens, *taken]), Counter[str](), []
    for token in tokens:
        name = token
        while counts[token] > 1 and name in counts:
            numbers[token] += 1
            name = f"{token} ({numbers[token]})"
        names.append(name)
    return tuple(names)


def find_tokens(text: str, tokens: Any) -> list[Span]:
    """`tokens` is the user's option."""
    if tokens is None or (isinstance(tokens, str) and tokens == "words"):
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
            "text to such a list, or 'words', 'sentences', 'lines' or 'paragraphs'."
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
