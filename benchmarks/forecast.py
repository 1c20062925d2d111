"""How near `evaluations_to_go` comes to the further evaluations that `refine` then needs.

python -m benchmarks.forecast [--quick]

"Expected" is the share of the forecast's own futures that it is within a factor of 2 of. Where
that is low, the run so far does not tell what it will need.
"""

import argparse
import warnings
from collections import defaultdict

import numpy as np

import bayeshap as bs
from bayeshap._stopping.forecast import possible_needs
from benchmarks.stopping import rare_table
from cases import games, tables

RULES = [*(bs.Width(relative=share) for share in (0.1, 0.05, 0.03)), bs.Sign(), bs.TopK(3)]


def starts(quick: bool):
    """(cases, model, a result to forecast from, the most that refine may spend)"""
    for seed, game in enumerate(games.load("wine" if quick else "", rows=1 if quick else 3)):
        d = game.n_players
        if d <= 30:
            early = bs.explain_game(game.value, d, budget=8 * d, seed=seed)
            yield "real games" if game.real else "made-up games", game.value, early, 400 * d
    cases = [
        ("real tables", c.predict, c.rows, c.background) for c in tables.load("cancer" * quick)
    ]
    for label, model, rows, background in [*cases, ("a rare-event table", *rare_table())]:
        for seed, row in enumerate(rows[: 1 if quick else None]):
            budget = len(background) + 300 * len(row)
            yield (
                label,
                model,
                bs.explain(model, row, background, budget=budget, seed=seed)[0],
                10**5 if quick else 3 * 10**6,
            )


def close(ratios: np.ndarray) -> float:
    return np.mean((ratios >= 0.5) & (ratios <= 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    warnings.filterwarnings("ignore", "The budget ran out")
    ratios = defaultdict(list)
    for label, model, early, most in starts(parser.parse_args().quick):
        run, names = early._record.runs[0], early.feature_names
        for rule in RULES:
            if forecast := early.evaluations_to_go(rule):
                done = early.refine(model, until=rule, budget=most)
                ratio = forecast / (done.n_evaluations - early.n_evaluations)
                # Past the budget the need is unknown, and only a low forecast can be judged.
                if done.stop_reason != "budget" or ratio < 0.5:
                    expected = close(forecast / possible_needs(run, rule, names))
                    kind = type(rule).__name__
                    for key in (label, kind), ("all", kind), ("all", "all"):
                        ratios[key].append((ratio, expected))
    print("| cases | rule | runs | within a factor of 2 | expected | median forecast / need |")
    print("|---|---|--:|--:|--:|--:|")
    for key, found in sorted(ratios.items()):
        ratio, expected = np.transpose(found)
        figures = f"{close(ratio):.0%} | {expected.mean():.0%} | {np.median(ratio):.2f}"
        print(f"| {' | '.join(key)} | {len(found)} | {figures} |")
    typical = np.median([ratio for ratio, _ in ratios["all", "Width"]])
    assert 0.5 < typical < 2, "the typical forecast for a width is off by more than a factor of 2"


if __name__ == "__main__":
    main()
