"""`explain_generation` on tiny untrained networks, against one plain forward pass a prompt."""

from itertools import compress

import numpy as np
import pytest
import tokenizers
import torch
import transformers as hf

import bayeshap as bs

PASSAGES = ["the owl hunts at night", "mice hide", "the barn is old and red", "café 🦉"]
QUESTION, ANSWER = "who hunts", " the owl 🦉"
CHAT = "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}\n{% endfor %}"
CHAT += "{% if add_generation_prompt %}assistant:{% endif %}"
SMALL = {"vocab_size": 300, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
LLAMA = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
LLAMA |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.3}
CONFIGS = {
    "gpt2": hf.GPT2Config(n_embd=16, n_layer=2, n_head=2, initializer_range=0.3, **SMALL),
    "llama": hf.LlamaConfig(**LLAMA, **SMALL),
    "sliding": hf.MistralConfig(sliding_window=12, **LLAMA, **SMALL),
    "bloom": hf.BloomConfig(hidden_size=16, n_layer=1, n_head=2, initializer_range=0.3, **SMALL),
    "t5": hf.T5Config(
        d_model=16,
        d_kv=8,
        d_ff=16,
        num_layers=1,
        num_heads=2,
        decoder_start_token_id=0,
        **SMALL | {"pad_token_id": 0},
    ),
}


def tokenizer_of(chat=None, ends=False):
    """Byte-level, with no padding token, as many causal models' are."""
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(PASSAGES[:3] * 2, 300, special_tokens=["<s>", "</s>"])
    pieces.post_processor = tokenizers.processors.TemplateProcessing(
        "$A </s>" if ends else "<s> $A", special_tokens=[("<s>", 0), ("</s>", 1)]
    )
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, bos_token="<s>", eos_token="</s>", chat_template=chat
    )


def model_of(name, chat=None):
    torch.manual_seed(1)
    kind = hf.AutoModelForSeq2SeqLM if name == "t5" else hf.AutoModelForCausalLM
    network = kind.from_config(CONFIGS[name]).eval()
    network.generation_config.max_new_tokens = 6
    network.generation_config.suppress_tokens = list(range(len(tokenizer_of()), 300))
    return network, tokenizer_of(chat, ends=name == "t5")


