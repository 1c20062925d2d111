"""A language model's answer as a game: the parts of its context are the players."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from string import Formatter
from typing import Any, Self

import numpy as np

from bayeshap._core.checks import listing, require_few_players
from bayeshap._core.query import UserFunction
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.description import Description, Generation
from bayeshap._games.text import Span, TextProblem, distinct_names, text_problem
from bayeshap._models.language import FixedAnswer, Prompt, language_model
from bayeshap._models.model import Outputs

SEPARATOR = "\n\n"  # between passages
CHAT_TEMPLATE = "{context}\n\nQuestion: {question}"
PLAIN_TEMPLATE = CHAT_TEMPLATE + "\nAnswer:"


@dataclass(frozen=True, kw_only=True)
class GenerationProblem(TextProblem):
    """v(S) is the log-probability of a fixed answer, with the context's parts outside S deleted.

    The model gives it by token. The game takes the sum, and a run keeps every token's, so that
    any part of the answer can be explained later.
    """

    question: str | None
    template: str | UserFunction
    chat: bool  # whether the template gives the user's message, and not the whole prompt
    answer: FixedAnswer
    passages: Ints | None = None  # (passages, 2) where each stands in the text, if given apart
    # (outputs, 2) each output's first token and the one after its last. None for the whole answer.
    explained: Ints | None = None

    def describe(self, outputs: Outputs) -> Description:
        part = (0, len(self.answer.text))
        if self.explained is not None and self.answer.offsets is not None:
            offsets = self.answer.offsets[self.explained.min() : self.explained.max()]
            shown = self.answer.text[offsets.min() : offsets.max()]
            part = (int(offsets.max()) - len(shown.lstrip()), int(offsets.max()))
        generation = Generation(self.question, self.answer.text, *part)
        quoted = repr(generation.part[:60] + "..." * (len(generation.part) > 60))
        # `ends` is a format string, so the answer's own braces are doubled.
        what = "the answer" if generation.is_whole else re.sub("[{}]", r"\g<0>\g<0>", quoted)
        ends = f"Log-probability of {what}: {{}} with no context, {{}} with all of it."
        return replace(
            super().describe(outputs), output_names=None, generation=generation, ends=ends
        )

    def model_from(self, given: Any, noisy: bool) -> Any:
        return language_model(given, noisy).scorer(self.answer)

    def values(self, answers: Floats) -> Floats:
        ranges = [(0, None)] if self.explained is None else self.explained.tolist()
        return np.column_stack([answers[:, first:stop].sum(axis=1) for first, stop in ranges])

    def inputs(self, coalitions: Bools) -> list[Prompt]:
        return [self.prompt(self._context(kept)) for kept in coalitions]

    def prompt(self, context: str) -> Prompt:
        if isinstance(self.template, str):
            text = self.template.format(context=context, question=self.question)
            return [{"role": "user", "content": text}] if self.chat else text
        prompt = self.template(context, self.question)
        if isinstance(prompt, str):
            return prompt
        messages = list(prompt) if isinstance(prompt, Sequence) else []
        if not messages or not all(isinstance(m, Mapping) and "role" in m for m in messages):
            raise TypeError(
                f"template must return a string, or a list of chat messages such as "
                f"{{'role': 'user', 'content': ...}}, and it returned a {type(prompt).__name__}."
            )
        return [dict(message) for message in messages]

    def _context(self, kept: Bools) -> str:
        context = self._without(kept)
        if self.passages is not None and self.passages[0].tolist() in self._gone(kept)[:1]:
            return context.removeprefix(SEPARATOR)
        return context

    @cached_property
    def _cut_starts(self) -> dict[Span, int]:
        """A passage takes the separator before it along."""
        passages = () if self.passages is None else self.passages.tolist()
        own = {(start, stop): max(start - len(SEPARATOR), 0) for start, stop in passages}
        return self._with_spaces() | own

    def of_spans(self, spans: Sequence[Span], n_tokens: int) -> Self:
        """The problem with an output for each span of the answer: the tokens that overlap it."""
        answer = self.answer
        offsets = answer.offsets if answer.offsets is not None else _guessed(answer.text, n_tokens)
        if len(offsets) != n_tokens:
            raise ValueError(
                f"The answer has {len(offsets):,} pieces, and the model gave {n_tokens:,} "
                f"log-probabilities for each prompt. It must give one for each piece."
            )
        ranges = []
        for start, stop in spans:
            tokens = np.flatnonzero((offsets[:, 0] < stop) & (offsets[:, 1] > start))
            if not len(tokens):
                raise ValueError(f"No token of the answer lies in {answer.text[start:stop]!r}.")
            ranges.append((tokens[0], tokens[-1] + 1))
        return replace(self, answer=replace(answer, offsets=offsets), explained=np.array(ranges))


def _guessed(answer: str, n_tokens: int) -> Ints:
    """The offsets of a scoring function's tokens, where their number leaves only one reading."""
    for pattern in (r"\S+", r"\w+|[^\w\s]", r"(?s)."):
        spans = [token.span() for token in re.finditer(pattern, answer)]
        if len(spans) == n_tokens:
            return np.array(spans)
    what = "one in all" if n_tokens == 1 else f"{n_tokens:,}, for tokens that are not known"
    raise ValueError(
        f"A part of the answer needs a log-probability for each token, and the scoring function "
        f"gave {what}. Let it return one for each word of the answer, or one for each token with "
        f"answer= as the list of those tokens."
    )


