"""Fit the constants of the coalition estimator's intervals, and show what each one is worth.

    python -m training.fit_calibration [--cache FILE] [--quick]

It prints the record `FITTED` for bayeshap/_estimators/coalitions/calibration.py. The games are
generated ones and those of benchmarks/games.py. Playing them takes a few minutes. No constant
bears on which pairs are drawn, so with `--cache` they are played once for any number of fits.

The loss is the quantile (pinball) loss of the log absolute error, at the levels of several
intervals. Every figure printed is for families that the constants were not fitted to.
"""

from __future__ import annotations

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import stdtrit

from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import Posterior
from bayeshap._estimators.coalitions.calibration import FITTED, Calibration, Statistics
from bayeshap._estimators.coalitions.fit import fit_interactions
from bayeshap._estimators.coalitions.models import recall
from bayeshap._estimators.coalitions.outputs import Outputs
from bayeshap._estimators.coalitions.regression import Noise
from bayeshap._estimators.coalitions.sampler import next_count, propose_pairs
from bayeshap._estimators.coalitions.surrogate import Smooth
from cases import classifiers, games, synthetic

LEVELS = np.array([0.8, 0.95, 0.99])
COVERAGE = 0.96  # of 95% intervals, pooled: what it takes for 93% in each text and image family
FOLDS = 3
# The degrees of freedom are set, not fitted. Fewer delay the verdicts of stopping rules, and with
# the margin these leave 99% intervals within about 0.2 points of their level.
START = Calibration(0.5, 0.1, 0.1, 0.3, dof=18.0, margin=1.0, vote=1.0)
OPTIONAL = ("sandwich", "bias", "jackknife_ratio")
Table = dict[str, np.ndarray]  # a row for each value of each fit


