"""Which retrieved passages made a language model give its answer? Needs torch and transformers."""

from itertools import compress

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import bayeshap as bs

NAME = "google/flan-t5-small"
QUESTION = "Who designed the Harbour Bridge in Lorn?"
PASSAGES = {
    "history": "Lorn was founded by Peter Hale in 1820.",
    "opening": "The Harbour Bridge opened in 1931.",
    "designer": "Maria Keller designed the Harbour Bridge.",
    "station": "John Moss designed the station in Lorn.",
    "traffic": "The bridge carries trams and cars.",
    "obituary": "The engineer Maria Keller died in 1960.",
    "mayor": "Anna Reed is the mayor of Lorn.",
    "rival": "A design by Tom Webb was rejected.",
    "repairs": "The bridge was repaired in 1988.",
    "harbour": "The harbour freezes in winter.",
}
tokenizer = AutoTokenizer.from_pretrained(NAME)
network = AutoModelForSeq2SeqLM.from_pretrained(NAME).eval()


def prompts(coalitions):
    contexts = (" ".join(compress(PASSAGES.values(), kept)) for kept in coalitions)
    texts = [f"{context}\nQuestion: {QUESTION}" for context in contexts]
    return tokenizer(texts, padding=True, return_tensors="pt")


# The answer given all the passages, without the decoder's start token.
ANSWER = network.generate(**prompts([[True] * len(PASSAGES)]), max_new_tokens=12)[:, 1:]


@torch.inference_mode()
def log_probability(coalitions):
    """Of that same answer, given only some of the passages."""
    labels = ANSWER.repeat(len(coalitions), 1)
    logits = network(**prompts(coalitions), labels=labels).logits
    return logits.log_softmax(-1).gather(-1, labels[..., None]).sum(dim=(1, 2))


if __name__ == "__main__":
    result = bs.explain_game(
        log_probability,
        len(PASSAGES),
        feature_names=list(PASSAGES),
        until=bs.TopK(1, by="positive"),
        batch_size=16,
    )
    print(QUESTION, tokenizer.decode(ANSWER[0], skip_special_tokens=True))
    print(result.top(3))
