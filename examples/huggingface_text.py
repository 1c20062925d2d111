"""Explain a sentiment model from Hugging Face. Needs `pip install torch transformers`."""

from transformers import pipeline

import bayeshap as bs

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
classifier = pipeline("text-classification", NAME)

review = "The plot is thin and the jokes are stale, but the cast is wonderful and I loved the end."
result = bs.explain_text(classifier, review, target="predicted", link="logit", budget=400)
print(result.top(5))
result.plot.text().figure.savefig("text.png", dpi=150)
