"""Citing a causal language model's answer, beside a Lasso and captum. Needs torch and captum.

    python -m benchmarks.language sources [--seeds 20] [--rebuild]
    python -m benchmarks.language cache

`sources` plays four games on distilgpt2: the log-probability of an answer, and of three facts in
it, as passages are deleted. Every coalition's value is in benchmarks/values/, so all methods share
one table, and the exact values are known. `--rebuild` makes that table, in about four minutes.

`cache` times the scoring of prompts with and without reusing the cache of their shared start.
"""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import transformers
from captum import attr
from sklearn.linear_model import LassoCV

import bayeshap as bs
from bayeshap._models import language
from cases.games import enumerated

MODEL = "distilbert/distilgpt2"
PASSAGES = [  # made up, with facts that are given twice and facts that mislead
    "Peter Hale founded Lorn in 1820.",
    "Maria Keller designed the bridge.",
    "The bridge opened in 1931.",
    "John Moss designed the station.",
    "The bridge crosses the river Esk.",
    "It rained all week.",
    "Tom Webb's design was rejected.",
    "The bridge was repaired in 1988.",
    "Maria Keller won a prize.",
    "The river Tay floods often.",
    "Trams first crossed in 1931.",
]
TEMPLATE = "{context}\nIn short, the bridge"
ANSWER = " over the Esk was designed by Maria Keller and opened in 1931."
PARTS = (ANSWER, "Esk", "Maria Keller", "1931")
TABLE = Path(__file__).parent / "values" / "language.npy"
PLAYERS = len(PASSAGES)
BITS = 1 << np.arange(PLAYERS)
Game = Callable[[np.ndarray], np.ndarray]


def load() -> tuple:
    network = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()
    return network, transformers.AutoTokenizer.from_pretrained(MODEL)


def rebuild() -> None:
    cited = bs.explain_generation(
        load(), PASSAGES, answer=ANSWER, template=TEMPLATE, method="exact"
    )
    table = np.full((len(PARTS), 2**PLAYERS), np.nan, np.float32)
    for own, part in zip(table, PARTS, strict=True):
        paid = cited.span(part).evaluations()
        own[paid.iloc[:, :PLAYERS].to_numpy() @ BITS] = paid["value"]
    assert np.isfinite(table).all()
    np.save(TABLE, table)


class Lookup:
    def __init__(self, table: np.ndarray) -> None:
        self.table, self.calls = table, 0

    def __call__(self, coalitions: np.ndarray) -> np.ndarray:
        self.calls += len(coalitions)
        return self.table[coalitions @ BITS]


def lasso(game: Game, budget: int, seed: int) -> np.ndarray:
    """ContextCite's estimator (Cohen-Wang et al. 2024), with its penalty cross-validated."""
    masks = np.random.default_rng(seed).random((budget, PLAYERS)) < 0.5
    return LassoCV(cv=5, alphas=30).fit(masks, game(masks)).coef_


def captum(name: str, game: Game, budget: int, seed: int) -> np.ndarray:
    torch.manual_seed(seed)
    method = getattr(attr, name)(lambda kept: torch.as_tensor(game(kept.numpy() > 0.5)))
    samples = budget if name == "KernelShap" else (budget - 1) // PLAYERS
    return method.attribute(torch.ones(1, PLAYERS), n_samples=samples)[0].numpy()


PEERS = {"Lasso": lasso} | {n: partial(captum, n) for n in ("KernelShap", "ShapleyValueSampling")}


def drop(table: np.ndarray, values: np.ndarray) -> float:
    """The fall in log-probability when the three passages of highest value are deleted."""
    return table[-1] - table[BITS.sum() - BITS[np.argsort(-values)[:3]].sum()]


def trial(table: np.ndarray, exact: np.ndarray, budget: int, seed: int) -> tuple[list, list, float]:
    """Each method's squared relative error and its drop, ours first, and our coverage."""
    ours, *theirs = games = [Lookup(table) for _ in range(1 + len(PEERS))]
    result = bs.explain_game(ours, PLAYERS, budget=budget, seed=seed)
    others = (peer(game, budget, seed) for peer, game in zip(PEERS.values(), theirs, strict=True))
    found, (low, high) = [result.values, *others], result.interval(0.95)
    assert all(game.calls <= budget for game in games)
    errors = [((values - exact) ** 2).sum() / (exact @ exact) for values in found]
    return errors, [drop(table, v) for v in found], np.mean((low <= exact) & (exact <= high))


def sources(options: argparse.Namespace) -> None:
    if options.rebuild:
        rebuild()
    games = [(t, enumerated(Lookup(t), PLAYERS)[1]) for t in np.load(TABLE).astype(float)]
    print("Error, and the drop in log-probability without the top 3")
    print("calls  coverage" + "".join(f"{name:>22}" for name in ("bayeshap", *PEERS)))
    for budget in (32, 64, 128):
        runs = [trial(*game, budget, seed) for game in games for seed in range(options.seeds)]
        errors, drops, covered = (np.mean(part, axis=0) for part in zip(*runs, strict=True))
        cells = (f"{e**0.5:16.3f}{fall:6.2f}" for e, fall in zip(errors, drops, strict=True))
        print(f"{budget:5}{covered:10.1%}" + "".join(cells))
    print(f"The exact values' top 3 give a drop of {np.mean([drop(*game) for game in games]):.2f}.")


def cache(_: argparse.Namespace) -> None:
    model = language.language_model(load(), noisy=False)
    kept = np.random.default_rng(0).random((16, PLAYERS)) < 0.5
    prompts = [TEMPLATE.format(context="\n\n".join(np.array(PASSAGES)[own])) for own in kept]
    score = model.scorer(model.fixed_answer(prompts[0], ANSWER, spaced=False))
    score(prompts[:2])
    print("shared tokens  CPU seconds without the cache  with it")
    for count in (4, 16, 64, 128):
        seconds = []
        for shortest in (np.inf, 1):
            with mock.patch.multiple(language, SHORTEST_PREFIX=shortest, LEAST_SHARE=0):
                start = time.process_time()
                score([" note" * (count - 1) + "\n" + prompt for prompt in prompts])
                seconds.append(time.process_time() - start)
        print(f"{count:13}{seconds[0]:31.2f}{seconds[1]:9.2f}")


def main() -> None:
    parts = {part.__name__: part for part in (sources, cache)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rebuild", action="store_true", help="make the table")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    parts[options.part](options)


if __name__ == "__main__":
    main()
