"""Language models: the log-probability of a fixed answer, for each of a list of prompts."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, update_wrapper
from itertools import takewhile
from typing import Any

import numpy as np

from bayeshap._core.checks import warn
from bayeshap._core.types import Floats, Ints
from bayeshap._models.each import Each
from bayeshap._models.estimators import is_a
from bayeshap._models.networks import require_evaluation_mode

Prompt = str | list[dict[str, Any]]  # a text, or chat messages

LONGEST_ANSWER = 256  # tokens, unless the model's own `max_new_tokens` says otherwise
MOST_TOKENS = 4096  # in one forward pass, with the padding
MOST_LOGITS = 2**26  # held at once
MOST_PADDING = 0.15  # of a prompt's length
# The shortest shared prefix whose cache is reused, in tokens and as a share of the mean prompt.
# `python -m benchmarks.language cache` measures where that starts to pay.
SHORTEST_PREFIX, LEAST_SHARE = 16, 0.15


@dataclass(frozen=True)
class FixedAnswer:
    """The answer whose log-probability is explained."""

    text: str
    offsets: Ints | None = None  # (tokens, 2) where each token stands in the text, if known
    ids: Ints | None = None  # (tokens,) for a Hugging Face model


def language_model(model: Any, noisy: bool) -> Network | ScoringFunction:
    """From any of the forms that `explain_generation` takes."""
    if is_a(model, "transformers", "Pipeline"):
        return Network(model.model, model.tokenizer, noisy, _longest_answer(model))
    if isinstance(model, tuple | list) and len(model) == 2:
        network, tokenizer = model[::-1] if hasattr(model[1], "generate") else model
        return Network(network, tokenizer, noisy, None)
    if is_a(model, "transformers") or is_a(model, "torch", "Module"):
        raise TypeError("A network needs its tokenizer. Pass model=(network, tokenizer).")
    if not callable(model):
        raise TypeError(
            f"model must be a Hugging Face generation pipeline, a (network, tokenizer) pair, or a "
            f"function score(prompts, answer), not {type(model).__name__}."
        )
    return ScoringFunction(model)


def _longest_answer(pipeline: Any) -> int | None:
    """The pipeline's `max_new_tokens`, which each version of transformers keeps elsewhere."""
    held = vars(pipeline)
    usual = getattr(held.get("generation_config"), "max_new_tokens", None)
    given = held.get("_generate_kwargs", {}) | held["_forward_params"]
    longest: int | None = given.get("max_new_tokens", usual)
    return longest


class ScoringFunction:
    """The user's own `score(prompts, answer)`, or `each` of a function of one prompt."""

    has_chat_template = False

    def __init__(self, score: Callable[..., Any]) -> None:
        self.score = score

    def fixed_answer(self, prompt: Prompt, answer: str | None, spaced: bool) -> FixedAnswer:
        if answer is None:
            raise ValueError("A scoring function can't generate. Pass the model's answer=.")
        return FixedAnswer(answer)

    def scorer(self, fixed: FixedAnswer) -> Callable[[list[Prompt]], Any]:
        score = self.score
        if not isinstance(score, Each):
            return _named(partial(_with_answer, score, fixed.text), score)
        if not _takes_two(score.function):  # it knows its answer
            return score
        one = partial(_with_answer, score.function, fixed.text)
        return Each(one, score.concurrency, score.retries)


def _with_answer(score: Callable[..., Any], answer: str, prompts: Any) -> Any:
    return score(prompts, answer)


def _takes_two(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind("prompt", "answer")
    except TypeError:
        return False
    return True


def _named(scorer: Callable[..., Any], model: Any) -> Callable[..., Any]:
    """The scorer under the model's name, which a result's settings show."""
    named = model if hasattr(model, "__qualname__") else type(model)
    return update_wrapper(scorer, named, ("__module__", "__qualname__"), ())


def _in_common(sequences: Sequence[Sequence[Any]]) -> int:
    """The length of the prefix that they all share."""
    alike = takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))
    return sum(1 for _ in alike)


