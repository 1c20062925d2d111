"""Hugging Face's classifiers, and the labelled scores that its pipelines answer with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from bayeshap._models.estimators import is_a

_OF_TEXTS = ("TextClassificationPipeline", "ZeroShotClassificationPipeline")
_USE_GENERATION = "Use bs.explain_generation(model, context, question)."
_USE_A_FUNCTION = "Pass explain_text a function from a list of texts to {}."
# What to do with the pipelines whose answers are not scores of the same labels for every text.
_REMEDIES = {
    "TextGenerationPipeline": _USE_GENERATION,
    "Text2TextGenerationPipeline": _USE_GENERATION,
    "ImageTextToTextPipeline": _USE_GENERATION,
    "TokenClassificationPipeline": _USE_A_FUNCTION.format(
        "one score each, such as that of one entity, or 0 where it is not found"
    ),
    "QuestionAnsweringPipeline": _USE_A_FUNCTION.format("the score of one fixed answer"),
    "FillMaskPipeline": _USE_A_FUNCTION.format("the score of one word, as with targets="),
    "FeatureExtractionPipeline": _USE_A_FUNCTION.format("one score each, such as a similarity"),
}


@dataclass(frozen=True)
class Classifier:
    """A pipeline that scores every label. Left to itself, it gives only the best ones."""

    pipeline: Any
    options: dict[str, Any]
    labels: list[str] | None  # in the order of the outputs; None for their sorted order

    @classmethod
    def of(cls, model: Any, margin: bool) -> Self | None:
        """For a classifier's pipeline, or a `functools.partial` that gives one its options."""
        pipeline, options = _opened(model)
        if not is_a(pipeline, "transformers", "ImageClassificationPipeline", *_OF_TEXTS):
            return None
        if is_a(pipeline, "transformers", "ZeroShotClassificationPipeline"):
            if margin:
                raise ValueError("A zero-shot pipeline has no margin. Use link='logit' or 'log'.")
            if "candidate_labels" not in options | pipeline._preprocess_params:
                raise ValueError(
                    "A zero-shot pipeline needs its labels. Pass "
                    "functools.partial(pipeline, candidate_labels=[...])."
                )
            return cls(pipeline, options, None)
        labels = None if isinstance(model, partial) else labels_of(pipeline.model)
        options["top_k"] = pipeline.model.config.num_labels
        return cls(pipeline, options | ({"function_to_apply": "none"} if margin else {}), labels)

    def __call__(self, batch: Any) -> Any:
        pipeline = self.pipeline
        if is_a(pipeline, "transformers", "ImageClassificationPipeline"):
            inputs, can_pad = [_picture(pixels) for pixels in batch], True
        else:
            inputs, can_pad = list(map(self._text, batch)), pipeline.tokenizer.pad_token is not None
            can_pad &= pipeline.model.config.pad_token_id is not None
        return pipeline(inputs, **{"batch_size": len(inputs) if can_pad else 1} | self.options)

    def _text(self, text: Any) -> Any:
        """A space stands for the empty text. A zero-shot pipeline refuses an empty one, and a
        tokenizer may take an empty second text for no pair at all."""
        zero_shot = is_a(self.pipeline, "transformers", "ZeroShotClassificationPipeline")
        if not isinstance(text, tuple):
            return text or " " * zero_shot
        if zero_shot:
            raise ValueError("A zero-shot pipeline takes one text. Leave out query=.")
        return {"text": text[0], "text_pair": text[1] or " "}


def _opened(model: Any) -> tuple[Any, dict[str, Any]]:
    """The object that is called, and the options that a `functools.partial` gives it."""
    if isinstance(model, partial) and not model.args:
        return model.func, dict(model.keywords)
    return getattr(model, "__self__", model), {}


def require_scores_of_texts(model: Any) -> None:
    """Refuses what `explain_text` can't call or can't read, and names what to use."""
    called = _opened(model)[0]
    network = called[0] if isinstance(called, tuple) and called else called
    if is_a(network, "transformers", "PreTrainedModel"):
        if network.can_generate():
            raise TypeError(
                "This network generates text. Use bs.explain_generation((network, tokenizer), "
                "context, question)."
            )
        raise TypeError(
            "A bare network takes token ids, not texts. Pass "
            "transformers.pipeline('text-classification', model=network, tokenizer=tokenizer), "
            "or a function that calls the tokenizer and then the network."
        )
    for name, remedy in _REMEDIES.items():
        # A subclass of the user's own may answer with scores.
        if is_a(called, "transformers", name) and type(called).__module__.startswith(
            "transformers."
        ):
            raise TypeError(f"The answers of a {name} are not scores of fixed labels. {remedy}")


def labels_of(network: Any) -> list[str] | None:
    """The names of a classifier's logits."""
    if not is_a(network, "transformers") or "Classification" not in type(network).__name__:
        return None
    labels = getattr(getattr(network, "config", None), "id2label", None)
    return [labels[place] for place in sorted(labels)] if labels else None


def scores_by_label(answer: Any) -> Mapping[Any, Any] | None:
    """One input's answer as {label: score}. None if it is not made of mappings."""
    if isinstance(answer, Mapping):
        if "labels" in answer and "scores" in answer:  # zero-shot classification
            return dict(sorted(zip(answer["labels"], answer["scores"], strict=True)))
        if "label" in answer:
            raise ValueError(
                "The model returned only the best label of each input, whose score belongs now to "
                "one class and now to another. Pass the pipeline itself, or call it with "
                "top_k=None."
            )
        return answer
    entries = answer if isinstance(answer, Sequence) else ()
    if entries and all(isinstance(e, Mapping) and {"label", "score"} <= set(e) for e in entries):
        return dict(sorted((entry["label"], entry["score"]) for entry in entries))
    return None


def _picture(pixels: Any) -> Any:
    from PIL import Image

    pixels = np.asarray(pixels)
    if pixels.dtype != np.uint8 or (pixels.ndim == 3 and pixels.shape[2] not in (3, 4)):
        raise ValueError(
            f"An image pipeline takes pictures, and this image is {pixels.dtype} of shape "
            f"{pixels.shape}. Pass a PIL image, or uint8 of shape (height, width, 3)."
        )
    return Image.fromarray(pixels)