def find_part(answer: str, part: Any) -> Span:
    """Where the user's part stands in the answer."""
    if not isinstance(part, str):
        if np.shape(part) != (2,) or not all(isinstance(at, Integral) for at in part):
            raise TypeError(f"part must be a text or (start, stop) offsets, not {part!r}.")
        if not 0 <= part[0] < part[1] <= len(answer):
            raise ValueError(
                f"The offsets {tuple(part)} must rise, between 0 and {len(answer)}. They count "
                f"the characters of result.answer."
            )
        return int(part[0]), int(part[1])
    pattern = re.escape(part)
    as_words = [found.span() for found in re.finditer(rf"(?<!\w){pattern}(?!\w)", answer)]
    places = as_words or [found.span() for found in re.finditer(pattern, answer)]
    if not part or not places:
        raise ValueError(f"{part!r} is not in the answer, which is {answer!r}.")
    if len(places) > 1:
        raise ValueError(
            f"{part!r} is in the answer {len(places)} times. Pass the offsets of one: "
            f"{listing(places, 8)}."
        )
    return places[0]


def generation_problem(
    model: Any,
    context: Any,
    question: Any,
    answer: Any,
    template: Any,
    tokens: Any,
    names: Sequence[str] | None,
    noisy: bool,
) -> GenerationProblem:
    """The model is asked for its answer, unless that is given, once all else is checked."""
    language = language_model(model, noisy)
    if not isinstance(question, str | None):
        raise TypeError(f"question must be a string, not a {type(question).__name__}.")
    is_text = isinstance(context, str)
    parts = text_problem(context, tokens, None) if is_text else _passages(context, tokens)
    text, offsets = _given_answer(answer)
    chat = template is None and language.has_chat_template
    usual = "{context}" if question is None else CHAT_TEMPLATE if chat else PLAIN_TEMPLATE
    problem = GenerationProblem(
        parts.names if names is None else _checked_names(names, len(parts.names)),
        parts.text,
        parts.spans,
        None,
        question=question and str(question),
        template=usual if template is None else _checked_template(template, question),
        chat=chat,
        answer=FixedAnswer(""),
        passages=None if is_text else parts.spans,
    )
    spaced = template is None and not chat
    fixed = language.fixed_answer(problem.prompt(parts.text), text, spaced)
    return replace(problem, answer=replace(fixed, offsets=offsets) if fixed.ids is None else fixed)


def _passages(context: Any, tokens: Any) -> TextProblem:
    if isinstance(context, Set | bytes) or hasattr(context, "columns") or not np.iterable(context):
        raise TypeError(
            f"context must be a text, or a list or mapping of passages, not a "
            f"{type(context).__name__}."
        )
    if not (isinstance(tokens, str) and tokens == "sentences"):
        raise ValueError(
            "tokens= cuts one text, and each passage is already a player. Join the passages into "
            "one text, or cut the leading ones finer with result.zoom(model)."
        )
    keyed = list(context.items()) if hasattr(context, "items") else [(t, t) for t in context]
    for _, passage in keyed:
        if not isinstance(passage, str):
            raise TypeError(
                f"Each passage must be a string, and one is a {type(passage).__name__}. Pass "
                f"their texts, and put chat messages in a template function."
            )
    if not any(passage.strip() for _, passage in keyed):
        raise ValueError("context has no text. Give at least one passage.")
    require_few_players(len(keyed))
    lengths = np.array([len(passage) for _, passage in keyed])
    stops = np.cumsum(lengths + len(SEPARATOR)) - len(SEPARATOR)
    text = SEPARATOR.join(passage for _, passage in keyed)
    names = distinct_names([str(key) for key, _ in keyed])
    return TextProblem(names, text, np.column_stack([stops - lengths, stops]), None)


def _given_answer(answer: Any) -> tuple[str | None, Ints | None]:
    """Its text, and the offsets of its tokens if it came as a list of them."""
    if answer is None:
        return None, None
    pieces = [answer] if isinstance(answer, str) or not isinstance(answer, Iterable) else [*answer]
    if isinstance(answer, Mapping | Set) or not all(isinstance(one, str) for one in pieces):
        raise TypeError(f"answer must be a string, or the list of its tokens, not {answer!r}.")
    if not "".join(pieces).strip():
        raise ValueError("answer is empty. Give the text whose log-probability is explained.")
    edges = np.cumsum([0, *map(len, pieces)])
    offsets = None if isinstance(answer, str) else np.column_stack([edges[:-1], edges[1:]])
    return "".join(pieces), offsets


def _checked_names(names: Sequence[str], count: int) -> tuple[str, ...]:
    texts = tuple(map(str, names))
    if isinstance(names, str) or not len(set(texts)) == len(texts) == count:
        raise ValueError(f"feature_names must be {count} distinct names, one for each part.")
    return texts


def _checked_template(template: Any, question: str | None) -> str | UserFunction:
    if callable(template):
        return UserFunction("template", template)
    if not isinstance(template, str):
        raise TypeError(
            f"template must be a string with {{context}} and {{question}}, or a function of "
            f"both, not a {type(template).__name__}."
        )
    wanted = {"context"} if question is None else {"context", "question"}
    try:
        fields = {field for _, field, _, _ in Formatter().parse(template) if field is not None}
    except ValueError:  # a lone brace
        fields = {"{"}
    if fields != wanted:
        needs = "{context}, and no {question} unless you pass one"
        raise ValueError(
            f"template must have {needs if question is None else '{context} and {question}'}. "
            f"Write any other brace twice, as for str.format."
        )
    return str(template)