def cases(count: int) -> Iterator[tuple[str, synthetic.Game]]:
    """`count` games of each generated family, and a sixth as many of each benchmark's."""
    sizes = {
        synthetic.enumerated: (9, 11, 13, 14),
        partial(synthetic.ridges, kind="vote"): (12, 20),
    }
    for make in (synthetic.trees, synthetic.machine, synthetic.ridges, synthetic.awkward):
        sizes[make] = (7, 12, 18, 26, 40, 15, 10, 70)
    for index in range(count):
        for make, players in sizes.items():
            name = getattr(make, "__name__", "vote")
            yield name, make(players[index % len(players)], _rng(name, index))
        for make in classifiers.FAMILIES:
            every = synthetic.lattice((10, 12, 13, 14, 15, 14)[index % 6])[0]
            yield make.__name__, synthetic.tabulated(make(every, _rng(make.__name__, index)))
    for game in games.load("", count // 6):
        yield game.name, synthetic.Game(lambda s, value=game.value: value(s > 0), game.shapley)
    for index in range(count):  # hard labels, which pass for a vote until the pairs rule that out
        chances = classifiers.attention(synthetic.lattice(12)[0], _rng("labels", index))
        yield "labels", synthetic.tabulated(1.0 * (chances > np.quantile(chances, 0.3)))


def _rng(name: str, index: int) -> np.random.Generator:
    return np.random.default_rng([index, *name.encode()])


def rounds(game: synthetic.Game, rng: np.random.Generator) -> Iterator[tuple[Pairs, Posterior]]:
    """A run with a rule's short rounds or a budget's long ones, mostly sampled actively."""
    d, testing = len(game.shapley), rng.random() < 0.4
    sampler = "active" if rng.random() < 0.85 else "random"
    most = (5 if d > 26 else 10 if testing else 20) * d
    evidence, posterior = synthetic.initial(game), None
    while (count := next_count(evidence, testing)) < min(most - len(evidence) + 1, evidence.unseen):
        new = propose_pairs(evidence, posterior, count, rng, sampler)
        evidence = synthetic.extended(evidence, game, new)
        posterior = fit_interactions(evidence, posterior, Noise())
        yield evidence, posterior


def record(evidence: Pairs, posterior: Posterior, exact: np.ndarray) -> Iterator[dict]:
    """A fit's errors and raw statistics, unless it found no interactions."""
    outputs = Outputs.of(evidence)
    for model in recall(posterior.state, outputs):
        surrogate, unit = model.surrogate(outputs), abs(outputs.units[0])
        own = surrogate.uncertainty[0][0].diagonal()
        if smooth := isinstance(surrogate, Smooth):
            seen = [
                np.diag(each) if np.ndim(each) else each for each in next(surrogate.statistics())
            ]
        else:
            seen = [own / FITTED.vote, 0.0, 0.0, 0.0]
        # The variance that no constant scales, and a tolerance for rounding in the exact values.
        floor = np.maximum((posterior.spread[:, 0] / unit) ** 2 - own, 0)
        floor += (1e-7 * np.abs(exact).max() / unit) ** 2
        error = np.abs(posterior.mean[:, 0] - exact) / unit
        yield Statistics(*seen)._asdict() | {
            "error": error,
            "floor": floor,
            "smooth": smooth,
            "spare": len(evidence) - evidence.n_players + 2,
        }


def collect(count: int) -> Table:
    columns = defaultdict(list)
    for number, (family, game) in enumerate(cases(count)):
        played = rounds(game, _rng(family, 1000 + number))
        fits = [row for each in played for row in record(*each, game.shapley)]
        for row in fits:
            more = {"family": family, "game": number, "weight": 1 / len(fits) / len(game.shapley)}
            for name, value in (row | more).items():
                columns[name].append(np.broadcast_to(value, len(game.shapley)))
    table = {name: np.concatenate(parts) for name, parts in columns.items()}
    # A family counts by the square root of its number of games, and its games count alike.
    for family in np.unique(table["family"]):
        ours = table["family"] == family
        table["weight"][ours] /= len(np.unique(table["game"][ours])) ** 0.5
    return table


def rows(table: Table, keep: np.ndarray) -> Table:
    return {name: column[keep] for name, column in table.items()}


def half_widths(constants: Calibration, table: Table) -> np.ndarray:
    """(levels, rows) of the intervals."""
    seen = Statistics(*(table[name] for name in Statistics._fields))
    spare = np.arange(1, table["spare"].max() + 1)
    quantiles = stdtrit(constants.degrees_of_freedom(spare), (1 + LEVELS[:, None]) / 2)
    return quantiles[:, table["spare"].astype(int) - 1] * np.sqrt(
        constants.scale(seen) + table["floor"]
    )


def loss(half: np.ndarray, table: Table) -> float:
    # Errors far inside any interval are raised, so that an exact zero has a logarithm.
    error = np.maximum(table["error"], 0.02 * np.sqrt(table["covariance"] + table["floor"]))
    beyond, levels = np.log(error / half), LEVELS[:, None]
    pinball = np.maximum(levels * beyond, (levels - 1) * beyond) / np.sqrt(1 - levels)
    return float(np.average(pinball.sum(axis=0), weights=table["weight"]))


def fitted(table: Table, without: tuple[str, ...] = ()) -> Calibration:
    start = replace(START, **dict.fromkeys(without, 0.0))
    free = [name for name in ("covariance", *OPTIONAL) if name not in without]

    def constants(logs: np.ndarray) -> Calibration:
        return replace(start, **dict(zip(free, np.exp(logs).tolist(), strict=True)))

    logs = np.log([getattr(start, name) for name in free])
    found = minimize(
        lambda logs: 10 * loss(half_widths(constants(logs), table), table),
        logs,
        method="L-BFGS-B",
        bounds=np.column_stack([logs - 5, logs + 2]),
        options={"eps": 1e-4, "ftol": 1e-5},
    )
    return constants(found.x)


def held_out(table: Table, without: tuple[str, ...] = ()) -> np.ndarray:
    """Each row's half widths, under constants that were fitted without its family."""
    fold = np.unique(table["family"], return_inverse=True)[1] % FOLDS
    half = np.empty((len(LEVELS), len(fold)))
    for out in range(FOLDS):
        constants = fitted(rows(table, fold != out), without)
        half[:, fold == out] = half_widths(constants, rows(table, fold == out))
    return half


def margin(half: np.ndarray, table: Table, coverage: float = COVERAGE) -> float:
    """The factor on the variance at which 95% intervals of these half widths cover so much."""
    ratios = (table["error"] / half) ** 2
    return float(np.quantile(ratios, coverage, weights=table["weight"], method="inverted_cdf"))


def vote_factor(votes: Table) -> float:
    """The least factor that covers 95% in every family that was taken for a vote."""
    factors = []
    for family in np.unique(votes["family"]):
        ours = rows(votes, votes["family"] == family)
        half = stdtrit(START.degrees_of_freedom(ours["spare"]), 0.975) * np.sqrt(
            ours["covariance"] + ours["floor"]
        )
        factors.append(margin(half, ours, 0.95))
    return max(factors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cache", type=Path, help="an .npz file for the runs' statistics")
    parser.add_argument("--quick", action="store_true", help="a few games of each generated family")
    options = parser.parse_args()
    if options.cache and options.cache.exists():
        everything = dict(np.load(options.cache))
    else:
        everything = collect(3 if options.quick else 30)
        if options.cache:
            np.savez(options.cache, **everything)
    table, votes = rows(everything, everything["smooth"]), rows(everything, ~everything["smooth"])

    whole = held_out(table)
    factor = margin(whole[1], table)
    widened = whole * factor**0.5
    print(f"{'family':22}games" + "".join(f"{level:8.0%}" for level in LEVELS))
    for family in [*np.unique(table["family"]), "all"]:
        ours = (table["family"] == family) | (family == "all")
        covered = table["error"][ours] <= widened[:, ours]
        shares = np.average(covered, axis=1, weights=table["weight"][ours])
        count = len(np.unique(table["game"][ours]))
        print(f"{family:22}{count:5}" + "".join(f"{share:8.3f}" for share in shares))
    assert shares[0] > 0.75, "80% intervals cover too little on families that were held out"

    print(f"\nAt equal coverage\n{'without':22}    loss   width  95% with under 8 spare pairs")
    early = table["spare"] < 8
    for without in [(), *([] if options.quick else zip(OPTIONAL)), OPTIONAL]:
        half = held_out(table, without) if without else whole
        equal = half[1] * margin(half[1], table) ** 0.5
        width = np.exp(np.average(np.log(equal / widened[1]), weights=table["weight"]))
        covered = np.average((table["error"] <= equal)[early], weights=table["weight"][early])
        label = "all three" if without == OPTIONAL else "".join(without) or "nothing"
        print(f"{label:22}{loss(half, table):8.4f}{width:8.3f}{covered:8.3f}")

    constants = replace(fitted(table), margin=factor, vote=vote_factor(votes))
    print("\nFITTED = Calibration(")
    print(*(f"    {name}={value:.3g}," for name, value in asdict(constants).items()), ")", sep="\n")


if __name__ == "__main__":
    main()
