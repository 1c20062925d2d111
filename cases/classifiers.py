"""Random games shaped like those of text and image models, small enough to enumerate.

Each function takes every coalition, (2^d, d) of 0 and 1, and gives their values.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit, log_expit, softmax

from cases.synthetic import between, random_weights


def _attention(every: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A standardised score: two layers of self-attention among the parts present, then pooling."""
    d, width = every.shape[1], 6
    present = np.column_stack([np.ones(len(every)), every]).astype(np.float32)  # a class token
    tokens = rng.normal(size=(d + 1, width)) * random_weights(d + 1, rng)[:, None] ** 0.5
    hidden = np.broadcast_to(tokens.astype(np.float32), (len(every), d + 1, width))
    for _ in range(2):
        query, value, mixing = rng.normal(0, width**-0.5, (3, width, width)).astype(np.float32)
        affinity = hidden @ query @ hidden.mT * np.float32(rng.uniform(0.2, 0.8))
        weights = np.exp(np.clip(affinity, -8, 8)) * present[:, None]
        hidden = hidden + weights @ hidden @ value / weights.sum(axis=2, keepdims=True)
        hidden = hidden + np.maximum(hidden @ mixing, 0) @ value
        hidden = hidden / np.sqrt((hidden**2).mean(axis=2, keepdims=True))
    return standardised(hidden[:, 0] @ rng.normal(size=width))


def _lexicon(every: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A standardised score: a few polar words, which the nearest word present may negate."""
    d = every.shape[1]
    polarity = rng.normal(size=d) * random_weights(d, rng)
    modifier = np.where(rng.random(d) < 0.2, rng.choice([-1, -0.5, 2], d), 1)
    bigrams = rng.normal(0, between(0.05, 0.4, rng), (d + 1, d))
    score, last = np.zeros(len(every)), np.full(len(every), d)
    for word in range(d):
        score += every[:, word] * (polarity[word] * np.append(modifier, 1) + bigrams[:, word])[last]
        last = np.where(every[:, word] > 0, word, last)
    return standardised(score / (1 + every.sum(axis=1)) ** rng.uniform(0, 0.7))


def _sentence(every: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    share = rng.uniform(0.2, 1)
    score = standardised(share * _attention(every, rng) + (1 - share) * _lexicon(every, rng))
    return between(1, 5, rng) * (score + rng.normal(0, 0.8))


def attention(every: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A saturating probability."""
    return expit(_sentence(every, rng))


def negation(every: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return expit(between(0.7, 4, rng) * (_lexicon(every, rng) + rng.normal(0, 0.8)))


def signed_confidence(every: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The likelier label's probability, with that label's sign: it jumps where the label flips."""
    score = _sentence(every, rng)
    return np.sign(score) * expit(np.abs(score))


def patches(every: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One of many classes' probability, from detectors that each need some neighbouring patches."""
    d, count = every.shape[1], 24
    place = rng.random((d, 2))
    near = np.exp(-((rng.random((count, 1, 2)) - place) ** 2).sum(axis=2) / between(0.03, 0.3, rng))
    filters = near * random_weights(d, rng) ** 0.5 * rng.normal(0.6, 1, (count, d))
    filters /= np.linalg.norm(filters, axis=1, keepdims=True)
    found = np.maximum(every @ filters.T - rng.uniform(-0.3, 1, count), 0)
    found = np.maximum(found @ rng.normal(size=(count, count)) + rng.normal(size=count), 0)
    logits = found @ rng.normal(size=(count, 12))
    logits *= between(0.7, 3, rng) / (logits.std(axis=0).mean() + 1e-9)
    logits -= logits.mean(axis=0) * rng.uniform(0.5, 1)
    return softmax(logits, axis=1)[:, logits[-1].argmax()]


def redundant_patches(every: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A probability that rises with the share of the image shown, and levels off below 1."""
    weights = random_weights(every.shape[1], rng) ** 0.6
    shown = (every @ weights / weights.sum()) ** rng.uniform(0.4, 1)
    score = between(5, 20, rng) * (shown - rng.uniform(0.25, 0.7))
    score += between(0.3, 1.5, rng) * _attention(every, rng)
    return expit(score) * expit(rng.uniform(0.5, 4) + 0.5 * _lexicon(every, rng))


def passages(every: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An answer's log probability: any of a few passages supports it, and the others distract."""
    d = every.shape[1]
    support = rng.permutation(np.arange(d) < rng.integers(1, 4)) * rng.uniform(0.4, 1, d)
    score = between(3, 10, rng) * ((every * support).max(axis=1) - 0.5)
    return log_expit(score + between(0.2, 1.5, rng) * _lexicon(every, rng))


def data_sources(every: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The accuracy of a nearest-mean classifier trained on some sources, a few of them poor."""
    d, width = every.shape[1], 8
    rows = random_weights(d, rng) * between(1, 10, rng)
    quality = np.where(rng.random(d) < 0.2, rng.uniform(-1, 0.5, d), 1)
    sums = rng.normal(size=(d, width)) * rows[:, None] ** 0.5 + (0.4 * rows * quality)[:, None]
    return (every @ sums @ rng.normal(0.4, 1, (width, 200)) > 0).mean(axis=1)


def standardised(score: np.ndarray) -> np.ndarray:
    return (score - score.mean()) / (score.std() + 1e-9)


FAMILIES = (
    attention,
    negation,
    signed_confidence,
    patches,
    redundant_patches,
    passages,
    data_sources,
)