class Network:
    """A causal or encoder-decoder model of Hugging Face, which runs on its own device."""

    def __init__(self, network: Any, tokenizer: Any, noisy: bool, longest: int | None) -> None:
        if not (hasattr(network, "can_generate") and network.can_generate()):
            raise TypeError(
                f"A {type(network).__name__} generates no text. Load the model with "
                f"AutoModelForCausalLM or AutoModelForSeq2SeqLM, or use explain_text for a "
                f"classifier."
            )
        if not hasattr(tokenizer, "decode"):
            raise TypeError(
                f"Pass model=(network, tokenizer). A {type(tokenizer).__name__} is no tokenizer."
            )
        if not noisy:
            require_evaluation_mode(network)
        self.network, self.tokenizer = network, getattr(tokenizer, "tokenizer", tokenizer)
        self.longest = longest or network.generation_config.max_new_tokens or LONGEST_ANSWER
        self.causal = not network.config.is_encoder_decoder
        self.has_chat_template = bool(self.tokenizer.chat_template)
        self._options = set(inspect.signature(network.forward).parameters)
        # transformers has renamed it.
        self._cache_option = "cache" if "cache" in self._options else "past_key_values"
        config = network.config.get_text_config()
        self.vocabulary = int(config.vocab_size)
        self.window = getattr(config, "max_position_embeddings", None) or 0
        self.window = self.window if self.window > 0 else self.tokenizer.model_max_length

    def fixed_answer(self, prompt: Prompt, answer: str | None, spaced: bool) -> FixedAnswer:
        """The greedy answer to the prompt, or else the tokens of the given one.

        If `spaced`, a space may be needed between the prompt and a given answer.
        """
        fixed = self._greedy(prompt) if answer is None else self._given(prompt, answer, spaced)
        assert fixed.ids is not None
        self._require_room(len(self._encoded(prompt)), len(fixed.ids))
        return fixed

    def scorer(self, fixed: FixedAnswer) -> Callable[[list[Prompt]], Any]:
        if fixed.ids is None:
            raise ValueError(
                "This is not the model that was explained, which was a scoring function."
            )
        return _named(partial(self.log_probabilities, fixed.ids.tolist()), self.network)

    def _text(self, prompt: Prompt) -> str:
        if isinstance(prompt, str):
            return prompt
        if not self.has_chat_template:
            raise ValueError(
                "The template gave chat messages, and this tokenizer has no chat template. "
                "Return the prompt as a string."
            )
        begun = prompt[-1]["role"] == "assistant"
        text: str = self.tokenizer.apply_chat_template(
            prompt, tokenize=False, add_generation_prompt=not begun, continue_final_message=begun
        )
        return text

    def _encoded(self, prompt: Prompt) -> list[int]:
        tokenizer, text = self.tokenizer, self._text(prompt)
        # A chat template writes the special tokens itself, also where the user has applied it.
        bos = tokenizer.bos_token
        special = isinstance(prompt, str) and not (bos and text.startswith(bos))
        ids: list[int] = tokenizer(text, add_special_tokens=special, verbose=False)["input_ids"]
        if ids:
            return ids
        starts = [
            one for one in (tokenizer.bos_token_id, tokenizer.eos_token_id) if one is not None
        ]
        if not starts:
            raise ValueError(
                "The prompt is empty once the context is removed, and the tokenizer has no token "
                "to start a text with. Pass a question, or a template with some text of its own."
            )
        return starts[:1]

    def _require_room(self, prompt: int, answer: int) -> None:
        if (prompt + answer if self.causal else max(prompt, answer)) > self.window:
            raise ValueError(
                f"The prompt is too long: it has {prompt:,} tokens and the answer {answer:,}, and "
                f"the model's limit is {self.window:,}{' for both' * self.causal}. Shorten the "
                f"context. Nothing is cut for you, since a part that is cut can't be explained."
            )

    def _greedy(self, prompt: Prompt) -> FixedAnswer:
        ids, network = self._encoded(prompt), self.network
        self._require_room(len(ids), 1)
        room = min(self.longest, self.window - (len(ids) if self.causal else 1))
        ends = network.generation_config.eos_token_id
        ends = {*np.ravel(ends).tolist(), self.tokenizer.eos_token_id} - {None}
        inputs, mask = self._padded([ids])
        made = network.generate(
            input_ids=inputs,
            attention_mask=mask,
            do_sample=False,
            num_beams=1,
            max_new_tokens=room,
            eos_token_id=sorted(ends) or None,
            pad_token_id=min(ends, default=0),
            return_dict_in_generate=False,
        )[0, len(ids) if self.causal else 1 :].tolist()
        if made[-1] in ends:
            made.pop()
        elif room < self.longest or room == LONGEST_ANSWER:
            warn(
                f"The model had not finished after {room:,} tokens, so those are the answer that "
                f"is explained. To choose it yourself, pass answer=."
            )
        fixed = self._decoded(made)
        if not fixed.text.strip():
            raise ValueError(
                "The model's greedy answer is empty. Pass answer=, or a template that asks for one."
            )
        return fixed

    def _decoded(self, ids: list[int]) -> FixedAnswer:
        """A token covers what it adds to the decoded text. Several may share one character."""
        decode = partial(self.tokenizer.decode, skip_special_tokens=True)
        text, offsets, start = decode(ids), [], 0
        for count in range(1, len(ids) + 1):
            so_far = decode(ids[:count])
            agreed = max(_in_common([so_far, text]), start)
            offsets.append((start, min(agreed + so_far.endswith("\ufffd"), len(text))))
            start = agreed
        return FixedAnswer(text, np.array(offsets), np.array(ids))

    def _given(self, prompt: Prompt, answer: str, spaced: bool) -> FixedAnswer:
        """The answer's tokens as they are after the prompt, where the two can be told apart."""
        tokenizer, before = self.tokenizer, self._text(prompt) if self.causal else ""
        space = " " * (spaced and answer[0].isalnum() and bool(before[-1:].strip()))
        encode = partial(tokenizer, return_offsets_mapping=tokenizer.is_fast, verbose=False)
        skipped, shift = 0, len(space)
        if not self.causal:
            found = encode(text_target=answer)
        else:
            found = encode(space + answer, add_special_tokens=False)
            own = encode(before, add_special_tokens=False)
            both = encode(before + space + answer, add_special_tokens=False)
            if all(both[key][: len(own[key])] == own[key] for key in own):
                found, skipped, shift = both, len(own["input_ids"]), len(before) + len(space)
        ids = found["input_ids"][skipped:]
        if not self.causal and tokenizer.eos_token_id in ids:
            ids = ids[: ids.index(tokenizer.eos_token_id)]
        if not ids:
            raise ValueError(f"The tokenizer makes no token of the answer {answer!r}.")
        if tokenizer.is_fast:
            offsets = np.array(found["offset_mapping"][skipped:][: len(ids)]) - shift
            return FixedAnswer(answer, offsets.clip(0), np.array(ids))
        decoded = self._decoded(ids)
        assert decoded.offsets is not None
        shift = decoded.text.find(answer)
        return FixedAnswer(
            answer, None if shift < 0 else (decoded.offsets - shift).clip(0), decoded.ids
        )

    def log_probabilities(self, answer: list[int], prompts: list[Prompt]) -> Floats:
        """(prompts, the answer's tokens), each given the prompt and the tokens before it."""
        torch, encoded = sys.modules["torch"], [self._encoded(prompt) for prompt in prompts]
        self._require_room(max(map(len, encoded)), len(answer))
        # In half precision, rounding moves a log-probability by hundredths with the shape of its
        # batch, which would pass for a random model. One prompt at a time is repeatable.
        alone = torch.finfo(self.network.dtype).bits < 32
        found = np.empty((len(prompts), len(answer)))
        with torch.inference_mode():
            skipped, cache = (0, None) if alone else self._shared_prefix(encoded)
            for batch in self._batches(list(map(len, encoded)), len(answer), alone):
                rows = [encoded[place][skipped:] for place in batch]
                labels = torch.tensor([answer] * len(rows), device=self.network.device)
                if self.causal:
                    logits = self._causal_logits(rows, answer, skipped, cache)
                else:
                    inputs, mask = self._padded(rows)
                    logits = self.network(
                        input_ids=inputs, attention_mask=mask, labels=labels, use_cache=False
                    ).logits
                chances = logits.float().log_softmax(-1)
                own = chances.gather(-1, labels[..., None].to(chances.device))[..., 0]
                found[batch] = own.cpu().numpy()
        return found

    def _batches(self, lengths: list[int], answer: int, alone: bool) -> Iterator[list[int]]:
        """The prompts' positions, longest first, in batches that need little padding."""
        batch: list[int] = []
        for place in np.argsort(lengths, kind="stable")[::-1].tolist():
            longest = lengths[batch[0]] if batch else 0
            padding, size = longest - lengths[place], len(batch) + 1
            if batch and (
                alone
                or padding > max(MOST_PADDING * longest, 4)
                or size * (longest + answer) > MOST_TOKENS
                or size * (padding + answer) * self.vocabulary > MOST_LOGITS
            ):
                yield batch
                batch = []
            batch.append(place)
        yield batch

    def _shared_prefix(self, encoded: list[list[int]]) -> tuple[int, Any]:
        """The length of the prefix that all prompts share and its cache, where reusing it pays."""
        prefix = encoded[0][: _in_common([ids[:-1] for ids in encoded])]
        least = max(SHORTEST_PREFIX, LEAST_SHARE * sum(map(len, encoded)) / len(encoded))
        if not self.causal or len(encoded) < 4 or len(prefix) < least:
            return 0, None
        inputs, mask = self._padded([prefix])
        answered = self.network(
            input_ids=inputs, attention_mask=mask, use_cache=True, **self._last_logits(1)
        )
        cache = answered.get(self._cache_option)
        # Only plain attention's cache is known to go on with several tokens at once.
        layers = {type(layer).__name__ for layer in getattr(cache, "layers", ())}
        plain = type(cache).__name__ == "DynamicCache" and layers == {"DynamicLayer"}
        return (len(prefix), cache) if plain else (0, None)

    def _causal_logits(
        self, rows: list[list[int]], answer: list[int], skipped: int, cache: Any
    ) -> Any:
        """(rows, the answer's tokens, vocabulary). The first row is the longest.

        Padding goes on the right, where no earlier token sees it and no position shifts.
        """
        torch = sys.modules["torch"]
        inputs, mask = self._padded([row + answer[:-1] for row in rows])
        paddings = [len(rows[0]) - len(row) for row in rows]
        options = self._last_logits(max(paddings) + len(answer))
        if cache is not None:
            options[self._cache_option] = cache = copy.deepcopy(cache)
            cache.batch_repeat_interleave(len(rows))
            mask = torch.nn.functional.pad(mask, (skipped, 0), value=1)
        logits = self.network(
            input_ids=inputs, attention_mask=mask, use_cache=cache is not None, **options
        ).logits
        stops = [logits.shape[1] - padding for padding in paddings]
        return torch.stack([one[s - len(answer) : s] for one, s in zip(logits, stops, strict=True)])

    def _last_logits(self, count: int) -> dict[str, Any]:
        """The option that spares the other positions' logits, where the network has it."""
        return {"logits_to_keep": count} if "logits_to_keep" in self._options else {}

    def _padded(self, rows: Sequence[Sequence[int]]) -> tuple[Any, Any]:
        """The token ids and the attention mask, on the network's device."""
        lengths = np.array([len(row) for row in rows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.full(mask.shape, self.tokenizer.pad_token_id or 0, np.int64)
        ids[mask] = np.concatenate(rows)
        tensor = partial(sys.modules["torch"].tensor, device=self.network.device)
        return tensor(ids), tensor(mask.astype(np.int64))
