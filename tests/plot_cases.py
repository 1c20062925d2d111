"""Small results for the tests of plots, exports and diagnosis."""

from dataclasses import fields, replace
from functools import cache

import numpy as np
import pandas as pd

import bayeshap as bs
from bayeshap._core.answers import Answer, Listed

LONG = "_mean of a very long thing, measured over a very long time"
NAMES = ["cost_$ in $US_{", LONG + " (a)", "Home", "age", "flag", "unused"]


def play(coalitions):
    weights = (-0.8) ** np.arange(coalitions.shape[1])
    return np.tanh(coalitions @ weights) + 2 * coalitions[:, :3].all(axis=1)


@cache
def game(scale=1.0, d=12, budget=160):
    return bs.explain_game(lambda s: scale * play(s), d, budget=budget)


@cache
def frame():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 6)), columns=NAMES)
    table["Home"] = rng.choice(np.array(["rent", "_own$", "$^$", None], object), 150)
    table["flag"], table["unused"] = table["flag"] > 0, 1.0
    table.loc[0, "Home"], table.loc[::5, "age"] = "rent", np.nan
    return table


def classify(rows):
    x = rows.assign(Home=rows["Home"] == "rent").fillna(1).to_numpy(float)
    yes = 1 / (1 + np.exp(-(x[:, 0] + x[:, 1] * x[:, 2] + x[:, 3] - x[:, 4])))
    return pd.DataFrame({"no": 1 - yes, "yes": yes})


@cache
def table():
    return bs.explain(classify, frame()[:6], frame(), budget=600)


def altered(result, row=0, **changes):
    """The result, with these fields of one run changed."""
    runs = list(result._record.runs)
    runs[row] = replace(runs[row], **changes)
    return bs.Explanation(replace(result._record, runs=tuple(runs)))


def sampled(result, *, apart=0.0, divergences=0):
    """As if NUTS had fitted the first row, with chains that lie `apart` by so many sd."""
    fit = result._record.runs[0].fit
    samples = fit.draws(4 * 250, np.random.default_rng(0)).reshape(4, 250, *fit.mean.shape)
    samples[0] += apart * fit.spread
    stats = {"diverging": np.arange(1000).reshape(4, 250) < divergences}
    return altered(result, fit=replace(fit, samples=samples, sample_stats=stats))


def as_if_from_a_network(result):
    run = result._record.runs[0]
    answer = Answer(**{field.name: getattr(run, field.name) for field in fields(Answer)})
    answer = replace(answer, estimator="amortized", history=(), outlook=None)
    return bs.Explanation(replace(result._record, runs=(), found=Listed((answer,))))


def unfinished(result, row=0):
    return altered(result, row, fit=None, evidence=None, history=(), reason="interrupted")
