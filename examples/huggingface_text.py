"""Explain a sentiment model from Hugging Face. Needs `pip install torch transformers`."""

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import bayeshap as bs

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
tokenizer = AutoTokenizer.from_pretrained(NAME)
network = AutoModelForSequenceClassification.from_pretrained(NAME).eval()


@torch.inference_mode()
def log_odds_of_positive(texts):
    logits = network(**tokenizer(texts, padding=True, return_tensors="pt")).logits
    return logits[:, 1] - logits[:, 0]


review = "The plot is thin and the jokes are stale, but the cast is wonderful and I loved the end."
result = bs.explain_text(log_odds_of_positive, review, mask=tokenizer.mask_token, budget=400)
print(result.top(5))
result.plot.text().figure.savefig("text.png", dpi=150)