@torch.no_grad()
def by_token(network, prompt, answer):
    if network.config.is_encoder_decoder:
        logits = network(torch.tensor([prompt]), labels=torch.tensor([answer])).logits[0]
    else:
        logits = network(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(-1)[range(len(answer)), answer].numpy()


def exact(network, encode, answer, tokens=slice(None)):
    def game(coalitions):
        contexts = ("\n\n".join(compress(PASSAGES, kept)) for kept in coalitions)
        return [by_token(network, encode(context), answer)[tokens].sum() for context in contexts]

    return bs.explain_game(game, len(PASSAGES)).values


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize("start", ["", "the barn is old and mice hide at night " * 3])
def test_batches_and_the_prefix_cache_change_no_value(name, start):
    network, tokenizer = model = model_of(name)
    template = start + "{context} {question}:"
    result = bs.explain_generation(model, PASSAGES, QUESTION, answer=ANSWER, template=template)

    def encode(context):
        return tokenizer.encode(template.format(context=context, question=QUESTION))

    answer = tokenizer.encode(ANSWER, add_special_tokens=False)
    assert (result.stop_reason, result.answer) == ("exact", ANSWER)
    np.testing.assert_allclose(result.values, exact(network, encode, answer), atol=1e-3)
    owl = exact(network, encode, answer, slice(-4, None))  # the emoji's four bytes
    np.testing.assert_allclose(result.span("🦉").values, owl, atol=1e-3)


def test_a_long_shared_prefix_is_run_once_for_a_batch():
    network, _ = model = model_of("llama")
    seen = []
    network.model.embed_tokens.register_forward_pre_hook(lambda _, ids: seen.append(ids[0].numel()))
    template = "mice hide " * 100 + "{context}"
    result = bs.explain_generation(model, PASSAGES, answer=ANSWER, template=template)
    assert sum(seen) < 0.5 * 200 * result.n_evaluations


def test_a_pipeline_s_greedy_answer_in_its_chat_template(tmp_path):
    network, tokenizer = model_of("llama", CHAT)
    generator = hf.pipeline("text-generation", network, tokenizer=tokenizer, max_new_tokens=5)

    def encode(context):
        prompt = f"<s>user: {context}\n\nQuestion: {QUESTION}\nassistant:"
        return tokenizer.encode(prompt, add_special_tokens=False)

    whole = encode("\n\n".join(PASSAGES))
    made = network.generate(torch.tensor([whole]), do_sample=False, max_new_tokens=5)
    answer = made[0, len(whole) :].tolist()
    bs.explain_generation(generator, PASSAGES, QUESTION, budget=14).save(tmp_path / "cited")
    result = bs.load(tmp_path / "cited").refine(generator, budget=30)
    assert result.answer == tokenizer.decode(answer)
    assert result.settings["model"]["name"].endswith("LlamaForCausalLM")
    np.testing.assert_allclose(result.values, exact(network, encode, answer), atol=1e-3)

    def messages(context, question):
        return [{"role": "user", "content": f"{context}\n\nQuestion: {question}"}]

    own = bs.explain_generation(generator, PASSAGES, QUESTION, template=messages)
    np.testing.assert_allclose(own.values, result.values, atol=1e-3)
    finer = result.zoom(generator, "mice hide")
    assert finer.feature_names[1:3] == ["mice", "hide"]
    assert finer.base_values == pytest.approx(result.base_values, abs=1e-3)


def test_an_encoder_decoder_s_greedy_answer():
    network, tokenizer = model = model_of("t5")
    network.generation_config.suppress_tokens += [0, 1]

    def encode(context):
        return tokenizer.encode(f"{context}\n\nQuestion: {QUESTION}\nAnswer:")

    answer = network.generate(torch.tensor([encode("\n\n".join(PASSAGES))]))[0, 1:].tolist()
    result = bs.explain_generation(model, PASSAGES, QUESTION)
    np.testing.assert_allclose(result.values, exact(network, encode, answer), atol=1e-3)


def test_the_plain_template_puts_a_space_before_the_answer():
    model = model_of("gpt2")
    bare, spaced = (
        bs.explain_generation(model, PASSAGES, QUESTION, answer=one)
        for one in ("owl hunts", " owl hunts")
    )
    np.testing.assert_array_equal(bare.span("owl").values, spaced.span("owl").values)


@pytest.mark.filterwarnings("error")
def test_half_precision_is_not_taken_for_a_random_model():
    network, tokenizer = model_of("llama")
    model = network.to(torch.bfloat16), tokenizer
    first, second = (
        bs.explain_generation(model, PASSAGES, answer=ANSWER, batch_size=size) for size in (1, 64)
    )
    assert second.stop_reason == "exact"
    np.testing.assert_array_equal(first.values, second.values)


def test_misuse_names_its_remedy():
    network, tokenizer = model = model_of("gpt2")
    for answer in (None, ANSWER):
        with pytest.raises(ValueError, match=r"too long.*1,024"):
            bs.explain_generation(model, ["mice hide " * 600, "owl"], QUESTION, answer=answer)
    with pytest.raises(TypeError, match=r"\(network, tokenizer\)"):
        bs.explain_generation(network, PASSAGES)
    for other in (model, hf.pipeline("text-generation", network, tokenizer=tokenizer)):
        with pytest.raises(TypeError, match="explain_generation"):
            bs.explain_text(other, "mice hide")
    with pytest.raises(ValueError, match="no chat template"):
        bs.explain_generation(model, PASSAGES, template=lambda *_: [{"role": "user"}])
    with pytest.raises(ValueError, match=r"model\.eval\(\)"):
        bs.explain_generation((network.train(), tokenizer), PASSAGES)
