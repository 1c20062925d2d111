"""A sentiment model from Hugging Face, as it is."""

from functools import partial

import numpy as np
import pytest
from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor, pipeline

import bayeshap as bs

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXT = "Dull but lovely"


@pytest.fixture(scope="module")
def classifier():
    return pipeline("text-classification", NAME, device="cpu")


def test_the_pipeline_its_answers_and_its_logits_agree(classifier):
    def network(texts):
        return classifier.model(**classifier.tokenizer(texts, padding=True, return_tensors="pt"))

    chances = bs.explain_text(lambda texts: network(texts).logits.softmax(axis=1), TEXT)
    for model in (classifier, lambda texts: classifier(texts, top_k=None)):
        result = bs.explain_text(model, TEXT)
        assert result.output_names == ["NEGATIVE", "POSITIVE"]
        np.testing.assert_allclose(result.values, chances.values, atol=1e-4)
    margin = bs.explain_text(classifier, TEXT, link="margin")
    np.testing.assert_allclose(margin.values, bs.explain_text(network, TEXT).values, atol=1e-4)


def test_sentences_of_several_texts_for_the_predicted_label(classifier):
    texts = ["It is a film. I loved it.", "I hated it. It is a film."]
    liked, hated = bs.explain_text(classifier, texts, tokens="sentences", target="predicted")
    assert (liked.output_names, hated.output_names) == (["POSITIVE"], ["NEGATIVE"])
    assert hated.data[hated.values.argmax()] == "I hated it."


def test_token_ids_to_the_network_itself(classifier):
    ids = classifier.tokenizer(TEXT, return_tensors="pt")["input_ids"]
    masks = ids.clone()
    masks[:, 1:-1] = classifier.tokenizer.mask_token_id
    result = bs.explain(classifier.model, ids, masks, output="POSITIVE")
    expected = bs.explain_text(classifier, TEXT, mask="[MASK]", link="margin", output="POSITIVE")
    np.testing.assert_allclose(result.values[0, 1:-1], expected.values, atol=1e-4)


def test_misuse_names_its_remedy(classifier):
    with pytest.raises(ValueError, match="top_k=None"):
        bs.explain_text(lambda texts: classifier(texts), TEXT)
    with pytest.raises(TypeError, match="explain_text"):
        bs.explain(classifier, [TEXT], [TEXT])


def test_an_image_pipeline():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 8, "patch_size": 4}
    labels = dict(enumerate("gfedcba"))  # more than a pipeline gives by default, and not sorted
    config = ViTConfig(num_hidden_layers=1, num_attention_heads=1, id2label=labels, **sizes)
    network, prepare = ViTForImageClassification(config).eval(), ViTImageProcessor(size=8)
    model = pipeline("image-classification", network, image_processor=prepare, device="cpu")
    image = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    result = bs.explain_image(model, image, grid=2, link="margin")
    assert result.output_names == list(labels.values())
    logits = network(**prepare(image, return_tensors="pt")).logits.detach()
    np.testing.assert_allclose(result.predictions, logits[0], atol=1e-5)


def test_a_zero_shot_pipeline_is_explained_with_its_empty_text(classifier):
    classifier.model.config.label2id = {"NEGATIVE": 0, "entailment": 1}
    bare = pipeline("zero-shot-classification", classifier.model, tokenizer=classifier.tokenizer)
    with pytest.raises(ValueError, match="candidate_labels"):
        bs.explain_text(bare, TEXT)
    model = partial(bare, candidate_labels=["joy", "grief"])
    result = bs.explain_text(model, TEXT, output="joy")
    for text, found in ((TEXT, result.predictions), (" ", result.base_values)):
        answer = model(text)
        assert found == pytest.approx(answer["scores"][answer["labels"].index("joy")], abs=1e-4)


def test_a_pipeline_gets_a_query_as_the_first_of_a_pair(classifier):
    result = bs.explain_text(classifier, TEXT, query="Was it awful?", link="margin")
    logits = classifier.model(**classifier.tokenizer("Was it awful?", TEXT, return_tensors="pt"))
    np.testing.assert_allclose(result.predictions, logits.logits[0].detach(), atol=1e-4)


def test_what_has_no_scores_of_texts_names_the_call_to_use(classifier):
    with pytest.raises(TypeError, match="tokenizer"):
        bs.explain_text(classifier.model, TEXT)
    with pytest.raises(TypeError, match="a function from a list of texts"):
        bs.explain_text(pipeline("ner", classifier.model, tokenizer=classifier.tokenizer), TEXT)
    with pytest.raises((RuntimeError, IndexError), match="may be too long"):
        bs.explain_text(classifier, "so " * 600 + ". Good.", tokens="sentences")
