"""Hugging Face's classifiers, and the labelled scores that its pipelines answer with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeshap._models.estimators import is_a


def is_classifier_pipeline(model: Any) -> bool:
    return is_a(model, "transformers", "TextClassificationPipeline", "ImageClassificationPipeline")


def labels_of(network: Any) -> list[str] | None:
    """The names of a classifier's logits."""
    if not is_a(network, "transformers") or "Classification" not in type(network).__name__:
        return None
    labels = getattr(getattr(network, "config", None), "id2label", None)
    return [labels[place] for place in sorted(labels)] if labels else None


def scores(pipeline: Any, margin: bool, batch: Any) -> Any:
    """Every label's score. Left to itself, a pipeline gives the best ones, an input at a time."""
    options: dict[str, Any] = {"function_to_apply": "none"} if margin else {}
    if is_a(pipeline, "transformers", "ImageClassificationPipeline"):
        inputs, batches = [_picture(pixels) for pixels in batch], True
    else:
        inputs, batches = list(batch), pipeline.tokenizer.pad_token is not None
        batches &= pipeline.model.config.pad_token_id is not None
    size = len(inputs) if batches else 1
    return pipeline(inputs, top_k=pipeline.model.config.num_labels, batch_size=size, **options)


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
